"""A run with what analysis found out about it, which is all that an exporter is given."""

from datetime import datetime
from typing import NamedTuple

from replaykit.transcript.records import Call, Message, Run, ToolCall, ToolResult, Usage
from replaykit.transcript.values import dumps


class Action(NamedTuple):
    call: ToolCall
    id: str  # the call's own, or one made up where the source has none
    result: ToolResult | None


class Turn(NamedTuple):
    """One call of the run. Only the agent's model calls have a conversation."""

    call: Call
    usage: Usage | None
    cost_usd: float | None
    conversation: int | None = None
    new_messages: tuple[Message, ...] = ()  # in a conversation's first turn, the system prompt too
    actions: tuple[Action, ...] = ()


class Story(NamedTuple):
    run: Run
    turns: list[Turn]


def time_at(run: Run, ms: int | None) -> datetime | None:
    """Return None where the source kept no time."""
    return None if ms is None else run.time_of(Call("", 0, start_ms=ms))


def arguments_text(call: ToolCall) -> str:
    return (call.arguments_text or "") if call.arguments is None else dumps(call.arguments).decode()


def known(**fields: object) -> dict[str, object]:
    """Leave out what is unknown or empty."""
    return {name: value for name, value in fields.items() if value not in (None, {}, [])}
