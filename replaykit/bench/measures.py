"""Defines what is measured of a run, and adds an arm's runs up to figures with intervals."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from operator import attrgetter
from statistics import fmean
from typing import Literal, NamedTuple, TypeVar

from msgspec.structs import replace

from replaykit.analysis import statistics
from replaykit.bench.report import Figure, Unit
from replaykit.bench.results import Trial
from replaykit.trace.costs import cache_hit

K = TypeVar("K", bound=Hashable)
Trials = Sequence[Trial]
Getter = Callable[[Trial], float | None]

_MAX_PASS_HATS_SHOWN = 4  # beside the one for the largest k


class Measure(NamedTuple):
    """A quantity in the report. `values` gives one number for each attempt at a task."""

    label: str
    unit: Unit
    kind: Literal["yes_or_no", "share", "amount", "signed"]
    values: Callable[[Trials], list[float]]
    compared: bool = True
    predicted: bool = False

    def is_estimated(self, trials: Trials) -> bool:
        counted = self.unit in ("tokens", "usd")
        return self.predicted or (counted and any(trial.usage.estimated for trial in trials))


def group_by(trials: Iterable[Trial], key: Callable[[Trial], K]) -> dict[K, list[Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[key(trial)].append(trial)
    return dict(groups)


def each_run(read: Getter) -> Callable[[Trials], list[float]]:
    def values(trials: Trials) -> list[float]:
        readings = (read(trial) for trial in trials if trial.error is None)
        return [float(value) for value in readings if value is not None]

    return values


def tokens(trial: Trial) -> int | None:
    usage = trial.usage
    if usage.input_tokens is None and usage.output_tokens is None:
        return 0 if _made_no_call(trial) else None
    return (usage.input_tokens or 0) + (usage.output_tokens or 0)


def cost(trial: Trial) -> float | None:
    return 0.0 if trial.cost_usd is None and _made_no_call(trial) else trial.cost_usd


def _made_no_call(trial: Trial) -> bool:
    return not (trial.model_calls or trial.unpriced_calls)


def _seconds(trial: Trial) -> float | None:
    return None if trial.latency_ms is None else trial.latency_ms / 1000


def _accuracy(trial: Trial) -> float | None:
    return fmean(trial.criteria.values()) if trial.criteria else trial.passed


def _errors_as_failures(trials: Trials) -> list[float]:
    return [float(bool(t.passed)) for t in trials if t.error is not None or t.passed is not None]


def _iterations_to_success(trials: Trials) -> list[float]:
    """Return, for each repeat, the iteration after the last that failed."""
    judged = [trial for trial in trials if trial.passed is not None]
    return [
        1.0 + max((trial.iteration for trial in repeat if not trial.passed), default=0)
        for repeat in group_by(judged, attrgetter("repeat")).values()
    ]


def _amount(label: str, unit: Unit, read: Getter, *, compared: bool = True) -> Measure:
    return Measure(label, unit, "amount", each_run(read), compared)


STANDARD = {
    "pass_rate": Measure("Pass rate", "share", "yes_or_no", each_run(attrgetter("passed"))),
    "pass_rate_with_errors": Measure(
        "Pass rate, errors as failures", "share", "yes_or_no", _errors_as_failures, compared=False
    ),
    "accuracy": Measure("Criteria met", "share", "yes_or_no", each_run(_accuracy)),
    "iterations_to_success": Measure(
        "Iterations to steady success", "number", "amount", _iterations_to_success
    ),
    "cache_hit": Measure("Cache hit", "share", "share", each_run(lambda t: cache_hit(t.usage))),
    "tokens": _amount("Tokens per task", "tokens", tokens),
    "input_tokens": _amount(
        "Input tokens per task", "tokens", attrgetter("usage.input_tokens"), compared=False
    ),
    "output_tokens": _amount(
        "Output tokens per task", "tokens", attrgetter("usage.output_tokens"), compared=False
    ),
    "cost_usd": _amount("Cost per task", "usd", cost),
    "latency_s": _amount("Latency per task", "seconds", _seconds),
    "model_calls": _amount(
        "Model calls per task", "number", attrgetter("model_calls"), compared=False
    ),
    "tool_calls": _amount("Tool calls per task", "number", attrgetter("tool_calls")),
}


def is_iterated(trials: Trials) -> bool:
    return len({trial.iteration for trial in trials}) > 1


def metric_values(trials: Trials) -> dict[str, list[float]]:
    """Return every value that the agent reported, by the metric's name."""
    values = defaultdict(list)
    for trial in trials:
        for name, value in trial.metrics.items():
            values[name].append(value)
    return values


