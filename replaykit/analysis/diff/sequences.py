"""Lines up two sequences by hashable keys."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import zip_longest
from typing import TypeVar

T = TypeVar("T")

_WINDOW = 8192  # items that are aligned exactly at a time, which keeps longer inputs linear


def align(
    a: Sequence[T], b: Sequence[T], keys: Sequence[Callable[[T], Hashable]]
) -> Iterator[tuple[T | None, T | None]]:
    """Pair items in order by the first key, what lies between by the next, the rest by place."""
    if not (keys and a and b) or len(a) == len(b) == 1:
        yield from zip_longest(a, b)
        return
    i = j = 0
    for x, y in common_subsequence(list(map(keys[0], a)), list(map(keys[0], b))):
        if x > i or y > j:
            yield from align(a[i:x], b[j:y], keys[1:])
        yield a[x], b[y]
        i, j = x + 1, y + 1
    yield from align(a[i:], b[j:], keys[1:])


def common_subsequence(a: Sequence[Hashable], b: Sequence[Hashable]) -> Iterator[tuple[int, int]]:
    """Yield the places of a longest common subsequence; past the window, of a long one."""
    i = j = 0
    while i < len(a) and j < len(b):
        pairs = _longest(a[i : i + _WINDOW], b[j : j + _WINDOW])
        last = max(len(a) - i, len(b) - j) <= _WINDOW
        if not last:  # pairs near the window's edge may be wrong
            pairs = [pair for pair in pairs if min(pair) < _WINDOW // 2]
        yield from ((i + x, j + y) for x, y in pairs)
        if last:
            return
        x, y = pairs[-1] if pairs else (_WINDOW // 2, _WINDOW // 2)
        if max(x, y) < _WINDOW // 4:
            x = y = _WINDOW // 4
        i, j = i + x + 1, j + y + 1


def _longest(a: Sequence[Hashable], b: Sequence[Hashable]) -> list[tuple[int, int]]:
    """Hyyrö's bit-parallel table, a row an integer. Unlike difflib, repeats cost it nothing."""
    places: dict[Hashable, int] = {}
    for bit, key in enumerate(reversed(b)):
        places[key] = places.get(key, 0) | 1 << bit
    row = ones = (1 << len(b)) - 1
    rows = []
    for key in reversed(a):
        if matched := row & places.get(key, 0):
            row = ((row + matched) | (row - matched)) & ones
        rows.append(row)
    pairs, i, j = [], 0, 0
    while i < len(a) and j < len(b):
        if a[i] == b[j]:
            pairs.append((i, j))
            i, j = i + 1, j + 1
        elif rows[-1 - i] >> (len(b) - 1 - j) & 1:  # b[j] adds nothing to the length
            j += 1
        else:
            i += 1
    return pairs
