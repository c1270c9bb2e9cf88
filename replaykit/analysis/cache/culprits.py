"""Recognises what usually makes a text differ from one call to the next."""

import re

from replaykit.analysis.cache.report import Culprit
from replaykit.errors import LimitError
from replaykit.transcript.values import common_prefix, common_suffix, loads

_AROUND = 48  # characters on each side of the first difference
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WEEKDAY = r"\b(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\b"
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?"
_DATE = rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\b{_MONTH} +\d\d?|\d\d? {_MONTH}|{_WEEKDAY}"

# The first that covers the difference in both texts wins.
_PATTERNS: list[tuple[Culprit, re.Pattern[str]]] = [
    (culprit, re.compile(pattern, re.IGNORECASE))
    for culprit, pattern in list[tuple[Culprit, str]](
        [
            ("uuid", r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|(?<=cch=)\w+"),
            ("clock", rf"{_TIME}|{_DATE}|\b1\d{{9}}(?:\d{{3}}|\.\d+)?\b|\b20\d{{6}}T\d{{4,6}}"),
            ("counter", r"(?<![a-z\d])\d[\d,.]*(?![a-z]*\d)"),
            ("uuid", r"(?<![a-z\d])(?:[\da-f]{6,}|(?=[a-z]*\d)[a-z\d]{8,})(?![a-z\d])"),
        ]
    )
]
_WORD = re.compile(r"\w+")


def culprit_of(before: str, after: str) -> Culprit | None:
    at = common_prefix(before, after)
    start = max(at - _AROUND, 0)
    if len(before) == len(after):
        local = before.endswith(after[at + _AROUND :])  # spares searching a long text for the end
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


def _covers(pattern: re.Pattern[str], text: str, at: int) -> bool:
    return any(match.start() <= at <= match.end() for match in pattern.finditer(text))


def _reordered(before: str, after: str) -> bool:
    """Digits that swap places, as 10:11 and 11:10 do, are no set."""
    if sum(before.encode(errors="replace")) != sum(after.encode(errors="replace")):
        return False
    words = [_WORD.findall(text) for text in (before, after)]
    moved = [a for a, b in zip(*words, strict=False) if a != b]
    return sorted(words[0]) == sorted(words[1]) and not all(map(str.isdigit, moved))


def _same_meaning(before: str, after: str) -> bool:
    return before.split() == after.split() or same_json(before, after)


def same_json(before: str, after: str) -> bool:
    if not (before.startswith(("{", "[")) and after.startswith(("{", "["))):
        return False
    try:
        return bool(loads(before) == loads(after))
    except (ValueError, LimitError):
        return False
