"""The page of an experiment: arms with their intervals, curves, the rubric and every run."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from replaykit.bench.report import ArmReport, CriterionRow, Figure, Report, Tally
from replaykit.bench.results import Trial
from replaykit.render.experiment import experiment_blocks
from replaykit.render.experiment_figures import figure_text, value_text
from replaykit.render.html.axes import Axis, axis_for
from replaykit.render.html.page import fill, page
from replaykit.render.html.tables import trial_table

_PLOTTED = ("pass_rate", "accuracy", "cost_usd", "tokens", "cache_hit", "latency_s", "tool_calls")
_CURVES = ("pass_rate", "accuracy", "tokens", "latency_s")


class Intervals(NamedTuple):
    label: str
    axis: Axis
    figures: list[Figure | None]  # of each arm


class Scatter(NamedTuple):
    across: Intervals
    up: Intervals


class Curve(NamedTuple):
    label: str
    axis: Axis
    iterations: list[int]
    arms: list[dict[int, Figure]]


def experiment_page(
    report: Report, trials: Sequence[Trial], packed_views: Sequence[str | None]
) -> str:
    """`packed_views` has the view of each trial's run, or None where its transcript is gone."""
    names = [view and f"run-{number}" for number, view in enumerate(packed_views, 1)]
    title = f"Experiment: {report.suite}" if report.suite else "Experiment"
    plots = {key: plot for key in _PLOTTED if (plot := _intervals(report.arms, key))}
    price = plots.get("cost_usd") or plots.get("tokens")
    home = fill(
        "experiment",
        title=title,
        report=report,
        plots=plots,
        scatter=Scatter(price, plots["pass_rate"]) if price and "pass_rate" in plots else None,
        curves=list(_curves(report.arms)),
        matrices=[
            (name, [arm.arm for arm in report.arms if any(arm.arm in r.arms for r in rows)], rows)
            for name, rows in _matrices(report)
            if rows
        ],
        table=trial_table(trials, names),
        blocks=list(experiment_blocks(report))[1:],
        value_text=value_text,
        figure_text=figure_text,
    )
    return page(title, home, {n: v for n, v in zip(names, packed_views, strict=True) if n and v})


def _known(figure: Figure | None) -> Figure | None:
    return figure if figure and figure.value is not None else None


def _axis(figures: Sequence[Figure], steps: int) -> Axis:
    """An interval over few tasks can be vast; it runs off the axis, and is drawn open."""
    largest = max(abs(figure.value or 0) for figure in figures)
    ends: Iterable[float] = (min(f.high or 0, 3 * largest) for f in figures)
    return axis_for([*(figure.value for figure in figures), *ends], figures[0].unit, steps)


def _intervals(arms: Sequence[ArmReport], key: str) -> Intervals | None:
    figures = [_known(arm.figures.get(key)) for arm in arms]
    known = [figure for figure in figures if figure]
    return Intervals(known[0].label, _axis(known, 4), figures) if known else None


def _curves(arms: Sequence[ArmReport]) -> Iterator[Curve]:
    for key in _CURVES:
        lines = [
            {p.iteration: figure for p in arm.curve if (figure := _known(p.figures.get(key)))}
            for arm in arms
        ]
        if known := [figure for line in lines for figure in line.values()]:
            iterations = sorted({iteration for line in lines for iteration in line})
            yield Curve(known[0].label, _axis(known, 4), iterations, lines)


def _matrices(report: Report) -> Iterator[tuple[str, list[CriterionRow]]]:
    passes: dict[str, dict[str, Tally]] = {}
    for row in report.tasks:
        if judged := row.passed + row.failed:
            passes.setdefault(row.task, {})[row.arm] = Tally(row.passed, judged)
    yield "Runs that passed", [CriterionRow(task, arms) for task, arms in passes.items()]
    yield "Runs that met each criterion", report.criteria
    for group in report.groups:
        yield f"Criteria of {group.group}", group.criteria
