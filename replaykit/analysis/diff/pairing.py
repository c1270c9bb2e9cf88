"""Decides which call of one run corresponds to which call of the other."""

import re
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from operator import attrgetter

from replaykit.analysis.diff.content import CallText
from replaykit.analysis.diff.sequences import align
from replaykit.analysis.diff.words import without_numbers
from replaykit.transcript.subsequence import common_subsequence

Pair = tuple[CallText | None, CallText | None]
Branch = tuple[CallText, ...]

_WORD = re.compile(r"\w+")
_OPENING = 2000  # characters at each end of a first message that tell conversations apart

# From the strongest match to the weakest.
_CALL_KEYS: list[Callable[[CallText], Hashable]] = [
    lambda call: (call.latest_input.text, call.reply, call.tools),
    attrgetter("behaviour"),
    lambda call: call.reply[:32] or call.behaviour,
    lambda call: call.behaviour[1:] or call.latest_input.text,
    lambda call: (call.latest_input.text, call.tool_names),
    attrgetter("tool_names"),
    attrgetter("latest_input.text"),
]
_BRANCH_KEYS: list[Callable[[Branch], Hashable]] = [
    lambda branch: (_system(branch), *map(_CALL_KEYS[0], branch)),
    lambda branch: tuple(map(_CALL_KEYS[0], branch)),
    lambda branch: (_system(branch), branch[0].input.text),
    lambda branch: branch[0].input.text,
    lambda branch: (without_numbers(branch[0].input.text), *_behaviour(branch)),
]


def pair_calls(a: Sequence[CallText], b: Sequence[CallText]) -> list[Pair]:
    """Return every call once, in A's order. The order of conversations does not matter."""
    branches_a, branches_b = split_branches(a), split_branches(b)
    partners = _pair_branches(branches_a, branches_b)
    groups_a = _groups(branches_a, {i: i for i in partners.values()})
    groups_b = _groups(branches_b, partners)
    pairs = [pair for key, calls in groups_a.items() for pair in _align(calls, groups_b[key])]
    return _in_order(pairs, b)


def moved_inputs(pairs: Sequence[Pair]) -> dict[CallText, CallText]:
    """Match the calls, both ways, that got the same input at different steps."""
    unequal = [(a, b) for a, b in pairs if not (a and b and a.input.text == b.input.text)]
    a, b = ([call for pair in unequal if (call := pair[n]) and call.input.text] for n in (0, 1))
    same = common_subsequence(*([call.input.text for call in side] for side in (a, b)))
    return {one: other for x, y in same for one, other in ((a[x], b[y]), (b[y], a[x]))}


def split_branches(calls: Sequence[CallText]) -> list[Branch]:
    """Split conversations where they branch, so that each piece has only one possible order."""
    children = Counter(call.parent for call in calls)
    branches: list[list[CallText]] = []
    call_branches: dict[CallText, list[CallText]] = {}
    for call in calls:
        if call.parent and children[call.parent] == 1:
            call_branches[call] = call_branches[call.parent]
        else:
            branches.append(call_branches.setdefault(call, []))
        call_branches[call].append(call)
    return list(map(tuple, branches))


def _align(a: Sequence[CallText], b: Sequence[CallText]) -> Iterator[Pair]:
    """Align calls. With equal behaviour they pair in order, whatever the tools returned."""
    return align(a, b, [] if _behaviour(a) == _behaviour(b) else _CALL_KEYS)


def _behaviour(calls: Sequence[CallText]) -> tuple[Hashable, ...]:
    return tuple(call.behaviour for call in calls)


def _system(branch: Branch) -> str:
    part = (branch[0].setup or {}).get(("system", ""))
    return part.text if part else ""


def _pair_branches(a: Sequence[Branch], b: Sequence[Branch]) -> dict[int, int]:
    """Map the index of each branch of `b` to that of its partner in `a`."""
    left, right = dict(enumerate(a)), dict(enumerate(b))
    partners: dict[int, int] = {}

    def accept(found: Iterator[tuple[int, int]]) -> None:
        for i, j in list(found):
            if i in left and j in right:
                partners[j] = i
                del left[i], right[j]

    for key in _BRANCH_KEYS:
        accept(_pair_equal(left, right, key))
    accept(_pair_similar(left, right))
    accept(_pair_equal(left, right, _behaviour))
    if len(left) == len(right):
        accept(zip(left, right, strict=True))
    return partners


def _pair_equal(
    left: dict[int, Branch], right: dict[int, Branch], key: Callable[[Branch], Hashable]
) -> Iterator[tuple[int, int]]:
    waiting: dict[Hashable, deque[int]] = {}
    for i, branch in left.items():
        waiting.setdefault(key(branch), deque()).append(i)
    for j, branch in right.items():
        if queue := waiting.get(key(branch)):
            yield queue.popleft(), j


def _pair_similar(left: dict[int, Branch], right: dict[int, Branch]) -> Iterator[tuple[int, int]]:
    """Pair openings that agree in most words, and share one that no other opening has."""
    words_a, words_b = (
        {i: _opening_words(branch) for i, branch in side.items()} for side in (left, right)
    )
    in_a, in_b = (
        Counter(word for words in side.values() for word in words) for side in (words_a, words_b)
    )
    owner = {
        word: i for i, words in words_a.items() for word in words if in_a[word] == in_b[word] == 1
    }
    for j, words in words_b.items():
        if votes := Counter(owner[word] for word in words if word in owner):
            i = max(sorted(votes), key=votes.__getitem__)
            if 2 * len(words & words_a[i]) >= min(len(words), len(words_a[i])):
                yield i, j


def _opening_words(branch: Branch) -> set[str]:
    text = branch[0].input.text
    return set(_WORD.findall(f"{text[:_OPENING]} {text[_OPENING:][-_OPENING:]}"))


def _groups(branches: Sequence[Branch], keys: dict[int, int]) -> dict[int, list[CallText]]:
    """Group calls by branch. A branch without a partner joins the one before, as its rest."""
    current: list[CallText] = []
    groups = {-1: current}
    for index, branch in enumerate(branches):
        if index in keys:
            current = groups[keys[index]] = []
        current += branch
    return groups


def _in_order(pairs: list[Pair], b: Sequence[CallText]) -> list[Pair]:
    """Sort pairs in A's order. A call that only B has goes after the one it follows there."""
    place = {right: left.seq for left, right in pairs if left and right}
    latest = 0
    for call in b:
        latest = place.setdefault(call, place[call.parent] if call.parent else latest)

    def position(pair: Pair) -> tuple[int, int]:
        left, right = pair
        return (place[right], right.seq) if right and not left else (left.seq if left else 0, -1)

    return sorted(pairs, key=position)