def measures_for(trials: Trials) -> dict[str, Measure]:
    """Return the measures that say something about these runs, by key."""
    last = max((trial.iteration for trial in trials), default=1)
    wanted = {
        "pass_rate_with_errors": any(t.error for t in trials) and any(t.passed for t in trials),
        "accuracy": any(trial.criteria for trial in trials),
        "iterations_to_success": is_iterated(trials)
        and any(t.passed and t.iteration == last for t in trials),
        "tool_calls": any(trial.tool_calls for trial in trials),
    }
    measures = {key: measure for key, measure in STANDARD.items() if wanted.get(key, True)}
    for model in dict.fromkeys(model for trial in trials for model in trial.estimates_usd):
        label = f"Estimate per task on {model}"
        for key, suffix in (("estimate", ""), ("uncached_estimate", ", no cache")):
            values = each_run(_dict_reader(f"{key}s_usd", model))
            measures[f"{key}:{model}"] = Measure(
                label + suffix, "usd", "amount", values, compared=not suffix, predicted=True
            )
    for name, seen in metric_values(trials).items():
        measure = _amount(f"Reported {name}", "number", _dict_reader("metrics", name))
        if min(seen) < 0:
            measure = measure._replace(kind="signed")
        elif set(seen) <= {0, 1}:
            measure = measure._replace(kind="yes_or_no")
        measures[f"metric:{name}"] = measure
    return measures


def _dict_reader(table: str, name: str) -> Getter:
    return lambda trial: getattr(trial, table).get(name)


def by_task(measure: Measure, trials: Trials) -> dict[str, list[float]]:
    tasks = group_by(trials, attrgetter("task"))
    return {task: values for task, runs in tasks.items() if (values := measure.values(runs))}


def compute_figures(trials: Trials, measures: dict[str, Measure]) -> dict[str, Figure]:
    """Return one arm's figures. Every task has the same weight, however often it ran."""
    figures = {}
    for key, measure in measures.items():
        if tasks := by_task(measure, trials):
            own = Figure(measure.label, measure.unit, *_interval(measure, tasks))
            for name, figure in [(key, own), *_derived_figures(key, trials)]:
                figures[name] = replace(figure, estimated=measure.is_estimated(trials))
    return figures


def pass_hats(trials: Trials) -> list[statistics.Interval]:
    """Return pass^1, pass^2, … for as many runs as every task has. Iterations stay apart."""
    judged = [trial for trial in trials if trial.passed is not None]
    tasks = [
        [
            (sum(bool(trial.passed) for trial in runs), len(runs))
            for runs in group_by(task, attrgetter("iteration")).values()
        ]
        for task in group_by(judged, attrgetter("task")).values()
    ]
    most = min((runs for task in tasks for _, runs in task), default=0)
    return [
        statistics.share(
            [fmean(statistics.pass_hat(*tally, k) for tally in task) for task in tasks],
            runs=len(judged) // k,
        )
        for k in range(1, most + 1)
    ]


def _interval(measure: Measure, tasks: dict[str, list[float]]) -> statistics.Interval:
    means = [fmean(values) for values in tasks.values()]
    if measure.kind == "yes_or_no":
        return statistics.share(means, runs=sum(map(len, tasks.values())))
    if measure.kind == "share":
        return statistics.share(means)
    return statistics.amount(means) if measure.kind == "amount" else statistics.mean(means)


def _derived_figures(key: str, trials: Trials) -> Iterator[tuple[str, Figure]]:
    """Yield the figures that follow a measure's own, and are not a plain mean."""
    if key == "pass_rate":
        hats = pass_hats(trials)
        for k, interval in enumerate(hats[1:], 2):
            if k <= _MAX_PASS_HATS_SHOWN or k == len(hats):
                yield f"pass_hat_{k}", Figure(f"pass^{k}", "share", *interval)
    elif key == "cache_hit":
        read = attrgetter("usage.cache_read_tokens")
        parts, wholes, _ = _paired_means(trials, read, attrgetter("usage.input_tokens"))
        pooled = statistics.pooled_share(parts, wholes)
        yield "cache_hit_pooled", Figure("Cache hit, pooled", "share", *pooled)
    elif key in _PER_SOLVED:
        name, label, reading = _PER_SOLVED[key]
        amounts, rates, runs = _paired_means(trials, reading, attrgetter("passed"))
        if runs:
            interval = statistics.per_success(amounts, rates, runs=runs)
            yield name, Figure(label, STANDARD[key].unit, *interval)


_PER_SOLVED: dict[str, tuple[str, str, Getter]] = {
    "tokens": ("tokens_per_solved", "Tokens per solved task", tokens),
    "cost_usd": ("cost_per_solved_usd", "Cost per solved task", cost),
}


def _paired_means(
    trials: Trials, first: Getter, second: Getter
) -> tuple[list[float], list[float], int]:
    """Return each task's mean of two readings, over the runs that have both, and their count."""
    known = [t for t in trials if t.error is None and None not in (first(t), second(t))]
    tasks = group_by(known, attrgetter("task")).values()
    firsts, seconds = ([fmean(each_run(read)(runs)) for runs in tasks] for read in (first, second))
    return firsts, seconds, len(known)
