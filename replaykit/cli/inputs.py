"""Reads the files that a command was given, and tells the user what could not be read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from typer import Exit

from replaykit.api.sources import FileResult, check_choice, chosen_runs, find_files, work_on_file
from replaykit.cli.output import error, say, warn
from replaykit.errors import Problem, ReplaykitError
from replaykit.render.document import Span
from replaykit.render.text import plural
from replaykit.transcript.records import Run

T = TypeVar("T")

_WARNINGS_PER_FILE = 10


class Inputs:
    """Goes on past unreadable files. `finish` then sets the exit status."""

    def __init__(
        self,
        paths: Sequence[str],
        choice: str | None = None,
        *,
        jobs: int = 1,
        scheduler: str | None = None,
    ) -> None:
        check_choice(choice)
        self._choice, self._jobs, self._scheduler = choice, jobs, scheduler
        self.problems: list[Problem] = []
        self.unreadable = 0
        self.files: list[str] = []
        for path in paths:
            try:
                self.files += find_files(path)
            except ReplaykitError as cause:
                error(cause)
                self.unreadable += 1

    def runs(self) -> Iterator[Run]:
        """Yield the runs one at a time, so that memory follows the largest."""
        for path in self.files:
            problems: list[Problem] = []
            failure = None
            try:
                yield from chosen_runs(path, self._choice, problems.append)
            except ReplaykitError as cause:
                failure = str(cause)
            self._note(problems, failure)

    def map(self, work: Callable[[Run], T]) -> list[T]:
        """Apply `work`, which must pickle, to every run. Ends the command if none was read."""
        values: list[T] = []
        for result in self._results(partial(work_on_file, work, self._choice)):
            self._note(result.problems, result.error)
            values += result.values
        if not values and self.unreadable:
            raise Exit(2)
        return values

    def _results(self, task: Callable[[str], FileResult[T]]) -> Iterable[FileResult[T]]:
        return map(task, self.files)

    def _note(self, problems: list[Problem], failure: str | None) -> None:
        warn_of(problems)
        self.problems += problems
        if failure:
            error(failure)
            self.unreadable += 1

    def finish(self) -> None:
        if self.unreadable:
            if len(self.files) > 1:
                error(f"{plural(self.unreadable, 'path')} could not be read; the rest was.")
            raise Exit(2)


def warn_of(problems: Sequence[Problem]) -> None:
    for problem in problems[:_WARNINGS_PER_FILE]:
        warn(problem)
    if (more := len(problems) - _WARNINGS_PER_FILE) > 0:
        warn(f"{problems[0].source}: and {more:,} more; `replaykit validate` lists them all")


def one_run(path: str | Path, choice: str | None) -> Run:
    """Return the chosen run of a file, by default its last, saying so if there are more."""
    files = find_files(path)
    if len(files) > 1:
        raise ReplaykitError(f"{path} holds {len(files)} files. Name one, such as {files[0]}.")
    problems: list[Problem] = []
    try:
        run = next(chosen_runs(files[0], choice or "last", problems.append))
    finally:
        warn_of(problems)
    if choice is None and run.index > 1:
        say(Span(f"{path} holds {run.index} runs; taking the last. --run N picks another.", "dim"))
    return run
