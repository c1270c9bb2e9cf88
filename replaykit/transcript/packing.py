"""Writes a request body as its difference from one earlier body. `unpacking` is the inverse."""

import re
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any, NamedTuple
from zlib import crc32

from xxhash import xxh3_128_digest

from replaykit.transcript.limits import MAX_DEPTH, MB
from replaykit.transcript.values import (
    Memo,
    common_prefix,
    common_suffix,
    dumps,
    identical,
    is_strict,
    too_deep,
)

RESERVED_KEY = re.compile(r"\$+(?:copy|text|same|json)")

_SHORTEST_COPY = 32  # code points; a reference to less would not be shorter
_FAILED_SEARCHES = 256  # each one scans the whole base string
_LANDMARKS = 4  # final items of an array by which a later request finds it
_CANDIDATES = 4
_MEMORY_BYTES = 40 * MB
_OBJECT_OVERHEAD = 400


class _Base(NamedTuple):
    seq: int
    crc: int | None
    body: Any
    items: frozenset[bytes]
    landmarks: list[bytes]
    size: int


class Packed(NamedTuple):
    base: int | None
    crc: int | None
    json: Any


def checksum(packed_text: bytes, base_crc: int | None) -> int:
    """Chained through the bases, so it covers the rebuilt body at the cost of the packed one."""
    return crc32(packed_text, base_crc or 0)


class Packer:
    """Packs the requests of one run, in bounded memory."""

    def __init__(self) -> None:
        self._digests = Memo(self._digest)
        self._digested_bytes = 0
        self._bases: OrderedDict[int, _Base] = OrderedDict()
        self._base_bytes = 0
        self._by_landmark: dict[bytes, _Base] = {}

    def pack(self, body: Any) -> Packed:
        if self._digested_bytes > _MEMORY_BYTES:
            self._digests.clear()
            self._digested_bytes = 0
        base = self._choose_base(body)
        packed = self._pack(body, base.body if base else None, 0)
        crc = checksum(dumps(packed), base.crc if base else None)
        return Packed(base.seq if base else None, crc, packed)

    def remember(self, seq: int, body: Any, packed: Packed, size: int) -> None:
        """Offer a request as a base, once its line is whole in the file."""
        parts = list(self._parts(body))
        items = frozenset().union(*parts)
        landmarks = [mark for part in parts for mark in part[:2] + part[-_LANDMARKS:]]
        older = self._bases.get(-1 if packed.base is None else packed.base)
        if older and len(older.items - items) * 4 < len(older.items) < len(items):
            self._forget(older)  # this request extends it, and serves better
        base = self._bases[seq] = _Base(seq, packed.crc, body, items, landmarks, size)
        self._base_bytes += _weight(base)
        self._by_landmark.update(dict.fromkeys(landmarks, base))
        while self._base_bytes > _MEMORY_BYTES and len(self._bases) > _CANDIDATES:
            self._forget(next(iter(self._bases.values())))

    def _forget(self, base: _Base) -> None:
        del self._bases[base.seq]
        self._base_bytes -= _weight(base)
        for mark in base.landmarks:
            if self._by_landmark.get(mark) is base:
                del self._by_landmark[mark]

    def _digest(self, value: Any) -> bytes:
        text = dumps(value)
        self._digested_bytes += len(text) + _OBJECT_OVERHEAD
        return xxh3_128_digest(text)

    def _parts(self, body: Any) -> Iterator[list[bytes]]:
        """Yield the digests by which requests are recognised as related."""
        for value in body.values() if isinstance(body, dict) else [body]:
            if isinstance(value, list) and value:
                yield self._digests.each(value)
                # A history kept in one growing string shares no whole item with the last.
                value = value[-1].get("content") if isinstance(value[-1], dict) else None
            if isinstance(value, str) and len(value) > 256:
                ends = [1 << power for power in range(8, len(value).bit_length())]
                yield [xxh3_128_digest(dumps(value[end - 256 : end])) for end in ends]

    def _choose_base(self, body: Any) -> _Base | None:
        if not self._bases:
            return None
        latest = next(reversed(self._bases.values()))
        candidates = {latest.seq: latest}
        parts = list(self._parts(body))
        for part in parts:
            hits = filter(None, map(self._by_landmark.get, reversed(part)))
            wanted = len(candidates) + _CANDIDATES
            for base in hits:
                candidates[base.seq] = base
                if len(candidates) == wanted:
                    break
        if len(candidates) == 1:
            return latest
        items = frozenset().union(*parts)
        return max(candidates.values(), key=lambda base: (len(base.items & items), base.seq))

    def _pack(self, value: Any, base: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise too_deep()
        if isinstance(value, str):
            if len(value) > _SHORTEST_COPY and isinstance(base, str):
                return {"$same": True} if value == base else _pack_text(value, base)
            return value if value.isascii() else _literal(value)
        if not isinstance(value, dict | list):
            return _literal(value)
        if depth and value and identical(value, base):
            return {"$same": True}
        if isinstance(value, list):
            return self._pack_array(value, base if isinstance(base, list) else [], depth + 1)
        if not is_strict(list(value)):
            return _literal(value)
        paired = base if isinstance(base, dict) else {}
        return {
            "$" + key if key[:1] == "$" and RESERVED_KEY.fullmatch(key) else key: self._pack(
                item, paired.get(key), depth + 1
            )
            for key, item in value.items()
        }

    def _pack_array(self, items: list[Any], base: list[Any], depth: int) -> list[Any]:
        if not base:
            return [self._pack(item, None, depth) for item in items]
        old, new = self._digests.each(base), self._digests.each(items)
        if new[: len(old)] == old:
            rest = [self._pack(item, None, depth) for item in items[len(old) :]]
            return [{"$copy": [0, len(old)]}, *rest]
        first_at = dict(zip(reversed(old), reversed(range(len(old))), strict=True))
        packed: list[Any] = []
        index = 0
        while index < len(new):
            in_place = index < len(old) and old[index] == new[index]
            start = index if in_place else first_at.get(new[index])
            if start is None:
                paired = base[index] if index < len(base) else None
                packed.append(self._pack(items[index], paired, depth))
                index += 1
                continue
            end = start
            while index < len(new) and end < len(old) and old[end] == new[index]:
                index, end = index + 1, end + 1
            packed.append({"$copy": [start, end]})
        return packed


def _weight(base: _Base) -> int:
    return base.size + 100 * len(base.items) + 8 * _OBJECT_OVERHEAD


def _literal(value: Any) -> Any:
    return value if is_strict(value) else {"$json": dumps(value).decode()}


def _pack_text(text: str, base: str) -> Any:
    """Cover the text with stretches of the base, probing ever more sparsely through new text."""
    pieces: list[Any] = []
    done = probe = resume = failures = 0
    while probe + _SHORTEST_COPY <= len(text) and failures < _FAILED_SEARCHES:
        needle = text[probe : probe + _SHORTEST_COPY]
        at = base.find(needle, resume)
        if at < 0:
            at = base.find(needle, 0, resume + _SHORTEST_COPY)
        if at < 0:
            failures += 1
            probe += max(_SHORTEST_COPY // 2, (probe - done) // 4)
            continue
        back = common_suffix(text[done:probe], base[max(0, at - (probe - done)) : at])
        resume = at + common_prefix(text, base, probe, at)
        if probe - back > done:
            pieces.append(_literal(text[done : probe - back]))
        pieces.append({"$copy": [at - back, resume]})
        done = probe = probe + resume - at
    if not pieces:
        return _literal(text)
    if done < len(text):
        pieces.append(_literal(text[done:]))
    return {"$text": pieces}
