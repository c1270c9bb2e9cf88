"""Proves that a suite's checks can pass and can fail, with no model."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from msgspec import Struct

from replaykit.bench.checks import Judge, Judgement, run_confined
from replaykit.bench.loading import LoadedSuite
from replaykit.bench.suite import Check, Solution
from replaykit.bench.workspace import lay_over, scratch_folder, workspace
from replaykit.errors import ReplaykitError


class TaskProof(Struct, frozen=True):
    task: str
    reference_passes: bool | None = None  # null without a reference
    empty_fails: bool | None = None
    wrong_fail: list[bool] = []
    problems: list[str] = []


class Verification(Struct, frozen=True, kw_only=True):
    schema_version: int = 1
    suite: str
    ok: bool
    tasks: list[TaskProof]


def verify(suite: LoadedSuite, tasks: Sequence[str]) -> Verification:
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        proofs = list(pool.map(partial(_prove, suite), tasks))
    finally:
        pool.shutdown(cancel_futures=True)
    return Verification(suite=suite.name, ok=not any(p.problems for p in proofs), tasks=proofs)


def _prove(suite: LoadedSuite, name: str) -> TaskProof:
    task = suite.tasks[name]
    if not (task.check or task.criteria):
        return TaskProof(name, problems=["it has no `check` and no `criteria`"])
    solutions = task.wrong if isinstance(task.wrong, list) else [task.wrong]
    try:
        reference = _try(suite, name, task.reference) if task.reference else None
        empty = _try(suite, name, Solution())
        wrong = [_try(suite, name, solution) for solution in solutions]
    except ReplaykitError as error:
        return TaskProof(name, problems=[str(error)])
    problems = [f"wrong solution {n} passes" for n, tried in enumerate(wrong, 1) if tried.passed]
    if reference is None:
        problems.append("it has no `reference`, so nothing shows that it can pass")
    elif not reference.passed:
        problems.append(f"the reference fails: {'; '.join(reference.reasons)}")
    if empty.passed:
        problems.append("doing nothing passes")
    problems += [
        f"no solution fails the criterion {criterion!r}; add one to `wrong`"
        for criterion in task.criteria
        if all(tried.criteria[criterion] for tried in [empty, *wrong])
    ]
    passes = reference.passed if reference else None
    return TaskProof(name, passes, not empty.passed, [not t.passed for t in wrong], problems)


def _try(suite: LoadedSuite, name: str, solution: Solution) -> Judgement:
    with workspace(suite, name, suite.model) as space:
        judge = Judge(space)
        lay_over(space.work, solution.folder, solution.files)
        answer = solution.answer
        if solution.command:
            limits = Check(command=solution.command, timeout=space.task.timeout)
            with scratch_folder() as scratch:
                finished = run_confined(space, limits, space.work, scratch)
            if failure := finished.failure(limits.timeout):
                raise ReplaykitError(f"a solution's command {failure}")
            answer += finished.stdout
        return judge.judge(answer)
