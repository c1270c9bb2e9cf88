"""Secrets that read as words stay out of the file, and data under their names is still compared."""

import json
from contextlib import nullcontext, suppress

import httpx
import pytest

import replaykit
from replaykit.transcript.redaction import key_shapes
from replaykit.transcript.redaction.redactor import Redactor
from tests.support import chat_request, cli, post

FINGERPRINT = "A035C8C19219BA821ECEA86B64E628F8D684696D"
ADDRESS = "0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48"
pytestmark = pytest.mark.filterwarnings("ignore:redaction changed")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


def outcome(passes, match=None):
    return nullcontext() if passes else pytest.raises(replaykit.ReplayError, match=match)


@pytest.mark.parametrize("name", ["password", "newPassword", "DB_PASSWORD", "passwd", "passphrase"])
def test_a_plain_password_is_redacted_in_arguments_results_and_bodies(path, upstream, name):
    @replaykit.tool
    def connect(settings):
        return {"user": "ann", name: "marmalade"}

    def agent(proxy, password):
        result = connect({name: password})
        httpx.put(f"{upstream.url}/db", json={"port": 1, name: password}, verify=False)
        httpx.post(f"{proxy.url}/v1/chat/completions", json=chat_request(json.dumps(result)))

    upstream.queue({"db": {name: "tangerine"}})
    with replaykit.record(path, intercept=upstream.url, upstream=upstream.url) as proxy:
        agent(proxy, "swordfish")

    stored = path.read_text()
    assert [word for word in ("swordfish", "marmalade", "tangerine") if word in stored] == []
    assert "value:" not in stored and cli("validate", path).returncode == 0
    for password in ("swordfish", "x", "password"):
        with replaykit.replay(path) as proxy:
            agent(proxy, password)


def test_a_plain_password_is_redacted_in_an_error_that_prints_the_arguments(path):
    @replaykit.tool
    def connect(**settings):
        raise ValueError(f"refused {settings}")

    with replaykit.record(path), suppress(ValueError):
        connect(password="swordfish")

    assert "swordfish" not in path.read_text()


@pytest.mark.parametrize(
    "text",
    [
        '{"password": "string"}',
        '{"password": "Password"}',
        '{"password": "********"}',
        '{"password": "${DB_PASSWORD}"}',
        '{"password": "is too short"}',
        '{"password": ["required"]}',
        '{"show_password": "true"}',
        '{"password": {"type": "text"}}',
        'client.post("/login", json={"password": "example1"})',
        f"GPG_KEY={FINGERPRINT}",
        f"TOKEN={ADDRESS}",
        f'{{"sell_token": "{ADDRESS}"}}',
    ],
)
def test_what_only_looks_like_a_secret_stays(text):
    redactor = Redactor()
    redactor.learn_environment({"GPG_KEY": FINGERPRINT, "TOKEN": ADDRESS})

    assert redactor.text(text) == text


@pytest.mark.parametrize(
    ("name", "value"),
    [("API_KEY", FINGERPRINT), ("API_TOKEN", ADDRESS), ("TOKEN", ADDRESS + FINGERPRINT[:24])],
)
def test_a_key_of_the_same_shape_is_still_redacted(name, value):
    knowing = Redactor()
    knowing.learn_environment({name: value})

    assert Redactor().text(f"{name}={value}") == f"{name}=[REDACTED]"
    assert knowing.text(value) == "[REDACTED]"


def test_a_password_that_an_earlier_release_stored_is_still_compared(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(key_shapes, "is_password_name", lambda _: False)
        with replaykit.record(path, upstream="stand-in") as proxy:
            post(proxy, chat_request('{"password": "right"}'))
    assert "right" in path.read_text()

    for password in ("right", "wrong"):
        with outcome(password == "right", "stay the same"), replaykit.replay(path) as proxy:
            post(proxy, chat_request(json.dumps({"password": password})))


@pytest.mark.parametrize(
    ("name", "recorded", "received", "passes"),
    [
        ("auth", "basic", "basic", True),
        ("auth", "basic", "oauth2", False),
        ("token", "ETH", "BTC", False),
        ("sell_token", "ETH", "BTC", False),
        ("token", ADDRESS, ADDRESS[:-1] + "0", False),
        ("key", "swordfish", "swordfish", True),
        ("key", "open-sesame", "dummy-key", True),
        ("key", "swordfish", "colour", False),
        ("key", "swordfish", "prod.db", False),
        ("key", "dummy", "colour", True),
        ("api_key", "swordfish", "colour", True),
    ],
)
def test_a_word_in_a_parameter_is_hidden_and_compared(
    path, upstream, name, recorded, received, passes
):
    def get(value):
        httpx.get(f"{upstream.url}/items", params={name: value}, verify=False)

    with replaykit.record(path, intercept=upstream.url):
        get(recorded)
    with outcome(passes, "the URL"), replaykit.replay(path):
        get(received)

    assert (f"={recorded}" in path.read_text()) == (recorded == ADDRESS)


def test_words_that_look_the_same_once_redacted_get_their_own_responses(path, upstream):
    def get(key):
        return httpx.get(f"{upstream.url}/items?key={key}", verify=False).json()

    upstream.queue({"n": 1})
    upstream.queue({"n": 2})
    with replaykit.record(path, intercept=upstream.url):
        get("theme"), get("colour")

    with replaykit.replay(path):
        assert [get("colour"), get("theme")] == [{"n": 2}, {"n": 1}]
    with outcome(False, "cannot tell"), replaykit.replay(path):
        get("size")


def test_a_word_from_a_keys_variable_has_no_checksum_and_may_change(path, upstream, monkeypatch):
    def get(key):
        return httpx.get(f"{upstream.url}/items?key={key}", verify=False)

    upstream.respond = lambda received: (403, {}, {"error": f"no access to {received.path}"})
    monkeypatch.setenv("WEATHER_API_KEY", "swordfish")
    with replaykit.record(path, intercept=upstream.url):
        get("swordfish")
    with replaykit.replay(path):
        get("colour")

    assert "swordfish" not in path.read_text() and "check:" not in path.read_text()


def test_a_model_calls_way_to_authenticate_is_compared(path):
    def ask(proxy, auth):
        httpx.post(f"{proxy.url}/v1/chat/completions?auth={auth}", json=chat_request("hi"))

    with replaykit.record(path, upstream="stand-in") as proxy:
        ask(proxy, "basic")
    for auth in ("basic", "none"):
        with outcome(auth == "basic"), replaykit.replay(path) as proxy:
            ask(proxy, auth)
