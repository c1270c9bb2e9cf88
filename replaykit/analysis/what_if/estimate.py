"""Estimates what runs would cost with changes made, on their own models or on others."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from replaykit.analysis.context.paid_rates import charged_rates
from replaykit.analysis.context.prompts import Prompts
from replaykit.analysis.estimate import RunEstimate, add_up_estimates, estimate_run, look_up_models
from replaykit.analysis.estimate_report import (
    DAYS_A_MONTH,
    Effect,
    Estimate,
    ModelEstimate,
    Monthly,
    price_fields,
)
from replaykit.analysis.summary import Tokens
from replaykit.analysis.what_if.changes import WhatIf, tools_in_use, unused_tools
from replaykit.analysis.what_if.prediction import Predictor
from replaykit.errors import ReplaykitError
from replaykit.pricing.prices import ModelPrice, Prices
from replaykit.trace.costs import CostTotal, PricedCall, add_up_calls, add_up_totals, cache_hit
from replaykit.trace.model import Trace

#: Applies a function, which pickles, to the trace of every run.
EachTrace = Callable[[Callable[[Trace], Any]], list[Any]]

_ALWAYS = (
    "The model gives the recorded responses. Shown a changed prompt, it might have acted"
    " otherwise; `replaykit rerun` measures how often."
)


class _RunEffect(NamedTuple):
    unchanged: RunEstimate
    totals: dict[str, tuple[CostTotal, CostTotal]]  # by model: before and after
    sizes: dict[str, list[int]]  # by model: the input tokens of each call, after
    prices: dict[str, ModelPrice | None]
    called: set[str]
    unused: set[str]
    without_prompt: int
    with_prompt: set[str]  # the models of the calls that kept their request
    left_out: int  # charges that are no model call, or state no input
    guessed_rates: int


def estimate_runs(
    each: EachTrace, models: Sequence[str], what_if: WhatIf, prices: Prices, per_day: float | None
) -> Estimate:
    if not (models or what_if.names):
        raise ReplaykitError("no model was given. Name one, such as --model claude-sonnet-4-6.")
    look_up_models(models, prices)
    if not what_if.names:
        return add_up_estimates(each(partial(estimate_run, models=models)), models, prices, per_day)
    runs: list[_RunEffect] = each(partial(_run_effect, models, what_if))
    called = frozenset[str]().union(*(run.called for run in runs))
    if what_if.drop_unused_tools and any(run.unused & called for run in runs):
        runs = each(partial(_run_effect, models, replace(what_if, used_tools=called)))
    unchanged = add_up_estimates([run.unchanged for run in runs], models, prices, per_day)
    rows = {row.model: row for row in unchanged.estimates}
    notes = [_ALWAYS, *_notes(what_if, runs, called)]
    counted = sum(bool(run.totals) for run in runs)  # a run without calls is no sample of a day
    factor = per_day and per_day * DAYS_A_MONTH / max(counted, 1)
    estimates = []
    for model, price in {name: own for run in runs for name, own in run.prices.items()}.items():
        effect, new = _effect(what_if, runs, {model})
        sizes = [tokens for run in runs for tokens in run.sizes.get(model, ())]
        window = price.context_window if price else None
        estimates.append(
            ModelEstimate(
                model,
                price.provider if price else None,
                new,
                None,
                None,
                cache_hit(effect.usage),
                model in rows and rows[model].below_minimum,
                Monthly(new and new * factor, None, None) if factor else None,
                [*notes, *(rows[model].assumptions[1:] if model in rows else ())],
                **price_fields(price, sum(size > (window or 0) for size in sizes)),
                effect=effect,
            )
        )
    whole = None if models else _effect(what_if, runs, {own.model for own in estimates})[0]
    return replace(unchanged, what_if=what_if.names, estimates=estimates, effect=whole)


def _effect(
    what_if: WhatIf, runs: Sequence[_RunEffect], models: set[str]
) -> tuple[Effect, float | None]:
    """Return the effect on the calls of these models, and their cost with the change."""
    pairs = [pair for run in runs for model, pair in run.totals.items() if model in models]
    before, after = (add_up_totals([pair[side] for pair in pairs]) for side in (0, 1))
    old, new = (None if total.unpriced_calls else total.cost_usd for total in (before, after))
    on_requests = not replace(what_if, stable_prefix=False, drop_unused_tools=False).names
    blind = on_requests and not any(run.with_prompt & models for run in runs)
    new = None if blind else new
    saving = None if old is None or new is None else old - new
    usages = Tokens.of(before.usage), Tokens.of(after.usage)
    return Effect(old, saving, *usages, blind, list(after.unpriced_items)), new


def _run_effect(models: Sequence[str], what_if: WhatIf, trace: Trace) -> _RunEffect:
    prompts = trace.once(Prompts)
    calls: dict[str, tuple[list[PricedCall], list[PricedCall]]] = defaultdict(lambda: ([], []))
    prices = {model: trace.prices.look_up(model.strip()) for model in models}
    with_prompt = set()
    for model in models or [""]:
        predictor = Predictor(trace, model.strip())
        for side, changes in enumerate((WhatIf(), what_if)):
            for call in predictor.calls(changes):
                name = model or call.record.model or call.record.response_model or "unknown"
                calls[name][side].append(call)
                if call.record.request:
                    with_prompt.add(name)
                if name not in prices:
                    prices[name] = trace.model_price(call)
    return _RunEffect(
        estimate_run(trace, models),
        {name: (add_up_calls(old), add_up_calls(new)) for name, (old, new) in calls.items()},
        {
            name: [call.usage.input_tokens or 0 for call in new if call.usage]
            for name, (_, new) in calls.items()
        },
        prices,
        tools_in_use(trace),
        unused_tools(trace),
        sum(call.request is None for call in trace.model_calls),
        with_prompt,
        sum(
            call not in prompts.of and bool(call.cost_usd or call.unpriced) for call in trace.calls
        ),
        sum(
            bool(charged_rates(trace, c)) and not (models or trace.model_price(c))
            for c in prompts.of
        ),
    )


def _notes(what_if: WhatIf, runs: Sequence[_RunEffect], called: frozenset[str]) -> list[str]:
    unseen = sum(run.without_prompt for run in runs)
    left_out = sum(run.left_out for run in runs)
    guessed = sum(run.guessed_rates for run in runs)
    unused = sorted({name for run in runs for name in run.unused} - called)
    notes = {
        "Sizes within a prompt are estimated from the growth of the usage.": (
            what_if.drop_unused_tools or what_if.cap_results or what_if.keep_results is not None
        ),
        "Each time a result becomes old, the cache is lost from there on.": (
            what_if.keep_results is not None
        ),
        "A result is cut at four characters for each token.": what_if.cap_results,
        f"Tools left out: {', '.join(unused) or 'none'}.": (
            what_if.drop_unused_tools and any(run.with_prompt for run in runs)
        ),
        "The lifetime changes only on models that offer a longer one.": what_if.ttl,
        f"Calls whose prompt was not kept ({unseen:,}) keep their system prompt and tools.": (
            unseen and (what_if.stable_prefix or what_if.drop_unused_tools)
        ),
        f"Charges with no prompt to change ({left_out:,}), such as embeddings, are left out.": (
            left_out
        ),
        f"Calls whose host has no list ({guessed:,}) keep the proportions of the maker's.": guessed,
    }
    return [note for note, applies in notes.items() if applies]
