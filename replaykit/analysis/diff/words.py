"""Finds the words in which two texts differ, and cuts them to a readable length."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from replaykit.transcript import volatile
from replaykit.transcript.subsequence import common_subsequence
from replaykit.transcript.values import common_prefix, common_suffix

ELLIPSIS = "…"

# A date, a decimal or a UUID is one word. In scripts without spaces, each character is one.
_LETTER = r"[^\W\u2e80-\u9fff]"
_WORD = rf"{_LETTER}+(?:[-:.'’]{_LETTER}+)*|\S"  # too slow to compile at start-up
_DIGIT = re.compile(volatile.DIGIT)
_LONGEST_WORD = 64
_SHORT = 2000  # characters; longer stretches are split where the texts agree
_MAX_COMPARED = 30_000  # characters; a longer stretch that cannot be split is one change
_ANCHOR = 32  # characters that must agree for a split
_CHANCE = 16  # characters that two unrelated texts can share by chance
_REWRITE_CHECKED = 20_000  # characters

Op = Literal["same", "removed", "added"]
_Edit = tuple[int, int, int, int]  # a[start:end] became b[start:end]


class Piece(Struct, frozen=True):
    """Text that is in both versions or in one. An ellipsis stands where more was left out."""

    op: Op
    text: str


def word_changes(
    a: str, b: str, *, context: int = 40, most: int = 6, longest: int = 200
) -> list[Piece]:
    """Return the first `most` changes, with `context` characters around each; none if equal.

    A removed or added stretch is cut to about `longest` characters.
    """
    if a == b:
        return []
    middle = _middle(a, b)
    if _rewritten(a, b, middle):
        return _pieces(a, b, [middle], context, most, longest)
    edits = (_tidy(a, b, edit) for edit in _joined(a, _edits(a, b, middle)))
    return _pieces(a, b, edits, context, most, longest)


def rough_change(a: str, b: str, *, whole: bool = False) -> list[Piece]:
    """Show unequal texts as one change: from the first word that differs to the last, or whole."""
    return _pieces(a, b, [(0, len(a), 0, len(b)) if whole else _middle(a, b)], 40, 1, 200)


def changed_middle(a: str, b: str) -> tuple[str, str]:
    """Return both texts without the words that they share at their starts and ends."""
    a_start, a_end, b_start, b_end = _middle(a, b)
    return a[a_start:a_end], b[b_start:b_end]


def without_numbers(text: str) -> str:
    """Drop the words that hold a digit, as times and ids do."""
    return " ".join(word for word in text.split() if not _DIGIT.search(word))


def _middle(a: str, b: str) -> _Edit:
    """Return the stretch from the first word that differs to the last."""
    head = common_prefix(a, b)
    if not (_ends_word(a, head) and _ends_word(b, head)):
        head = _word_start(a, head)
    tail = min(common_suffix(a, b), min(len(a), len(b)) - head)
    for _ in range(min(tail, _LONGEST_WORD)):
        if _ends_word(a, len(a) - tail) and _ends_word(b, len(b) - tail):
            break
        tail -= 1
    return head, len(a) - tail, head, len(b) - tail


def _ends_word(text: str, at: int) -> bool:
    return at in (0, len(text)) or text[at].isspace() or text[at - 1].isspace()


def _rewritten(a: str, b: str, middle: _Edit) -> bool:
    """Whether the texts share so few word pairs that marking single words would not help."""
    if max(middle[1], middle[3]) - middle[0] > _REWRITE_CHECKED:
        return False
    old, new = (
        set(pairwise(text.split())) for text in (a[middle[0] : middle[1]], b[middle[2] : middle[3]])
    )
    return min(len(old), len(new)) >= 8 and 3 * len(old & new) < min(len(old), len(new))


def _pieces(
    a: str, b: str, edits: Iterable[_Edit], context: int, most: int, longest: int
) -> list[Piece]:
    pieces: list[Piece] = []
    done = 0
    for number, (a_start, a_end, b_start, b_end) in enumerate(edits):
        if number == most:
            rest = _shorten(a[done:a_start], context, 0).removesuffix(ELLIPSIS)
            return [*pieces, Piece("same", f"{rest}{ELLIPSIS} (more changes follow)")]
        parts: list[tuple[Op, str]] = [
            ("same", _shorten(a[done:a_start], context if number else 0, context)),
            ("removed", _shorten(a[a_start:a_end], longest * 3 // 4, longest // 4)),
            ("added", _shorten(b[b_start:b_end], longest * 3 // 4, longest // 4)),
        ]
        pieces += [Piece(op, text) for op, text in parts if text]
        done = a_end
    if pieces and done < len(a):
        pieces.append(Piece("same", _shorten(a[done:], context, 0)))
    return pieces


def _shorten(text: str, head: int, tail: int) -> str:
    """Keep about so many characters at each end, cutting between words where possible."""
    if len(text) <= head + tail + 8:
        return text
    start, end = text[:head], text[len(text) - tail :]
    start = start[: start.rfind(" ", head // 2) + 1] or start
    return start + ELLIPSIS + end[max(end.find(" ", 0, tail // 2), 0) :]


def _joined(a: str, edits: Iterator[_Edit]) -> Iterator[_Edit]:
    """Merge neighbouring changes that have only punctuation or a short word between them."""
    held = next(edits, None)
    if held is None:
        return
    for edit in edits:
        gap = edit[0] - held[1]
        smaller = min(max(one[1] - one[0], one[3] - one[2]) for one in (held, edit))
        punctuation = gap <= 2 and not any(map(str.isalnum, a[held[1] : edit[0]]))
        if punctuation or gap <= min(smaller // 3, _CHANCE):
            held = (held[0], edit[1], held[2], edit[3])
        else:
            yield held
            held = edit
    yield held


def _tidy(a: str, b: str, edit: _Edit) -> _Edit:
    """Leave shared punctuation out of a change's end, and keep quotes with their words."""
    i, a_end, j, b_end = edit
    while i < a_end and j < b_end and a[a_end - 1] == b[b_end - 1] and not a[a_end - 1].isalnum():
        a_end, b_end = a_end - 1, b_end - 1
    if a[i - 1 : i] == b[j - 1 : j] == a[a_end - 1 : a_end] == b[b_end - 1 : b_end] == '"':
        return i - 1, a_end - 1, j - 1, b_end - 1
    return i, a_end, j, b_end


