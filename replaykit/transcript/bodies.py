"""Converts HTTP bodies to and from the forms that a transcript stores."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from replaykit.errors import LimitError
from replaykit.transcript.limits import MAX_BODY_BYTES, MB
from replaykit.transcript.records import Event, Request, Response
from replaykit.transcript.values import common_prefix, common_suffix, dumps

Chunk = tuple[int, bytes]  # milliseconds after the first byte, and what arrived then

_EVENT_END = re.compile(r"\r\n\r\n|\n\n|\r\r")
_SLACK = 16  # code points by which an event's own text may grow before head and tail are sought


def request_body(request: Request) -> bytes:
    if request.json is not None:
        return dumps(request.json)
    return request.base64 or (request.text or "").encode()


def response_body(response: Response) -> bytes:
    return b"".join(data for _, data in response_chunks(response))


def response_chunks(response: Response) -> Iterator[Chunk]:
    """Yield the body in the pieces, and with the times, in which it was recorded."""
    if response.events is not None:
        yield from _unpack_events(response.events)
        return
    body = response.base64 or (response.text or "").encode()
    done = last_ms = 0
    for last_ms, size in response.chunks or ():
        yield last_ms, body[done : done + size]
        done += size
    if done < len(body):
        yield last_ms, body[done:]


def store_response(headers: dict[str, str], body: bytes, chunks: Sequence[Chunk] = ()) -> Response:
    """Choose the smallest faithful form. `chunks` give the timing, where it is known."""
    sizes = [(ms, len(data)) for ms, data in chunks]
    timing = (
        sizes if sizes and sizes[-1][0] and "stream" in headers.get("content-type", "") else None
    )
    try:
        text = body.decode()
    except UnicodeDecodeError:
        return Response(headers, base64=body, chunks=timing)
    if "text/event-stream" in headers.get("content-type", "").lower():
        return Response(headers, events=_pack_events(text, sizes))
    if len(sizes) > 1 and sizes[-1][0] and text[:1] == "[":  # Gemini streams one JSON array
        timing = sizes
    return Response(headers, text=text, chunks=timing)


def _split_events(text: str) -> list[str]:
    ends = [match.end() for match in _EVENT_END.finditer(text)]
    events = [text[start:end] for start, end in zip([0, *ends], [*ends, None], strict=True)]
    return events if events[-1] else events[:-1]


def _pack_events(text: str, sizes: list[tuple[int, int]]) -> list[Event]:
    arrived = list(accumulate(size for _, size in sizes))
    packed: list[Event] = []
    previous = prefix = suffix = ""
    chunk = offset = ms = longest = 0
    for event in _split_events(text):
        if sizes:
            offset += len(event) if event.isascii() else len(event.encode())
            while arrived[chunk] < offset and chunk + 1 < len(arrived):
                chunk += 1
            ms = sizes[chunk][0]
        own = len(event) - len(prefix) - len(suffix)
        if not (0 <= own <= longest and event.startswith(prefix) and event.endswith(suffix)):
            head = common_prefix(previous, event)
            tail = common_suffix(previous[head:], event[head:])
            prefix, suffix = event[:head], event[len(event) - tail :]
            own = len(event) - head - tail
            # Two unlike events say nothing about the next, so look again after them.
            longest = own + _SLACK if own * 2 < len(event) else -1
        head = len(prefix)
        packed.append((ms, head, event[head : head + own], len(suffix)))
        previous = event
    return packed


def _unpack_events(events: list[Event]) -> Iterator[Chunk]:
    event = ""
    total = 0
    for ms, head, text, tail in events:
        event = event[:head] + text + (event[-tail:] if tail else "")
        total += len(event)
        if total > MAX_BODY_BYTES:
            raise LimitError(f"a response expands to more than {MAX_BODY_BYTES // MB} MB")
        yield ms, event.encode()
