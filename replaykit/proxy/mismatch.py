"""Says how a request differs from a recorded one, and which flags would accept it."""

import re
import shlex
from collections.abc import Sequence
from itertools import combinations
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from replaykit.proxy.masks import MASKS
from replaykit.proxy.matching import MASKED, Matcher, MatchRules
from replaykit.transcript.jsonpath import ABSENT, Difference, first_difference, format_path
from replaykit.transcript.records import Call, Request
from replaykit.transcript.redaction import REDACTED
from replaykit.transcript.values import common_prefix, common_suffix, dumps, strict

_CONTEXT = 30
_LONGEST_CHANGE = 60
_MOST_FLAGS = 4
_MOST_TIES = 64

Flag = tuple[str, str]  # its name without dashes, and its value


class Mismatch(Struct, frozen=True):
    request: int  # its number in order of arrival
    call: int | None  # the nearest recorded call
    summary: str
    where: str = ""
    recorded: str = ""
    received: str = ""
    accept_with: Sequence[Flag] = ()

    def lines(self) -> list[str]:
        shown = [self.summary]
        if self.where:
            shown += [f"  recorded  {self.recorded}", f"  received  {self.received}"]
        if self.accept_with:
            flags = " ".join(f"--{name} {shlex.quote(value)}" for name, value in self.accept_with)
            shown.append(f"If this may vary:      {flags}")
        return shown

    def message(self, source: str, if_changed: str) -> str:
        lines = [*self.lines(), f"If the agent changed:  {if_changed}"]
        return "\n  ".join([f"request {self.request} has no answer in {source}", *lines])


def nearest(request: Request, candidates: Sequence[Call], matcher: Matcher) -> Call:
    """Return the call with the fewest differing parts, then the smallest first difference."""
    own = _parts(request, matcher)
    distances = [len(own ^ _parts(request_of(call), matcher)) for call in candidates]
    least = min(distances)
    ties = [call for call, far in zip(candidates, distances, strict=True) if far == least]
    if len(ties) == 1:
        return ties[0]
    body = matcher.normalized(request)
    return min(
        ties[:_MOST_TIES],
        key=lambda call: _size(first_difference(matcher.normalized(request_of(call)), body)),
    )


def request_of(call: Call) -> Request:
    return call.request or Request()


def _parts(request: Request, matcher: Matcher) -> set[tuple[str, bytes]]:
    return {(name, item) for name, items in matcher.fields(request).items() for item in items}


def _size(difference: Difference | None) -> int:
    if difference is None:
        return 0
    a, b = _as_text(difference.a), _as_text(difference.b)
    head = common_prefix(a, b)
    return len(a) + len(b) - 2 * (head + common_suffix(a[head:], b[head:]))


def equal_but_for_redaction(recorded: Any, received: Any) -> bool:
    """Let each [REDACTED] stand for one word: a replay may not know what the recording hid."""
    if isinstance(recorded, str) and isinstance(received, str) and REDACTED in recorded:
        first, *rest = map(re.escape, recorded.split(REDACTED))
        # Atomic groups keep the match linear however many secrets the text held.
        words = "".join(rf"(?>\S+?{part})" for part in rest[:-1])
        return re.fullmatch(rf"{first}{words}\S+{rest[-1]}", received) is not None
    if isinstance(recorded, dict) and isinstance(received, dict):
        return recorded.keys() == received.keys() and all(
            equal_but_for_redaction(item, received[key]) for key, item in recorded.items()
        )
    if isinstance(recorded, list) and isinstance(received, list):
        return len(recorded) == len(received) and all(
            map(equal_but_for_redaction, recorded, received)
        )
    return first_difference(recorded, received) is None


def describe(
    number: int, request: Request, call: Call, matcher: Matcher, *, advise: bool
) -> Mismatch | None:
    """Return None if the bodies agree."""
    found = _difference(request_of(call), request, matcher)
    if found is None:
        return None
    where = format_path(found.path) or "the body"
    recorded, received = _excerpts(found.a, found.b)
    flags = _accepting_flags(request_of(call), request, matcher) if advise else []
    summary = f"Nearest is call {call.seq}, which differs at {where}:"
    return Mismatch(number, call.seq, summary, strict(where), recorded, received, flags)


def _difference(recorded: Request, received: Request, matcher: Matcher) -> Difference | None:
    return first_difference(matcher.normalized(recorded), matcher.normalized(received))


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return repr(value) if value is ABSENT else dumps(value).decode()


