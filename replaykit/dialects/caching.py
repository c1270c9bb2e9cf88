"""How requests address a prompt cache: their markers, and the spellings that count as equal."""

import re
from itertools import groupby
from typing import Any, NamedTuple

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from replaykit.dialects.fields import array, obj, without
from replaykit.dialects.result_places import DECLARATIONS
from replaykit.transcript.jsonpath import JsonPath
from replaykit.transcript.prompt import Prompt
from replaykit.transcript.records import Usage
from replaykit.transcript.values import dumps

_MARKERS = ("cache_control", "cachePoint", "prompt_cache_breakpoint")
_MARKER_MENTION = re.compile(rb"cache(?:_control|Point|_breakpoint)")
_LONG_TTL = re.compile(rb'"ttl":"(1h|12h)"')
_BOOKKEEPING = ("id", "internal_chat_message_metadata_passthrough")  # new in each Codex run
_TOOL_BLOCKS = ("tool_use", "tool_result", "toolUse", "toolResult")
# Providers parse the fields around these, but show the model the JSON in them as it was written.
_VERBATIM = frozenset(
    {"parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema"}
    | {"input", "args", "arguments", "json", "response"}
)


def without_cache_markers(value: Any) -> Any:
    """Return a JSON value without its markers; the same object if it has none."""
    return _strip(value) if _mentions_marker(dumps(value)) else value


def prefix_hash(prompt: Prompt) -> str:
    """Hash the tools and the system prompt, in the order sent."""
    system = [
        without(part, *_BOOKKEEPING) if isinstance(part, dict) else part
        for _, part in prompt.system
    ]
    prefix = [list(prompt.tools), system]
    data = dumps(prefix)
    return xxh3_64_hexdigest(dumps(_strip(prefix)) if _mentions_marker(data) else data)


def _mentions_marker(data: bytes) -> bool:
    return _MARKER_MENTION.search(data) is not None


def _strip(value: Any) -> Any:
    if type(value) is list:
        # Bedrock's marker is a block of its own.
        return [_strip(item) for item in value if obj(item).keys() != {"cachePoint"}]
    if type(value) is dict:
        return {key: _strip(item) for key, item in value.items() if not _is_marker(key, item)}
    return value


def _is_marker(key: str, value: Any) -> bool:
    """Tell a marker from a tool's parameter or argument of the same name."""
    if key not in _MARKERS or isinstance(value, str):
        return False
    return obj(value).get("type") in (None, "ephemeral", "default")


class BlockMarker(NamedTuple):
    """A cache marker within one tool or message."""

    block: int
    share: float  # of the tool or message, up to the end of that block
    long_lived: bool


class CacheOptions(NamedTuple):
    """What a request's top-level fields ask of the cache."""

    marks_end: bool  # as if its last block had a marker
    end_long_lived: bool
    explicit_only: bool  # the provider must add no marker of its own
    long_retention: bool
    long_markers: bool  # every marker is long-lived
    short_retention: bool


def cache_options(prompt: Prompt) -> CacheOptions:
    params = prompt.params
    marker = obj(params.get("cache_control"))
    options = obj(params.get("prompt_cache_options"))
    return CacheOptions(
        bool(marker),
        marker.get("ttl") == "1h",
        options.get("mode") == "explicit",
        params.get("prompt_cache_retention") == "24h",
        options.get("ttl") == "12h",
        params.get("prompt_cache_retention") in ("in_memory", "in-memory"),
    )


def with_write_lifetime(usage: Usage, prompt: Prompt) -> Usage:
    """Take the lifetime of cache writes from the request, where the response omits it."""
    written = usage.cache_write_tokens
    if not written or (usage.cache_write_1h_tokens, usage.cache_write_12h_tokens) != (None, None):
        return usage
    options = cache_options(prompt)
    if options.long_markers:
        return replace(usage, cache_write_12h_tokens=written)
    # Long-lived markers come first, so if the last one is, all are.
    last = find_markers(prompt.messages[-1]) if prompt.messages else ()
    hourly = options.end_long_lived or (last and last[-1].long_lived)
    if hourly and "claude" in (prompt.model or ""):
        return replace(usage, cache_write_1h_tokens=written)
    return usage


def key_order_matters(setting: str) -> bool:
    """Whether a provider shows this top-level field to the model as it was written."""
    return setting != "tool_choice"


def content_blocks(item: Any) -> list[Any]:
    """Return the blocks of a message as sent. A tool, or a bare text, is one block."""
    content = obj(item).get("content", obj(item).get("parts", item))
    return content if isinstance(content, list) and content else [content]


def lookback_blocks(item: Any) -> int:
    """Count blocks as a marker does: tool calls in a row, or their results, are one."""
    kinds = (
        next((kind for kind in _TOOL_BLOCKS if kind in block or block.get("type") == kind), index)
        for index, block in enumerate(map(obj, content_blocks(item)))
    )
    return len(list(groupby(kinds)))


def find_markers(item: Any) -> tuple[BlockMarker, ...]:
    found: list[tuple[int, int, Any]] = []
    number, size = -1, 0
    for block in content_blocks(item):
        bare = without_cache_markers(block)
        if bare != {}:
            number, size = number + 1, size + len(dumps(bare))
        if bare is not block and bare != block:
            found.append((number, size, block))
    if not found and without_cache_markers(item) != item:
        found.append((number, size, item))
    return tuple(
        BlockMarker(block, end / max(size, 1), bool(_LONG_TTL.search(dumps(holder))))
        for block, end, holder in found
    )


def split_tool(item: Any) -> list[tuple[JsonPath, str, Any]]:
    """Return the path, name and value of each function, where one tool holds several."""
    for key in DECLARATIONS:
        if members := array(obj(item).get(key)):
            return [((key, at), str(obj(one).get("name")), one) for at, one in enumerate(members)]
    return []


def canonical(value: Any) -> Any:
    """Return one spelling for all that a provider caches as the same.

    Text needs a block around it to carry a marker, and is the same text without.
    """
    if type(value) is list:
        items = [canonical(item) for item in value]
        only_text = len(items) == 1 and type(value[0]) is dict and _is_text(value[0])
        return items[0] if only_text else items
    if type(value) is not dict:
        return value
    if _is_text(value):
        return value["text"]
    return {
        key: item if type(item) is str or key in _VERBATIM else canonical(item)
        for key, item in sorted(value.items(), key=_identifying_fields_first)
        if item is not None
    }


def path_to_text(wrapped: Any) -> JsonPath:
    """Return the steps from a value as sent to the text that `canonical` makes of it."""
    if isinstance(wrapped, str):
        return ()
    return (0, "text") if isinstance(wrapped, list) else ("text",)


def _is_text(block: dict[str, Any]) -> bool:
    return len(block) == 2 and "text" in block and block.get("type") in ("text", "input_text")


def _identifying_fields_first(field: tuple[str, Any]) -> tuple[bool, str]:
    return field[0] not in ("role", "name", "type"), field[0]
