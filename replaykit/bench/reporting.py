"""Builds the report of an experiment from its runs."""

import re
from collections.abc import Iterator, Mapping
from itertools import accumulate
from operator import attrgetter
from statistics import fmean

from msgspec.structs import replace

from replaykit.bench.comparing import add_verdicts, compare_arms
from replaykit.bench.measures import (
    STANDARD,
    Measure,
    Trials,
    compute_figures,
    group_by,
    is_iterated,
    measures_for,
    metric_values,
    pass_hats,
)
from replaykit.bench.report import (
    ArmReport,
    CriterionRow,
    CurvePoint,
    GroupReport,
    PassCount,
    Report,
    RunError,
    SequenceReport,
    TaskRow,
    ToolCallCheck,
)
from replaykit.bench.results import Trial
from replaykit.errors import ReplaykitError
from replaykit.trace.costs import total_usage
from replaykit.transcript.records import sum_known

_USUAL_BASELINES = ("baseline", "control")
_FEW_TASKS = 5

_arm, _task = attrgetter("arm"), attrgetter("task")


def build_report(
    trials: Trials,
    *,
    baseline: str | None = None,
    planned_runs: int = 0,
    settings: Mapping[str, str] | None = None,
    environment: Mapping[str, str] | None = None,
) -> Report:
    order = _arm_order(trials, baseline)
    trials = sorted(
        _score_failures(trials),
        key=lambda t: (t.task_order, _natural_key(t.task), t.repeat or 0, t.iteration),
    )

    def by_arm(some: Trials) -> dict[str, list[Trial]]:
        arms = group_by(some, _arm)
        return {arm: arms[arm] for arm in order if arm in arms}

    measures = measures_for(trials)
    groups = group_by(trials, attrgetter("group"))
    tasks = [by_arm(runs) for runs in group_by(trials, _task).values()]
    suites = {trial.suite for trial in trials}
    return Report(
        suite=suites.pop() if len(suites) == 1 else None,
        stand_in=any(trial.stand_in for trial in trials),
        arms=[_arm_report(runs, measures) for runs in by_arm(trials).values()],
        comparisons=add_verdicts(compare_arms(by_arm(trials), measures)) if trials else [],
        groups=_group_reports({name: by_arm(runs) for name, runs in groups.items() if name}),
        criteria=_criteria(by_arm(groups.get(None, []))),
        tasks=[_task_row(runs) for arms in tasks for runs in arms.values()],
        tool_call_checks=[check for arms in tasks for check in _tool_call_checks(arms)],
        errors=[RunError(t.task, t.arm, t.repeat, t.iteration, t.error) for t in trials if t.error],
        failures=[
            RunError(t.task, t.arm, t.repeat, t.iteration, t.failure) for t in trials if t.failure
        ],
        notes=list(_notes(trials, planned_runs, settings or {})),
        settings=dict(settings or {}),
        environment=dict(environment or {}),
    )


def _score_failures(trials: Trials) -> Iterator[Trial]:
    """A crash or timeout fails each criterion of its task. Without a check, it has no verdict."""
    ended_well = [trial for trial in trials if trial.ended_well]
    nothing_judged = bool(ended_well) and all(trial.passed is None for trial in ended_well)
    by_task = group_by(ended_well, _task)
    for trial in trials:
        others = by_task.get(trial.task, [])
        if not trial.failure:
            yield trial
        elif all(other.passed is None for other in others) if others else nothing_judged:
            yield replace(trial, passed=None)
        else:
            yield replace(trial, criteria={name: False for t in others for name in t.criteria})


