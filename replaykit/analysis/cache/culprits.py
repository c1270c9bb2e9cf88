"""Names the culprit of a cache miss: the kind of text that changed, such as a clock time."""

import re

from replaykit.analysis.cache.report import Culprit
from replaykit.dialects.payloads import parsed
from replaykit.transcript import volatile
from replaykit.transcript.values import common_prefix, common_suffix

_AROUND = 48  # characters on each side of the first difference

# The first that covers the difference in both texts wins.
_PATTERNS: list[tuple[Culprit, str]] = [
    ("uuid", f"{volatile.UUID}|{volatile.BILLING_HASH}"),
    ("clock", volatile.LOOSE_TIME),
    ("counter", volatile.COUNTER),
    ("uuid", volatile.RANDOM_ID),
]
_WORD = re.compile(r"\w+")


def find_culprit(before: str, after: str) -> Culprit | None:
    """Return the kind of text at the first difference, or None if it is not a known kind."""
    at = common_prefix(before, after)
    start = max(at - _AROUND, 0)
    if len(before) == len(after):
        local = before.endswith(after[at + _AROUND :])  # saves searching a long text for the end
        end = (at + _AROUND if local else len(before) - common_suffix(before, after)) + _AROUND
        if _reordered(before[start:end], after[start:end]):
            return "set_order"
    near = [text[start : at + _AROUND] for text in (before, after)]
    for culprit, pattern in _PATTERNS:
        if all(_covers(pattern, text, at - start) for text in near):
            return culprit
    if abs(len(before) - len(after)) <= len(before) // 2 and _same_meaning(before, after):
        return "reformatting"
    return None


def _covers(pattern: str, text: str, at: int) -> bool:
    found = re.finditer(pattern, text, re.IGNORECASE)  # compiled here, to keep start-up short
    return any(match.start() <= at <= match.end() for match in found)


def _reordered(before: str, after: str) -> bool:
    """Whether the same words are in another order. Swapped numbers (10:11, 11:10) do not count."""
    if sum(before.encode(errors="replace")) != sum(after.encode(errors="replace")):
        return False
    words = [_WORD.findall(text) for text in (before, after)]
    moved = [a for a, b in zip(*words, strict=False) if a != b]
    return sorted(words[0]) == sorted(words[1]) and not all(map(str.isdigit, moved))


def _same_meaning(before: str, after: str) -> bool:
    return before.split() == after.split() or same_json(before, after)


def same_json(before: str, after: str) -> bool:
    """Whether both texts are the same JSON object or array, however they are written."""
    if not (before.startswith(("{", "[")) and after.startswith(("{", "["))):
        return False
    value = parsed(before)
    return value is not None and value == parsed(after)
