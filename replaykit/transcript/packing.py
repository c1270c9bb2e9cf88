"""Writes a request body as its difference from one earlier body. `unpacking` is the inverse."""

import re
from typing import Any, NamedTuple
from zlib import crc32

from replaykit.transcript.bases import Bases, Parts
from replaykit.transcript.limits import MAX_DEPTH
from replaykit.transcript.values import (
    common_prefix,
    common_suffix,
    dumps,
    identical,
    is_strict,
    shared_objects,
    too_deep,
)

RESERVED_KEY = re.compile(r"\$+(?:copy|text|same|json)")

_SHORTEST_COPY = 32  # code points; a reference to less would not be shorter
_FAILED_SEARCHES = 256  # each one scans the whole base string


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
        self._bases = Bases()

    def pack(self, body: Any) -> Packed:
        parts = self._bases.parts(body)
        base = self._bases.choose(parts)
        packed = self._pack(body, base.body if base else None, 0)
        crc = checksum(dumps(packed), base.crc if base else None)
        return Packed(base.seq if base else None, crc, packed, parts)

    def remember(self, seq: int, body: Any, packed: Packed, size: int) -> None:
        """Offer a request as a base, once its line is whole in the file."""
        self._bases.add(seq, packed.crc, body, packed.parts, size, packed.base)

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
        old, new = self._bases.digests.each(base), self._bases.digests.each(items)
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
            length = common_prefix(old, new, start, index)
            packed.append({"$copy": [start, start + length]})
            index += length
        return packed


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
