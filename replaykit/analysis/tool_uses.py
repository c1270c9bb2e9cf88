"""Pairs each tool call with the result that the agent sent back."""

from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from replaykit.analysis.loops.results import looks_like_error
from replaykit.analysis.threads import Step, tool_call_key
from replaykit.transcript.records import Message, Run, ToolCall, ToolResult


@dataclass(eq=False, slots=True)
class ToolUse:
    step: Step
    call: ToolCall
    key: Hashable  # equal for calls that ask the same
    result: ToolResult | None = None
    with_attachment: bool = False  # the result came with an image or another file
    failed: bool | None = None  # by the source's flag where it has one, else by the result's start

    def answer(self, result: ToolResult, message: Message) -> None:
        self.result, self.with_attachment = result, bool(message.attachments)
        self.failed = looks_like_error(result.text) if result.is_error is None else result.is_error


def tool_uses(run: Run, steps: Sequence[Step]) -> list[ToolUse]:
    """Return the run's tool calls in order. Ids may repeat across turns, or be absent."""
    asked: dict[Step, list[ToolUse]] = {}
    by_id: dict[str | None, ToolUse] = {}
    for step in steps:
        _pair(step.new_messages, asked[step.parent] if step.parent else [], by_id)
        asked[step] = [ToolUse(step, call, tool_call_key(call)) for call in step.call.tool_calls]
        by_id.update((use.call.id, use) for use in asked[step] if use.call.id)
    if run.end and steps:
        _pair(run.end.new_messages, asked[steps[-1]], by_id)
    return [use for uses in asked.values() for use in uses]


def _pair(
    messages: Iterable[Message], latest: list[ToolUse], by_id: dict[str | None, ToolUse]
) -> None:
    """Match by id, in the latest reply and then in any; else by name and order."""
    waiting: dict[Hashable, deque[ToolUse]] = {}
    for use in latest:
        for key in (("id", use.call.id), ("name", use.call.name), ("name", None)):
            waiting.setdefault(key, deque()).append(use)
    for message in messages:
        for result in message.tool_results:
            if result.call_id in by_id:
                match = _unanswered(waiting.get(("id", result.call_id))) or by_id[result.call_id]
            elif (by_name := _unanswered(waiting.get(("name", result.name)))) is None:
                continue
            else:
                match = by_name
            if match.result is None:
                match.answer(result, message)


def _unanswered(uses: deque[ToolUse] | None) -> ToolUse | None:
    while uses and uses[0].result is not None:
        uses.popleft()
    return uses[0] if uses else None
