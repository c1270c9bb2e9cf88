import socket
import threading
import time

import httpx
import pytest

import replaykit
from tests.support import CUT, chat_request, chat_stream, post, sse, stream

EVENTS = chat_stream(*(f"word{n} " for n in range(100)))


def read_until_failure(proxy, path="/v1/chat/completions"):
    received = b""
    with (
        pytest.raises(httpx.RemoteProtocolError),
        stream(proxy, chat_request("hi"), path) as response,
    ):
        for chunk in response.iter_raw():
            received += chunk
    return received


def test_a_cut_stream_is_a_failure_live_and_on_replay(upstream, tmp_path):
    upstream.queue(iter([*EVENTS[:100], b"data: {", CUT]))

    with replaykit.record(tmp_path / "run.jsonl", upstream=upstream.url) as proxy:
        live = read_until_failure(proxy)
    with replaykit.replay(tmp_path / "run.jsonl") as proxy:
        replayed = read_until_failure(proxy)

    assert live == replayed == b"".join(EVENTS[:100]) + b"data: {"
    assert replaykit.read(tmp_path / "run.jsonl")[0].calls[0].error == "upstream_closed"


def test_usage_sent_before_a_cut_is_kept_and_billed(upstream, tmp_path):
    message = {"model": "claude-sonnet-4-6", "usage": {"input_tokens": 1000, "output_tokens": 1}}
    upstream.queue(iter([*sse({"type": "message_start", "message": message}), CUT]))

    with replaykit.record(tmp_path / "run.jsonl", upstream=upstream.url) as proxy:
        read_until_failure(proxy, "/v1/messages")

    run = proxy.summary
    assert (run.model_calls, run.failed_calls, run.usage.input_tokens) == (0, 1, 1000)
    assert run.cost_usd == pytest.approx(0.003015)


def test_a_cut_after_the_final_event_is_no_failed_call(upstream, tmp_path):
    upstream.queue(iter([*EVENTS, CUT]))

    with replaykit.record(tmp_path / "run.jsonl", upstream=upstream.url) as proxy:
        assert read_until_failure(proxy) == b"".join(EVENTS)

    assert (proxy.summary.model_calls, proxy.summary.failed_calls) == (1, 0)


def test_hanging_up_cancels_the_upstream_call_and_keeps_the_part(upstream, tmp_path):
    cancelled = threading.Event()

    def endless():
        try:
            for _ in range(3000):
                yield EVENTS[0]
                time.sleep(0.01)
        except GeneratorExit:
            cancelled.set()

    upstream.queue(endless())
    with replaykit.record(tmp_path / "run.jsonl", upstream=upstream.url) as proxy:
        with stream(proxy, chat_request("hi")) as response:
            next(response.iter_raw())
        assert cancelled.wait(20)

    [call] = replaykit.read(tmp_path / "run.jsonl")[0].calls
    assert (call.error, call.text[:6]) == ("client_closed", "word0 ")


def test_a_stalled_upstream_ends_with_the_agents_own_timeout(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with (
            replaykit.record(tmp_path / "run.jsonl", upstream=url) as proxy,
            pytest.raises(httpx.ReadTimeout),
        ):
            post(proxy, chat_request("hi"), timeout=0.5)

    with replaykit.replay(tmp_path / "run.jsonl") as proxy:
        assert post(proxy, chat_request("hi")).status_code == 502

    assert replaykit.read(tmp_path / "run.jsonl")[0].calls[0].error == "client_closed"


def test_a_model_may_think_silently_for_an_hour(upstream, tmp_path, monkeypatch):
    clock, skipped = time.monotonic, [0]
    monkeypatch.setattr(time, "monotonic", lambda: clock() + skipped[0])
    respond = upstream.respond

    def think(received):
        skipped[0] += 3000
        post(
            proxy, path="/", headers={"origin": "https://other.example"}
        )  # wakes the proxy's timers
        return respond(received)

    upstream.respond = think
    with replaykit.record(tmp_path / "run.jsonl", upstream=upstream.url) as proxy:
        assert post(proxy, chat_request("hi")).status_code == 200

    assert proxy.summary.model_ms >= 3_000_000


def test_an_unreachable_upstream_is_a_502_that_replays(tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        with replaykit.record(tmp_path / "run.jsonl", upstream=url) as proxy:
            live = post(proxy, chat_request("hi"))
    with replaykit.replay(tmp_path / "run.jsonl") as proxy:
        replayed = post(proxy, chat_request("hi"))

    assert f"cannot reach {url}" in live.json()["error"]["message"]
    assert (live.status_code, replayed.status_code, replayed.content) == (502, 502, live.content)
