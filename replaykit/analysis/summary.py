"""The figures of a run, per call and in all: the structs behind `analyze --json`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import asdict

from replaykit.analysis.billing import Charge, charges_of, total_cost, total_usage
from replaykit.analysis.cache import CacheEconomics, CacheMiss, explain_cache
from replaykit.analysis.loops import Activity, DetectorSettings, Loop, Streak, analyze_tools
from replaykit.analysis.threads import Step, steps_of
from replaykit.analysis.tool_uses import tool_uses
from replaykit.pricing.prices import Prices
from replaykit.transcript.records import Message, Run, Usage


class Tokens(Struct, frozen=True):
    """A `Usage` whose JSON spells out every field."""

    input_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    cache_write_1h_tokens: int | None
    output_tokens: int | None
    reasoning_tokens: int | None
    input_audio_tokens: int | None
    cache_read_audio_tokens: int | None
    output_audio_tokens: int | None
    web_searches: int | None
    estimated: bool


class CallSummary(Struct, frozen=True):
    call: int
    model_call: bool
    conversation: int | None
    turn: int | None  # user messages in the run so far
    provider: str | None
    model: str | None
    usage: Tokens
    cache_hit: float | None
    cost_usd: float | None
    prefix_hash: str | None
    tools: list[str]
    latency_ms: int | None
    failure: str | None


class RunSummary(Struct, frozen=True):
    source: str
    index: int
    labels: dict[str, str]
    passed: bool | None
    error: str | None  # why the run could not be judged
    stand_in: bool
    models: list[str]
    model_calls: int
    failed_calls: int
    other_calls: int
    user_turns: int
    conversations: int
    tool_calls: int
    tool_errors: int | None
    usage: Tokens
    cache_hit: float | None
    cost_usd: float | None
    unpriced_calls: int
    unpriced_models: list[str]
    model_ms: int | None  # time spent waiting for answers
    prefix_hashes: int
    tools: dict[str, int]
    longest_streak: Streak | None
    loops: list[Loop]
    activity: Activity
    cache_misses: list[CacheMiss]
    cache: CacheEconomics
    calls: list[CallSummary]

    @property
    def missed_calls(self) -> int:
        """`cache_misses` has an entry for each cause, and one call may have several."""
        return len({miss.call for miss in self.cache_misses})


class Total(Struct, frozen=True):
    runs: int
    model_calls: int
    tool_calls: int
    usage: Tokens
    cache_hit: float | None  # of the runs that state one
    cost_usd: float | None
    unpriced_calls: int


class Analysis(Struct, frozen=True, kw_only=True):
    schema_version: int = 1
    runs: list[RunSummary]
    total: Total


def summarize_run(
    run: Run,
    prices: Prices,
    detector: DetectorSettings | None = None,
    steps: Sequence[Step] | None = None,
) -> RunSummary:
    """`steps` spares threading the run again."""
    steps = steps_of(run) if steps is None else steps
    charges = charges_of(run, steps, prices)
    uses = tool_uses(run, steps)
    streak, loops, activity = analyze_tools(run, steps, uses, charges, detector)
    misses, economics = explain_cache(run, steps, charges, prices)
    by_seq = {step.call.seq: step for step in steps}
    calls, turn = [], 0
    for seq, charge in charges.items():
        step = by_seq.get(seq)
        turn += _user_turns(step.new_messages) if step else 0
        calls.append(summarize_call(charge, step, turn))
    outcomes = [use.failed for use in uses if use.failed is not None]
    unpriced = [charge.call for charge in charges.values() if charge.unpriced]
    latencies = [call.latency_ms for call in calls if call.latency_ms is not None]
    usage = total_usage(charge.usage for charge in charges.values())
    failed = sum(call.failure is not None for call in calls)
    return RunSummary(
        source=run.source,
        index=run.index,
        labels=run.labels,
        passed=run.passed,
        error=run.end.error if run.end else None,
        stand_in=run.stand_in,
        models=_distinct(call.model for call in calls if call.model_call),
        model_calls=len(steps),
        failed_calls=failed,
        other_calls=len(calls) - len(steps) - failed,
        user_turns=turn + (_user_turns(run.end.new_messages) if run.end else 0),
        conversations=len({step.conversation for step in steps}),
        tool_calls=len(uses),
        tool_errors=sum(outcomes) if outcomes or not uses else None,
        usage=Tokens(**asdict(usage)),
        cache_hit=cache_hit(usage),
        cost_usd=total_cost(call.cost_usd for call in calls),
        unpriced_calls=len(unpriced),
        unpriced_models=_distinct(call.model or call.response_model for call in unpriced),
        model_ms=sum(latencies) if latencies else None,
        prefix_hashes=len(_distinct(step.call.prefix_hash for step in steps)),
        tools=dict(Counter(use.call.name for use in uses).most_common()),
        longest_streak=streak,
        loops=loops,
        activity=activity,
        cache_misses=misses,
        cache=economics,
        calls=calls,
    )


def summarize_call(charge: Charge, step: Step | None = None, turn: int = 0) -> CallSummary:
    call, usage = charge.call, charge.usage or Usage()
    failure = None
    if call.failed:
        status = f"HTTP {call.status}" if (call.status or 0) >= 400 else None
        failure = ": ".join(filter(None, [call.error or status, call.provider_error]))
    return CallSummary(
        call=call.seq,
        model_call=call.is_model_call,
        conversation=step.conversation if step else None,
        turn=turn if step else None,
        provider=call.provider,
        model=call.model or call.response_model,
        usage=Tokens(**asdict(usage)),
        cache_hit=cache_hit(usage),
        cost_usd=charge.cost_usd,
        prefix_hash=call.prefix_hash,
        tools=[tool.name for tool in call.tool_calls],
        latency_ms=None
        if call.start_ms is None or call.end_ms is None
        else call.end_ms - call.start_ms,
        failure=failure,
    )


def add_up(runs: Sequence[RunSummary]) -> Analysis:
    usage = total_usage(Usage(**asdict(run.usage)) for run in runs)
    stating = (Usage(**asdict(run.usage)) for run in runs if run.cache_hit is not None)
    total = Total(
        runs=len(runs),
        model_calls=sum(run.model_calls for run in runs),
        tool_calls=sum(run.tool_calls for run in runs),
        usage=Tokens(**asdict(usage)),
        cache_hit=cache_hit(total_usage(stating)),
        cost_usd=total_cost(run.cost_usd for run in runs),
        unpriced_calls=sum(run.unpriced_calls for run in runs),
    )
    return Analysis(runs=list(runs), total=total)


def cache_hit(usage: Usage) -> float | None:
    if usage.cache_read_tokens is None or not usage.input_tokens:
        return None
    return usage.cache_read_tokens / usage.input_tokens


def _user_turns(new_messages: Sequence[Message]) -> int:
    """History that a first call brings along, such as worked examples, is no turn of this run."""
    fresh = takewhile(lambda message: message.role != "assistant", reversed(new_messages))
    return sum(message.role == "user" for message in fresh)


def _distinct(names: Iterable[str | None]) -> list[str]:
    return [name for name in dict.fromkeys(names) if name]
