"""Estimates what runs would cost on other models."""

from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from replaykit.analysis.cache.simulation import SimulatedUsage, simulate
from replaykit.analysis.estimate_report import (
    DAYS_A_MONTH,
    Estimate,
    ModelEstimate,
    Monthly,
    price_fields,
)
from replaykit.errors import ReplaykitError
from replaykit.pricing.cache_rules import HOUR, CacheRules
from replaykit.pricing.price_file import EXAMPLE
from replaykit.pricing.prices import ModelPrice, Prices
from replaykit.trace.costs import CostTotal, add_up_calls, add_up_totals
from replaykit.trace.model import ModelCall, Trace
from replaykit.transcript.records import sum_known

_ALWAYS = (
    "The model gives the recorded responses. Another model would respond differently, "
    "at a different length and in a different number of calls.",
    "Token counts are the recorded ones. Tokenizers differ, by 30% or more.",
    "Prices are today's, for standard service, with no off-peak discount.",
)
_NOTES = {
    "simulated": "Each run starts with an empty cache, and the provider never evicts early.",
    "marked": "Cache markers were assumed after the system prompt and on the last message.",
    "untimed": "Calls without a time ({:,}) are assumed to come before the cache expires.",
    "share": "Calls whose prompt was not kept ({:,}) keep their recorded share of cache hits.",
    "no_share": "Calls with neither a prompt nor cache usage ({:,}) are priced with no cache.",
    "counted": "Calls without usage ({:,}) were counted with tiktoken.",
    "unseen": "A log without prompts may leave the system prompt and tools out of its counts.",
    "searches": "Web searches ({:,}) cost this model's fee, and nothing if it has none listed.",
    "extra": "Calls billed for more than their own tokens ({:,}) are priced without that.",
    "left_out": "Calls with no token count ({:,}) are left out.",
    "other": "Requests that are not model calls ({:,}), such as embeddings, are left out.",
}


class _Costs(NamedTuple):
    as_sent: float | None
    no_cache: float | None
    best: float | None
    input_tokens: int
    read_tokens: int
    notes: Counter[str]


class RunEstimate(NamedTuple):
    model_calls: int
    stand_in: bool
    recorded: CostTotal
    costs: dict[str, _Costs]


def look_up_models(models: Iterable[str], prices: Prices) -> dict[str, ModelPrice]:
    """Look the models up, so that a wrong name is refused before any file is read."""
    model_prices = {}
    for model in models:
        price = prices.look_up(model.strip())
        if price is None and "," in model:
            raise ReplaykitError(f"{model!r} names several models. Give --model once for each.")
        if price is None:
            near = get_close_matches(model.lower(), prices.model_names(), n=2, cutoff=0.7)
            raise ReplaykitError(
                f"the price of {model!r} is unknown."
                + (f" Did you mean {' or '.join(near)}?" if near else "")
                + "\n  To name its host: --model PROVIDER/MODEL, as in groq/llama-3.3-70b-versatile"
                + f"\n  To add a price:   --prices FILE, with {EXAMPLE}"
            )
        model_prices[model] = price
    return model_prices


def estimate_run(trace: Trace, models: Sequence[str]) -> RunEstimate:
    counted = []
    notes: Counter[str] = Counter()
    for call in trace.model_calls:
        usage = call.usage
        if usage is None or usage.input_tokens is None:
            notes["left_out"] += 1
            continue
        counted.append(call)
        notes["counted"] += usage.estimated
        notes["searches"] += usage.web_searches or 0
        notes["extra"] += bool(call.record.extra_usage or call.record.billed_items)
        notes["unseen"] += usage.estimated and call.request is None
        notes["untimed"] += call.request is not None and call.record.start_ms is None
    notes["other"] = sum(bool(c.usage) and not isinstance(c, ModelCall) for c in trace.calls)
    costs = {
        model: _costs(
            trace.once(simulate, price.cache_rules, frozenset(), None), price, notes.copy()
        )
        for model, price in look_up_models(models, trace.prices).items()
    }
    return RunEstimate(len(trace.model_calls), trace.run.stand_in, add_up_calls(counted), costs)


