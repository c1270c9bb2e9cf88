"""The tokens and dollars of calls, and the one tally that adds them up."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

from msgspec.structs import astuple, replace

from replaykit import dialects
from replaykit.dialects import batches
from replaykit.transcript.records import Call, Usage, sum_known


@dataclass(eq=False, slots=True)
class PricedCall:
    """Any call, with its usage as reported or else estimated, and its cost."""

    record: Call
    usage: Usage | None = None
    cost_usd: float | None = None
    unpriced_items: tuple[str, ...] = ()  # what it was billed for that the cost does not reflect

    @classmethod
    def as_recorded(cls, record: Call) -> "PricedCall":
        return cls(
            record, record.usage or batch_usage(record), record.cost_usd, record.unpriced_items
        )

    @property
    def seq(self) -> int:
        return self.record.seq

    @property
    def unpriced(self) -> bool:
        """Whether the call must have cost something, but its price is unknown."""
        record = self.record
        items = record.billed_items.keys() - {batches.AWAITED}
        billed = self.usage or record.is_model_call or items or record.extra_usage
        return self.cost_usd is None and bool(billed)

    @property
    def latency_ms(self) -> int | None:
        start, end = self.record.start_ms, self.record.end_ms
        return None if start is None or end is None else end - start


class CostTotal(NamedTuple):
    usage: Usage = Usage()
    cost_usd: float | None = None  # of the calls that have a price
    unpriced_calls: int = 0
    unpriced_models: tuple[str, ...] = ()
    unpriced_items: tuple[str, ...] = ()

    def plus(self, call: PricedCall) -> "CostTotal":
        model = call.record.model or call.record.response_model
        models = self.unpriced_models
        return CostTotal(
            _add_usage(self.usage, call.usage),
            sum_known([self.cost_usd, call.cost_usd]),
            self.unpriced_calls + call.unpriced,
            (*models, model) if call.unpriced and model and model not in models else models,
            tuple(dict.fromkeys(self.unpriced_items + call.unpriced_items)),
        )


class CostTally:
    """Adds calls up as they come. A response is billed once, however often it is fetched."""

    def __init__(self) -> None:
        self._settled = CostTotal()
        self._billed: set[str] = set()
        self._pending: dict[str, PricedCall] = {}  # background responses, which state no usage yet
        self._batches: list[PricedCall] = []  # created, with no results so far

    def is_repeat(self, record: Call) -> bool:
        """Whether the call only fetches a response that was counted, and adds nothing to it."""
        key = record.response_id
        counted = key in self._billed or (key in self._pending and record.usage is None)
        return counted and _is_fetch(record)

    def awaited_by(self, record: Call) -> PricedCall | None:
        """Return the pending call whose response this one fetches."""
        return self._pending.get(record.response_id or "") if _is_fetch(record) else None

    def add(self, call: PricedCall) -> None:
        record, key = call.record, call.record.response_id
        if self.is_repeat(record):
            return
        if batches.AWAITED in record.billed_items:
            self._batches.append(call)
            return
        if key and batch_usage(record):
            self._billed.add(key)
            if self._batches:
                self._batches.pop(0).unpriced_items = ()
        dialect = dialects.by_name(record.dialect)
        if key and dialect and dialect.stores_responses and not record.failed:
            earlier = self._pending.pop(key, None)
            if earlier and earlier is not call and not _is_fetch(record):
                self._settled = self._settled.plus(earlier)  # another call with the same id
            if record.usage is None:
                self._pending[key] = call
                return
            self._billed.add(key)
        self._settled = self._settled.plus(_in_a_whole_run(call))

    @property
    def total(self) -> CostTotal:
        return reduce(CostTotal.plus, [*self._pending.values(), *self._batches], self._settled)


def _in_a_whole_run(call: PricedCall) -> PricedCall:
    """Shares of a stated total are guesses, but their sum is exact, unless we priced them."""
    record, usage = call.record, call.usage
    if record.is_share and usage and usage is record.usage and call.cost_usd == record.cost_usd:
        return PricedCall(record, replace(usage, estimated=False), call.cost_usd)
    return call


def _is_fetch(record: Call) -> bool:
    return record.request is not None and record.request.method != "POST" and not record.failed


def _add_usage(a: Usage, b: Usage | None) -> Usage:
    if b is None:
        return a
    pairs = zip(astuple(a)[:-1], astuple(b), strict=False)
    counts = [y if x is None else x + (y or 0) for x, y in pairs]
    counts.append(a.estimated or b.estimated)
    return Usage(*counts)


def add_up_calls(calls: Iterable[PricedCall]) -> CostTotal:
    return reduce(CostTotal.plus, calls, CostTotal())


def add_up_totals(totals: Sequence[CostTotal]) -> CostTotal:
    return CostTotal(
        total_usage(total.usage for total in totals),
        sum_known(total.cost_usd for total in totals),
        sum(total.unpriced_calls for total in totals),
        tuple(dict.fromkeys(name for total in totals for name in total.unpriced_models)),
        tuple(dict.fromkeys(name for total in totals for name in total.unpriced_items)),
    )


def total_usage(usages: Iterable[Usage | None]) -> Usage:
    """Add each count where it is known."""
    rows = [astuple(usage) for usage in usages if usage is not None]
    if not rows:
        return Usage()
    *columns, estimated = zip(*rows, strict=True)
    counts: list[Any] = [
        None if column.count(None) == len(rows) else sum(filter(None, column)) for column in columns
    ]
    return Usage(*counts, estimated=any(estimated))  # type: ignore[misc]


def batch_usage(record: Call) -> Usage | None:
    """Return the tokens of the batch whose results the call fetched."""
    results = [each.usage for each in record.extra_usage if each.kind == batches.RESULT]
    return total_usage(results) if results else None


def cache_hit(usage: Usage) -> float | None:
    if usage.cache_read_tokens is None or not usage.input_tokens:
        return None
    return usage.cache_read_tokens / usage.input_tokens
