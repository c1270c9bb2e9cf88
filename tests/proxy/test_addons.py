import threading

import replaykit
from replaykit.proxy.exchange import Addon, error_response
from replaykit.proxy.session import Recording, open_proxy
from replaykit.transcript.capture import RequestCapture
from tests.support import chat_request, chat_stream, post


class TokenLimit(Addon):
    def __init__(self, most):
        self.left = most

    async def handle(self, request, send):
        return await send(request) if self.left > 0 else error_response(request, 400, "stopped")

    def on_call(self, call):
        self.left -= call.usage.input_tokens if call.usage else 0


def test_an_addon_sees_finished_calls_and_its_refusal_is_recorded(upstream, tmp_path):
    upstream.queue(iter(chat_stream("one")))
    recording = Recording(path=tmp_path / "run.jsonl")

    with open_proxy(record=recording, upstreams=[upstream.url], addons=[TokenLimit(200)]) as proxy:
        statuses = [post(proxy, chat_request("hi")).status_code for _ in range(3)]

    calls = replaykit.read(recording.path)[0].calls
    assert statuses == [call.status for call in calls] == [200, 200, 400]
    assert len(upstream.received) == 2
    assert calls[2].provider_error.endswith("replaykit: stopped")


def test_a_failing_listener_loses_no_call(upstream, tmp_path):
    errors, recording = [], Recording(path=tmp_path / "run.jsonl", on_call=lambda call: 1 / 0)

    with open_proxy(record=recording, upstreams=[upstream.url], on_error=errors.append) as proxy:
        assert post(proxy, chat_request("hi")).status_code == 200

    assert (proxy.recorder.lost, len(replaykit.read(recording.path)[0].calls)) == (0, 1)
    assert "ZeroDivisionError" in errors[0]


def test_the_environment_that_is_passed_in_decides_the_routes(upstream):
    with open_proxy(environment={"VLLM_BASE_URL": upstream.url}) as proxy:
        post(proxy, chat_request("hi"), "/vllm/v1/chat/completions")

    assert len(upstream.received) == 1


def test_slow_redaction_of_one_call_holds_up_no_other(upstream, tmp_path, monkeypatch):
    began, other_done, capture = threading.Event(), threading.Event(), RequestCapture.__call__

    def slow_capture(self, method, url, headers, body, tool):
        if b"slow" in body:
            began.set()
            assert other_done.wait(20)
        return capture(self, method, url, headers, body, tool)

    monkeypatch.setattr(RequestCapture, "__call__", slow_capture)
    path = tmp_path / "run.jsonl"
    with replaykit.record(path, upstream=upstream.url, redact=r"\d{9}") as proxy:
        slow = threading.Thread(target=post, args=(proxy, chat_request("slow")))
        slow.start()
        began.wait(20)
        post(proxy, chat_request("quick"))
        written = [call.seq for call in replaykit.read(path)[0].calls]
        other_done.set()
        slow.join()

    assert (written, len(replaykit.read(path)[0].calls)) == ([2], 2)
