"""The words in which two texts differ, short enough to read and quick at any length."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from replaykit.transcript.values import common_prefix, common_suffix

ELLIPSIS = "…"

# A date, a decimal or a UUID is one word; in scripts without spaces each character is one.
_LETTER = r"[^\W\u2e80-\u9fff]"
_WORD = re.compile(rf"{_LETTER}+(?:[-:.'’]{_LETTER}+)*|\s+|.", re.DOTALL)
_DIGIT = re.compile(r"\d")
_LONGEST_WORD = 64
_WINDOW = 200  # words that are compared at a time, since comparing is quadratic
_ANCHOR = 48  # characters that must agree for the texts to count as back in step
_ANCHOR_TRIES = 32
_CHANCE = 16  # characters that two unrelated passages may well share
_REWRITE_CHECKED = 20_000  # characters

Op = Literal["same", "removed", "added"]
_Edit = tuple[int, int, int, int]  # a[start:end] became b[start:end]


class Piece(Struct, frozen=True):
    """Some text. An ellipsis stands where more was left out."""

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
    edits = iter([middle]) if _rewritten(a, b, middle) else _joined(a, _edits(a, b))
    return _pieces(a, b, edits, context, most, longest)


def rough_change(a: str, b: str, *, whole: bool = False) -> list[Piece]:
    """Show unequal texts as one change: from the first word that differs to the last, or whole."""
    return _pieces(a, b, iter([(0, len(a), 0, len(b)) if whole else _middle(a, b)]), 40, 1, 200)


def changed_middle(a: str, b: str) -> tuple[str, str]:
    """Return both texts without the words that they share at their starts and ends."""
    a_start, a_end, b_start, b_end = _middle(a, b)
    return a[a_start:a_end], b[b_start:b_end]


def without_figures(text: str) -> str:
    """Drop the words that hold a digit, as times and ids do."""
    return " ".join(word for word in text.split() if not _DIGIT.search(word))


def _middle(a: str, b: str) -> _Edit:
    head = common_prefix(a, b)
    if not (_ends_word(a, head) and _ends_word(b, head)):
        head = _word_start(a, 0, head)
    tail = min(common_suffix(a, b), min(len(a), len(b)) - head)
    for _ in range(min(tail, _LONGEST_WORD)):
        if _ends_word(a, len(a) - tail) and _ends_word(b, len(b) - tail):
            break
        tail -= 1
    return head, len(a) - tail, head, len(b) - tail


def _ends_word(text: str, at: int) -> bool:
    return at in (0, len(text)) or text[at].isspace() or text[at - 1].isspace()


def _rewritten(a: str, b: str, middle: _Edit) -> bool:
    """Whether so few word pairs survive that marking single words would only make confetti."""
    if max(middle[1], middle[3]) - middle[0] > _REWRITE_CHECKED:
        return False
    old, new = (
        set(pairwise(text.split())) for text in (a[middle[0] : middle[1]], b[middle[2] : middle[3]])
    )
    return min(len(old), len(new)) >= 8 and 3 * len(old & new) < min(len(old), len(new))


def _pieces(
    a: str, b: str, edits: Iterator[_Edit], context: int, most: int, longest: int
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
    """Make one change of neighbours with only a sign, or a chance word, between them."""
    held = next(edits, None)
    if held is None:
        return
    for edit in edits:
        gap = edit[0] - held[1]
        smaller = min(max(one[1] - one[0], one[3] - one[2]) for one in (held, edit))
        sign = gap <= 2 and not any(map(str.isalnum, a[held[1] : edit[0]]))
        if sign or gap <= min(smaller // 3, _CHANCE):
            held = (held[0], edit[1], held[2], edit[3])
        else:
            yield held
            held = edit
    yield held


def _edits(a: str, b: str) -> Iterator[_Edit]:
    tail = common_suffix(a, b)
    tail = min(tail, min(len(a), len(b)) - common_prefix(a, b))
    # The last changed word may reach into the equal tail.
    tail = max(tail - _LONGEST_WORD, 0)
    a, b = a[: len(a) - tail], b[: len(b) - tail]
    i = j = 0
    while True:
        same = common_prefix(a, b, i, j)
        if i + same == len(a) and j + same == len(b):
            return
        same = _word_start(a, i, i + same) - i
        i, j = i + same, j + same
        edits, resume = _window_edits(a, b, i, j)
        yield from edits
        i, j = resume


def _word_start(text: str, low: int, at: int) -> int:
    start = max(low, at - _LONGEST_WORD)
    return next((k for k in range(at, start, -1) if text[k - 1].isspace()), start)


def _window_edits(a: str, b: str, i: int, j: int) -> tuple[list[_Edit], tuple[int, int]]:
    """Compare the next words; return what is settled, and where to go on."""
    (a_words, a_at), (b_words, b_at) = _words(a, i), _words(b, j)
    matcher = SequenceMatcher(str.isspace, a_words, b_words, autojunk=False)
    spans = [
        (tag == "equal", (a_at[i1], a_at[i2], b_at[j1], b_at[j2]))
        for tag, i1, i2, j1, j2 in matcher.get_opcodes()
    ]
    if a_at[-1] == len(a) and b_at[-1] == len(b):
        return [span for equal, span in spans if not equal], (len(a), len(b))
    edits: list[_Edit] = []
    for equal, span in spans:
        if not equal:
            edits.append(span)
        elif edits and span[1] - span[0] >= _ANCHOR:
            return edits, (span[1], span[3])
    if spans[0][0]:  # the first word was longer than assumed, or equal words led up to it
        i, j = spans[0][1][1], spans[0][1][3]
        return [], (i, j)
    if len(edits) > 1 and matcher.ratio() > 0.6:  # many small changes
        return edits[:-1], (edits[-1][0], edits[-1][2])
    a_next, b_next = _back_in_step(a, b, i, j)
    return [(i, a_next, j, b_next)], (a_next, b_next)


def _words(text: str, start: int) -> tuple[list[str], list[int]]:
    words, offsets = list[str](), [start]
    while len(words) < _WINDOW and (word := _WORD.match(text, offsets[-1])):
        words.append(word.group())
        offsets.append(word.end())
    return words, offsets


def _back_in_step(a: str, b: str, i: int, j: int) -> tuple[int, int]:
    """Find where a long insertion, removal or rewrite ends; else the ends of both texts."""
    for power in range(_ANCHOR_TRIES):
        at = i + _ANCHOR * (2**power - 1)
        if at + _ANCHOR > len(a):
            break
        found = b.find(a[at : at + _ANCHOR], j)
        if found >= 0:
            back = common_suffix(a[i:at], b[j:found])
            if (at - back, found - back) != (i, j):
                return at - back, found - back
    back = common_suffix(a[i:], b[j:])
    return (len(a) - back, len(b) - back) if back >= _ANCHOR else (len(a), len(b))
