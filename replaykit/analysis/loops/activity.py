"""What a run did with its tools: streaks, failures, empty results, and how it ended."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from replaykit.analysis.loops.results import looks_empty
from replaykit.analysis.loops.settings import DetectorSettings
from replaykit.analysis.loops.tool_classes import class_of

if TYPE_CHECKING:
    from replaykit.analysis.threads import Step
    from replaykit.analysis.tool_uses import ToolUse

WrapUp = Literal["iteration_cap", "force_stop", "tools_withdrawn", "cut_off"]

_SHORTEST_STREAK = 3
_TOLD_TO_END: dict[WrapUp, str] = {
    "iteration_cap": r"(?:max(?:imum)?|limit)[\w ]{0,20}(?:iterations|steps|turns|tool calls)"
    r"[\w ]{0,20}(?:reached|exceeded)|(?:reached|exceeded|hit) (?:the |your )?"
    r"(?:max(?:imum)?[\w ]{0,20}(?:iterations|steps|turns|tool calls)"
    r"|(?:iteration|step|turn) (?:limit|cap))|(?:iteration|step|turn) (?:limit|cap) reached",
    "force_stop": r"loop (?:was )?detected|force[- ]?stop|(?:you are|you're) stuck in a loop"
    r"|(?:do not|don't) (?:call|use) any (?:more|further) tools|stop (?:calling|using) tools",
}


class Streak(Struct, frozen=True):
    """Consecutive uses of one tool in one conversation."""

    tool: str
    length: int
    distinct_arguments: int


class PlacedStreak(Streak, frozen=True):
    distinct_share: float
    first_call: int
    last_call: int


class ToolFigures(Struct, frozen=True):
    """One tool in one run. Failures and empty results are null if no result was kept."""

    tool: str
    calls: int
    distinct_arguments: int
    failures: int | None
    empty_results: int | None


class Activity(Struct, frozen=True, kw_only=True):
    tools: list[ToolFigures]  # the most used first
    streaks: list[PlacedStreak]  # of three calls or more, in order
    failures: int | None
    empty_results: int | None  # without those of think tools, which return nothing by design
    forced_wrap_up: WrapUp | None
    verdict: Literal["warn", "stop"] | None  # the gravest of the run's loops


def streaks_of(uses: Sequence[ToolUse]) -> list[PlacedStreak]:
    streaks = []
    in_conversations = sorted(uses, key=lambda use: use.step.conversation)
    for (_, tool), group in groupby(in_conversations, lambda u: (u.step.conversation, u.call.name)):
        row = list(group)
        distinct = _distinct_arguments(row)
        first, last = row[0].step.call.seq, row[-1].step.call.seq
        streaks.append(PlacedStreak(tool, len(row), distinct, distinct / len(row), first, last))
    return sorted(streaks, key=lambda streak: streak.first_call)


def longest_of(streaks: Iterable[Streak]) -> Streak | None:
    """Return the longest streak, the earliest on a tie."""
    longest = max(streaks, key=lambda streak: streak.length, default=None)
    return longest and Streak(longest.tool, longest.length, longest.distinct_arguments)


def activity_of(
    steps: Sequence[Step],
    uses: Sequence[ToolUse],
    streaks: Iterable[PlacedStreak],
    verdicts: Iterable[str],
    settings: DetectorSettings,
) -> Activity:
    by_tool: dict[str, list[ToolUse]] = {}
    for use in uses:
        by_tool.setdefault(use.call.name, []).append(use)
    tools = [_figures(name, group, settings) for name, group in by_tool.items()]
    unknown = bool(tools) and all(tool.failures is None for tool in tools)
    found = Counter(verdicts)
    return Activity(
        tools=sorted(tools, key=lambda tool: -tool.calls),
        streaks=[streak for streak in streaks if streak.length >= _SHORTEST_STREAK],
        failures=None if unknown else sum(tool.failures or 0 for tool in tools),
        empty_results=None if unknown else sum(tool.empty_results or 0 for tool in tools),
        forced_wrap_up=forced_wrap_up(steps),
        verdict="stop" if found["stop"] else "warn" if found["warn"] else None,
    )


def _figures(tool: str, uses: Sequence[ToolUse], settings: DetectorSettings) -> ToolFigures:
    results = [use.result.text for use in uses if use.result and not use.with_attachment]
    known = any(use.result for use in uses)
    empty = 0 if class_of(tool, settings.tools) == "think" else sum(map(looks_empty, results))
    failures = sum(bool(use.failed) for use in uses)
    return ToolFigures(
        tool,
        len(uses),
        _distinct_arguments(uses),
        failures if known else None,
        empty if known else None,
    )


def _distinct_arguments(uses: Sequence[ToolUse]) -> int:
    return len({use.key for use in uses})


def forced_wrap_up(steps: Sequence[Step]) -> WrapUp | None:
    """Say how the agent, and not the model, ended the last conversation that used tools."""
    at_work = {step.conversation for step in steps if step.call.tool_calls}
    continued = {step.parent for step in steps if not step.aside}

    def is_side_job(step: Step) -> bool:
        """A wrap-up under another system prompt looks like one too, but ends unfinished work."""
        parent = step.parent
        return step.aside and (parent in continued or not (parent and parent.call.tool_calls))

    own = (step for step in reversed(steps) if not is_side_job(step))
    last = next((step for step in own if step.conversation in at_work), None)
    if last is None or last.parent is None:
        return None
    if last.parent.call.tool_calls:
        told = " ".join(message.text[-2000:] for message in last.new_messages).lower()
        for reason, pattern in _TOLD_TO_END.items():
            if re.search(pattern, told):
                return reason
        if _offers_tools(last.parent) and _offers_tools(last) is False:
            return "tools_withdrawn"
    # A tool that is used only at the very end, such as `submit`, is how the model finishes.
    earlier = {call.name for step in steps if step is not last for call in step.call.tool_calls}
    asked = {call.name for call in last.call.tool_calls}
    return "cut_off" if asked and asked <= earlier else None


def _offers_tools(step: Step) -> bool | None:
    if step.prompt is None:
        return None
    params = step.prompt.params
    choice = params.get("tool_choice") or params.get("toolConfig") or params.get("tool_config")
    forbidden = re.fullmatch(r"none|.*'(?:type|mode)': 'none'.*", str(choice or "").lower())
    return bool(step.prompt.tools) and not forbidden
