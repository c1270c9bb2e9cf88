"""What a call costs, by model, provider, date, service tier and region."""

import re
from datetime import UTC, date, datetime, time
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from replaykit.errors import ReplaykitError
from replaykit.pricing import table
from replaykit.pricing.cache_rules import CacheRules, rules_for
from replaykit.pricing.modifiers import USUAL_TIER_FACTORS, region_factor, table_time
from replaykit.pricing.price_file import ModelPrices, PriceFile, read_price_file
from replaykit.pricing.rates import Rates
from replaykit.transcript.records import Call, Usage

_DATED = re.compile(r"[-@](\d{4}-\d\d-\d\d|\d{8}|\d{4}|latest)$")
_STANDARD_TIERS = re.compile(r"|auto|default|standard(_only)?|on_demand|\w*unspecified")
_BEDROCK_PROFILE = re.compile(r"(anthropic|global)\.")
_PRICE_PERIOD_SECONDS = 900  # no price changes within a quarter of an hour
_PEAK_HOUR = time(2, tzinfo=UTC)  # outside every off-peak discount
_MAX_CACHED = 10_000


class ModelPrice(Struct, frozen=True):
    """A model as one provider sells it."""

    model: str
    provider: str | None
    rates: Rates
    cache_minimum: int | None = None  # from the user's price file
    context_window: int | None = None  # tokens
    is_own: bool = False  # from the user's price file
    unpriced_terms: tuple[str, ...] = ()  # a tier or a region that `rates` does not reflect

    @property
    def cache_rules(self) -> CacheRules:
        return rules_for(self.provider, self.model, self.cache_minimum)


class CallCost(NamedTuple):
    """A call's cost, and what it was billed for that the cost does not reflect."""

    usd: float | None = None
    unpriced_items: tuple[str, ...] = ()


class _Terms(NamedTuple):
    provider: str | None
    tier: str | None = None
    region: str | None = None


