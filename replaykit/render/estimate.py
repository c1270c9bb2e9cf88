"""Renders the report of `estimate`."""

from collections.abc import Iterator

from replaykit.analysis.estimate_report import (
    DAYS_A_MONTH,
    Effect,
    Estimate,
    ModelEstimate,
    Monthly,
)
from replaykit.render.common import numeric_columns, stand_in_blocks
from replaykit.render.context import usage_rows
from replaykit.render.document import Block, Column, Facts, Heading, Inline, Paragraph, Span, Table
from replaykit.render.summary import unpriced_note
from replaykit.render.text import count, percent, plural, usd

_COLUMNS = [Column("Model"), *numeric_columns("No cache", "As recorded", "Best cache")]
_PRICE_COLUMNS = [
    Column("Priced as"),
    *numeric_columns("Input", "Read", "Write", "Output", "Context", "Too long"),
]
_LEGEND = [
    ("No cache", "every input token at the plain price"),
    ("As recorded", "the recorded calls, under that provider's cache rules"),
    ("Best cache", "had the prefix been stable; needs the prompts"),
]


def estimate_blocks(estimate: Estimate) -> Iterator[Block]:
    calls = plural(estimate.model_calls, "model call")
    yield Heading(f"Estimated cost of {plural(estimate.runs, 'run')} ({calls})", 1)
    yield from stand_in_blocks(estimate.stand_in)
    models = estimate.estimates
    if estimate.what_if:
        yield from _effect_blocks(estimate)
    else:
        yield Table(
            [*_COLUMNS, Column("Cache hit", numeric=True, optional=True)],
            [[own.model, *_dollars(own), percent(own.cache_hit)] for own in models],
        )
    for own in models:
        if own.below_minimum:
            why = f"{own.model} caches nothing here: every prompt is below its minimum length."
            yield Paragraph(Span(why, "warning"))
        if own.prompts_over_context:
            share = f"{own.prompts_over_context:,} of {plural(estimate.model_calls, 'prompt')}"
            why = f"{share} would not fit {own.model}'s context of {own.context_window:,} tokens."
            yield Paragraph(Span(f"{why} The estimate prices them as if they did.", "warning"))
    if estimate.recorded_usd is not None and not estimate.what_if:
        cost = usd(estimate.recorded_usd, estimated=estimate.recorded_estimated)
        note = unpriced_note(estimate.recorded_unpriced_items)
        yield Paragraph([f"On the recorded models, these calls cost {cost}", *note, "."])
    if estimate.per_day is not None:
        yield Heading(f"A month: {estimate.per_day:,.10g} runs a day for {DAYS_A_MONTH} days")
        rows = [[own.model, *_dollars(own.monthly)] for own in models]
        changed = Facts(
            [(own.model, _dollars(own.monthly)[1]) for own in models], "With the change"
        )
        yield changed if estimate.what_if else Table(_COLUMNS, rows)
    if not estimate.what_if:
        yield Facts([(name, Span(meaning, "dim")) for name, meaning in _LEGEND])
    if prices := [row for own in models for row in _price_rows(own)]:
        yield Heading("Prices used, per million tokens")
        yield Table(_PRICE_COLUMNS, prices)
    if models:
        yield Heading("Assumptions")
        yield from _assumptions(models)


def _effect_blocks(estimate: Estimate) -> Iterator[Block]:
    if estimate.effect and len(estimate.estimates) > 1:
        yield Facts([("All models", _verdict(estimate.effect))])
    for own in estimate.estimates:
        if effect := own.effect:
            yield Heading(f"{own.model} with {', '.join(estimate.what_if)}")
            rows = usage_rows([effect.unchanged_usage, effect.usage])
            before = usd(effect.unchanged_usd, estimated=effect.unchanged_usage.estimated)
            rows.append(["Cost", before, usd(own.cost_usd, estimated=True)])
            if not effect.blind:
                yield Table([Column(""), *numeric_columns("Unchanged", "Changed")], rows)
            yield Paragraph(_verdict(effect))


def _verdict(effect: Effect) -> Inline:
    return [_saving(effect), *unpriced_note(effect.unpriced_items)]


def _saving(effect: Effect) -> str | Span:
    if effect.blind:
        why = "this change needs the requests, and none was kept. Use `replaykit record`."
        return Span(f"Cannot tell: {why}", "warning")
    if effect.saving_usd is None:
        return Span("Some calls have no price. Add one with --prices FILE.", "warning")
    if not (effect.saving_usd and effect.unchanged_usd):
        return "The cost stays the same."
    size = abs(effect.saving_usd)
    amount = f"{usd(size, estimated=True)} ({percent(size / effect.unchanged_usd)})"
    if effect.saving_usd > 0:
        return Span(f"This saves {amount}.", "good")
    lost = (effect.usage.input_tokens or 0) < (effect.unchanged_usage.input_tokens or 0)
    why = "the cache hits that it loses outweigh the tokens that it removes"
    return Span(
        f"This costs {amount} more: {why if lost else 'the cache writes cost more'}.", "bad"
    )


def _dollars(costs: ModelEstimate | Monthly | None) -> list[Inline]:
    if costs is None:
        return [usd(None)] * 3
    return [usd(costs.no_cache_usd), Span(usd(costs.cost_usd), "strong"), usd(costs.best_cache_usd)]


def _price_rows(own: ModelEstimate) -> Iterator[list[Inline]]:
    seller = "your file" if own.price_source == "file" else own.provider
    sizes = [count(own.context_window), count(own.prompts_over_context)]
    for unit in own.unit_prices:
        name = f"  above {unit.above:,} tokens" if unit.above else f"{own.priced_as} ({seller})"
        prices = unit.input, unit.cache_read, unit.cache_write, unit.output
        yield [name, *(f"${price:,.6g}" for price in prices), *(["", ""] if unit.above else sizes)]


def _assumptions(models: list[ModelEstimate]) -> Iterator[Facts]:
    """List the assumptions: first those that all models share, then each model's own."""
    common = [text for text in models[0].assumptions if all(text in m.assumptions for m in models)]
    yield Facts([("•", text) for text in common])
    for own in models:
        if rest := [("•", text) for text in own.assumptions if text not in common]:
            yield Facts(rest, own.model)
