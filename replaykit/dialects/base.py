"""What every dialect provides, and the helpers that they share."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from replaykit.errors import LimitError
from replaykit.transcript.prompt import Prompt, Reply, ToolDefinition
from replaykit.transcript.records import Message, ToolCall
from replaykit.transcript.values import dumps, is_strict, loads


@dataclass(frozen=True)
class Dialect:
    """One wire API, as pure functions. None of them may raise on odd input."""

    name: str
    #: (method, URL path) -> whether this is one of its model calls
    serves: Callable[[str, str], bool]
    #: (request body, URL path) -> its parts, without visiting the history
    prompt: Callable[[dict[str, Any], str], Prompt]
    #: one item of `Prompt.messages` or `Prompt.system` -> its meaning
    message: Callable[[Any], Message]
    #: one item of `Prompt.tools` -> the tools that it defines
    tools: Callable[[Any], list[ToolDefinition]]
    #: (whole or cut response body, content type) -> what it says
    reply: Callable[[bytes, str], Reply]
    #: a message -> the body of a 400 that the provider's SDKs show to the user
    error_body: Callable[[str], dict[str, Any]]
    #: matches within the event at which clients stop reading a stream
    final_event: re.Pattern[bytes] | None = None


def tool_call(call_id: Any, name: Any, arguments: Any) -> ToolCall:
    """Build a tool call from arguments given as an object, as JSON text, or not at all."""
    parsed = arguments
    if arguments is None or arguments == "":
        parsed = {}
    elif isinstance(arguments, str):
        try:
            parsed = loads(arguments)
        except (ValueError, LimitError):
            parsed = None
    identifier = call_id if isinstance(call_id, str) and call_id else None
    label = name if isinstance(name, str) else ""
    if isinstance(parsed, dict) and is_strict(parsed):
        return ToolCall(identifier, label, parsed)
    text = arguments if isinstance(arguments, str) else dumps(arguments).decode()
    return ToolCall(identifier, label, None, text)
