"""A run as calls in conversations, with their messages, tool uses and costs."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, TypeVar

from replaykit import dialects
from replaykit.dialects.blocks import lacks_thinking
from replaykit.errors import LimitError
from replaykit.pricing.prices import ModelPrice, Prices
from replaykit.trace.costs import CostTally, PricedCall
from replaykit.trace.executions import ToolExecution
from replaykit.trace.pool import PooledRequest
from replaykit.transcript.messages import Message, ToolCall, ToolResult
from replaykit.transcript.records import Run
from replaykit.transcript.values import to_json_safe

T = TypeVar("T")

# How a call carries its parent's history: with the reply among its messages, without the reply,
# stored at the provider, in one growing string, or as a summary.
Link = Literal["reply", "extends", "stored", "string", "summary"]


@dataclass(eq=False, slots=True)
class ModelCall(PricedCall):
    """A successful model call of the agent, in its place in a conversation."""

    request: PooledRequest | None = field(default=None, repr=False)  # None where it was not kept
    parent: "ModelCall | None" = field(default=None, repr=False)  # the call that it continues
    conversation: int = 0  # from 1, in order of first appearance
    link: Link | None = None
    prefix_length: int = 0  # leading messages that stand for the parent's request
    new_messages: tuple[Message, ...] = ()  # what the agent added after the parent's reply
    tool_uses: list["ToolUse"] = field(default_factory=list, repr=False)
    continued: bool = False
    is_side_call: bool = False  # borrows the history for another job, such as writing a title
    # Where its prompt asks for actions as text or code: reads them from a reply.
    action_reader: Callable[[str], list[ToolCall]] | None = field(default=None, repr=False)
    rejection: str | None = None  # the agent's complaint, if it refused the reply for its form

    @property
    def prefix(self) -> tuple[str | None, str | None]:
        """Equal for calls with the same model, tools and system prompt."""
        return self.record.model, self.record.prefix_hash

    @property
    def reply_summary(self) -> Message:
        """The text and the tool calls of the reply, as the call's line states them."""
        return Message("assistant", self.record.text or "", self.record.tool_calls)

    def instructions(self) -> str:
        """Return the system prompt of a conversation's first call, or else the user's messages."""
        messages = [*(self.request.system_messages() if self.request else ()), *self.new_messages]
        system = [message.text for message in messages if message.role == "system"]
        return "\n".join(system or [m.text for m in messages if m.role == "user"])

    def reasoning(self) -> str:
        """Return the reply's thinking. Most responses show without parsing that they have none."""
        response = None if self.record.blocks else self.record.response
        return "" if response and lacks_thinking(response) else self.reply().reasoning

    def reply(self) -> Message:
        """Return the whole reply, thinking and media included. This parses the response."""
        record = self.record
        with suppress(LimitError, RecursionError):
            if parsed := dialects.parse_reply(record):
                return Message.from_blocks("assistant", to_json_safe(parsed.blocks))
        stored = Message("assistant", record.text or "", record.tool_calls, blocks=record.blocks)
        return Message.from_blocks("assistant", stored.content)


@dataclass(eq=False, slots=True)
class ToolUse:
    """A tool call, with the result that the agent sent back for it."""

    seq: int  # of the model call that asked for it
    conversation: int
    call: ToolCall
    key: Hashable  # equal for calls that ask the same
    id: str  # the call's own, or one made up where the source has none
    result: ToolResult | None = None
    with_attachment: bool = False  # the result came with an image or another file
    failed: bool | None = None  # by the source's flag where it has one, else by the result's start
    written: bool = False  # as text or code in the reply, and not as the API's tool call


@dataclass(eq=False)
class Trace:
    """One run. A response that was fetched several times is one call."""

    run: Run
    prices: Prices
    calls: list[PricedCall] = field(default_factory=list)  # the agent's, model calls or not
    model_calls: list[ModelCall] = field(default_factory=list)
    other_actors: list[PricedCall] = field(default_factory=list)  # such as a simulated user's
    tool_executions: list[ToolExecution] = field(default_factory=list)  # not among `calls`
    closing_messages: tuple[Message, ...] = ()  # what came after the last call
    tally: CostTally = field(default_factory=CostTally)  # of the agent's calls
    paired_results: set[Hashable] = field(default_factory=set, repr=False)
    _results: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def once(self, work: Callable[..., T], *arguments: Hashable) -> T:
        """Return `work(self, *arguments)`, which analyses of a finished trace then share."""
        if (key := (work, arguments)) not in self._results:
            self._results[key] = work(self, *arguments)
        result: T = self._results[key]
        return result

    @property
    def tool_uses(self) -> list[ToolUse]:
        return [use for call in self.model_calls for use in call.tool_uses]

    @property
    def conversations(self) -> list[list[ModelCall]]:
        """The model calls of each conversation, in order of first appearance."""
        grouped: dict[int, list[ModelCall]] = {}
        for call in self.model_calls:
            grouped.setdefault(call.conversation, []).append(call)
        return list(grouped.values())

    def all_calls(self) -> list[PricedCall]:
        """Return the calls of every actor, and the tool executions, in order."""
        return sorted(
            [*self.calls, *self.other_actors, *self.tool_executions], key=lambda call: call.seq
        )

    def model_price(self, call: PricedCall) -> ModelPrice | None:
        """Return the price of the call's model, as it was at the call's time."""
        return self.prices.price_for(call.record, self.run.time_of(call.record))

    def makers_price(self, call: PricedCall) -> ModelPrice | None:
        """Return the model's price at its maker, for a host whose own is not listed."""
        model = call.record.response_model or call.record.model
        return self.prices.look_up(model, None, self.run.time_of(call.record)) if model else None

    def is_paired(self, result: ToolResult) -> bool:
        """Whether the result is that of one of the tool uses."""
        return (result.call_id, result.name, result.text) in self.paired_results

    def time_at(self, ms: int | None) -> datetime | None:
        """Return the time so long after the run began, or None where the source kept none."""
        return None if ms is None else self.run.time_at(ms)
