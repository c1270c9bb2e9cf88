"""A tool's HTTP request is its headers too, apart from noise and credentials."""

import json

import httpx
import pytest

import replaykit
from tests.support import chat_request, cli

KEY = "q9fK2mQ7xW4pL8vB3nZ5"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.fixture
def send(upstream):
    return lambda headers: httpx.post(
        f"{upstream.url}/refund", content=b"{}", headers=headers, verify=False
    )


@pytest.mark.parametrize(
    ("name", "recorded", "received"),
    [
        ("X-Dry-Run", "true", None),
        ("X-Dry-Run", None, "true"),
        ("If-Match", '"a"', '"b"'),
        ("X-HTTP-Method", "PUT", "DELETE"),
        ("Stripe-Account", "acct_1Hq7Zk2eZvKYlo2C", "acct_9Zz7Zk2eZvKYlo2C"),
        ("X-Auth-Mode", "user", "admin"),
        ("X-Partition-Key", "eu", "us"),
        ("X-Effective-Date", "2026-03-02", "2026-03-09"),
        ("Content-Type", "application/merge-patch+json", "application/json"),
    ],
)
def test_a_changed_header_fails_unless_it_is_ignored(
    path, upstream, send, name, recorded, received
):
    before, after = ({name: value} if value else {} for value in (recorded, received))
    with replaykit.record(path, intercept=upstream.url):
        send(before)

    with replaykit.replay(path):
        send(before)
    advice = f"--ignore {name.lower()}"
    with pytest.raises(replaykit.ReplayError, match=advice), replaykit.replay(path):
        send(after)
    with replaykit.replay(path, ignore=name):
        send(after)


def test_noise_and_credentials_are_neither_stored_nor_compared(path, upstream, send, monkeypatch):
    names = """
        traceparent tracestate baggage sentry-trace b3 X-B3-SpanId X-Amzn-Trace-Id X-Request-ID
        x-ms-client-request-id X-Correlation-Id Idempotency-Key Date x-ms-date X-Timestamp X-Nonce
        X-Stainless-Retry-Count amz-sdk-invocation-id amz-sdk-request x-goog-api-client
        X-Stripe-Client-Telemetry X-Stripe-Client-User-Agent X-Client-Version x-datadog-parent-id
        X-Hub-Signature-256 X-Amz-Content-Sha256 Content-MD5 Referer Authorization Cookie apikey
        X-Shop-Pass CB-ACCESS-PASSPHRASE CB-ACCESS-SIGN X-Pin X-Session X-CSRFToken Client-Id
    """.split()  # noqa: SIM905
    monkeypatch.setenv("SHOP_TOKEN", KEY)
    with replaykit.record(path, intercept=upstream.url):
        send(dict.fromkeys(names, "swordfish") | {"X-Shop": KEY, "Content-Type": "a/b; x=1"})

    monkeypatch.setenv("SHOP_TOKEN", "dummy")
    with replaykit.replay(path):
        send(dict.fromkeys(names[::2], "other") | {"X-Shop": "dummy", "Content-Type": "a/b; x=2"})
    stored = replaykit.read(path)[0].calls[0].request.headers
    assert stored.keys() == {"accept", "user-agent", "content-type", "x-shop"}
    assert stored["x-shop"] == "[REDACTED]"


def test_only_plain_settings_are_stored_as_they_are(path, upstream, send):
    with replaykit.record(path, intercept=upstream.url):
        send({"X-Magic": "swordfish", "X-Other": KEY, "X-Env": "staging", "X-Force": "1"})

    stored = replaykit.read(path)[0].calls[0].request.headers
    assert (stored["x-env"], stored["x-force"]) == ("staging", "1")
    assert "swordfish" not in path.read_text() and KEY not in path.read_text()
    assert cli("validate", path).stderr == ""


def test_a_run_that_stored_no_headers_replays_as_before(path, upstream, send):
    with replaykit.record(path, intercept=upstream.url):
        send({})
    start, *rest = path.read_text().splitlines(keepends=True)
    older = {name: value for name, value in json.loads(start).items() if name != "tool_headers"}
    path.write_text("".join([json.dumps(older), "\n", *rest]))

    with replaykit.replay(path):
        assert send({"X-Dry-Run": "true"}).status_code == 200


def test_a_models_headers_stay_out_on_a_host_that_has_tools(path, upstream, send):
    def agent(value):
        send({})
        url = f"{upstream.url}/v1/chat/completions"
        httpx.post(url, json=chat_request("hi"), headers={"X-Title": value}, verify=False)

    with replaykit.record(path, intercept=upstream.url):
        agent("one")
    with replaykit.replay(path):
        agent("two")

    assert "x-title" not in path.read_text()


def test_a_fork_keeps_the_headers_of_a_replayed_functions_requests(path, upstream, send):
    @replaykit.tool
    def refund():
        return send({"X-Tenant": "acme"}).status_code

    new = path.with_name("new.jsonl")
    with replaykit.record(path, intercept=upstream.url):
        refund()
    with replaykit.replay(path, on_miss="record", out=new):
        refund()

    old, forked = (replaykit.read(each)[0].calls[1].request.headers for each in (path, new))
    assert forked == old and "x-tenant" in old


def test_an_empty_header_is_not_an_absent_one(path, upstream, send):
    with replaykit.record(path, intercept=upstream.url):
        send({"X-Dry-Run": ""})

    with replaykit.replay(path):
        send({"X-Dry-Run": ""})
    with pytest.raises(replaykit.ReplayError, match="x-dry-run"), replaykit.replay(path):
        send({})


@pytest.mark.parametrize("changed", [["dummy", "root"], ["dummy", "dummy"], ["guest", "guest"]])
def test_a_credential_in_one_call_leaves_the_header_compared_in_others(
    path, upstream, send, monkeypatch, changed
):
    def agent(*users):
        for user in users:
            send({"X-User": user})

    monkeypatch.setenv("SHOP_TOKEN", KEY)
    with replaykit.record(path, intercept=upstream.url):
        agent(KEY, "guest")
    with replaykit.replay(path):
        agent(KEY, "guest")

    monkeypatch.setenv("SHOP_TOKEN", "dummy")
    with replaykit.replay(path):
        agent("dummy", "guest")
    with pytest.raises(replaykit.ReplayError, match="request 2"), replaykit.replay(path):
        agent(*changed)