def _natural_key(name: str) -> str:
    """Return a sort key that puts task 2 before task 10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def _arm_order(trials: Trials, baseline: str | None) -> list[str]:
    ranked = sorted(trials, key=lambda t: (t.arm_order, t.arm.lower() not in _USUAL_BASELINES))
    arms = list(dict.fromkeys(trial.arm for trial in ranked))
    if baseline is None:
        return arms
    if baseline.lower() not in map(str.lower, arms):
        raise ReplaykitError(f"--baseline {baseline}: no such arm. Use one of: {', '.join(arms)}.")
    return sorted(arms, key=lambda arm: (arm != baseline, arm.lower() != baseline.lower()))


def _arm_report(trials: Trials, measures: dict[str, Measure]) -> ArmReport:
    found = compute_figures(trials, measures)
    iterations = group_by(trials, attrgetter("iteration"))
    per_iteration = {key: m for key, m in measures.items() if key != "iterations_to_success"}
    return ArmReport(
        arm=trials[0].arm,
        runs=len(trials),
        tasks=len({trial.task for trial in trials}),
        **_count_outcomes(trials),
        pass_rate=found["pass_rate"].value if "pass_rate" in found else None,
        pass_hat_k=[hat.value or 0.0 for hat in pass_hats(trials)],
        cache_hit=found["cache_hit"].value if "cache_hit" in found else None,
        model_calls=sum(trial.model_calls for trial in trials),
        usage=total_usage(trial.usage for trial in trials),
        cost_usd=sum_known(trial.cost_usd for trial in trials),
        other_cost_usd=sum_known(trial.other_cost_usd for trial in trials),
        unpriced_calls=sum(trial.unpriced_calls for trial in trials),
        models=sorted({model for trial in trials for model in trial.models}),
        stand_in=any(trial.stand_in for trial in trials),
        figures=found,
        curve=[
            CurvePoint(iteration, compute_figures(iterations[iteration], per_iteration))
            for iteration in sorted(iterations)
            if len(iterations) > 1
        ],
    )


def _count_outcomes(trials: Trials) -> dict[str, int]:
    return {
        "passed": sum(trial.passed is True for trial in trials),
        "failed": sum(trial.passed is False or bool(trial.failure) for trial in trials),
        "errors": sum(trial.error is not None for trial in trials),
    }


def _group_reports(groups: dict[str, dict[str, list[Trial]]]) -> list[GroupReport]:
    reports = []
    for name, arms in groups.items():
        trials = [trial for runs in arms.values() for trial in runs]
        measures = measures_for(trials)
        reports.append(
            GroupReport(
                group=name,
                description=trials[0].group_description,
                arms=[_arm_report(runs, measures) for runs in arms.values()],
                comparisons=compare_arms(arms, measures),
                criteria=_criteria(arms),
                sequences=[_sequence(runs) for runs in arms.values() if runs[0].step is not None],
            )
        )
    # Each group is one more chance of a false finding, so they are corrected together.
    judged = iter(add_verdicts([c for report in reports for c in report.comparisons]))
    return [replace(r, comparisons=[next(judged) for _ in r.comparisons]) for r in reports]


def _criteria(arms: dict[str, list[Trial]]) -> list[CriterionRow]:
    results: dict[str, dict[str, list[bool]]] = {}
    for arm, trials in arms.items():
        for trial in trials:
            for criterion, met in trial.criteria.items():
                results.setdefault(criterion, {}).setdefault(arm, []).append(met)
    return [
        CriterionRow(criterion, {arm: PassCount(sum(met), len(met)) for arm, met in by_arm.items()})
        for criterion, by_arm in results.items()
    ]


def _sequence(trials: Trials) -> SequenceReport:
    tasks = group_by(trials, _task)
    tokens = [_mean("tokens", runs) for runs in tasks.values()]
    first, last = tokens[0], tokens[-1]
    per_solved = compute_figures(trials, {"tokens": STANDARD["tokens"]}).get("tokens_per_solved")
    return SequenceReport(
        arm=trials[0].arm,
        tasks=list(tasks),
        tokens=tokens,
        cumulative_tokens=list(
            accumulate(tokens, lambda a, b: None if a is None or b is None else a + b)
        ),
        first_to_last=last / first - 1 if first and last is not None and tokens[1:] else None,
        tokens_per_solved=per_solved.value if per_solved else None,
    )


def _mean(key: str, trials: Trials) -> float | None:
    values = STANDARD[key].values(trials)
    return fmean(values) if values else None


def _task_row(trials: Trials) -> TaskRow:
    return TaskRow(
        task=trials[0].task,
        group=trials[0].group,
        arm=trials[0].arm,
        runs=len(trials),
        **_count_outcomes(trials),
        cache_hit=_mean("cache_hit", trials),
        tokens=_mean("tokens", trials),
        cost_usd=_mean("cost_usd", trials),
        latency_s=_mean("latency_s", trials),
        model_calls=_mean("model_calls", trials),
        tool_calls=_mean("tool_calls", trials),
        longest_streak=max(trial.longest_streak for trial in trials),
        loop_warnings=sum(trial.loop_warnings for trial in trials),
        loop_stops=sum(trial.loop_stops for trial in trials),
        metrics={name: fmean(values) for name, values in metric_values(trials).items()},
        estimated=any(trial.usage.estimated for trial in trials),
    )


def _tool_call_checks(arms: dict[str, list[Trial]]) -> Iterator[ToolCallCheck]:
    baseline, *others = arms
    usual = _mean("tool_calls", arms[baseline])
    for arm in others:
        first, calls = arms[arm][0], _mean("tool_calls", arms[arm])
        if (within := first.tool_calls_within) is not None:
            difference = None if calls is None or usual is None else round(calls - usual, 9)
            yield ToolCallCheck(
                task=first.task,
                arm=arm,
                baseline=baseline,
                difference=difference,
                within=within,
                holds=None if difference is None else abs(difference) <= within,
            )


def _notes(trials: Trials, planned_runs: int, settings: Mapping[str, str]) -> Iterator[str]:
    if changed := settings.get("changed"):
        yield f"These figures pool more than one version. Changed between the runs: {changed}."
    if len(trials) < planned_runs:
        yield f"The experiment is unfinished: {len(trials):,} of its {planned_runs:,} runs ended."
    if not trials:
        return
    tasks = len({trial.task for trial in trials})
    if tasks == 1:
        yield "Intervals are over tasks, and one task gives none. Add tasks."
    elif tasks < _FEW_TASKS:
        yield f"With {tasks} tasks only a large difference can show. More tasks help most."
    if any(trial.error for trial in trials):
        yield "Runs that ended in an error count in the totals, but not in the figures per task."
    for arm, runs in group_by(trials, _arm).items():
        if all(trial.error for trial in runs):
            yield f"Every run of {arm} ended in an error, so there is no verdict on it."
    if any(trial.passed is None and trial.error is None for trial in trials):
        yield "Runs that no check judged count in every figure but the pass rates."
    if len({frozenset(map(_task, runs)) for runs in group_by(trials, _arm).values()}) > 1:
        yield "The arms ran different tasks. Go by the comparisons, which use only shared tasks."
    if unpriced := [trial for trial in trials if trial.unpriced_calls]:
        models = ", ".join(sorted({model for trial in unpriced for model in trial.models}))
        yield (
            f"Costs leave out {sum(trial.unpriced_calls for trial in unpriced):,} of the calls,"
            f" which have no price or no token count{f' ({models})' if models else ''}."
            " --prices adds prices; `bench report --model` estimates on another model."
        )
    if items := sorted({item for trial in trials for item in trial.unpriced_items}):
        yield f"Costs may be off: there is no price for {', '.join(items)}. --prices adds prices."
    if any(trial.estimates_usd for trial in trials):
        yield (
            "An estimate assumes the recorded responses and token counts, and a cache that is empty"
            " when a run starts. `replaykit estimate` lists every assumption."
        )
    if any(trial.usage.estimated for trial in trials):
        yield "~ Some token counts and their costs are estimates, since the source reported none."
    if is_iterated(trials):
        yield "A task that fails in the last iteration counts as solved in the one after it."
    if any(trial.keeps_state for trial in trials):
        yield (
            "An arm keeps state, so its tasks are not wholly independent and its intervals may be"
            " too narrow. Repeats start from scratch."
        )
    if not any(
        trial.model_calls or trial.unpriced_calls or not trial.ended_well for trial in trials
    ):
        yield "No model call was recorded. Check that the agent uses the base URL it is given."
