"""The quick test for thinking never hides any."""

import pytest

from replaykit.trace.builder import build_trace
from tests.support import make_run

CHAT, WHY = "/v1/chat/completions", "The order is late."
SHOWN = [{"type": "summary_text", "text": WHY}]
RESPONSES = [
    (CHAT, {"choices": [{"message": {"reasoning_content": WHY}}]}),
    (CHAT, {"choices": [{"message": {"reasoning": WHY}}], "usage": {"reasoning_tokens": 5}}),
    ("/v1/messages", {"type": "message", "content": [{"type": "thinking", "thinking": WHY}]}),
    ("/v1/responses", {"object": "response", "output": [{"type": "reasoning", "summary": SHOWN}]}),
    ("/api/chat", {"model": "m", "message": {"thinking": WHY}, "done": True}),
    (
        "/v1beta/models/m:generateContent",
        {"candidates": [{"content": {"parts": [{"thought": True, "text": WHY}]}}]},
    ),
    (
        "/model/m/converse",
        {
            "output": {
                "message": {"content": [{"reasoningContent": {"reasoningText": {"text": WHY}}}]}
            }
        },
    ),
]


@pytest.mark.parametrize(("path", "response"), RESPONSES)
def test_the_thinking_of_every_api_is_found(path, response):
    request = {"model": "m", "messages": [{"role": "user", "content": "Why?"}], "input": "Why?"}
    run = make_run([(request, response)], url=f"http://127.0.0.1{path}")

    assert build_trace(run).model_calls[0].reasoning() == WHY
