"""A provider for every API, which asks for one tool and then answers."""

import re

from tests.dialects.wire import APIS, Answer

FINAL = "Order A17 has shipped ✓"
LOOKUP = ("call_1", "lookup_order", {"order": "A17"})

_RESULT = re.compile(
    rb'"(tool_call_id|function_call_output|tool_result|function_?[Rr]esponse|toolResult)"'
)
_STREAMED = re.compile(rb'"stream": ?true')
_PATHS = {
    "chat": "/chat/completions",
    "responses": "/responses",
    "anthropic": "/messages|awPredict",
    "gemini": "enerateContent",
    "converse": "/converse",
    "invoke": "/invoke",
}


def respond(received, tool=LOOKUP):
    api = next(
        (APIS[name] for name, part in _PATHS.items() if re.search(part, received.path)), None
    )
    if api is None:
        return 404, {}, {"error": {"message": "no such endpoint"}}
    answered = _RESULT.search(received.body)
    answer = Answer("second", FINAL) if answered else Answer("first", "Let me look.", (tool,))
    stream = "stream" in received.path or bool(_STREAMED.search(received.body))
    content_type, body = api.response(answer, stream)
    return 200, {"content-type": content_type}, iter([body[:50], body[50:]]) if stream else body
