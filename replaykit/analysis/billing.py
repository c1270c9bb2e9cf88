"""The tokens and dollars of each of the agent's calls."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from replaykit.analysis.threads import Step, agent_calls
from replaykit.pricing.prices import Prices
from replaykit.pricing.tokens import (
    MESSAGE_TOKENS,
    REPLY_TOKENS,
    count_content,
    count_message,
    count_text,
)
from replaykit.transcript.prompt import Prompt
from replaykit.transcript.records import Call, Message, Run, Usage, sum_known
from replaykit.transcript.values import Memo, dumps


class Charge(NamedTuple):
    call: Call
    usage: Usage | None
    cost_usd: float | None

    @property
    def unpriced(self) -> bool:
        """Whether the call must have cost something, and nobody knows how much."""
        return self.cost_usd is None and (self.usage is not None or self.call.is_model_call)


def charges_of(run: Run, steps: Sequence[Step], prices: Prices) -> dict[int, Charge]:
    """Return a charge for every call of the agent, model call or not, by `seq` and in order."""
    charges = {}
    estimates = estimated_usages(steps)
    for call in agent_calls(run):
        usage = estimates.get(call.seq, call.usage)
        cost = call.cost_usd
        if call.cost_source != "reported":
            priced = call if usage is call.usage else replace(call, usage=usage)
            cost = prices.cost(priced, run.time_of(call))
            # The recording may have been priced by a file that is not at hand now.
            cost = call.cost_usd if cost is None else cost
        charges[call.seq] = Charge(call, usage, cost)
    return charges


def estimated_usages(steps: Sequence[Step]) -> dict[int, Usage]:
    """Count the tokens of the calls that lack them, by `seq`, as far as their text was kept."""
    counters: dict[Memo[Message], _PromptCounter] = {}
    totals: dict[Step | None, int] = {}  # the prompt and the reply together
    estimates = {}
    for step in steps:
        usage = step.call.usage or Usage()
        sent, received = usage.input_tokens, usage.output_tokens
        if sent is None:
            earlier = totals.get(step.parent)
            if step.prompt and step.parse:
                if step.parse not in counters:
                    counters[step.parse] = _PromptCounter(step.parse)
                sent = counters[step.parse].count(step.prompt)
                sent += (earlier or 0) if step.link == "stored" else 0
            elif earlier is not None:
                sent = earlier + MESSAGE_TOKENS + sum(map(count_message, step.new_messages))
            elif step.new_messages:
                sent = REPLY_TOKENS + sum(map(count_message, step.new_messages))
        if received is None and (step.call.text or step.call.tool_calls):
            reply = Message("assistant", step.call.text or "", step.call.tool_calls)
            received = count_content(reply)
        if sent is None:
            continue
        totals[step] = sent + (received or 0)
        if (sent, received) != (usage.input_tokens, usage.output_tokens):
            counted = replace(usage, input_tokens=sent, output_tokens=received, estimated=True)
            estimates[step.call.seq] = counted
    return estimates


class _PromptCounter:
    def __init__(self, parse: Memo[Message]) -> None:
        self._message = Memo(lambda raw: count_message(parse(raw)))
        self._tools = Memo(lambda tools: count_text(dumps(tools).decode()) if tools else 0)

    def count(self, prompt: Prompt) -> int:
        system = sum(self._message(part) for _, part in prompt.system)
        history = sum(self._message.each(prompt.messages))
        return self._tools(prompt.tools) + system + history + REPLY_TOKENS


def total_usage(usages: Iterable[Usage | None]) -> Usage:
    known = [usage for usage in usages if usage]
    counts = {
        name: sum_known(getattr(usage, name) for usage in known)
        for name in Usage.__struct_fields__
        if name != "estimated"
    }
    return Usage(**counts, estimated=any(usage.estimated for usage in known))


def total_cost(costs: Iterable[float | None]) -> float | None:
    known = [cost for cost in costs if cost is not None]
    return sum(known) if known else None
