"""Turns runs, diffs and experiment reports into HTML pages."""

from collections import deque
from collections.abc import Hashable, Sequence
from math import isclose
from typing import NamedTuple

from msgspec.structs import replace

from replaykit.analysis.context.growth import context_by_call
from replaykit.analysis.diff.report import Diff
from replaykit.analysis.side_by_side import side_by_side
from replaykit.analysis.summary import LeftOut, RunSummary, add_up, explain_run
from replaykit.analysis.timeline import build_timeline
from replaykit.api.comparing import PreparedRun
from replaykit.api.sources import InputPath, map_runs
from replaykit.bench.report import Report
from replaykit.bench.results import Trial
from replaykit.bench.trials import measure_run
from replaykit.pricing.prices import Prices
from replaykit.render.html.diff import DiffView
from replaykit.render.html.experiment import experiment_page
from replaykit.render.html.images import Images
from replaykit.render.html.money import money_section
from replaykit.render.html.page import Page, pack
from replaykit.render.html.run import PackedRun, run_title, run_view, runs_page
from replaykit.trace.builder import build_trace
from replaykit.trace.model import Trace
from replaykit.transcript.records import Run

_OTHER_PRICES = (
    "The pages of single runs use other prices than this report, which has those that the"
    " experiment ran with. Give --prices FILE to price both alike."
)


class RunView(NamedTuple):
    summary: RunSummary
    view: bytes


def view_run(prices: Prices, images: Images, run: Run, *, live: bool = False) -> RunView:
    trace = build_trace(run, prices)
    summary = explain_run(trace)
    may_go_on = live and (run.end is None or run.start.imported_from)
    if may_go_on and summary.activity.forced_wrap_up == "cut_off":
        summary = replace(summary, activity=replace(summary.activity, forced_wrap_up=None))
    return RunView(summary, _view(images, trace, summary))


def page_of_runs(runs: Sequence[RunView], left_out: LeftOut | None = None) -> Page:
    if len(runs) == 1:
        return Page(run_title(runs[0].summary), runs[0].view)
    summaries = [run.summary for run in runs]
    return runs_page(
        add_up(summaries, left_out), [pack(run.view) for run in runs], _retried(summaries)
    )


def _retried(runs: Sequence[RunSummary]) -> set[int]:
    """Return the indexes of the attempts that an experiment's report would leave out."""
    names = ("task", "arm", "repeat", "iteration")
    keys = {
        index: (run.source, *map(run.labels.get, names))
        for index, run in enumerate(runs)
        if "task" in run.labels and "repeat" in run.labels
    }
    last = {key: index for index, key in keys.items()}
    return {index for index, key in keys.items() if index != last[key]}


def page_of_experiment(
    report: Report, trials: Sequence[Trial], prices: Prices, images: Images, choice: str | None
) -> Page:
    """Return an experiment's page, with a view of each run whose transcript still exists."""

    def look(run: Run) -> tuple[Trial, PackedRun]:
        summary, view = view_run(prices, images, run)
        return measure_run(run, prices), PackedRun(summary, pack(view))

    views: dict[Hashable, deque[PackedRun]] = {}
    attempts = 0
    for file in dict.fromkeys(trial.transcript for trial in trials):
        if file and file != "-":
            for trial, view in map_runs(look, choice, InputPath(file, named=True)).values:
                # Of a run that was tried again, the report counts the last attempt.
                kept = None if trial.repeat is None else 1
                views.setdefault(_identity(trial, file), deque(maxlen=kept)).append(view)
                attempts += 1
    earlier = attempts - sum(map(len, views.values()))
    found = (views.get(_identity(trial, trial.transcript)) for trial in trials)
    runs = [left.popleft() if left else None for left in found]
    costs = ((t.cost_usd, run.summary.cost_usd) for t, run in zip(trials, runs, strict=True) if run)
    if not all(isclose(stored or 0, now or 0) for stored, now in costs):
        report = replace(report, notes=[_OTHER_PRICES, *report.notes])
    return experiment_page(report, trials, runs, earlier)


def _identity(trial: Trial, file: str | None) -> Hashable:
    return file, trial.task, trial.arm, trial.repeat, trial.iteration


def _view(images: Images, trace: Trace, summary: RunSummary) -> bytes:
    money = money_section(summary.money, context_by_call(trace)) if summary.context else None
    return run_view(trace.run, summary, build_timeline(trace, summary), money, images)


def packed_view(images: Images, trace: Trace, summary: RunSummary) -> str:
    return pack(_view(images, trace, summary))


def diff_view(diff: Diff, a: PreparedRun, b: PreparedRun) -> DiffView:
    return DiffView(diff, side_by_side(diff, a.side.calls, b.side.calls), (a.view, b.view))
