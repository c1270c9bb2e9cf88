"""Gathers the runs for `bench report`, from results files and from transcripts."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from replaykit.analysis.estimate import look_up_models
from replaykit.bench.report import Report
from replaykit.bench.reporting import build_report
from replaykit.bench.results import Results, Trial
from replaykit.bench.trials import last_attempts, measure_run, read_results
from replaykit.cli.inputs import Inputs, read_one_run
from replaykit.cli.output import eprint
from replaykit.errors import ReplaykitError
from replaykit.pricing.prices import Prices
from replaykit.render.document import Span
from replaykit.render.text import plural


class ExperimentInputs:
    """The trials to report. A run counts once, even if a transcript and results both have it."""

    def __init__(
        self,
        paths: Sequence[str],
        choice: str | None,
        prices: Path | None,
        models: Sequence[str],
        *,
        jobs: int = 1,
        scheduler: str | None = None,
    ) -> None:
        self.prices = Prices.load(prices)
        if models:
            look_up_models(models, self.prices)  # a wrong name is refused before any file is read
        self._measure = partial(measure_run, prices=self.prices, estimate_on=models)
        inputs = Inputs(paths, choice, jobs=jobs, scheduler=scheduler)
        results = {
            file: found for file in inputs.files if (found := _read_local_results(file.path))
        }
        stored = last_attempts(
            replace(trial, transcript=trial.transcript and os.path.realpath(trial.transcript))
            for found in results.values()
            for trial in found.trials
        )
        covered = {trial.transcript for trial in stored}
        others = {os.path.realpath(file.path): file for file in inputs.files if file not in results}
        inputs.files = [file for path, file in others.items() if path not in covered]
        read = inputs.map(self._measure, needed=not results)
        latest = last_attempts(read)
        if earlier := len(read) - len(latest):
            attempts = plural(earlier, "earlier attempt")
            eprint(
                Span(f"Left out {attempts}: where a file repeats a run, its last counts.", "dim")
            )
        self.trials = [*(map(self._reprice, stored) if prices or models else stored), *latest]
        if not self.trials:
            raise ReplaykitError(
                f"{', '.join(paths)}: no run has ended there, so there is no report."
            )
        self._results = list(results.values())
        self.unreadable = inputs.unreadable

    def report(self, baseline: str | None = None) -> Report:
        return build_report(
            self.trials,
            baseline=baseline,
            planned_runs=max((found.planned_runs for found in self._results), default=0),
            settings=_merge_distinct(found.settings for found in self._results),
            environment=_merge_distinct(found.environment for found in self._results),
        )

    def _reprice(self, stored: Trial) -> Trial:
        if not (stored.transcript and Path(stored.transcript).is_file()):
            raise ReplaykitError(
                f"--model and --prices need the transcripts, and {stored.transcript} is gone."
            )
        fresh = self._measure(read_one_run(stored.transcript, "last"))
        names = ["estimates_usd", "uncached_estimates_usd"]
        if self.prices.path:  # else the stored costs stand: they may rest on a price file
            names += ["cost_usd", "unpriced_calls", "unpriced_items", "other_cost_usd"]
        return replace(stored, **{name: getattr(fresh, name) for name in names})


def _read_local_results(file: str) -> Results | None:
    return None if file == "-" or "://" in file else read_results(file)


def _merge_distinct(tables: Iterable[dict[str, str]]) -> dict[str, str]:
    values: dict[str, dict[str, None]] = {}
    for table in tables:
        for name, value in table.items():
            values.setdefault(name, {})[value] = None
    return {name: "; ".join(distinct) for name, distinct in values.items()}
