"""Pairs each tool call with the result that the agent sent back."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from replaykit.analysis.threads import Step
from replaykit.transcript.records import Message, Run, ToolCall, ToolResult

_ERROR_TEXT = re.compile(
    r'\s*(?:error\b|traceback \(most recent|<tool_use_error>'
    r'|\{\s*"error"\s*:(?!\s*(?:null|false|"")))',
    re.IGNORECASE,
)


@dataclass(eq=False, slots=True)
class ToolUse:
    step: Step
    call: ToolCall
    result: ToolResult | None = None

    @property
    def failed(self) -> bool | None:
        """By the source's flag where it has one, else by how the result starts."""
        if self.result is None:
            return None
        if self.result.is_error is not None:
            return self.result.is_error
        return looks_like_error(self.result.text)


def looks_like_error(result: str) -> bool:
    return _ERROR_TEXT.match(result) is not None


def tool_uses(run: Run, steps: Sequence[Step]) -> list[ToolUse]:
    """Return the run's tool calls in order. Ids may repeat across turns, or be absent."""
    asked: dict[Step, list[ToolUse]] = {}
    by_id: dict[str | None, ToolUse] = {}
    for step in steps:
        _pair(step.new_messages, asked[step.parent] if step.parent else [], by_id)
        asked[step] = [ToolUse(step, call) for call in step.call.tool_calls]
        by_id.update((use.call.id, use) for use in asked[step] if use.call.id)
    if run.end and steps:
        _pair(run.end.new_messages, asked[steps[-1]], by_id)
    return [use for uses in asked.values() for use in uses]


def _pair(
    messages: Iterable[Message], latest: list[ToolUse], by_id: dict[str | None, ToolUse]
) -> None:
    for result in (result for message in messages for result in message.tool_results):
        waiting = [use for use in latest if use.result is None]
        match = [use for use in waiting if result.call_id and use.call.id == result.call_id]
        if not match and result.call_id in by_id:
            match = [by_id[result.call_id]]
        match = match or [use for use in waiting if result.name in (None, use.call.name)]
        if match and match[0].result is None:
            match[0].result = result
