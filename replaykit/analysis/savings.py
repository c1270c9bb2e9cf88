"""Says where the money of one run or of many went, and ranks what would save some of it."""

import dataclasses
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from replaykit.analysis.cache import CacheEconomics
from replaykit.analysis.context.costs import (
    ContextPart,
    CostlyResult,
    add_up_parts,
    most_costly,
    split_costs,
)
from replaykit.analysis.context.prompts import Prompts
from replaykit.analysis.what_if.changes import WhatIf, tools_in_use, unused_tools
from replaykit.analysis.what_if.prediction import Predictor
from replaykit.trace.model import Trace
from replaykit.transcript.records import sum_known

_SMALLEST_SHARE = 0.01  # of the cost; a smaller saving is not worth a change
_KEPT, _CAP = 5, 2000
_NOISE = ("clock", "uuid", "counter", "set_order", "reformatting")
_MENDED_BY_STABLE_PREFIX = ("tools_reordered", "key_order", "no_breakpoint")


class Saving(Struct, frozen=True):
    """An estimate, for this change alone."""

    kind: str
    usd: float
    fix: str
    what_if: str | None
    overlaps: tuple[str, ...] = ()  # the kinds that save on the same tokens


class Money(Struct, frozen=True):
    context: list[ContextPart] = []
    costly_results: list[CostlyResult] = []
    unused_tools: list[str] = []
    savings: list[Saving] = []

    @classmethod
    def of(cls, report: object) -> "Money":
        """Take the fields of the same names, which are null where they were not worked out."""
        return cls(*(getattr(report, name) or [] for name in cls.__struct_fields__))


class RunMoney(NamedTuple):
    """A run's share. Its changes include those that cost more, which count in a total."""

    context: list[ContextPart]
    results: list[CostlyResult]
    changes: list[Saving]
    unused: dict[str, float]  # what leaving each tool out would save
    called: set[str]


_CHANGES = [
    Saving(
        "stable_prefix", 0, "Keep the start of the prompt the same in every call.", "stable-prefix"
    ),
    Saving(
        "longer_lifetime", 0, "Ask for a cache that outlasts pauses of up to an hour.", "ttl=1h"
    ),
    Saving(
        "old_results",
        0,
        f"Replace all but the last {_KEPT} tool results with a placeholder.",
        f"keep-results={_KEPT}",
    ),
    Saving("large_results", 0, f"Cut tool results to {_CAP:,} tokens.", f"cap-results={_CAP}"),
]
_SHORTENING = ("old_results", "large_results", "unused_tools")


def run_money(
    trace: Trace, cache: CacheEconomics, counted: Container[int] | None = None
) -> RunMoney:
    """With `counted`, only the calls with those numbers are charged."""
    prompts = trace.once(Prompts)
    calls = [call for call in trace.calls if counted is None or call.seq in counted]
    charged = {call.seq for call in calls}
    parts, results = split_costs(dataclasses.replace(trace, calls=calls), prompts)
    unused = dict.fromkeys(unused_tools(trace), 0.0)
    changes: list[Saving] = []
    if paid := {
        call.seq: call.cost_usd for call in prompts.of if call.seq in charged and call.cost_usd
    }:
        predictor = Predictor(trace)

        def saved(change: str) -> float:
            """A call whose new cost is unknown saves nothing that could be claimed."""
            after = (call for call in predictor.calls(WhatIf.parse([change])) if call.seq in paid)
            return sum(paid[c.seq] - c.cost_usd for c in after if c.cost_usd is not None)

        changes = [replace(each, usd=saved(each.what_if or "")) for each in _CHANGES]
        changes[:1] = _cache_savings(changes[0], cache)
        costs = {p.name: p.cost_usd or 0 for p in parts if p.part == "tool_definition"}
        if total := sum(costs.get(name, 0) for name in unused):
            scale = saved("drop-unused-tools") / total
            unused = {name: costs.get(name, 0) * scale for name in unused}
    return RunMoney(parts, results, changes, unused, tools_in_use(trace))


def _cache_savings(stable: Saving, cache: CacheEconomics) -> Iterator[Saving]:
    """Give the stable prefix its findings' fixes. Any other avoidable miss is a saving apart."""
    fixes, left = [], (cache.avoidable_usd or 0) - max(stable.usd, 0)
    for finding in cache.findings:
        noise = finding.culprit in _NOISE or finding.cause in _MENDED_BY_STABLE_PREFIX
        if noise and stable.usd > 0:
            fixes.append(finding.fix)
        elif (usd := min(finding.wasted_usd or 0, finding.avoidable_usd or 0, left)) > 0:
            left -= usd  # so that the cache's fixes never add up to more than it lost
            yield Saving(finding.cause, usd, finding.fix, None)
    yield replace(stable, fix=" ".join(dict.fromkeys(fixes)) or stable.fix)


def add_up_money(runs: Sequence[RunMoney]) -> Money:
    """A tool counts as unused only if none of the runs called it."""
    context = add_up_parts(part for run in runs for part in run.context)
    called = set[str]().union(*(run.called for run in runs))
    unused = Counter[str]()
    by_kind: dict[tuple[str, str | None], list[Saving]] = {}
    for run in runs:
        unused.update({name: usd for name, usd in run.unused.items() if name not in called})
        for change in run.changes:
            by_kind.setdefault((change.kind, change.what_if or change.fix), []).append(change)
    savings = [
        replace(max(same, key=lambda one: one.usd), usd=sum(one.usd for one in same))
        for same in by_kind.values()
    ]
    fix = "Send only the tools that the agent needs. These runs never called some of them."
    savings.append(Saving("unused_tools", unused.total(), fix, "drop-unused-tools"))
    least = (sum_known(part.cost_usd for part in context) or 0) * _SMALLEST_SHARE
    ranked = sorted((one for one in savings if one.usd > least), key=lambda one: -one.usd)
    return Money(
        context,
        most_costly(result for run in runs for result in run.results),
        sorted(unused, key=lambda name: (-unused[name], name)),
        [replace(one, overlaps=_overlaps(one, ranked)) for one in ranked],
    )


def _overlaps(saving: Saving, all_savings: Sequence[Saving]) -> tuple[str, ...]:
    """Tokens that are left out need no cache, and a result can be both old and large."""
    others = dict.fromkeys(other.kind for other in all_savings if other.kind != saving.kind)
    return tuple(
        kind
        for kind in others
        if (kind in _SHORTENING) != (saving.kind in _SHORTENING)
        or {kind, saving.kind} == {"old_results", "large_results"}
    )
