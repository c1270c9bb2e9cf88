"""Judges runs against budgets and a baseline: the structs behind `check --json`."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from replaykit.analysis.check_rules import Measure, Rules, Tolerance
from replaykit.analysis.summary import RunSummary, summarize_run
from replaykit.errors import Problem
from replaykit.pricing.prices import Prices
from replaykit.transcript.records import Run

Status = Literal["passed", "failed", "unknown", "skipped"]
_ROUNDING = 1e-12  # a sum of prices that is on its limit must not fail by the last bit


class Check(Struct, frozen=True):
    """One verdict. `unknown` fails as `failed` does; `skipped` does not."""

    name: str
    status: Status
    measure: Measure | None = None
    value: float | None = None
    least: float | None = None
    most: float | None = None
    baseline: float | None = None
    estimated: bool = False
    notes: list[str] = []

    @property
    def ok(self) -> bool:
        return self.status in ("passed", "skipped")


class Checked(Struct, frozen=True):
    """The checks of one run, or of a file as a whole where `index` is null."""

    source: str
    index: int | None
    passed: bool
    checks: list[Check]
    labels: dict[str, str] = {}
    stand_in: bool = False
    baseline: str | None = None
    baseline_index: int | None = None


class CheckReport(Struct, frozen=True, kw_only=True):
    schema_version: int = 1
    passed: bool
    counts: dict[Status, int]
    results: list[Checked]


class Budgeted(NamedTuple):
    summary: RunSummary
    checks: list[Check]


class _Reading(NamedTuple):
    value: float | None
    gap: str | None = None  # why the value is missing, or only a part of the whole
    estimated: bool = False


def check_budgets(run: Run, rules: Rules, prices: Prices) -> Budgeted:
    summary = summarize_run(run, prices)
    readings = _readings(summary)
    checks = [_budget(name, limit, readings[name]) for name, limit in rules.budgets.items()]
    if rules.no_loops:
        loops = [
            f"from call {min(loop.calls)}, {loop.kind}: {loop.message}" for loop in summary.loops
        ]
        checks.append(Check("no-loops", "failed" if loops else "passed", notes=loops))
    if rules.valid_arguments:
        checks.append(_arguments(run))
    if checks and not summary.model_calls:
        note = "the run has no model call that succeeded, so its budgets prove nothing"
        checks.append(Check("model-calls", "unknown", notes=[note]))
    return Budgeted(summary, checks)


def check_runs(
    runs: Sequence[Budgeted], rules: Rules, baselines: Sequence[RunSummary] | None
) -> Iterator[Checked]:
    """Finish the checks of one file. `baselines` is None where none were asked for."""
    partners = _partners([run.summary for run in runs], baselines or [])
    for (run, checks), baseline in zip(runs, partners, strict=True):
        if baseline:
            checks = [*checks, *_against(run, baseline, rules.tolerances)]
        elif baselines is not None:
            note = "no readable baseline has this file's name; copy the file there to accept it"
            checks = [*checks, Check("baseline", "unknown", notes=[note])]
        yield Checked(
            run.source,
            run.index,
            all(check.ok for check in checks),
            checks,
            run.labels,
            run.stand_in or bool(baseline and baseline.stand_in),
            baseline.source if baseline else None,
            baseline.index if baseline else None,
        )


def _partners(
    runs: Sequence[RunSummary], baselines: Sequence[RunSummary]
) -> list[RunSummary | None]:
    """Pair by place where the labels agree; else take the last with equal labels, or the last."""
    if [run.labels for run in runs] == [run.labels for run in baselines]:
        return list(baselines)
    latest = {frozenset(run.labels.items()): run for run in baselines}
    last = baselines[-1] if baselines else None
    return [latest.get(frozenset(run.labels.items()), last) for run in runs]


def check_file(source: str, problems: Sequence[Problem], error: str | None) -> Checked:
    notes = [*map(str, problems), *filter(None, [error])]
    check = Check("intact", "failed" if notes else "passed", notes=notes)
    return Checked(source, None, check.ok, [check])


def missing_run(baseline: str) -> Checked:
    note = "no checked file has this baseline's name; record it again, or delete the baseline"
    return Checked(baseline, None, False, [Check("baseline", "failed", notes=[note])])


def check_report(results: list[Checked]) -> CheckReport:
    found = Counter(check.status for result in results for check in result.checks)
    statuses: list[Status] = ["passed", "failed", "unknown", "skipped"]
    return CheckReport(
        passed=all(result.passed for result in results),
        counts={status: found[status] for status in statuses},
        results=results,
    )


def _readings(run: RunSummary) -> dict[Measure, _Reading]:
    usage = run.usage
    uncounted = sum(
        call.model_call and None in (call.usage.input_tokens, call.usage.output_tokens)
        for call in run.calls
    )
    no_usage = f"no token counts for {uncounted} of the calls" if uncounted else None
    tokens = (usage.input_tokens or 0) + (usage.output_tokens or 0)
    no_price = None
    if run.unpriced_calls:
        models = ", ".join(run.unpriced_models) or "an unnamed model"
        no_price = no_usage or f"no price for {models}; give one with --prices FILE"
    no_hit = "the provider reported no cached tokens" if run.cache_hit is None else None
    return {
        "calls": _Reading(run.model_calls),
        "tool_calls": _Reading(run.tool_calls),
        "tokens": _Reading(tokens or (None if no_usage else 0), no_usage, usage.estimated),
        "cost": _Reading(run.cost_usd or (None if no_price else 0), no_price, usage.estimated),
        "cache_hit": _Reading(run.cache_hit, no_hit, usage.estimated),
    }


def _judge(reading: _Reading, least: float | None, most: float | None) -> Status:
    """A part of a sum can prove that it is too large, and never that it is not."""
    if reading.value is None:
        return "unknown"
    if most is not None and reading.value > most + _ROUNDING:
        return "failed"
    if reading.gap:
        return "unknown"
    return "failed" if least is not None and reading.value < least - _ROUNDING else "passed"


def _budget(measure: Measure, limit: float, reading: _Reading) -> Check:
    least, most = (limit, None) if measure == "cache_hit" else (None, limit)
    name = f"{'max' if least is None else 'min'}-{measure.replace('_', '-')}"
    notes = [reading.gap] if reading.gap else []
    status = _judge(reading, least, most)
    return Check(name, status, measure, reading.value, least, most, None, reading.estimated, notes)


def _against(
    run: RunSummary, baseline: RunSummary, tolerances: Mapping[Measure, Tolerance]
) -> Iterator[Check]:
    """Counts of calls may not move either way. Cost, tokens and cache hit may always improve."""
    readings, expected = _readings(run), _readings(baseline)
    for measure, tolerance in tolerances.items():
        name, now, then = (
            f"baseline-{measure.replace('_', '-')}",
            readings[measure],
            expected[measure],
        )
        if then.value is None or then.gap:
            status: Status = "unknown" if tolerance.chosen else "skipped"
            yield Check(name, status, measure, now.value, notes=[f"in the baseline, {then.gap}"])
            continue
        scale = then.value if tolerance.relative and measure != "cache_hit" else 1
        slack = tolerance.amount * scale
        if measure not in ("cost", "cache_hit"):
            slack = math.floor(round(slack, 6))
        least = None if measure in ("cost", "tokens") else max(then.value - slack, 0)
        most = None if measure == "cache_hit" else then.value + slack
        notes, estimated = [now.gap] if now.gap else [], now.estimated or then.estimated
        status = _judge(now, least, most)
        yield Check(name, status, measure, now.value, least, most, then.value, estimated, notes)
    if baseline.passed:
        notes = {
            True: [],
            False: ["the baseline passed its task, and this run failed it"],
            None: ["the baseline passed its task, and this run has no outcome"],
        }[run.passed]
        status = "unknown" if run.passed is None else "passed" if run.passed else "failed"
        yield Check("baseline-outcome", status, notes=notes)


def _arguments(run: Run) -> Check:
    from replaykit.analysis.tool_schemas import argument_flaws  # jsonschema is slow to import

    flaws = sorted(argument_flaws(run), key=lambda flaw: not flaw.certain)
    status: Status = "passed" if not flaws else "failed" if flaws[0].certain else "unknown"
    notes = [f"call {flaw.call}, {flaw.tool}: {flaw.message}" for flaw in flaws]
    return Check("valid-arguments", status, notes=notes)