def add_up_estimates(
    runs: Sequence[RunEstimate],
    models: Sequence[str],
    prices: Prices,
    per_day: float | None = None,
) -> Estimate:
    """Total the runs for each model. With `per_day`, also give the cost of a month."""
    estimates = []
    for model, price in look_up_models(models, prices).items():
        costs = [run.costs[model] for run in runs]
        counted = [cost for cost in costs if cost.as_sent is not None]
        totals = (
            sum_known(cost.as_sent for cost in counted),
            sum_known(cost.no_cache for cost in counted),
            _total_if_all_known([cost.best for cost in counted]),
        )
        monthly = None
        if per_day is not None and counted:
            factor = per_day * DAYS_A_MONTH / len(counted)
            monthly = Monthly(*(None if total is None else total * factor for total in totals))
        sent = sum(cost.input_tokens for cost in costs)
        hit = sum(cost.read_tokens for cost in costs) / sent if sent else None
        notes = sum((cost.notes for cost in costs), Counter[str]())
        assumptions = _assumptions(price.cache_rules, notes)
        short = not hit and 0 < notes["short"] == notes["priced"]
        estimates.append(
            ModelEstimate(
                model,
                price.provider,
                *totals,
                hit,
                short,
                monthly,
                assumptions,
                **price_fields(price, notes["too_long"]),
            )
        )
    recorded = [run.recorded for run in runs if run.model_calls]
    whole = add_up_totals(recorded)
    known = all(own.cost_usd is not None and not own.unpriced_calls for own in recorded)
    return Estimate(
        runs=len(runs),
        model_calls=sum(run.model_calls for run in runs),
        stand_in=any(run.stand_in for run in runs),
        recorded_usd=whole.cost_usd if known else None,
        recorded_estimated=whole.usage.estimated,
        recorded_unpriced_items=list(whole.unpriced_items),
        per_day=per_day,
        estimates=estimates,
    )


def _total_if_all_known(parts: Sequence[float | None]) -> float | None:
    return None if None in parts else sum_known(parts)


def _costs(
    outcomes: dict[ModelCall, SimulatedUsage], price: ModelPrice, notes: Counter[str]
) -> _Costs:
    rates, as_sent = price.rates, [outcome.as_sent for outcome in outcomes.values()]
    for usage, stable, markers_added in outcomes.values():
        notes["priced"] += 1
        notes["short"] += (usage.input_tokens or 0) < price.cache_rules.minimum
        notes["too_long"] += (usage.input_tokens or 0) > (price.context_window or 0)
        notes["marked"] += markers_added
        notes[
            "simulated" if stable else "no_share" if usage.cache_read_tokens is None else "share"
        ] += 1
    cost = sum_known(map(rates.cost, as_sent))
    no_cache = sum_known(map(rates.cost_uncached, as_sent))
    best = None
    if cost is not None and no_cache is not None and notes["simulated"] == len(outcomes):
        by_lifetime = zip(*(outcome.stable for outcome in outcomes.values()), strict=True)
        best = min(cost, no_cache, *(sum(rates.cost(u) or 0 for u in own) for own in by_lifetime))
    sent = sum(usage.input_tokens or 0 for usage in as_sent)
    read = sum(usage.cache_read_tokens or 0 for usage in as_sent)
    return _Costs(cost, no_cache, best, sent, read, notes)


def _lifetime_text(seconds: int | None) -> str:
    if seconds and seconds > HOUR:
        return f"kept for up to {seconds // HOUR} idle hours"
    return f"kept for {seconds // 60} idle minutes" if seconds else "no expiry"


def _assumptions(rules: CacheRules, notes: Counter[str]) -> list[str]:
    assumptions = [*_ALWAYS]
    assumptions += (note.format(notes[key]) for key, note in _NOTES.items() if notes[key])
    if notes["share"] and rules.markers != "none":
        assumptions.append(
            "Input that such a call did not read is written, unless its log says otherwise."
        )
    if notes["simulated"]:
        terms = [
            f"prefixes from {rules.minimum:,} tokens" if rules.minimum else "any prefix",
            f"in blocks of {rules.block}" if rules.block > 1 else "",
            "up to a marker" if rules.markers != "none" else "",
            _lifetime_text(rules.long_lifetime if rules.long_by_default else rules.lifetime),
        ]
        assumptions.append(f"The cache follows {rules.name}: {', '.join(filter(None, terms))}.")
    return assumptions
