"""Adds the charges of many runs up, in total and in groups."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from itertools import groupby

from replaykit.analysis.spend.charges import Charge, RunCharges
from replaykit.analysis.spend.period import Period
from replaykit.analysis.spend.report import TIME_KEYS, Spend, SpendRow
from replaykit.analysis.summary import Tokens, Total
from replaykit.errors import ReplaykitError
from replaykit.trace.costs import total_usage
from replaykit.transcript.records import Usage

KEYS = (*TIME_KEYS, "model", "project", "session", "agent")
_LABEL = "label:"
_USAGES_HELD = 256  # adding many at once is far faster than one at a time

Key = tuple[str | None, ...]


def parse_keys(given: Iterable[str]) -> list[str]:
    keys = []
    for text in (part.strip() for each in given for part in each.split(",")):
        kind, colon, name = text.partition(":")
        keys.append(key := kind.lower() + colon + name)
        if key not in KEYS and not (key.startswith(_LABEL) and name):
            raise ReplaykitError(f"--by takes {', '.join(KEYS)} or label:NAME, not {text!r}.")
    return list(dict.fromkeys(keys))


class _Sum:
    def __init__(self) -> None:
        self.model_calls = self.unpriced_calls = 0
        self.cost_usd: float | None = None
        self.usages: list[Usage | None] = []
        self.items: dict[str, None] = {}
        self._read = self._sent = 0  # in the runs that state their cache reads

    @property
    def cache_hit(self) -> float | None:
        return self._read / self._sent if self._sent else None

    def add(self, charges: Iterable[Charge], states_reads: bool) -> None:
        for charge in charges:
            self.model_calls += charge.is_model_call
            self.unpriced_calls += charge.unpriced
            self.usages.append(usage := charge.usage)
            if usage and states_reads:
                self._read += usage.cache_read_tokens or 0
                self._sent += usage.input_tokens or 0
            if charge.cost_usd is not None:
                self.cost_usd = (self.cost_usd or 0) + charge.cost_usd
            if charge.unpriced_items:
                self.items |= dict.fromkeys(charge.unpriced_items)

    def merge(self, other: "_Sum") -> None:
        self.model_calls += other.model_calls
        self.unpriced_calls += other.unpriced_calls
        self._read += other._read
        self._sent += other._sent
        self.items |= other.items
        self.usages += other.usages
        if other.cost_usd is not None:
            self.cost_usd = (self.cost_usd or 0) + other.cost_usd
        if len(self.usages) > _USAGES_HELD:
            self.usages = [total_usage(self.usages)]


class SpendTally:
    """Takes runs one at a time, and keeps only sums: for each grouping, one for each key."""

    def __init__(self, groupings: Sequence[Sequence[str]], period: Period) -> None:
        self._period = period
        self._groups = {tuple(by): defaultdict[Key, _Sum](_Sum) for by in groupings}
        self._total = _Sum()
        self._runs = self._tool_calls = self._undated = self._estimated = 0
        self._replayed = self._alike = 0
        self._unidentified = set[int]()
        self._stand_in = False
        self._days = set[date]()
        self._unpriced_models: dict[str, None] = {}
        self._sessions: dict[str, tuple[bool, str, int]] = {}

    def add(self, run: RunCharges) -> None:
        period = self._period
        charges = [
            each
            for each in run.charges
            if each.is_model_call
            or each.unpriced
            or each.unpriced_items
            or each.cost_usd is not None
        ]
        if period.is_limited:
            self._undated += sum(period.day_of(each.time) is None for each in charges)
            if not (charges := [each for each in charges if period.holds(each.time)]):
                return
        states_reads = any(c.usage and c.usage.cache_read_tokens is not None for c in charges)
        self._count(run, charges)
        for (day, model), group in groupby(charges, lambda c: (period.day_of(c.time), c.model)):
            same = _Sum()
            same.add(group, states_reads)
            self._total.merge(same)
            if day:
                self._days.add(day)
            else:
                self._undated += len(same.usages)
            for by, sums in self._groups.items():
                sums[tuple(_value(key, run, day, model) for key in by)].merge(same)
        known = self._sessions.get(run.session)
        if known is None or (known[0] and not run.is_subagent):
            self._sessions[run.session] = run.is_subagent, run.source, run.index

    def _count(self, run: RunCharges, charges: Sequence[Charge]) -> None:
        self._runs += 1
        self._stand_in |= run.stand_in
        if usages := tuple(charge.usage for charge in charges if not charge.identity):
            key = hash((run.id, usages))
            self._alike += len(usages) * (key in self._unidentified)
            self._unidentified.add(key)
        for charge in charges:
            self._replayed += charge.replayed
            self._tool_calls += charge.tool_calls
            self._estimated += bool(charge.usage and charge.usage.estimated)
            if charge.unpriced and charge.model:
                self._unpriced_models[charge.model] = None

    def result(self, by: Sequence[str]) -> Spend:
        """Return the report for one of the groupings."""
        sums, total = self._groups[tuple(by)], self._total
        return Spend(
            by=list(by),
            rows=[self._row(dict(zip(by, k, strict=True)), sums[k]) for k in _in_order(by, sums)],
            total=Total(
                runs=self._runs,
                model_calls=total.model_calls,
                tool_calls=self._tool_calls,
                usage=Tokens.of(total_usage(total.usages)),
                cache_hit=total.cache_hit,
                cost_usd=total.cost_usd,
                unpriced_calls=total.unpriced_calls,
                unpriced_items=list(total.items),
            ),
            since=self._period.since,
            until=self._period.until,
            timezone=self._period.zone_name,
            first_day=min(self._days, default=None),
            last_day=max(self._days, default=None),
            undated_calls=self._undated,
            estimated_calls=self._estimated,
            unpriced_models=list(self._unpriced_models),
            stand_in=self._stand_in,
            possible_copies=self._alike,
            replayed_calls=self._replayed,
        )

    def _row(self, key: dict[str, str | None], own: _Sum) -> SpendRow:
        usage, session = Tokens.of(total_usage(own.usages)), key.get("session")
        figures = own.model_calls, usage, own.cache_hit, own.cost_usd, own.unpriced_calls
        if session is None:
            return SpendRow(key, *figures, list(own.items))
        return SpendRow(key, *figures, list(own.items), None, *self._sessions[session][1:])


def _value(key: str, run: RunCharges, day: date | None, model: str | None) -> str | None:
    if key in TIME_KEYS:
        if day and key == "week":
            day -= timedelta(day.weekday())
        return day.isoformat()[: 7 if key == "month" else None] if day else None
    if key.startswith(_LABEL):
        return run.labels.get(key.removeprefix(_LABEL))
    return model if key == "model" else getattr(run, key)


def _in_order(by: Sequence[str], sums: dict[Key, _Sum]) -> list[Key]:
    """Keep rows with equal leading keys together: the newest, or the most expensive, first."""
    costs, calls = defaultdict[Key, float](float), Counter[Key]()
    for key, own in sums.items():
        for length in range(1, len(by) + 1):
            costs[key[:length]] += own.cost_usd or 0
            calls[key[:length]] += own.model_calls

    def rank(key: Key) -> list[tuple[float, int, str]]:
        return [
            (0, 0, value or "")
            if by[place] in TIME_KEYS
            else (costs[key[: place + 1]], calls[key[: place + 1]], value or "")
            for place, value in enumerate(key)
        ]

    return sorted(sums, key=rank, reverse=True)
