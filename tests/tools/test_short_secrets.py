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


@pytest.mark.parametrize(
    "name",
    [
        *("password", "newPassword", "DB_PASSWORD", "passwd", "passphrase", "userpassword"),
        *("password_confirmation", "passwordRepeat", "PASSWORD2"),
    ],
)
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
        '{"password_policy": "strict"}',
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
    ("name", "recorded", "received", "is_data"),
    [
        ("auth", "basic", "oauth2", True),
        ("token", "ETH", "BTC", True),
        ("sell_token", "ETH", "BTC", True),
        ("token", ADDRESS, ADDRESS[:-1] + "0", True),
        ("key", "theme", "fake-user", True),
        ("auth", "swordfish", "dummy", False),
        ("token", "swordfish", "TEST", False),
        ("access_token", "ABCD", "dummy", False),
        ("session_token", "ABCDE", "dummy", False),
        ("bot_token", "ABCDE", "dummy", False),
        ("api_key", "swordfish", "colour", False),
    ],
)
def test_a_parameter_is_either_data_that_is_compared_or_a_secret_that_leaves_no_trace(
    path, upstream, name, recorded, received, is_data
):
    def get(value):
        httpx.get(f"{upstream.url}/items", params={name: value}, verify=False)

    with replaykit.record(path, intercept=upstream.url):
        get(recorded)
    for value in recorded, received:
        with outcome(value == recorded or not is_data, "the URL"), replaykit.replay(path):
            get(value)

    request = replaykit.read(path)[0].calls[0].request
    assert request.url.endswith(f"={recorded if is_data else '[REDACTED]'}")
    assert [*request.redactions.values()] == ([] if is_data else [[[f"field:{name}"]]])


def test_a_word_from_a_keys_variable_is_redacted_and_may_change(path, upstream, monkeypatch):
    def get(key):
        return httpx.get(f"{upstream.url}/items?key={key}", verify=False)

    upstream.respond = lambda received: (403, {}, {"error": f"no access to {received.path}"})
    monkeypatch.setenv("WEATHER_API_KEY", "swordfish")
    with replaykit.record(path, intercept=upstream.url):
        get("swordfish")
    with replaykit.replay(path):
        get("colour")

    assert "swordfish" not in path.read_text()


def test_a_model_calls_way_to_authenticate_is_compared(path):
    def ask(proxy, auth):
        httpx.post(f"{proxy.url}/v1/chat/completions?auth={auth}", json=chat_request("hi"))

    with replaykit.record(path, upstream="stand-in") as proxy:
        ask(proxy, "basic")
    for auth in ("basic", "none"):
        with outcome(auth == "basic"), replaykit.replay(path) as proxy:
            ask(proxy, auth)


def test_a_way_to_authenticate_that_an_earlier_release_redacted_still_replays(path):
    url = "http://127.0.0.1:9"
    request = {"url": f"{url}/v1/chat/completions?auth=[REDACTED]", "json": chat_request("hi")}
    call = {"type": "call", "run": "r", "seq": 1, "request": request, "response": {"text": "{}"}}
    start = {"type": "run", "format": 1, "id": "r", "upstreams": {"*": url}}
    path.write_text(f"{json.dumps(start)}\n{json.dumps(call)}\n")

    with pytest.warns(UserWarning, match="cannot prove"), replaykit.replay(path) as proxy:
        assert post(proxy, chat_request("hi"), "/v1/chat/completions?auth=basic").json() == {}


def test_a_mask_covers_a_password_that_an_earlier_release_stored(path):
    url, ask = "http://127.0.0.1:9", lambda value: chat_request(json.dumps({"password": value}))
    request = {"url": f"{url}/v1/chat/completions", "json": ask("temp-1")}
    call = {"type": "call", "run": "r", "seq": 1, "request": request, "response": {"text": "{}"}}
    start = {"type": "run", "format": 1, "id": "r", "upstreams": {"*": url}}
    path.write_text(f"{json.dumps(start)}\n{json.dumps(call)}\n")

    with replaykit.replay(path, mask=r"temp-\d") as proxy:
        post(proxy, ask("temp-2"))
    assert "temp-2" not in repr(proxy.masked)
    with outcome(False), replaykit.replay(path, mask=r"temp-\d") as proxy:
        post(proxy, ask("other"))
