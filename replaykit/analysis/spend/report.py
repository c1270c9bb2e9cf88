"""The structs behind `spend --json`."""

from datetime import date

from msgspec import Struct, field

from replaykit.analysis.context.costs import ContextPart, CostlyResult
from replaykit.analysis.savings import Money, Saving
from replaykit.analysis.summary import LeftOut, Tokens, Total

TIME_KEYS = ("day", "week", "month")


class SpendRow(Struct, frozen=True, omit_defaults=True):
    key: dict[str, str | None]  # null where the calls state no such value; a week is its Monday
    model_calls: int
    usage: Tokens
    cache_hit: float | None
    cost_usd: float | None  # of the calls that have a price
    unpriced_calls: int
    unpriced_items: list[str]
    # Only where the rows are by session:
    title: str | None = None
    source: str | None = None
    index: int | None = None  # of the run in its file


class Spend(Struct, frozen=True, kw_only=True):
    schema_version: int = 1
    by: list[str]
    rows: list[SpendRow]  # by each key in turn: the newest date, or else the most expensive, first
    total: Total
    since: date | None
    until: date | None
    timezone: str
    first_day: date | None  # of the calls that count
    last_day: date | None
    undated_calls: int  # they count, unless `since` or `until` is set
    estimated_calls: int  # whose tokens replaykit counted, since no true count was stated
    unpriced_models: list[str]
    stand_in: bool
    possible_copies: int = 0  # counted calls of runs that equal another and have no ids or times
    replayed_calls: int = 0  # counted, though their fork did not pay for them again
    warnings: int = 0  # about damaged lines or missing parts, whose calls may not count
    unreadable_paths: int = 0
    left_out: LeftOut = field(default_factory=LeftOut)
    # As in `Money`. Null without `--why`.
    context: list[ContextPart] | None = None
    costly_results: list[CostlyResult] | None = None
    unused_tools: list[str] | None = None
    savings: list[Saving] | None = None

    @property
    def money(self) -> Money:
        return Money.of(self)
