"""The user's own prices: the file that `--prices` names, as JSON or TOML."""

import re
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from replaykit.errors import ReplaykitError
from replaykit.pricing.rates import Rates
from replaykit.transcript.config import read_config

Dollars = Annotated[float, Meta(ge=0, le=1e9, description="US dollars per million tokens.")]
Fee = Annotated[float, Meta(ge=0, le=1e9, description="US dollars per thousand.")]
Tokens = Annotated[int, Meta(ge=0)]

EXAMPLE = '{"models": {"my-model": {"input": 0.5, "output": 2, "cache_read": 0.05}}}'


class TokenPrices(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    cache_write_1h: Dollars | None = None
    input_audio: Dollars | None = None
    cache_read_audio: Dollars | None = None
    output_audio: Dollars | None = None

    def rates(self) -> Rates:
        return Rates.filled(**{name: getattr(self, name) for name in TokenPrices.__struct_fields__})


class LongContextPrices(TokenPrices, frozen=True, kw_only=True):
    """The prices of a whole call whose input is longer than `above` tokens."""

    above: Tokens


class ModelPrices(TokenPrices, frozen=True, kw_only=True):
    """A model's prices. `since`, `provider` and `tier` narrow the calls that they apply to."""

    web_searches: Fee = 0
    long_context: tuple[LongContextPrices, ...] = ()
    since: date | None = None
    provider: str | None = None
    tier: str | None = None
    cache_minimum: Tokens | None = None

    def rates(self) -> Rates:
        tiers = sorted(self.long_context, key=lambda tier: tier.above)
        return replace(
            super().rates(),
            per_web_search=self.web_searches / 1000,
            long_context=tuple((tier.above, tier.rates()) for tier in tiers),
        )


Entry = ModelPrices | list[ModelPrices] | str


class PriceFile(Struct, frozen=True, forbid_unknown_fields=True):
    """Prices by model name, which may hold `*`. A name in place of prices is an alias."""

    models: dict[str, Entry]
    format: Literal[1] = 1


def read_price_file(path: str | Path) -> PriceFile:
    stated = _lowered(read_config(path))
    stated.pop("$schema", None)
    if stated.get("format", 1) != 1:
        raise ReplaykitError(f"{path}: `format` must be 1. A later one needs a newer replaykit.")
    entries = stated.get("models")
    if not isinstance(entries, dict):
        raise ReplaykitError(f"{path}: a price file needs a table `models`, as in {EXAMPLE}")
    _checked({**stated, "models": {}}, PriceFile, path, "")
    return PriceFile(
        {name: _checked(entry, Entry, path, f'models."{name}"') for name, entry in entries.items()}
    )


def _lowered(value: Any, depth: int = 0) -> Any:
    """Model names and field names are matched in any letter case."""
    if depth > 8:
        return value
    if isinstance(value, dict):
        return {key.lower(): _lowered(item, depth + 1) for key, item in value.items()}
    return [_lowered(item, depth + 1) for item in value] if isinstance(value, list) else value


def _checked(value: Any, kind: Any, path: str | Path, place: str) -> Any:
    try:
        return msgspec.convert(value, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        cause, _, inner = str(error).partition(" - at `$")
        field = (place + inner.rstrip("`")).lstrip(".")
        hint = "Prices are dollars per million tokens"
        if re.search(r"unknown field `\d", cause):  # TOML takes gpt-4.1 for two keys
            hint = 'Quote a name that has a dot, as in [models."gpt-4.1"]'
        elif "unknown field" in cause:
            fields = (ModelPrices if place else PriceFile).__struct_fields__
            hint = f"The fields are {', '.join(fields)}"
        elif field.endswith(".web_searches"):
            hint = "The price is dollars per thousand searches"
        elif field.endswith(".since"):
            hint = "Write a date as YYYY-MM-DD"
        where = ": ".join(filter(None, [str(path), field]))
        raise ReplaykitError(f"{where}: {cause}. {hint}.") from None
