"""Builds blocks, messages and replies from values on the wire, whatever their types."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from replaykit.dialects.fields import first_str, normalized_str, obj, string
from replaykit.dialects.payloads import parsed
from replaykit.transcript.bodies import response_body
from replaykit.transcript.messages import (
    ContentBlock,
    MediaBlock,
    Message,
    PlainBlock,
    Role,
    TextBlock,
    ThinkingBlock,
    ToolCall,
    ToolResult,
)
from replaykit.transcript.prompt import Reply, ToolDefinition
from replaykit.transcript.records import Response
from replaykit.transcript.values import dumps, is_strict

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "model": "assistant",
}


def text_blocks(*values: Any) -> list[PlainBlock]:
    """Return a block for each value that is text and not empty."""
    return [TextBlock(value) for value in values if value and type(value) is str]


def lacks_thinking(response: Response) -> bool:
    """Whether the body surely holds no thinking, in any dialect. A binary one may encode some."""
    if response.base64 is not None:
        return False
    body = response_body(response).replace(b'reasoning_tokens"', b"")
    return not any(word in body for word in (b"reasoning", b"think", b"thought"))


def thinking_blocks(text: Any, signature: Any = None) -> list[PlainBlock]:
    """Return one block, or none where there is neither a text nor a signature."""
    block = ThinkingBlock(string(text), first_str(signature))
    return [block] if block.text or block.signature else []


def media_block(kind: str, media_type: Any = None, data: Any = None, url: Any = None) -> MediaBlock:
    """Build a media block. A `data:` URL stays whole, since splitting it would copy it."""
    stated = string(url)[5:100].partition(";")[0] if string(url).startswith("data:") else None
    return MediaBlock(kind, first_str(media_type, stated), first_str(data), first_str(url))


def tool_call(call_id: Any, name: Any, arguments: Any) -> ToolCall:
    """Build a tool call from arguments given as an object, as JSON text, or not at all."""
    if arguments is None or arguments == "":
        arguments = {}
    value = parsed(arguments) if isinstance(arguments, str) else arguments
    if isinstance(value, dict) and is_strict(value):
        return ToolCall(first_str(call_id), string(name), value)
    text = arguments if isinstance(arguments, str) else dumps(arguments).decode()
    return ToolCall(first_str(call_id), string(name), None, text)


def tool_result(
    call_id: Any, blocks: Sequence[PlainBlock], name: Any = None, failed: Any = None
) -> ToolResult:
    is_error = failed if isinstance(failed, bool) else None
    return ToolResult.from_blocks(first_str(call_id), blocks, first_str(name), is_error)


def tool_definition(name: Any, description: Any, parameters: Any) -> ToolDefinition:
    return ToolDefinition(string(name), string(description), obj(parameters) or None)


def build_message(role: Any, blocks: Sequence[ContentBlock]) -> Message:
    """Build a message from any provider's name for its role. An unknown one is the user."""
    known = _ROLES.get(normalized_str(role), "user")
    if len(blocks) == 1 and type(blocks[0]) is TextBlock:  # a fast path for most messages
        return Message(known, blocks[0].text)
    return Message.from_blocks(known, blocks)


def build_reply(blocks: Sequence[ContentBlock], **fields: Any) -> Reply:
    return Reply(
        text="".join([block.text for block in blocks if isinstance(block, TextBlock)]) or None,
        tool_calls=tuple(block for block in blocks if isinstance(block, ToolCall)),
        blocks=tuple(blocks),
        **fields,
    )


class StreamedBlocks:
    """Collects the blocks of a stream, in which a text or a thought comes in many pieces."""

    def __init__(self) -> None:
        self._runs: list[tuple[ContentBlock, list[str]]] = []  # each with its later pieces

    def add_text(self, text: str) -> None:
        if self._runs and type(self._runs[-1][0]) is TextBlock:
            self._runs[-1][1].append(text)
        elif text:
            self._runs.append((TextBlock(text), []))

    def add(self, blocks: Iterable[ContentBlock]) -> None:
        for block in blocks:
            last = self._runs[-1][0] if self._runs else None
            if isinstance(block, TextBlock):
                self.add_text(block.text)
            elif (
                type(block) is ThinkingBlock and type(last) is ThinkingBlock and not last.signature
            ):
                pieces = self._runs.pop()[1]
                pieces.append(block.text)
                self._runs.append((ThinkingBlock(last.text, block.signature), pieces))
            else:
                self._runs.append((block, []))

    def finish(self) -> list[ContentBlock]:
        return [
            replace(block, text="".join([block.text, *pieces]))
            if pieces and isinstance(block, TextBlock | ThinkingBlock)
            else block
            for block, pieces in self._runs
        ]
