"""Reduces a run to what each of its calls was charged, which is all that `spend` adds up."""

from msgspec import Struct

from replaykit.pricing.prices import Prices
from replaykit.trace.builder import build_trace, price_calls
from replaykit.trace.costs import PricedCall
from replaykit.trace.model import ModelCall
from replaykit.transcript.records import Call, Run, Usage

# Their label `agent` names a sub-agent, where that of other runs names the program.
_CODING_AGENTS = ("claude-code", "codex", "gemini-cli", "opencode")


class Charge(Struct, frozen=True, array_like=True, gc=False):
    """One call, without its text."""

    identity: str | None
    time: float | None  # in seconds since 1970
    model: str | None
    is_model_call: bool
    tool_calls: int
    usage: Usage | None
    cost_usd: float | None
    unpriced: bool
    unpriced_items: tuple[str, ...]
    replayed: bool


class RunCharges(Struct, frozen=True, array_like=True):
    id: str  # of an imported run, a digest of its replies
    source: str
    index: int
    labels: dict[str, str]
    agent: str | None
    project: str | None
    title: str | None
    stand_in: bool
    lacks_counts: bool  # so estimates rest on its text, and on which earlier calls it holds
    charges: list[Charge]

    @property
    def session(self) -> str:
        name = self.source if self.index == 1 else f"{self.source}, run {self.index}"
        return self.labels.get("session") or name

    @property
    def is_subagent(self) -> bool:
        return "agent" in self.labels and "session" in self.labels


def run_charges(prices: Prices, run: Run) -> RunCharges:
    start, usages = run.start, (call.usage for call in run.calls if call.is_model_call)
    lacks_counts = any(u is None or None in (u.input_tokens, u.output_tokens) for u in usages)
    is_simple = start.imported_from == "claude-code" and not lacks_counts
    calls = price_calls(run, prices) if is_simple else build_trace(run, prices).calls
    named = None if start.imported_from in _CODING_AGENTS else run.labels.get("agent")
    return RunCharges(
        id="" if start.imported_from == "claude-code" else start.id,  # not in its quick reading
        source=run.source,
        index=run.index,
        labels=run.labels,
        agent=named or start.imported_from,
        project=start.project or start.cwd,
        title=start.title,
        stand_in=run.stand_in,
        lacks_counts=lacks_counts,
        charges=[_charge(run, call) for call in calls],
    )


def charge_time(run: Run, record: Call) -> float | None:
    """Return when the response ended. A log states that, and only implies when the call began."""
    at = run.time_at(record.end_ms or record.start_ms or 0)
    return at.timestamp() if at else None


def _charge(run: Run, call: PricedCall) -> Charge:
    record = call.record
    return Charge(
        record.identity,
        charge_time(run, record),
        record.model or record.response_model,
        isinstance(call, ModelCall),
        len(record.tool_calls or call.tool_uses) if isinstance(call, ModelCall) else 0,
        call.usage,
        call.cost_usd,
        call.unpriced,
        call.unpriced_items,
        record.replayed,
    )
