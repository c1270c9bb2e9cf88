"""Plays a recorded run to the live detector, and gathers its findings into loops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from replaykit.analysis.loops.detector import Finding, LoopDetector, Verdict
from replaykit.analysis.loops.settings import DetectorSettings
from replaykit.transcript.records import sum_known

if TYPE_CHECKING:
    from replaykit.trace.costs import PricedCall
    from replaykit.trace.model import ModelCall, Trace


class Loop(Struct, frozen=True):
    """Findings that share calls. It is named after the first that says stop, if one does."""

    kind: str
    tools: list[str]
    calls: list[int]
    verdict: Verdict
    message: str = ""
    stop_call: int | None = None  # the last call that a stopped run would have made
    # What the whole run spent after `stop_call`; null for a warning, and where unknown.
    calls_after_stop: int | None = None
    tokens_after_stop: int | None = None
    usd_after_stop: float | None = None


class _Spent(NamedTuple):
    calls: int | None = None
    tokens: int | None = None
    usd: float | None = None


@dataclass(eq=False)
class _FindingGroup:
    headline: Finding
    stop_call: int | None = None
    calls: set[int] = field(default_factory=set)
    tools: dict[str, None] = field(default_factory=dict)


class ConversationWatcher:
    """Shows the calls of one conversation to a detector, and groups what it finds."""

    def __init__(self, settings: DetectorSettings) -> None:
        self.detector = LoopDetector(settings)
        self.groups: list[_FindingGroup] = []
        # The detector numbers tool calls and replies apart: for each, its model call.
        self.tool_calls: list[int] = []
        self.replies: list[int] = []
        self._groups_by_call: dict[int, _FindingGroup] = {}

    def add(self, call: ModelCall) -> None:
        if _user_spoke(call):
            self.detector.observe_user()
        self.replies.append(call.seq)
        self._note(self.detector.observe_reply(call.record.text, call.reasoning()), call.seq)
        if call.rejection:
            self._note(self.detector.observe_rejection(), call.seq)
        seconds = _seconds_before(call)
        for use in call.tool_uses:
            self.tool_calls.append(call.seq)
            tool, result = use.call, use.result and use.result.text
            if use.with_attachment:  # images are not compared, so each counts as new
                result = f"{result} [attachment {len(self.tool_calls)}]"
            finding = self.detector.observe(
                tool.name,
                tool.arguments_as_given,
                result,
                failed=bool(use.failed),
                seconds=seconds,
                same_reply=use is not call.tool_uses[0],
            )
            self._note(finding, call.seq)
            seconds = 0

    def _note(self, finding: Finding | None, seq: int) -> None:
        if finding is None:
            return
        seqs = self.tool_calls if finding.tools else self.replies
        calls = [seqs[number - 1] for number in finding.calls]
        group = next(filter(None, map(self._groups_by_call.get, reversed(calls))), None)
        if group is None:
            self.groups.append(group := _FindingGroup(finding))
        if group.stop_call is None:
            group.headline = finding
            group.stop_call = seq if finding.verdict == "stop" else None
        elif finding.kind == group.headline.kind and finding.verdict == "stop":
            group.headline = finding  # for its higher count
        group.tools.update(dict.fromkeys(finding.tools))
        self._groups_by_call.update(dict.fromkeys(calls, group))
        group.calls.update(calls)


def find_loops(trace: Trace, settings: DetectorSettings) -> list[Loop]:
    groups = sorted(_finding_groups(trace, settings), key=lambda group: min(group.calls))
    stopped = any(group.stop_call is not None for group in groups)
    spent = _spent_after(trace.calls) if stopped else {}
    return [
        Loop(
            group.headline.kind,
            list(group.tools),
            sorted(group.calls),
            group.headline.verdict,
            group.headline.message,
            group.stop_call,
            *(_Spent() if group.stop_call is None else spent[group.stop_call]),
        )
        for group in groups
    ]


def _finding_groups(trace: Trace, settings: DetectorSettings) -> Iterator[_FindingGroup]:
    for calls in trace.conversations:
        watcher = ConversationWatcher(settings)
        for call in calls:
            if call.tool_uses or not call.is_side_call:
                watcher.add(call)
        yield from watcher.groups


def _user_spoke(call: ModelCall) -> bool:
    """Whether a person wrote. A user message straight after tool results is the agent's nudge."""
    answered = call.parent is not None and not (call.parent.tool_uses or call.parent.rejection)
    return answered and any(message.role == "user" for message in call.new_messages)


def _seconds_before(call: ModelCall) -> float:
    if call.parent is None or call.record.start_ms is None:
        return 0
    before = call.parent.record
    ended = before.start_ms if before.end_ms is None else before.end_ms
    return 0 if ended is None else (call.record.start_ms - ended) / 1000


def _spent_after(priced: Sequence[PricedCall]) -> dict[int, _Spent]:
    after: dict[int, _Spent] = {}
    calls, tokens, usd = 0, None, None
    for call in reversed(priced):
        after[call.seq] = _Spent(calls, tokens, usd) if calls else _Spent(0, 0, 0.0)
        calls += call.record.is_model_call
        if call.usage:
            tokens = sum_known([tokens, call.usage.input_tokens, call.usage.output_tokens])
        usd = sum_known([usd, call.cost_usd])
    return after
