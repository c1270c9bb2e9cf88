"""The tokens and dollars of each of the agent's calls."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from replaykit.analysis.threads import Step, agent_calls
from replaykit.pricing.prices import Prices
from replaykit.transcript.records import Call, Run, Usage, sum_known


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
    for call in agent_calls(run):
        reported = call.cost_source == "reported"
        cost = call.cost_usd if reported else prices.cost(call, run.time_of(call))
        charges[call.seq] = Charge(call, call.usage, cost)
    return charges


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
