"""Plays a recorded run to the live detector, and gathers its findings into loops."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from replaykit.analysis.loops.detector import Finding, LoopDetector, Verdict
from replaykit.analysis.loops.settings import DetectorSettings

if TYPE_CHECKING:
    from replaykit.analysis.billing import Charge
    from replaykit.analysis.threads import Step
    from replaykit.analysis.tool_uses import ToolUse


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
class _Episode:
    headline: Finding
    stop_call: int | None = None
    calls: set[int] = field(default_factory=set)
    tools: dict[str, None] = field(default_factory=dict)


class _Conversation:
    def __init__(self, settings: DetectorSettings) -> None:
        self.detector = LoopDetector(settings)
        self.episodes: list[_Episode] = []
        # The detector numbers tool calls and replies apart: for each, its call and its episode.
        self.tool_calls: list[int] = []
        self.replies: list[int] = []
        self._episode_of: dict[bool, dict[int, _Episode]] = {True: {}, False: {}}

    def note(self, finding: Finding | None, seq: int) -> None:
        if finding is None:
            return
        seqs = self.tool_calls if finding.tools else self.replies
        episode_of = self._episode_of[bool(finding.tools)]
        episode = next(filter(None, map(episode_of.get, reversed(finding.calls))), None)
        if episode is None:
            self.episodes.append(episode := _Episode(finding))
        if episode.stop_call is None:
            episode.headline = finding
            episode.stop_call = seq if finding.verdict == "stop" else None
        elif finding.kind == episode.headline.kind and finding.verdict == "stop":
            episode.headline = finding  # for its higher count
        episode.tools.update(dict.fromkeys(finding.tools))
        for number in set(finding.calls).difference(episode_of):
            episode_of[number] = episode
            episode.calls.add(seqs[number - 1])
        episode.calls.update((seqs[finding.calls[0] - 1], seq))


def find_loops(
    steps: Sequence[Step],
    uses: Sequence[ToolUse],
    charges: Mapping[int, Charge],
    settings: DetectorSettings,
) -> list[Loop]:
    episodes = sorted(_episodes(steps, uses, settings), key=lambda episode: min(episode.calls))
    stopped = any(episode.stop_call is not None for episode in episodes)
    spent = _spent_after(charges) if stopped else {}
    return [
        Loop(
            episode.headline.kind,
            list(episode.tools),
            sorted(episode.calls),
            episode.headline.verdict,
            episode.headline.message,
            episode.stop_call,
            *(_Spent() if episode.stop_call is None else spent[episode.stop_call]),
        )
        for episode in episodes
    ]


def _episodes(
    steps: Sequence[Step], uses: Sequence[ToolUse], settings: DetectorSettings
) -> Iterator[_Episode]:
    uses_of: dict[Step, list[ToolUse]] = {}
    for use in uses:
        uses_of.setdefault(use.step, []).append(use)
    conversations: dict[int, _Conversation] = {}
    for step in steps:
        if step.aside and step not in uses_of:
            continue
        if step.conversation not in conversations:
            conversations[step.conversation] = _Conversation(settings)
        conversation, seq = conversations[step.conversation], step.call.seq
        detector = conversation.detector
        if _user_spoke(step):
            detector.observe_user()
        conversation.replies.append(seq)
        conversation.note(detector.observe_reply(step.call.text), seq)
        seconds = _seconds_before(step)
        for use in uses_of.get(step, ()):
            conversation.tool_calls.append(seq)
            call, result = use.call, use.result and use.result.text
            if use.with_attachment:  # images are not compared, so each counts as news
                result = f"{result} [attachment {len(conversation.tool_calls)}]"
            arguments = call.arguments_text if call.arguments is None else call.arguments
            finding = detector.observe(
                call.name, arguments, result, failed=bool(use.failed), seconds=seconds
            )
            conversation.note(finding, seq)
            seconds = 0
    for conversation in conversations.values():
        yield from conversation.episodes


def _user_spoke(step: Step) -> bool:
    """A user message straight after tool results is the agent's own nudge."""
    answered = step.parent is not None and not step.parent.call.tool_calls
    return answered and any(message.role == "user" for message in step.new_messages)


def _seconds_before(step: Step) -> float:
    if step.parent is None or step.call.start_ms is None:
        return 0
    before = step.parent.call
    ended = before.start_ms if before.end_ms is None else before.end_ms
    return 0 if ended is None else (step.call.start_ms - ended) / 1000


def _spent_after(charges: Mapping[int, Charge]) -> dict[int, _Spent]:
    after: dict[int, _Spent] = {}
    calls, tokens, usd = 0, None, None
    for seq, charge in reversed(list(charges.items())):
        after[seq] = _Spent(calls, tokens, usd) if calls else _Spent(0, 0, 0.0)
        calls += charge.call.is_model_call
        usage = charge.usage
        if usage and (usage.input_tokens, usage.output_tokens) != (None, None):
            tokens = (tokens or 0) + (usage.input_tokens or 0) + (usage.output_tokens or 0)
        if charge.cost_usd is not None:
            usd = (usd or 0) + charge.cost_usd
    return after
