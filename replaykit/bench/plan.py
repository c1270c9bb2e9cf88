"""Lists the runs of an experiment, in order and with their labels."""

import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from replaykit.bench.loading import LoadedSuite
from replaykit.errors import LimitError, ReplaykitError
from replaykit.formats import read_runs
from replaykit.transcript.reader import Report
from replaykit.transcript.records import Run

MAX_RUNS = 100_000
_TRANSCRIPT_NAME = re.compile(r"[^.]+\.[^.]+\.r(\d+)(?:\.i(\d+))?\.jsonl")


class ExperimentOptions(NamedTuple):
    """What the user chose for one `bench run`."""

    tasks: Sequence[str]
    arms: Sequence[str]
    repeats: int = 1
    iterations: int = 1
    model: str | None = None
    user_model: str | None = None
    upstreams: Sequence[str] = ()
    dry: bool = False
    state: Path | None = None
    jobs: int = 1
    max_cost: float | None = None  # of the whole experiment
    max_calls: int | None = None  # of each run
    stop_on_loop: bool = False
    redact: Sequence[str] = ()
    out: Path | None = None
    transcripts_dir: Path | None = None
    replay: Path | None = None
    resume: bool = False
    allow_changes: bool = False


class Job(NamedTuple):
    """One planned run."""

    task: str
    arm: str
    repeat: int
    iteration: int
    labels: dict[str, str]
    chain: tuple[object, ...] | None  # jobs of one chain share state, so they run in order

    @property
    def name(self) -> str:
        later = f".i{self.iteration}" if self.iteration > 1 else ""
        return f"{self.task}.{self.arm}.r{self.repeat}{later}"

    @property
    def seed(self) -> int:
        return zlib.crc32(f"{self.task} {self.repeat} {self.iteration}".encode()) >> 1

    def transcript_in(self, folder: Path) -> Path:
        return folder / f"{self.name}.jsonl"

    def runs_in(self, folder: Path, report: Report) -> list[Run]:
        """Return its attempts so far, oldest first."""
        path = self.transcript_in(folder)
        return list(read_runs(path, report)) if path.is_file() and path.stat().st_size else []


def plan(suite: LoadedSuite, options: ExperimentOptions) -> list[Job]:
    """List every run. Arms alternate, and take turns to go first, so drift affects all alike."""
    applies = {arm: set(suite.arm_tasks(suite.arms[arm])) for arm in options.arms}
    task_arms = {task: [arm for arm in applies if task in applies[arm]] for task in options.tasks}
    runs = sum(map(len, task_arms.values())) * options.repeats * options.iterations
    if not runs:
        raise ReplaykitError("none of these arms runs any of these tasks. See the arms' `only`.")
    if runs > MAX_RUNS:
        raise LimitError(f"that is {runs:,} runs, and the limit is {MAX_RUNS:,}. Choose fewer.")
    task_labels = _task_labels(suite)
    jobs = []
    for repeat in range(1, options.repeats + 1):
        for iteration in range(1, options.iterations + 1):
            for place, (task, arms) in enumerate(task_arms.items()):
                turn = (place + repeat - 1) % len(arms) if arms else 0
                for arm in arms[turn:] + arms[:turn]:
                    labels = task_labels[task] | _arm_labels(suite, options, arm)
                    labels |= {"repeat": repeat, "iteration": iteration}
                    if arm == suite.added_arm:
                        del labels["tool_calls_within"]
                    texts = {key: str(value) for key, value in labels.items() if value is not None}
                    chain = _state_chain(suite, task, arm, repeat)
                    jobs.append(Job(task, arm, repeat, iteration, texts, chain))
    return jobs


def recorded_extent(folder: Path) -> tuple[int, int]:
    """Return the highest repeat and iteration among the folder's transcripts."""
    names = [_TRANSCRIPT_NAME.fullmatch(path.name) for path in folder.glob("*.jsonl")]
    if not (found := [name for name in names if name]):
        raise ReplaykitError(
            f"--replay {folder}: no transcript there is named TASK.ARM.rN.jsonl."
            " Give the --transcripts-dir of an earlier run."
        )
    return max(int(name[1]) for name in found), max(int(name[2] or 1) for name in found)


def recorded_jobs(suite: LoadedSuite, options: ExperimentOptions, folder: Path) -> list[Job]:
    """Return the planned runs that the folder holds, with the models that they were given."""
    jobs = []
    for job in plan(suite, options):
        if runs := job.runs_in(folder, lambda _: None):  # the replay itself names any damage
            jobs.append(job._replace(labels=runs[-1].labels))
    if not jobs:
        raise ReplaykitError(f"--replay {folder}: it has no run of these tasks and arms.")
    return jobs


def _task_labels(suite: LoadedSuite) -> dict[str, dict[str, object]]:
    steps = {name: 0 for name, group in suite.groups.items() if group.sequence}
    labels: dict[str, dict[str, object]] = {}
    for order, (name, task) in enumerate(suite.tasks.items(), 1):
        if task.group in steps:
            steps[task.group] += 1
        group = suite.groups.get(task.group or "")
        labels[name] = {
            "suite": suite.name,
            "revision": suite.revision if suite.revision > 1 else None,
            "task": name,
            "group": task.group,
            "group_description": (group and group.description) or None,
            "step": steps.get(task.group or ""),
            "task_order": order,
            "tool_calls_within": task.tool_calls_within,
        }
    return labels


def _arm_labels(suite: LoadedSuite, options: ExperimentOptions, name: str) -> dict[str, object]:
    arm = suite.arms[name]
    return {
        "arm": name,
        "arm_order": list(suite.arms).index(name) + 1,
        "keep_state": arm.keep_state,
        "model": arm.model or options.model,
        "user_model": options.user_model or options.model or arm.model,
        "dry": "true" if options.dry else None,
    }


def _state_chain(suite: LoadedSuite, task: str, arm: str, repeat: int) -> tuple[object, ...] | None:
    match suite.arms[arm].keep_state:
        case "suite":
            return arm, repeat
        case "group":
            return arm, repeat, suite.tasks[task].group
    return None
