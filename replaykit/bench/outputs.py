"""Chooses where an experiment's files go, and writes its results file."""

import os
import platform
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from replaykit.bench.plan import ExperimentOptions, Job
from replaykit.bench.results import Results, Trial
from replaykit.bench.trials import read_results
from replaykit.errors import ReplaykitError
from replaykit.proxy.routes import split_upstream
from replaykit.transcript.atomic import atomic_write
from replaykit.transcript.records import EVERY_ROUTE
from replaykit.transcript.redaction.redactor import Redactor
from replaykit.transcript.values import json_text
from replaykit.version import VERSION


class Outputs(NamedTuple):
    results: Path
    transcripts: Path
    earlier: Results | None  # what the results file holds already

    @property
    def states(self) -> Path:
        """The folder of states. Inside the transcripts' folder, its files would be read as logs."""
        folder = self.transcripts.resolve()
        return folder.parent / f"{folder.name}.state"


def choose_outputs(suite: str, options: ExperimentOptions) -> Outputs:
    out, resume = options.out, options.resume
    transcripts = options.replay or options.transcripts_dir
    if resume and not (out or transcripts):
        out = _latest_results(suite)
    out = out or _unused_name()
    earlier = read_results(out)
    if earlier is None and out.exists() and (out.is_dir() or out.stat().st_size):
        raise ReplaykitError(f"{out} exists, and is not a results file. Choose another --out.")
    if resume and earlier and not transcripts:
        transcripts = Path(earlier.transcripts_dir)
    beside = out.with_suffix("") if out.suffix else out.with_name(f"{out.name}-transcripts")
    return Outputs(out, transcripts or beside, earlier)


def check_no_earlier_run(jobs: Sequence[Job], files: Outputs) -> None:
    """Raise if a new experiment would replace the transcripts, states or results of another."""
    for path in (job.transcript_in(files.transcripts) for job in jobs):
        if path.exists():
            raise ReplaykitError(
                f"{path} is from an earlier run. Add --resume to continue it,"
                " or choose another --out or --transcripts-dir."
            )
    if files.earlier and files.earlier.trials:
        raise ReplaykitError(
            f"{files.results} has earlier results. Choose another --out, or remove it."
        )
    states = files.states
    for path in (states / job.name for job in jobs if job.chain):
        if path.exists():
            raise ReplaykitError(
                f"{path} is the state of an earlier run. Choose another --out or"
                " --transcripts-dir, or remove it."
            )


def retained_trials(jobs: Sequence[Job], files: Outputs) -> tuple[list[Trial], int]:
    """Return the earlier trials that are not among `jobs`, and the total of planned runs."""
    if (earlier := files.earlier) is None:
        return [], len(jobs)
    own = {job.transcript_in(files.transcripts).name for job in jobs}
    others = [trial for trial in earlier.trials if Path(trial.transcript or "").name not in own]
    return others, max(earlier.planned_runs, len(jobs) + len(others))


def describe_options(options: ExperimentOptions, jobs: Sequence[Job]) -> dict[str, str]:
    """Return the options as text for the results file, without credentials."""

    def labels(name: str) -> str:
        return ", ".join(dict.fromkeys(job.labels[name] for job in jobs if name in job.labels))

    redactor = Redactor(options.redact)
    redactor.learn_environment(os.environ)

    def redact(upstream: str) -> str:
        route, url = split_upstream(upstream)
        return ("" if route == EVERY_ROUTE else f"{route}=") + redactor.url(url)

    upstreams = ", ".join(map(redact, options.upstreams))
    facts = {
        "model": labels("model"),
        "user_model": labels("user_model"),
        "upstream": "the stand-in" if options.dry else upstreams,
        "repeats": options.repeats,
        "iterations": options.iterations,
        "jobs": options.jobs,
        "max_cost": options.max_cost,
        "max_calls": options.max_calls,
        "stop_on_loop": options.stop_on_loop and "yes",
        "state": options.state,
        "replayed": options.replay and "yes",
    }
    return {name: str(value) for name, value in facts.items() if value}


def environment() -> dict[str, str]:
    return {
        "replaykit": VERSION,
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "cpus": str(os.cpu_count()),
    }


def write_results(path: Path, results: Results) -> None:
    """Write the file atomically, with relative paths so that it can move with its transcripts."""

    def relative(name: str) -> str:
        with suppress(ValueError):  # on another drive
            return Path(os.path.relpath(name, path.parent)).as_posix()
        return str(Path(name).absolute())

    with atomic_write(path) as file:
        file.write(json_text(results.map_paths(relative)))


def _unused_name() -> Path:
    stem = f"results-{datetime.now():%Y%m%d-%H%M%S}"
    path, number = Path(f"{stem}.json"), 1
    while path.exists():
        number += 1
        path = Path(f"{stem}-{number}.json")
    return path


def _latest_results(suite: str) -> Path:
    for path in sorted(Path().glob("results-*.json"), key=os.path.getmtime, reverse=True):
        if (results := read_results(path)) and results.suite == suite:
            return path
    raise ReplaykitError(
        f"--resume: this folder has no results-*.json of {suite}."
        " Give the --out or the --transcripts-dir of the run to continue."
    )
