"""Chooses the earlier request against which a new one is packed."""

from collections import OrderedDict
from collections.abc import Iterator
from itertools import chain, islice
from operator import attrgetter
from typing import Any, NamedTuple

from replaykit.transcript.limits import MB
from replaykit.transcript.shared import SharedList

_LIVE_REQUESTS = 1000  # a conversation that is silent for this many is taken to be over
_LIVE_BYTES = 57 * MB
_ITEM_BYTES = 350  # the memory of a parsed message, beyond its text

_ANCHORS = 4  # final items of an array by which a later request finds it
_CANDIDATES = 4
_TEXT = "\0text"

_id, _items = attrgetter("id"), attrgetter("items")

Arrays = dict[str, SharedList]  # by field, the items by which requests are seen to be related


class Base(NamedTuple):
    """An earlier request, with the ids of the items by which a later one finds it."""

    seq: int
    crc: int | None
    body: Any
    arrays: Arrays
    length: int
    anchors: list[bytes]
    weight: int


class BaseIndex:
    """The latest request of each live conversation."""

    def __init__(self) -> None:
        self._bases: OrderedDict[int, Base] = OrderedDict()
        self._weight = 0
        self._by_anchor: dict[bytes, Base] = {}

    def add(
        self, seq: int, crc: int | None, body: Any, arrays: Arrays, size: int, on: int | None
    ) -> None:
        """Offer a request as a base. `on` is the one that it was packed against."""
        length = sum(map(len, arrays.values()))
        older = self._bases.get(-1 if on is None else on)
        if older and older.length < length and _mostly_within(older, arrays):
            self._forget(older)  # this request extends it, and serves better
        anchors = [
            anchor
            for array in arrays.values()
            for end in (
                islice(map(_id, array.items()), 2),
                islice(_ids_from_the_end(array), _ANCHORS),
            )
            for anchor in end
        ]
        base = Base(seq, crc, body, arrays, length, anchors, size + _ITEM_BYTES * length)
        self._bases[seq] = base
        self._weight += base.weight
        self._by_anchor.update(dict.fromkeys(anchors, base))
        while len(self._bases) > (_CANDIDATES if self._weight > _LIVE_BYTES else _LIVE_REQUESTS):
            self._forget(next(iter(self._bases.values())))

    def _forget(self, base: Base) -> None:
        del self._bases[base.seq]
        self._weight -= base.weight
        for anchor in base.anchors:
            if self._by_anchor.get(anchor) is base:
                del self._by_anchor[anchor]

    def choose(self, arrays: Arrays) -> Base | None:
        if not self._bases:
            return None
        latest = next(reversed(self._bases.values()))
        candidates = {latest.seq: latest}
        searches = []
        for name, array in arrays.items():
            hits = filter(None, map(self._by_anchor.get, _ids_from_the_end(array)))
            if base := next(hits, None):
                if len(array) > len(base.arrays.get(name, ())) and _continues(base, arrays):
                    return base
                searches.append(chain([base], hits))
        for found in searches:
            candidates |= {base.seq: base for base in islice(found, _CANDIDATES * _ANCHORS)}
        if len(candidates) == 1:
            return latest
        ids = _ids(arrays)
        return max(candidates.values(), key=lambda base: (len(ids & _ids(base.arrays)), base.seq))


def comparable_arrays(body: Any) -> Arrays:
    """Return a request's arrays, and samples of its long texts as if they were arrays."""
    arrays = {}
    for name, value in body.items() if isinstance(body, dict) else [("", body)]:
        if type(value) in (list, SharedList) and value:
            arrays[name] = SharedList.of(value)
            # A history kept in one growing string shares no whole item with the last.
            last = value[-1]
            value = last.get("content") if isinstance(last, dict) else None
        if isinstance(value, str) and len(value) > 256:
            ends = [1 << power for power in range(8, len(value).bit_length())]
            arrays[name + _TEXT] = SharedList.of(value[end - 256 : end] for end in ends)
    return arrays


def _ids(arrays: Arrays) -> set[bytes]:
    return {item.id for array in arrays.values() for item in array.items()}


def _ids_from_the_end(array: SharedList) -> Iterator[bytes]:
    return map(_id, chain.from_iterable(map(reversed, map(_items, reversed(array.chunks)))))


def _continues(base: Base, arrays: Arrays) -> bool:
    """Whether the request only adds items to the base's arrays, as most do."""
    grown = False
    for name, array in base.arrays.items():
        if not name.endswith(_TEXT):
            old, new = array.ids, arrays[name].ids if name in arrays else b""
            if not new.startswith(old):
                return False
            grown = grown or new != old
    return grown


def _mostly_within(base: Base, arrays: Arrays) -> bool:
    """Whether the request holds over three quarters of the base's items."""
    if _continues(base, arrays):
        return True
    moved = 0
    for name, array in base.arrays.items():
        own = arrays.get(name, SharedList())
        moved += len(array.changed_places(own)) + max(len(array) - len(own), 0)
    if moved * 4 < base.length:
        return True
    ids = _ids(base.arrays)
    return len(ids - _ids(arrays)) * 4 < len(ids)
