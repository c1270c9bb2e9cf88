"""The tools, the system prompt or the messages of one request, as a row of items."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, count
from operator import attrgetter, is_not
from weakref import ReferenceType, ref

from replaykit.analysis.cache.items import Item
from replaykit.transcript.jsonpath import JsonPath
from replaykit.transcript.values import shared_objects

_MARKERS_KEPT = 4  # providers take no more


def weight_of(items: Iterable[Item]) -> int:
    return sum(map(attrgetter("weight"), items))


def replaced(old: Sequence[object], new: Sequence[object]) -> list[int]:
    """Return the places that hold another object now. Bytes spare numbering all the others."""
    return [found.start() for found in re.finditer(b"\x01", bytes(map(is_not, old, new)))]


@dataclass(eq=False)
class Section:
    items: list[Item]
    weight: int
    marked: list[int]
    paths: Sequence[JsonPath] = ()
    _base: "ReferenceType[Section] | None" = None
    _same_as_base: int = 0

    @classmethod
    def of(cls, items: list[Item], paths: Sequence[JsonPath] = ()) -> "Section":
        marked = list(compress(count(), map(attrgetter("marks"), items)))
        return cls(items, weight_of(items), marked[-_MARKERS_KEPT:], paths)

    def continued(self, edits: Mapping[int, Item], added: list[Item]) -> "Section":
        """Return it with some items replaced and others appended, without visiting the rest."""
        items = self.items + added
        same = len(self.items)
        weight = self.weight + weight_of(added)
        for index, item in edits.items():
            weight += item.weight - items[index].weight
            same = same if item.key == items[index].key else min(same, index)
            items[index] = item
        touched = {*self.marked, *edits, *range(len(self.items), len(items))}
        marked = sorted(index for index in touched if items[index].marks)
        return Section(items, weight, marked[-_MARKERS_KEPT:], (), ref(self), same)

    @cached_property
    def keys(self) -> list[bytes]:
        return list(map(attrgetter("key"), self.items))

    def weight_before(self, index: int) -> int:
        if 2 * index < len(self.items):
            return weight_of(self.items[:index])
        return self.weight - weight_of(self.items[index:])

    def same_items(self, later: "Section") -> int:
        if later._base and later._base() is self:
            return later._same_as_base
        if not self.items or not later.items or self.items[0].key != later.items[0].key:
            return 0
        return shared_objects(self.keys, later.keys)

    def same_weight(self, later: "Section", index: int) -> float:
        """Return the weight before the first difference, which lies in item `index`."""
        before = self.weight_before(index)
        if index >= min(len(self.items), len(later.items)):
            return before
        item = self.items[index]
        return before + item.weight * item.same_share(later.items[index])
