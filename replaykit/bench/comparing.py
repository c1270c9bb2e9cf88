"""Compares arms with their baseline, task by task."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean, harmonic_mean

from msgspec.structs import replace

from replaykit.analysis import statistics
from replaykit.bench.measures import Measure, Trials, by_task, is_iterated
from replaykit.bench.report import ArmDifference, Comparison, Figure, Verdict
from replaykit.bench.results import Trial

PRIMARY = "pass_rate"


def compare_arms(arms: dict[str, list[Trial]], measures: dict[str, Measure]) -> list[Comparison]:
    """Compare each arm with the first. `add_verdicts` then gives the verdicts."""
    baseline, *others = arms
    comparisons = []
    for arm in others:
        pairs = {
            key: pair
            for key, measure in measures.items()
            if measure.compared
            and (pair := _PairedValues(measure, arms[arm], arms[baseline])).tasks
        }
        if pairs:
            comparisons.append(
                Comparison(
                    arm=arm,
                    baseline=baseline,
                    differences={key: pair.difference() for key, pair in pairs.items()},
                    learning=_learning_figures(pairs) if is_iterated(arms[arm]) else {},
                    summary="",
                    uneven_errors=_uneven_errors(arms[arm], arms[baseline]),
                )
            )
    return comparisons


def add_verdicts(comparisons: Sequence[Comparison]) -> list[Comparison]:
    """Add verdicts, correcting the pass rates' p-values as one family and the rest as another."""
    adjusted: dict[tuple[int, str], float] = {}
    for primary in (True, False):
        family = {
            (index, key): difference.p_value
            for index, comparison in enumerate(comparisons)
            for key, difference in comparison.differences.items()
            if difference.p_value is not None and (key == PRIMARY) == primary
        }
        adjusted.update(zip(family, statistics.holm(list(family.values())), strict=True))
    results = []
    for index, comparison in enumerate(comparisons):
        differences = {
            key: _with_verdict(difference, adjusted.get((index, key)))
            for key, difference in comparison.differences.items()
        }
        judged = replace(comparison, differences=differences)
        summary = " ".join(filter(None, [_summary(judged), judged.uneven_errors]))
        results.append(replace(judged, summary=summary))
    return results


def _uneven_errors(arm: Trials, baseline: Trials) -> str | None:
    shared = {trial.task for trial in arm} & {trial.task for trial in baseline}
    sides = [[trial for trial in side if trial.task in shared] for side in (arm, baseline)]
    errors = [Counter(trial.task for trial in side if trial.error) for side in sides]
    if errors[0] == errors[1]:
        return None
    ours, theirs = (
        f"{lost.total():,} of {len(side):,} runs of {side[0].arm}"
        for side, lost in zip(sides, errors, strict=True)
    )
    return (
        f"Errors differ between the arms, which may bias this: they leave out {ours} and {theirs}."
    )


class _PairedValues:
    """One measure of two arms, on the tasks that both have."""

    def __init__(self, measure: Measure, arm: Trials, baseline: Trials) -> None:
        ours, theirs = by_task(measure, arm), by_task(measure, baseline)
        self.tasks = [task for task in ours if task in theirs]
        self.arm = [fmean(ours[task]) for task in self.tasks]
        self.baseline = [fmean(theirs[task]) for task in self.tasks]
        self._runs = [len(side[task]) for side in (ours, theirs) for task in self.tasks]
        self._measure = measure
        self.estimated = measure.is_estimated([*arm, *baseline])

    def difference(self) -> ArmDifference:
        label, unit, kind, *_ = self._measure
        runs_per_task = harmonic_mean(self._runs) if kind == "yes_or_no" else None
        test = statistics.paired(self.arm, self.baseline, runs_per_task=runs_per_task)
        value, low, high = test.difference
        if kind in ("yes_or_no", "share") and low is not None and high is not None:
            low, high = max(-1.0, low), min(1.0, high)
        return ArmDifference(
            tasks=len(self.tasks),
            difference=Figure(label, unit, value, low, high, self.estimated),
            change=self.change(label) if kind == "amount" else None,
            cohens_d=test.cohens_d,
            p_value=test.p_value,
            p_adjusted=None,
            verdict="unclear",
        )

    def change(self, label: str) -> Figure:
        ratio = statistics.ratio(self.arm, self.baseline)
        value, low, high = (None if part is None else part - 1 for part in ratio)
        return Figure(label, "change", value, low, high, self.estimated)


def _learning_figures(pairs: dict[str, _PairedValues]) -> dict[str, Figure]:
    velocity = statistics.Interval(None)
    if steady := pairs.get("iterations_to_success"):
        velocity = statistics.ratio(steady.baseline, steady.arm)
    figures = {"learning_velocity": Figure("Learning velocity", "ratio", *velocity)}
    if tokens := pairs.get("tokens"):
        value, low, high = statistics.ratio(tokens.arm, tokens.baseline)
        value, low, high = (None if part is None else 1 - part for part in (value, high, low))
        figures["token_saving"] = Figure(
            "Token saving", "change", value, low, high, tokens.estimated
        )
    if latency := pairs.get("latency_s"):
        figures["latency_overhead"] = latency.change("Latency overhead")
    return figures


def _with_verdict(difference: ArmDifference, p_adjusted: float | None) -> ArmDifference:
    verdict: Verdict = "unclear"
    if p_adjusted is not None and p_adjusted < statistics.ALPHA:
        verdict = "higher" if (difference.difference.value or 0) > 0 else "lower"
    return replace(difference, p_adjusted=p_adjusted, verdict=verdict)


def _summary(comparison: Comparison) -> str:
    arm, baseline = comparison.arm, comparison.baseline
    tasks = max(difference.tasks for difference in comparison.differences.values())
    if tasks < 2:
        return f"One task cannot tell {arm} from {baseline}, however often it runs. Add tasks."
    named: dict[Verdict, list[str]] = {"higher": [], "lower": [], "unclear": []}
    for difference in comparison.differences.values():
        label = difference.difference.label
        named[difference.verdict].append(label[0].lower() + label[1:])
    found = [f"{way} in {_join_words(named[way])}" for way in ("higher", "lower") if named[way]]
    if not found:
        return (
            f"The data cannot tell {arm} from {baseline} on these {tasks} tasks. That does not make"
            " them equal: the intervals show how far apart they may be."
        )
    summary = f"On {tasks} tasks, {arm} is {', and '.join(found)}, compared with {baseline}."
    if named["unclear"]:
        summary += f" The data cannot tell them apart in {_join_words(named['unclear'], 'or')}."
    return summary


def _join_words(words: list[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
