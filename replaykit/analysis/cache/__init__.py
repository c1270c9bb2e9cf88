"""Why the prompt cache missed, and what that cost."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from replaykit.analysis.billing import Charge
from replaykit.analysis.threads import Step
from replaykit.pricing.prices import Prices
from replaykit.transcript.records import Run


class CacheMiss(Struct, frozen=True):
    call: int
    cause: str
    where: str | None
    wasted_tokens: int | None
    wasted_usd: float | None
    fix: str


class CacheEconomics(Struct, frozen=True):
    saved_usd: float | None = None
    avoidable_usd: float | None = None
    avoidable_tokens: int | None = None


def explain_cache(
    run: Run, steps: Sequence[Step], charges: Mapping[int, Charge], prices: Prices
) -> tuple[list[CacheMiss], CacheEconomics]:
    return [], CacheEconomics()