def _changed_span(a: str, b: str) -> tuple[int, int]:
    """Return how much the texts share at their start and end, in whole words."""
    head = common_prefix(a, b)
    tail = common_suffix(a[head:], b[head:])
    for _ in range(_CONTEXT):
        if head and a[head - 1].isalnum():
            head -= 1
        if tail and a[-tail].isalnum():
            tail -= 1
    return head, tail


def _excerpts(a: Any, b: Any) -> tuple[str, str]:
    if not (isinstance(a, str) and isinstance(b, str)):
        shown = [repr(value) if value is ABSENT else dumps(value).decode() for value in (a, b)]
        return _cut(shown[0], 100), _cut(shown[1], 100)
    head, tail = _changed_span(a, b)
    start = max(0, head - _CONTEXT)

    def excerpt(text: str) -> str:
        stop = min(len(text) - tail, head + _LONGEST_CHANGE) + _CONTEXT
        part = ("…" if start else "") + _cut(text[start:], stop - start)
        return dumps(strict(part)).decode()

    return excerpt(a), excerpt(b)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "…"


def _accepting_flags(recorded: Request, received: Request, matcher: Matcher) -> list[Flag]:
    """Add flags one at a time, trying each, until the two requests match."""
    if _streams(recorded) != _streams(received):
        return []  # the client could not read the recorded answer
    rules, flags = matcher.rules, list[Flag]()
    found = _difference(recorded, received, matcher)
    while found and len(flags) < _MOST_FLAGS:
        for added in _remedies(found):
            trial = _with(rules, added)
            left = _difference(recorded, received, Matcher(trial, matcher.redactor))
            if _mended(found, left, by_name=added[0][1] in MASKS):
                rules, found = trial, left
                flags += added
                break
        else:
            break
    return [("match", "order")] if found else strict(flags)


def _streams(request: Request) -> bool:
    return isinstance(request.json, dict) and bool(request.json.get("stream"))


def _mended(before: Difference, after: Difference | None, *, by_name: bool) -> bool:
    if after is None:
        return True
    if not by_name:
        return after.path != before.path
    # Sorting tools moves a difference without mending it.
    moved = before.path[:1] == after.path[:1] == ("tools",)
    return after.path != before.path and not moved


def _with(rules: MatchRules, added: list[Flag]) -> MatchRules:
    for flag, value in added:
        rules = replace(rules, **{flag: [*getattr(rules, flag), value]})
    return rules


def _remedies(found: Difference) -> list[list[Flag]]:
    """The narrowest first: a ready-made mask, a pattern for the changed words, the whole field."""
    remedies = [[("mask", name)] for name in MASKS]
    if isinstance(found.a, str) and isinstance(found.b, str):
        textual = [name for name, mask in MASKS.items() if mask.patterns]
        remedies += [[("mask", name) for name in pair] for pair in combinations(textual, 2)]
        remedies += [[("mask", pattern)] for pattern in _patterns(found.a, found.b)]
    whole_item = isinstance(found.path[-1], int) if found.path else True
    if not (whole_item and ABSENT in (found.a, found.b)) and found.path:
        remedies.append([("ignore", format_path(found.path))])
    return remedies


def _patterns(a: str, b: str) -> list[str]:
    head, tail = _changed_span(a, b)
    old, new = a[head : len(a) - tail], b[head : len(b) - tail]
    if max(len(old), len(new)) > _LONGEST_CHANGE or MASKED in old + new:
        return []
    before = re.search(r"\w*\W{0,3}\Z", a[max(0, head - _CONTEXT) : head])
    anchor = _escape(before.group() if before else "")
    shapes = {re.sub(r"\d+", r"\\d+", _escape(words)) for words in (old, new)}
    patterns = [anchor + shapes.pop()] if len(shapes) == 1 else []
    if all(re.fullmatch(r"[0-9a-f]{6,}", words) for words in (old, new)):
        patterns.append(anchor + "[0-9a-f]{6,}")
    longer, shorter = sorted((old, new), key=len, reverse=True)
    either = f"({_escape(longer)}|{_escape(shorter)})" if shorter else f"({_escape(longer)})?"
    return [*patterns, anchor + either]


def _escape(text: str) -> str:
    escaped = re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text)
    return re.sub(r"[\x00-\x1f]", lambda match: ascii(match.group())[1:-1], escaped)
