"""What every dialect provides, and the helpers that they share."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from replaykit.dialects.fields import Json, joined, keyword, label, obj, string, without
from replaykit.errors import LimitError
from replaykit.transcript.prompt import Prompt, Reply, ToolDefinition
from replaykit.transcript.records import Message, Role, ToolCall, ToolResult
from replaykit.transcript.values import dumps, is_strict, loads

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "model": "assistant",
}


@dataclass(frozen=True)
class Dialect:
    """One wire API, as pure functions. None of them may raise on odd input."""

    name: str
    #: (method, URL path) -> whether this is one of its model calls
    serves: Callable[[str, str], bool]
    #: (request body, URL path) -> its parts, without visiting the history
    prompt: Callable[[dict[str, Any], str], Prompt]
    #: one item of `Prompt.messages` or `Prompt.system` -> its meaning (for a system part,
    #: trust its place and not its role: Gemini calls it `user`)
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
    if isinstance(parsed, dict) and is_strict(parsed):
        return ToolCall(label(call_id), string(name), parsed)
    text = arguments if isinstance(arguments, str) else dumps(arguments).decode()
    return ToolCall(label(call_id), string(name), None, text)


def tool_definition(name: Any, description: Any, parameters: Any) -> ToolDefinition:
    return ToolDefinition(string(name), string(description), obj(parameters) or None)


def error_text(payload: Json) -> str | None:
    """Describe the error that an object reports, in any provider's shape."""
    error = payload.get("error")
    if not error and label(payload.get("type"), payload.get("object")) != "error":
        return None
    if isinstance(error, str) and error:
        return error
    details = obj(error) or without(payload, "type")
    kind = label(details.get("code"), details.get("status"), details.get("type"))
    return joined([kind, details.get("message")], ": ") or "error"


@dataclass
class Parts:
    """What the blocks of a message hold.

    A reply and its echo in the next request are both gathered here, so they read the same.
    """

    texts: list[Any] = field(default_factory=list)
    thoughts: list[Any] = field(default_factory=list)
    tool_calls: list[ToolCall] = field(default_factory=list)
    tool_results: list[ToolResult] = field(default_factory=list)
    attachments: list[str] = field(default_factory=list)

    def add_result(
        self, call_id: Any, output: "Parts", name: Any = None, failed: Any = None
    ) -> None:
        text = joined(output.texts, "\n")
        is_error = failed if isinstance(failed, bool) else None
        self.tool_results.append(ToolResult(label(call_id), text, label(name), is_error))
        self.attachments += output.attachments

    def message(self, role: Any) -> Message:
        neutral = "tool" if self.tool_results else _ROLES.get(keyword(role), "user")
        return Message(
            neutral,
            # A model's blocks split sentences, around citations; a person's are paragraphs.
            joined(self.texts, "" if neutral == "assistant" else "\n"),
            tuple(self.tool_calls),
            tuple(self.tool_results),
            joined(self.thoughts),
            tuple(self.attachments),
        )

    def reply(self, **fields: Any) -> Reply:
        return Reply(
            text=joined(self.texts) or None,
            reasoning=joined(self.thoughts) or None,
            tool_calls=tuple(self.tool_calls),
            **fields,
        )
