"""The structs behind `estimate --json`."""

from typing import Any, Literal

from msgspec import Struct

from replaykit.analysis.summary import Tokens
from replaykit.pricing.prices import ModelPrice
from replaykit.pricing.rates import Rates

DAYS_A_MONTH = 30


class Monthly(Struct, frozen=True):
    cost_usd: float | None
    no_cache_usd: float | None
    best_cache_usd: float | None


class UnitPrices(Struct, frozen=True):
    """Dollars per million tokens, in a call with more than `above` input tokens."""

    above: int
    input: float
    cache_read: float
    cache_write: float
    output: float

    @classmethod
    def listed(cls, rates: Rates) -> list["UnitPrices"]:
        return [
            cls(above, own.input, own.cache_read, own.cache_write, own.output)
            for above, own in ((0, rates), *rates.long_context)
        ]


class Effect(Struct, frozen=True):
    """What `--what-if` does to the cost. A saving is negative if the change costs more."""

    unchanged_usd: float | None
    saving_usd: float | None
    unchanged_usage: Tokens
    usage: Tokens
    blind: bool = False  # the change needs the requests, and none was kept
    unpriced_items: list[str] = []  # tiers, regions and fees that neither cost reflects


class ModelEstimate(Struct, frozen=True):
    """Dollars for all the runs together."""

    model: str
    provider: str | None
    cost_usd: float | None
    no_cache_usd: float | None
    best_cache_usd: float | None
    cache_hit: float | None
    below_minimum: bool  # every prompt is too short for this model's cache
    monthly: Monthly | None
    assumptions: list[str]
    priced_as: str | None  # the entry that `model` matched
    price_source: Literal["table", "file"] | None
    unit_prices: list[UnitPrices]
    context_window: int | None  # tokens
    prompts_over_context: int | None  # they are priced as if they fitted
    effect: Effect | None = None


class Estimate(Struct, frozen=True, kw_only=True):
    schema_version: int = 1
    runs: int
    model_calls: int
    stand_in: bool
    recorded_usd: float | None  # what the same calls cost as recorded, if all have a price
    per_day: float | None
    estimates: list[ModelEstimate]
    what_if: list[str] = []
    effect: Effect | None = None  # on all the recorded models together
    recorded_estimated: bool = False  # `recorded_usd` rests on estimated counts
    recorded_unpriced_items: list[str] = []


def price_fields(price: ModelPrice | None, too_long: int) -> dict[str, Any]:
    """Return the fields of a `ModelEstimate` that say which price it used."""
    window = price.context_window if price else None
    return {
        "priced_as": price and price.model,
        "price_source": price and ("file" if price.is_own else "table"),
        "unit_prices": UnitPrices.listed(price.rates) if price else [],
        "context_window": window,
        "prompts_over_context": too_long if window else None,
    }
