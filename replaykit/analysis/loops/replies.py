"""The rules on what a model says and thinks, and on replies that the agent refuses."""

import re
from collections import Counter, deque
from collections.abc import Iterator
from typing import NamedTuple

from replaykit.analysis.loops.settings import DetectorSettings

_PHRASE = 50  # characters
_TEXT_TAIL = 5000
_SHORTEST_LINE = 25
_SHORTEST_REASONING = 100  # anything shorter may be the refrain of honest batch work
_LETTERS = re.compile(r"[^\W\d_]{2}")
_ACTION = re.compile(r"^Action ?\d*:|<code>|<command>|<function=|<tool_call>", re.MULTILINE)


class ReplyMatch(NamedTuple):
    kind: str
    times: int
    replies: list[int]
    message: str


class ReplyHistory:
    """The latest replies of one conversation."""

    def __init__(self, settings: DetectorSettings) -> None:
        self._same: deque[int] = deque(maxlen=settings.window)
        self._same_count = self._last_text = self._rejections = 0
        self._reasoning: deque[tuple[int, int]] = deque(maxlen=settings.window)  # hash, reply
        self._rejected: deque[int] = deque(maxlen=settings.window)

    def work_went_on(self) -> None:
        self._same_count = self._last_text = 0

    def something_was_learnt(self) -> None:
        self._reasoning.clear()

    def add(self, number: int, text: str, reasoning: str) -> Iterator[ReplyMatch]:
        """Yield how often each pattern has occurred, with this reply."""
        times = max(phrase_repeats(text), phrase_repeats(reasoning))
        message = f"The reply says the same words {times} times over."
        yield ReplyMatch("repeated_text", times, [number], message)
        if text := text.strip():
            self._same_count = self._same_count + 1 if hash(text) == self._last_text else 1
            self._last_text, times = hash(text), self._same_count
            self._same.append(number)
            message = f"The same reply was given {times} times."
            yield ReplyMatch("repeated_reply", times, list(self._same)[-times:], message)
        thought = (reasoning or _ACTION.split(_prose(text), 1)[0]).strip()
        if len(thought) >= _SHORTEST_REASONING:
            self._reasoning.append((hash(thought), number))
            same = [reply for key, reply in self._reasoning if key == hash(thought)]
            message = f"The same reasoning was given {len(same)} times, with nothing new learnt."
            yield ReplyMatch("repeated_reasoning", len(same), same, message)

    def reject(self, number: int) -> ReplyMatch:
        in_a_row = bool(self._rejected) and self._rejected[-1] >= number - 1
        self._rejections = times = self._rejections + 1 if in_a_row else 1
        self._rejected.append(number)
        message = f"{times} replies in a row were rejected for their form."
        return ReplyMatch("rejected_reply", times, list(self._rejected)[-times:], message)


def _prose(text: str) -> str:
    return "".join(text.split("```")[::2])


def phrase_repeats(text: str) -> int:
    """Count how often the end of a reply says the same prose, outside code and tables."""
    if len(text) < 2 * _PHRASE:
        return 1
    prose = _prose(text)[-_TEXT_TAIL:]
    return max(_periodic_repeats(prose), _line_repeats(prose))


def _line_repeats(prose: str) -> int:
    """Count the commonest line, where a few lines come again and again in no fixed order."""
    lines = [line.strip() for line in prose.splitlines() if "|" not in line]
    counts = Counter(line for line in lines if len(line) >= _SHORTEST_LINE and " " in line)
    repeated = sum((times - 1) * len(line) for line, times in counts.items())
    return max(counts.values()) if repeated > 0.75 * len(prose) else 1


def _periodic_repeats(prose: str) -> int:
    most = 1
    for start in (len(prose) // 2, len(prose) * 3 // 4):
        phrase = prose[start : start + _PHRASE]
        earlier = prose.rfind(phrase, 0, start + _PHRASE - 1)
        unit = prose[earlier:start] if earlier >= 0 else ""
        if "|" in unit or not _LETTERS.search(unit):
            continue  # a table, a ruler or a row of numbers
        unit *= -(-_PHRASE // len(unit))
        first, last = start, start
        while prose.endswith(unit, 0, first):
            first -= len(unit)
        while prose.startswith(unit, last):
            last += len(unit)
        most = max(most, round((last - first) / len(unit) + 0.5))
    return most