class Prices:
    """The bundled table, with the user's file on top."""

    def __init__(self, own: PriceFile | None = None) -> None:
        self.user_models = own.models if own else {}
        self.path: Path | None = None  # of the user's file, for another process to load
        self._model_prices: dict[tuple[object, ...], ModelPrice | None] = {}

    @classmethod
    def load(cls, path: str | Path | None = None) -> "Prices":
        if path is None:
            return cls()
        own = read_price_file(path)
        prices = cls(own)
        prices.path = Path(path)
        for name, entry in own.models.items():
            if isinstance(entry, str) and prices.look_up(name) is None:
                raise ReplaykitError(
                    f'{path}: models."{name}" stands for "{entry}", which has no price. '
                    "Name a model that has one, or give `input` and `output`."
                )
        return prices

    def cost(self, call: Call, at: datetime | None) -> float | None:
        return self.bill(call, at).usd

    def bill(self, call: Call, at: datetime | None) -> CallCost:
        """Price the call's usage, extra usage and billed items. The cost is None if it cannot."""
        if not (call.usage or call.extra_usage or call.billed_items):
            return CallCost()
        price = self.price_for(call, at)
        parts = [(price, call.usage)] if call.usage else []
        if call.extra_usage:
            # Only the call's own model runs faster.
            tier = None if call.service_tier == "fast" else call.service_tier
            terms = _Terms(call.provider, tier, call.region)
            parts += [
                (self._cached_price((each.model,), terms, at) if each.model else price, each.usage)
                for each in call.extra_usage
            ]
        total, unpriced = 0.0, list[str]()
        for own, usage in parts:
            if own is None or (cost := own.rates.cost(usage)) is None:
                return CallCost()
            total += cost
            unpriced += unpriced_in(own, usage)
        if (
            price
            and price.model.startswith("regional.")
            and "application-inf" in (call.model or "")
        ):
            unpriced.append("the inference profile, taken as regional")
        for item, count in call.billed_items.items():
            fee = dict(price.rates.fees).get(item) if price else None
            if fee is None and not parts:
                return CallCost(None, tuple(call.billed_items))
            total += count * (fee or 0)
            unpriced += [item] if fee is None else []
        return CallCost(total, tuple(dict.fromkeys(unpriced)))

    def price_for(self, call: Call, at: datetime | None) -> ModelPrice | None:
        names = call.response_model, call.model
        if call.provider == "aws" and _BEDROCK_PROFILE.search(call.model or ""):
            names = call.model, call.response_model  # only the profile says if it is global
        return self._cached_price(names, _Terms(call.provider, call.service_tier, call.region), at)

    def look_up(
        self, model: str, provider: str | None = None, at: datetime | None = None
    ) -> ModelPrice | None:
        """Return a model's price. Without a time, it is today's, with no off-peak discount."""
        return self._cached_price((model,), _Terms(provider), at)

    def model_names(self) -> list[str]:
        return sorted({*self.user_models, *table.model_names()})

    def _cached_price(
        self, names: tuple[str | None, ...], terms: _Terms, at: datetime | None
    ) -> ModelPrice | None:
        key = (names, terms, at and at.timestamp() // _PRICE_PERIOD_SECONDS)
        if key not in self._model_prices:
            if len(self._model_prices) >= _MAX_CACHED:
                self._model_prices.clear()
            tier, region = (term and term.lower() for term in (terms.tier, terms.region))
            tier = None if _STANDARD_TIERS.fullmatch(tier or "") else tier
            terms = _Terms(terms.provider, tier, region)
            self._model_prices[key] = self._look_up([n.lower() for n in names if n], terms, at)
        return self._model_prices[key]

    def _look_up(self, names: list[str], terms: _Terms, at: datetime | None) -> ModelPrice | None:
        for name in names:
            if isinstance(alias := self._entry(name), str):
                names, terms = [alias.lower()], terms._replace(provider=None)
                break
        for name in names:
            if own := self._user_prices(name, terms, _in_utc(at).date()):
                return _own_price(name, own, terms)
        # A server that responds as a different model does not bill as the one that was requested.
        for name in (name for name in names if name.rpartition("/")[2] in names[0]):
            entry = table.find(name, terms.provider)
            if entry and (price := _table_price(entry, terms, at)):
                return price
        return None

    def _entry(self, name: str) -> ModelPrices | list[ModelPrices] | str | None:
        for spelling in (name, _DATED.sub("", name)):
            if spelling in self.user_models:
                return self.user_models[spelling]
        patterns = [pattern for pattern in self.user_models if fnmatchcase(name, pattern)]
        return self.user_models[max(patterns, key=len)] if patterns else None

    def _user_prices(self, name: str, terms: _Terms, day: date) -> ModelPrices | None:
        provider, tier, region = terms
        entry = self._entry(name)
        if entry is None or isinstance(entry, str):
            return None
        fitting = [
            own
            for own in (entry if isinstance(entry, list) else [entry])
            if (own.since or day) <= day
            and (not own.tier or own.tier.lower() == tier)
            and (not own.region or own.region.lower() == region)
            and (not own.provider or not provider or own.provider.lower() == provider)
        ]
        return max(
            fitting,
            key=lambda own: (
                bool(own.tier),
                bool(own.region),
                own.provider == provider,
                own.since or date.min,
            ),
            default=None,
        )


def _own_price(name: str, own: ModelPrices, terms: _Terms) -> ModelPrice:
    """Return the user's price, which holds in every region unless it names one."""
    factor = 1 if own.tier or not terms.tier else USUAL_TIER_FACTORS.get(terms.tier)
    listed = None if own.context_window else table.find(name, terms.provider)
    return ModelPrice(
        name,
        own.provider or terms.provider,
        own.rates().scaled(factor or 1),
        own.cache_minimum,
        listed.model.context_window if listed else own.context_window,
        is_own=True,
        unpriced_terms=() if factor else (f"the {terms.tier} tier",),
    )


def _table_price(
    entry: table.CatalogEntry, terms: _Terms, at: datetime | None
) -> ModelPrice | None:
    when = table_time(entry.provider, _in_utc(at)) if at else _in_utc(at)
    rates = table.standard_rates(entry, when)
    if rates is None:
        return None
    unpriced = []
    if terms.tier:
        tiered = table.tier_rates(entry, when, terms.tier, rates)
        rates = tiered or rates.scaled(USUAL_TIER_FACTORS.get(terms.tier, 1))
        unpriced += [] if tiered else [f"the {terms.tier} tier"]
    if terms.region and terms.region != "global":
        factor = region_factor(entry.provider, entry.model.id, terms.region, when.date())
        rates = rates.scaled(factor or 1)
        unpriced += [] if factor else [f"the region {terms.region}"]
    window = entry.model.context_window
    return ModelPrice(entry.model.id, entry.provider, rates, None, window, False, tuple(unpriced))


def unpriced_in(price: ModelPrice, usage: Usage) -> list[str]:
    """Name what the usage was billed for and the price has no figure for."""
    names, rates = [*price.unpriced_terms], price.rates
    if usage.web_searches and rates.per_web_search is None:
        names.append("web_searches")
    # A model that makes only images has their price as that of its output.
    draws = price.is_own or "image" in price.model
    if usage.output_image_tokens and rates.output_image == rates.output and not draws:
        names.append("output_image_tokens")
    return names


def _in_utc(at: datetime | None) -> datetime:
    try:
        if at is not None:
            return at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC)
    except OverflowError:
        pass
    return datetime.combine(datetime.now(UTC), _PEAK_HOUR)
