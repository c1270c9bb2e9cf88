"""Finds out from a folder of transcripts which runs to replay."""

import re
from pathlib import Path

from replaykit.bench.loading import LoadedSuite
from replaykit.bench.plan import Job, Settings, plan
from replaykit.errors import ReplaykitError

_NAME = re.compile(r"[^.]+\.[^.]+\.r(\d+)(?:\.i(\d+))?\.jsonl")


def recorded_extent(folder: Path) -> tuple[int, int]:
    """Return the highest repeat and iteration among the folder's transcripts."""
    names = [_NAME.fullmatch(path.name) for path in folder.glob("*.jsonl")]
    if not (found := [name for name in names if name]):
        raise ReplaykitError(
            f"--replay {folder}: no transcript there is named TASK.ARM.rN.jsonl."
            " Give the --transcripts-dir of an earlier run."
        )
    return max(int(name[1]) for name in found), max(int(name[2] or 1) for name in found)


def recorded_jobs(suite: LoadedSuite, settings: Settings, folder: Path) -> list[Job]:
    """Return the planned runs that the folder holds, with the models that they were given."""
    jobs = []
    for job in plan(suite, settings):
        if runs := job.runs_in(folder, lambda _: None):  # the replay itself names any damage
            jobs.append(job._replace(labels=runs[-1].labels))
    if not jobs:
        raise ReplaykitError(f"--replay {folder}: it holds no run of these tasks and arms.")
    return jobs
