"""Lays out the steps of a diff as two columns of text, with the changed words marked in place."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec import Struct

from replaykit.analysis.diff.changes import TOOL_KEYS
from replaykit.analysis.diff.content import CallText, ToolText
from replaykit.analysis.diff.pairing import Pair
from replaykit.analysis.diff.report import Diff, DiffStep, Kind, PromptChange
from replaykit.analysis.diff.sequences import align
from replaykit.analysis.diff.words import ELLIPSIS, Piece, rough_change, word_changes

_CONTEXT = 300  # characters around a change
_LONGEST = 2000  # characters of one changed stretch
_BY_WORD = 600  # later texts show one changed stretch each, which is far quicker

Side = list[Piece] | None


class SideBySideLine(Struct, frozen=True):
    """One text in both runs. A side is null where its run has no such text."""

    kind: Kind
    a: Side
    b: Side
    changed: bool
    prompt_change: PromptChange | None = None
    same_in_step: int | None = None  # where the other run has this very input, from 1


class StepRow(Struct, frozen=True):
    step: DiffStep
    lines: list[SideBySideLine]
    changed: bool  # also true for the first step that has a prompt change


def side_by_side(diff: Diff, a: Sequence[CallText], b: Sequence[CallText]) -> list[StepRow]:
    left, right = ({call.seq: call for call in calls} for calls in (a, b))
    first_seen: dict[int | None, list[SideBySideLine]] = {}
    for change in diff.prompt_changes:
        line = SideBySideLine(change.kind, *_split_sides(change.words), True, change)
        first_seen.setdefault(change.calls_a[0], []).append(line)
    pairs = [(left.get(step.call_a or -1), right.get(step.call_b or -1)) for step in diff.steps]
    if diff.rerun:
        pairs = [_as_resent(*pair) for pair in pairs]
    marker, rows = _WordMarker(), []
    for step, calls, inputs in zip(diff.steps, pairs, _inputs(diff, pairs), strict=True):
        prompt = first_seen.get(step.call_a, [])
        changed = bool(prompt or step.changes) or None in calls
        lines = [*prompt, *inputs.shared, *marker.line("input", *inputs.own), *marker.lines(*calls)]
        rows.append(StepRow(step, lines, changed))
    return rows


def _as_resent(a: CallText | None, b: CallText | None) -> Pair:
    """A rerun gets the recording's input, and runs no tool."""
    assert a and b
    tools_a, tools_b = (tuple(t._replace(result=None) for t in call.tools) for call in (a, b))
    return replace(a, tools=tools_a), replace(b, input=a.input, tools=tools_b)


class _StepInputs(NamedTuple):
    own: list[str]  # of A and of B
    shared: list[SideBySideLine]  # those that the other run has at another step


def _inputs(diff: Diff, pairs: Sequence[Pair]) -> list[_StepInputs]:
    """Return each step's inputs. A message that both runs got is no change, at whatever step."""
    steps = [_StepInputs([call.input.text if call else "" for call in pair], []) for pair in pairs]
    places_b = {step.call_b: at for at, step in enumerate(diff.steps)}
    for i, step in enumerate(diff.steps):
        if not (step.a and step.a.input_also_in):
            continue
        j, same = places_b[step.a.input_also_in], _unmarked(steps[i].own[0])
        steps[i].own[0] = steps[j].own[1] = ""
        # The later one may move up only past steps in which its run did nothing.
        if any(pairs[at][i < j] for at in range(min(i, j), max(i, j))):
            steps[i].shared.append(SideBySideLine("input", same, None, False, same_in_step=j + 1))
            steps[j].shared.append(SideBySideLine("input", None, same, False, same_in_step=i + 1))
        else:
            steps[min(i, j)].shared.append(SideBySideLine("input", same, same, False))
    return steps


class _WordMarker:
    """Marks the changed words of each text, in less detail once there have been many."""

    def __init__(self) -> None:
        self._marked = 0

    def lines(self, a: CallText | None, b: CallText | None) -> Iterator[SideBySideLine]:
        yield from self.line("reply", a.reply if a else None, b.reply if b else None)
        for x, y in align(a.tools if a else (), b.tools if b else (), TOOL_KEYS):
            yield from self.line("tool_call", _signature(x), _signature(y))
            yield from self.line("tool_result", x.result if x else None, y.result if y else None)

    def line(self, kind: Kind, a: str | None, b: str | None) -> Iterator[SideBySideLine]:
        if a and a == b:
            yield SideBySideLine(kind, _unmarked(a), _unmarked(a), False)
        elif a and b:
            self._marked += 1
            pieces = (
                word_changes(a, b, context=_CONTEXT, most=40, longest=_LONGEST)
                if self._marked <= _BY_WORD
                else rough_change(a, b)
            )
            yield SideBySideLine(kind, *_split_sides(pieces), True)
        elif a:
            yield SideBySideLine(kind, [Piece("removed", _cut(a, _LONGEST))], None, True)
        elif b:
            yield SideBySideLine(kind, None, [Piece("added", _cut(b, _LONGEST))], True)


def _unmarked(text: str) -> Side:
    return [Piece("same", _cut(text, 2 * _CONTEXT))]


def _split_sides(pieces: list[Piece]) -> tuple[Side, Side]:
    a, b = ([piece for piece in pieces if piece.op != op] for op in ("added", "removed"))
    return a or None, b or None


def _signature(tool: ToolText | None) -> str | None:
    return f"{tool.name} {tool.arguments}" if tool else None


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + ELLIPSIS
