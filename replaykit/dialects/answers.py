"""Completes a call with its response: redacted, stored and summarized."""

import re
import struct
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any
from zlib import crc32

from replaykit.dialects import summarize
from replaykit.dialects.eventstream import frames
from replaykit.dialects.payloads import parsed
from replaykit.errors import LimitError
from replaykit.transcript.bodies import Chunk, store_response
from replaykit.transcript.records import Call
from replaykit.transcript.redaction import REDACTED, Redactor
from replaykit.transcript.values import dumps

_DATA_LINE = re.compile(rb"(?<=^data:)( ?\{.*\})", re.MULTILINE)
_DELTA_FIELDS = frozenset(
    {"content", "text", "delta", "refusal", "arguments", "partial_json", "input"}
    | {"thinking", "reasoning", "reasoning_content"}
)


def with_response(
    call: Call,
    headers: Mapping[str, str],
    body: bytes,
    redactor: Redactor,
    chunks: Sequence[Chunk] = (),
) -> Call:
    """`headers` are those to keep, and `body` is decompressed."""
    content_type = headers.get("content-type", "").lower()
    binary = "vnd.amazon.eventstream" in content_type
    if not binary:
        body = redactor.data(body)
    call.response = store_response(dict(headers), body, chunks)
    call = summarize(call, body)
    # A stream splits a secret among its deltas, where no search of the bytes finds it.
    said = [call.text, call.provider_error]
    said += [tool.arguments_text or dumps(tool.arguments).decode() for tool in call.tool_calls]
    if not (redactor.has_found or any(redactor.spans(text) for text in said if text)):
        return call
    try:
        clean = _redact_frames(body, redactor) if binary else _redact_events(body, redactor)
    except (LimitError, RecursionError):
        clean = body
    if clean == body:
        return call
    call.response = store_response(dict(headers), clean, chunks)
    return summarize(call, clean)


def _redact_events(body: bytes, redactor: Redactor) -> bytes:
    if body.startswith(b"["):  # Gemini's stream as one array
        events = parsed(body)
        changed = isinstance(events, list) and _redact_deltas(events, redactor)
        return dumps(events) if changed else body
    parts = _DATA_LINE.split(body)
    events = [parsed(part) for part in parts[1::2]]
    for index in _redact_deltas(events, redactor):
        parts[2 * index + 1] = b" " + dumps(events[index])
    return b"".join(parts)


def _redact_frames(body: bytes, redactor: Redactor) -> bytes:
    payloads = [parsed(payload) for _, payload in frames(body)]
    wrapped = [isinstance(each, dict) and isinstance(each.get("bytes"), str) for each in payloads]
    try:
        sent = [
            parsed(b64decode(payload["bytes"])) if inside else payload
            for payload, inside in zip(payloads, wrapped, strict=True)
        ]
    except ValueError:
        return body
    events = [redactor.value(event) for event in sent]
    _redact_deltas(events, redactor)
    rebuilt, start = [], 0
    for before, event, inside in zip(sent, events, wrapped, strict=True):
        length, headers_length = struct.unpack_from(">II", body, start)
        frame = body[start : start + length]
        start += length
        if event != before:
            payload = dumps({"bytes": b64encode(dumps(event)).decode()} if inside else event)
            prelude = struct.pack(">II", 16 + headers_length + len(payload), headers_length)
            frame = _checksummed(_checksummed(prelude) + frame[12 : 12 + headers_length] + payload)
        rebuilt.append(frame)
    return b"".join(rebuilt) + body[start:]


def _checksummed(data: bytes) -> bytes:
    return data + crc32(data).to_bytes(4)


def _redact_deltas(events: list[Any], redactor: Redactor) -> set[int]:
    """Join each field's deltas, blank what shows then, and return which events changed."""
    by_field: dict[str, list[tuple[int, dict[str, Any]]]] = {}
    for index, event in enumerate(events):
        for holder, name in _deltas(event):
            by_field.setdefault(name, []).append((index, holder))
    changed = set()
    for name, holders in by_field.items():
        pieces = [holder[name] for _, holder in holders]
        spans = redactor.spans("".join(pieces))
        if not spans:
            continue
        characters = list("".join(pieces))
        for start, end in spans:
            characters[start:end] = [REDACTED, *[""] * (end - start - 1)]
        ends = accumulate(map(len, pieces))
        for (index, holder), piece, end in zip(holders, pieces, ends, strict=True):
            holder[name] = "".join(characters[end - len(piece) : end])
            if holder[name] != piece:
                changed.add(index)
    return changed


def _deltas(value: Any) -> Iterator[tuple[dict[str, Any], str]]:
    if isinstance(value, list):
        for item in value:
            yield from _deltas(item)
    elif isinstance(value, dict):
        for name, item in value.items():
            if isinstance(item, str) and name in _DELTA_FIELDS:
                yield value, name
            else:
                yield from _deltas(item)
