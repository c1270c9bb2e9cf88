"""Chooses the earlier request against which a new one is packed."""

from collections import OrderedDict
from itertools import chain, islice
from typing import Any, NamedTuple

from xxhash import xxh3_128_digest

from replaykit.transcript.values import LIVE_BYTES, LIVE_REQUESTS, Aging, Memo, digest, dumps

_LANDMARKS = 4  # final items of an array by which a later request finds it
_CANDIDATES = 4
_TEXT = "\0text"

Parts = dict[str, list[bytes]]  # by field, the digests by which requests are seen to be related


class Base(NamedTuple):
    seq: int
    crc: int | None
    body: Any
    parts: Parts
    length: int
    landmarks: list[bytes]
    weight: int


class Bases:
    """The latest request of each live conversation."""

    def __init__(self) -> None:
        self.digests = Memo(self._digest)
        self._aging = Aging()
        self._bases: OrderedDict[int, Base] = OrderedDict()
        self._weight = 0
        self._by_landmark: dict[bytes, Base] = {}

    def add(
        self, seq: int, crc: int | None, body: Any, parts: Parts, size: int, on: int | None
    ) -> None:
        """`on` is the request that this one was packed against."""
        length = sum(map(len, parts.values()))
        older = self._bases.get(-1 if on is None else on)
        if older and older.length < length and _mostly_within(older, parts):
            self._forget(older)  # this request extends it, and serves better
        landmarks = [mark for part in parts.values() for mark in part[:2] + part[-_LANDMARKS:]]
        base = Base(seq, crc, body, parts, length, landmarks, size + 100 * length)
        self._bases[seq] = base
        self._weight += base.weight
        self._by_landmark.update(dict.fromkeys(landmarks, base))
        while len(self._bases) > (_CANDIDATES if self._weight > LIVE_BYTES else LIVE_REQUESTS):
            self._forget(next(iter(self._bases.values())))

    def _forget(self, base: Base) -> None:
        del self._bases[base.seq]
        self._weight -= base.weight
        for mark in base.landmarks:
            if self._by_landmark.get(mark) is base:
                del self._by_landmark[mark]

    def _digest(self, value: Any) -> bytes:
        text = dumps(value)
        self._aging.add(len(text))
        return xxh3_128_digest(text)

    def parts(self, body: Any) -> Parts:
        if self._aging.is_due():
            self.digests.age()
        parts = {}
        for name, value in body.items() if isinstance(body, dict) else [("", body)]:
            if isinstance(value, list) and value:
                parts[name] = self.digests.each(value)
                # A history kept in one growing string shares no whole item with the last.
                value = value[-1].get("content") if isinstance(value[-1], dict) else None
            if isinstance(value, str) and len(value) > 256:
                ends = [1 << power for power in range(8, len(value).bit_length())]
                parts[name + _TEXT] = [digest(value[end - 256 : end]) for end in ends]
        return parts

    def choose(self, parts: Parts) -> Base | None:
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


def _continues(base: Base, parts: Parts) -> bool:
    """Whether the request only adds items to the base's arrays, as most do."""
    grown = False
    for name, part in base.parts.items():
        if not name.endswith(_TEXT):
            own = parts.get(name, [])
            if own[: len(part)] != part:
                return False
            grown = grown or len(own) > len(part)
    return grown


def _shared(base: Base, items: set[bytes]) -> int:
    return sum(len(items.intersection(part)) for part in base.parts.values())


def _mostly_within(base: Base, parts: Parts) -> bool:
    if _continues(base, parts):
        return True
    own = set(chain(*base.parts.values()))
    return len(own.difference(*parts.values())) * 4 < len(own)