def _edits(a: str, b: str, middle: _Edit) -> Iterator[_Edit]:
    """Yield the changes in order. Only the part that the caller reads is compared."""
    waiting = [middle]
    while waiting:
        i, a_end, j, b_end = waiting.pop()
        old, new = a[i:a_end], b[j:b_end]
        if old == new:
            continue
        start, old_end, _, new_end = _middle(old, new)
        old, new, i, j = old[start:old_end], new[start:new_end], i + start, j + start
        longer = max(len(old), len(new))
        if longer > _SHORT and (anchor := _find_anchor(old, new)):
            x, y = i + anchor[0], j + anchor[1]
            waiting += (x, i + len(old), y, j + len(new)), (i, x, j, y)
        elif longer > _MAX_COMPARED:
            yield i, i + len(old), j, j + len(new)
        else:
            yield from _word_edits(old, new, i, j)


def _find_anchor(a: str, b: str) -> tuple[int, int] | None:
    """Find a stretch of both texts: one that is unique, or else an early one."""
    at, half, found = len(a), _ANCHOR // 2, None
    while (at := at * 2 // 3) > _LONGEST_WORD + half:
        start = _word_start(a, at)
        anchor_text = a[start - half : start + half]
        if anchor_text in b:
            found = a.find(anchor_text) + half, b.find(anchor_text) + half
            if a.count(anchor_text) == b.count(anchor_text) == 1:
                break
    return found


def _word_edits(a: str, b: str, i: int, j: int) -> Iterator[_Edit]:
    """Compare two texts that start at `i` and `j`, word by word."""
    old, new = list(re.finditer(_WORD, a)), list(re.finditer(_WORD, b))
    pairs = common_subsequence([word[0] for word in old], [word[0] for word in new])
    shared = [(*old[x].span(), *new[y].span()) for x, y in pairs]
    for before, after in pairwise([(0, 0, 0, 0), *shared, (len(a), 0, len(b), 0)]):
        x, y = before[1], before[3]
        removed, added = a[x : after[0]], b[y : after[2]]
        if removed != added:  # leave out the white space that both have at their ends
            head = common_prefix(removed[: len(removed) - len(removed.lstrip())], added)
            tail = common_suffix(removed[max(head, len(removed.rstrip())) :], added[head:])
            yield i + x + head, i + after[0] - tail, j + y + head, j + after[2] - tail


def _word_start(text: str, at: int) -> int:
    start = max(0, at - _LONGEST_WORD)
    return next((k for k in range(at, start, -1) if text[k - 1].isspace()), start)
