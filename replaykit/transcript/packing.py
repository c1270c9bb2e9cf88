"""Writes a request body as its difference from one earlier body. `unpacking` is the inverse."""

import re
from collections import OrderedDict
from itertools import chain, islice
from typing import Any, NamedTuple
from zlib import crc32

from xxhash import xxh3_128_digest

from replaykit.transcript.limits import MAX_DEPTH
from replaykit.transcript.values import (
    LIVE_BYTES,
    LIVE_REQUESTS,
    Aging,
    Memo,
    common_prefix,
    common_suffix,
    digest,
    dumps,
    identical,
    is_strict,
    shared_objects,
    too_deep,
)

RESERVED_KEY = re.compile(r"\$+(?:copy|text|same|json)")

_SHORTEST_COPY = 32  # code points; a reference to less would not be shorter
_FAILED_SEARCHES = 256  # each one scans the whole base string
_LANDMARKS = 4  # final items of an array by which a later request finds it
_CANDIDATES = 4
_TEXT = "\0text"

Parts = dict[str, list[bytes]]  # by field, the digests by which requests are seen to be related


class _Base(NamedTuple):
    seq: int
    crc: int | None
    body: Any
    parts: Parts
    length: int
    landmarks: list[bytes]
    weight: int


class Packed(NamedTuple):
    base: int | None
    crc: int | None
    json: Any
    parts: Parts


def checksum(packed_text: bytes, base_crc: int | None) -> int:
    """Chained through the bases, so it covers the rebuilt body at the cost of the packed one."""
    return crc32(packed_text, base_crc or 0)


class Packer:
    """Packs the requests of one run, in bounded memory."""

    def __init__(self) -> None:
        self._digests = Memo(self._digest)
        self._aging = Aging()
        self._bases: OrderedDict[int, _Base] = OrderedDict()
        self._weight = 0
        self._by_landmark: dict[bytes, _Base] = {}

    def pack(self, body: Any) -> Packed:
        if self._aging.is_due():
            self._digests.age()
        parts = self._parts(body)
        base = self._choose_base(parts)
        packed = self._pack(body, base.body if base else None, 0)
        crc = checksum(dumps(packed), base.crc if base else None)
        return Packed(base.seq if base else None, crc, packed, parts)

    def remember(self, seq: int, body: Any, packed: Packed, size: int) -> None:
        """Offer a request as a base, once its line is whole in the file."""
        parts, length = packed.parts, sum(map(len, packed.parts.values()))
        older = self._bases.get(-1 if packed.base is None else packed.base)
        if older and older.length < length and _mostly_within(older, parts):
            self._forget(older)  # this request extends it, and serves better
        landmarks = [mark for part in parts.values() for mark in part[:2] + part[-_LANDMARKS:]]
        base = _Base(seq, packed.crc, body, parts, length, landmarks, size + 100 * length)
        self._bases[seq] = base
        self._weight += base.weight
        self._by_landmark.update(dict.fromkeys(landmarks, base))
        while len(self._bases) > (_CANDIDATES if self._weight > LIVE_BYTES else LIVE_REQUESTS):
            self._forget(next(iter(self._bases.values())))

    def _forget(self, base: _Base) -> None:
        del self._bases[base.seq]
        self._weight -= base.weight
        for mark in base.landmarks:
            if self._by_landmark.get(mark) is base:
                del self._by_landmark[mark]

    def _digest(self, value: Any) -> bytes:
        text = dumps(value)
        self._aging.add(len(text))
        return xxh3_128_digest(text)

    def _parts(self, body: Any) -> Parts:
        parts = {}
        for name, value in body.items() if isinstance(body, dict) else [("", body)]:
            if isinstance(value, list) and value:
                parts[name] = self._digests.each(value)
                # A history kept in one growing string shares no whole item with the last.
                value = value[-1].get("content") if isinstance(value[-1], dict) else None
            if isinstance(value, str) and len(value) > 256:
                ends = [1 << power for power in range(8, len(value).bit_length())]
                parts[name + _TEXT] = [digest(value[end - 256 : end]) for end in ends]
        return parts

    def _choose_base(self, parts: Parts) -> _Base | None:
        if not self._bases:
            return None
        latest = next(reversed(self._bases.values()))
        candidates = {latest.seq: latest}
        searches = []
        for name, part in parts.items():
            hits = filter(None, map(self._by_landmark.get, reversed(part)))
            if base := next(hits, None):
                if len(part) > len(base.parts.get(name, ())) and _continues(base, parts):
                    return base
                searches.append(chain([base], hits))
        for found in searches:
            candidates |= {base.seq: base for base in islice(found, _CANDIDATES * _LANDMARKS)}
        if len(candidates) == 1:
            return latest
        items = set(chain(*parts.values()))
        return max(candidates.values(), key=lambda base: (_shared(base, items), base.seq))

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
        if shared_objects(base, items) == len(base):
            rest = [self._pack(item, None, depth) for item in items[len(base) :]]
            return [{"$copy": [0, len(base)]}, *rest]
        old, new = self._digests.each(base), self._digests.each(items)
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
            length = _matching(old, start, new, index)
            packed.append({"$copy": [start, start + length]})
            index += length
        return packed


def _matching(old: list[bytes], start: int, new: list[bytes], index: int) -> int:
    """Count the items that agree from these places, in few slice comparisons."""
    limit, done, step = min(len(old) - start, len(new) - index), 0, 1
    while step := min(step, limit - done):
        if old[start + done : start + done + step] == new[index + done : index + done + step]:
            done, step = done + step, step * 4
        else:
            limit, step = done + step - 1, step // 2
    return done


def _continues(base: _Base, parts: Parts) -> bool:
    """Whether the request only adds items to the base's arrays, as most do."""
    grown = False
    for name, part in base.parts.items():
        if not name.endswith(_TEXT):
            own = parts.get(name, [])
            if own[: len(part)] != part:
                return False
            grown = grown or len(own) > len(part)
    return grown


def _shared(base: _Base, items: set[bytes]) -> int:
    return sum(len(items.intersection(part)) for part in base.parts.values())


def _mostly_within(base: _Base, parts: Parts) -> bool:
    if _continues(base, parts):
        return True
    own = set(chain(*base.parts.values()))
    return len(own.difference(*parts.values())) * 4 < len(own)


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
