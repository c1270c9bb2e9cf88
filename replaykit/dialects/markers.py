"""Cache markers, which say where a provider should cache and are no part of what it caches."""

from typing import Any

from xxhash import xxh3_64_hexdigest

from replaykit.dialects.fields import obj, without
from replaykit.transcript.prompt import Prompt
from replaykit.transcript.values import dumps

_MARKERS = ("cache_control", "cachePoint", "prompt_cache_breakpoint")
_BOOKKEEPING = ("id", "internal_chat_message_metadata_passthrough")  # new in each Codex run


def without_cache_markers(value: Any) -> Any:
    """Return a JSON value without its markers; the same object if it has none."""
    return _strip(value) if _mentions_marker(dumps(value)) else value


def prefix_hash(prompt: Prompt) -> str:
    """Hash the tools and the system prompt, in the order sent."""
    system = [
        without(part, *_BOOKKEEPING) if isinstance(part, dict) else part
        for _, part in prompt.system
    ]
    prefix = [prompt.tools, system]
    data = dumps(prefix)
    return xxh3_64_hexdigest(dumps(_strip(prefix)) if _mentions_marker(data) else data)


def _mentions_marker(data: bytes) -> bool:
    return b"cache" in data and any(marker.encode() in data for marker in _MARKERS)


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
