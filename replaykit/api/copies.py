"""Counts a call once, however many files hold it. Resumed and archived sessions repeat calls."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from os.path import isdir, isfile
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any, TypeVar

from replaykit.api.sources import FileResult, HeldCalls, InputPath, SessionSpan, map_runs
from replaykit.formats.native import is_recording
from replaykit.transcript.records import Run

T = TypeVar("T")
Task = Callable[[InputPath], FileResult[Any]]
Mapper = Callable[[Task, Sequence[InputPath]], Iterator[FileResult[Any]]]

_RESULTS_IN_MEMORY = 4_000_000  # bytes


def find_copies(files: Sequence[HeldCalls]) -> list[frozenset[str]]:
    """Return for each file the calls that count in another one.

    A call counts where its output is largest, as a copy may be incomplete. Of equal files it counts
    in a session's rather than a sub-agent's, and then in the one that ended first: the original.
    """
    owners: dict[str, int] = {}
    order = sorted(range(len(files)), key=lambda n: (files[n].is_subagent, files[n].ended))
    for number in order:
        for key, output in files[number].outputs.items():
            if key not in owners or output > files[owners[key]].outputs[key]:
                owners[key] = number
    owners |= dict.fromkeys(_streamed_again([span for file in files for span in file.spans]), -1)
    return [
        frozenset(key for key in file.outputs if owners[key] != number)
        for number, file in enumerate(files)
    ]


def _streamed_again(spans: Sequence[SessionSpan]) -> Iterator[str]:
    """Yield the streamed calls that a session's file holds too. It lacks some helper models."""
    sessions = defaultdict(list)
    for span in spans:
        if not span.streamed:
            sessions[span.session].append(span)
    for stream in spans:
        for kept in sessions[stream.session]:
            if kept.start <= stream.end and stream.start <= kept.end:
                yield from (
                    k for k, model in stream.streamed.items() if model in (None, *kept.models)
                )


def map_files(
    work: Callable[[Run], T],
    choice: str | None,
    files: Sequence[InputPath],
    mapper: Mapper = map,
) -> Iterator[FileResult[T]]:
    """Apply `work` to the runs of each file. Only a file that holds copies is read again."""
    task = partial(map_runs, work, choice)
    waiting: list[InputPath] = []
    held: list[HeldCalls] = []
    with SpooledTemporaryFile(_RESULTS_IN_MEMORY) as spool:
        for file, result in zip(files, mapper(task, files), strict=True):
            if len(files) == 1 or not (waiting or result.held.outputs):
                yield result
                continue
            waiting.append(file)
            held.append(result.held if can_be_read_again(file) else HeldCalls({}))
            pickle.dump(result, spool)
        marked = _with_copies(waiting, held)
        again = mapper(task, [file for file in marked if file.copies])
        spool.seek(0)
        for file in marked:
            result = pickle.load(spool)
            yield next(again) if file.copies else result


def mark_copies(files: Sequence[InputPath], choice: str | int | None) -> list[InputPath]:
    """Read the logs once ahead, for a caller that takes their runs one at a time."""
    if len(files) < 2:
        return list(files)
    held = [
        map_runs(bool, choice, file).held
        if can_be_read_again(file) and not is_recording(Path(file.path))
        else HeldCalls({})
        for file in files
    ]
    return _with_copies(files, held)


def _with_copies(files: Sequence[InputPath], held: Sequence[HeldCalls]) -> list[InputPath]:
    return [f._replace(copies=found) for f, found in zip(files, find_copies(held), strict=True)]


def can_be_read_again(file: InputPath) -> bool:
    path = file.prefix + file.path
    return "://" in path or (file.path != "-" and (isfile(path) or isdir(path)))  # noqa: PTH112, PTH113
