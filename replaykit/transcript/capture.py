"""Turns a request as sent into its redacted record."""

from collections.abc import Mapping
from itertools import compress, count, repeat, takewhile
from operator import is_
from typing import Any
from weakref import ref

import msgspec
from msgspec import Raw
from xxhash import xxh3_128_digest

from replaykit.errors import LimitError
from replaykit.transcript.limits import MAX_DEPTH, MB
from replaykit.transcript.records import Request
from replaykit.transcript.redaction.markers import MARKER_START
from replaykit.transcript.redaction.redactor import Redactor
from replaykit.transcript.redaction.span_rules import RuleWriter
from replaykit.transcript.redaction.split_messages import label_split_texts
from replaykit.transcript.redaction.tool_context import tool_headers
from replaykit.transcript.shared import CHUNK_ITEMS, Item, ItemChunk, ListSharer, SharedList
from replaykit.transcript.values import SURROGATE, dumps, loads, too_deep

_GENERATION_BYTES = 12 * MB  # an item is forgotten after two of these without a use
_GENERATIONS_RECALLED = 4  # further ones whose keys, and weak references, are kept
_ITEM_OVERHEAD = 600

# Leaves the items of top-level arrays unparsed: nearly all were in an earlier request.
split_body = msgspec.json.Decoder(
    dict[str, list[Raw] | dict[str, Any] | str | int | float | bool | None]
).decode


class RequestCapture:
    """Parses and redacts each distinct message once, and shares it among requests.

    Requests come out as they are stored, or with `labelled`, as a replay compares them.
    """

    def __init__(self, redactor: Redactor, *, labelled: bool = False) -> None:
        self.redactor = redactor
        self._writer = None if labelled else RuleWriter()
        self._items: dict[bytes, Item] = {}
        self._older: dict[bytes, Item] = {}
        self._forgotten: list[dict[bytes, ref[Item]]] = []
        self._chunks: dict[bytes, ItemChunk] = {}  # of `_items`
        self._weight = 0  # roughly the memory of what was added to `_items`
        self._generation = redactor.scanner.generation

    def __call__(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes, tool: bool = False
    ) -> Request:
        """`body` is the request's content, already decompressed."""
        redactor = self.redactor
        redactor.learn_request(url, headers)
        request = Request(
            method=method, url=redactor.label_url(url), headers=redactor.request_headers(headers)
        )
        if tool:
            request.headers |= tool_headers(headers, redactor.text)
        request.json = self._json(body) if body else None
        if body and request.json is None:
            text = redactor.label_body(body.decode(errors="surrogateescape"))
            if SURROGATE.search(text):
                request.base64 = text.encode(errors="surrogateescape")
            else:
                request.text = text
        if self._writer and redactor.has_markers:
            request = self._writer.store(request, (hash(url), xxh3_128_digest(body)))
        if request.variant:
            redactor.warn(
                "two requests differ only in redacted text, so a replay cannot tell them apart"
                " and answers them in recorded order."
            )
        return request

    def emptied(self) -> "RequestCapture":
        """Return a capture that goes on with the same run, without this one's caches."""
        fresh = RequestCapture(self.redactor)
        fresh._writer = self._writer
        return fresh

    def _json(self, body: bytes) -> Any:
        redactor = self.redactor
        if self._generation != (generation := redactor.scanner.generation):
            self._items, self._older, self._chunks, self._forgotten = {}, {}, {}, []
            self._generation = generation
        elif self._weight > _GENERATION_BYTES:
            forgotten = dict(zip(self._older, map(ref, self._older.values()), strict=True))
            self._forgotten = [forgotten, *self._forgotten][:_GENERATIONS_RECALLED]
            self._items, self._older, self._chunks, self._weight = {}, self._items, {}, 0
        try:
            try:
                fields = split_body(body)
            except ValueError:
                value = loads(body)
                if not isinstance(value, dict | list):
                    return None
                return ListSharer().body(redactor.label_value(value))
            return self._object(fields)
        except (ValueError, RecursionError, LimitError):
            return None  # kept as text, which loses nothing

    def _object(self, fields: dict[str, Any]) -> dict[str, Any]:
        # Another thread may replace these.
        known, older, chunks = self._items, self._older, self._chunks
        starts: dict[str, _ListStart] = {}
        arrays: dict[str, list[Any]] = {}
        new: list[tuple[str, int, bytes]] = []
        for name, raws in fields.items():
            if type(raws) is list:
                keys = list(map(xxh3_128_digest, raws))
                if len(keys) > CHUNK_ITEMS:  # a long history is found a chunk at a time
                    starts[name] = start = _ListStart(keys, chunks)
                    del keys[: start.length], raws[: start.length]
                arrays[name] = items = list(map(known.get, keys))
                for index in compress(count(), map(is_, items, repeat(None))):
                    if item := older.get(keys[index]) or self._recall(keys[index]):
                        items[index] = known[keys[index]] = item
                    else:
                        new.append((name, index, keys[index]))
        rest = fields | dict.fromkeys(arrays)
        unseen = b"\n".join(
            [dumps(rest), *[fields[name][index] for name, index, _ in new]]
        ).decode()
        # These quick tests spare most requests a visit to each of their values.
        is_clean = MARKER_START not in unseen and not self.redactor.scanner.may_match(unseen)
        has_parts = unseen.count('"text"') > 1
        del unseen  # it may be large
        _check_depth(rest)
        values = [loads(bytes(fields[name][index])) for name, index, _ in new]
        if has_parts and label_split_texts(values, self.redactor.scanner):
            is_clean = False
        for (name, index, key), value in zip(new, values, strict=True):
            if (size := len(fields[name][index])) > MAX_DEPTH:
                _check_depth(value, 2)
            value = value if is_clean else self.redactor.label_value(value, name, 2)
            arrays[name][index] = known[key] = Item.of(value)
            # An item that comes back is part of a live conversation, and must not push others out.
            if not any(key in keys for keys in self._forgotten):
                # A label doubles the size of its string, which is also kept without it.
                self._weight += size * (1 if is_clean else 3) + _ITEM_OVERHEAD
        clean = rest if is_clean else self.redactor.label_value(rest)
        lists = {name: SharedList.of_items(items) for name, items in arrays.items()}
        for name, start in starts.items():
            lists[name] = start.followed_by(lists[name])
        return {
            clean_name: lists.get(name, value)
            for name, (clean_name, value) in zip(rest, clean.items(), strict=True)
        }

    def _recall(self, key: bytes) -> Item | None:
        """Return a forgotten item that is still in memory, as part of a request to pack against."""
        for forgotten in self._forgotten:
            if key in forgotten:
                return forgotten[key]()
        return None


class _ListStart:
    """The full chunks at the start of a list that an earlier request had."""

    def __init__(self, keys: list[bytes], known: dict[bytes, ItemChunk]) -> None:
        ends = range(CHUNK_ITEMS, len(keys) + 1, CHUNK_ITEMS)
        self._keys = [xxh3_128_digest(b"".join(keys[end - CHUNK_ITEMS : end])) for end in ends]
        self._known = known
        self._found = [known[key] for key in takewhile(known.__contains__, self._keys)]
        self.length = len(self._found) * CHUNK_ITEMS

    def followed_by(self, rest: SharedList) -> SharedList:
        self._known.update(zip(self._keys[len(self._found) :], rest.chunks, strict=False))
        return SharedList([*self._found, *rest.chunks])


def _check_depth(value: Any, depth: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise too_deep()
    for item in value.values() if type(value) is dict else value if type(value) is list else ():
        if type(item) is dict or type(item) is list:
            _check_depth(item, depth + 1)
