"""Finds the files that a path, folder or glob names, and reads the chosen runs from them."""

import glob
import os
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from replaykit.errors import Problem, ReplaykitError
from replaykit.formats import EmptyFileError, NotALogError, read_runs
from replaykit.trace.identity import identify_calls
from replaykit.transcript.files import remote_files
from replaykit.transcript.reader import Report
from replaykit.transcript.records import Run

T = TypeVar("T")

# Why a file was skipped
EMPTY, NO_RUN, UNKNOWN = "empty", "holds no messages", "not in a known format"

_AGENTS_FILE = re.compile(
    r"[\\/]subagents[\\/]|(agent-[\da-f]{7,}|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12})\.jsonl$"
)
_SUFFIXES = (".jsonl", ".ndjson", ".json", ".har", ".yaml", ".yml", ".traj", ".eval", ".gz", ".zst")


class InputPath(NamedTuple):
    path: str
    named: bool  # by the user, and not only found in a folder
    prefix: str = ""  # makes the path absolute, for a worker in another working folder
    copies: frozenset[str] = frozenset()  # the identities of its calls that count in another file
    is_judged: bool = False  # by `check` or `diff`, which must not pass a recording that was lost
    parts: tuple[str, ...] = ()  # the files of its folder that are read with it
    usage_only: bool = False  # as in `read_runs`
    identifies: bool = False  # its recordings too may be copies; see `identify_calls`


class SessionSpan(NamedTuple):
    """A stretch of a Gemini CLI session. Its file and its streamed output share no call ids."""

    session: str
    start: float
    end: float
    models: list[str | None]
    streamed: dict[str, str | None]  # by identity; the model of what is no model call


class HeldCalls(NamedTuple):
    """The calls of a file that another file may hold too."""

    outputs: dict[str, int]  # the output tokens of each, by its identity
    ended: float = 0  # the time of the last one
    is_subagent: bool = False
    spans: tuple[SessionSpan, ...] = ()


class FileResult(NamedTuple, Generic[T]):
    values: list[T]
    problems: list[Problem]
    error: str | None  # why the file, or its rest, could not be read
    skipped: str | None = None  # why a file that is not damaged gave no run
    held: HeldCalls = HeldCalls({})
    copies: int = 0  # calls that were left out, since they count elsewhere


def find_files(path: str | Path) -> list[InputPath]:
    """Expand a folder or a glob, in a fixed order."""
    paths = _expand(path)
    if paths == [str(path)]:
        return [InputPath(paths[0], named=True)]
    from replaykit.formats.known_logs import drop_duplicate_files

    found = drop_duplicate_files(paths).items()
    return [InputPath(file, named=False, parts=tuple(map(str, parts))) for file, parts in found]


def join_files(paths: Sequence[list[InputPath]]) -> list[InputPath]:
    """Join what several paths gave. A shell's glob names empty sessions too, which are skipped."""
    files = [file for found in paths for file in found]
    if len(files) == 1:
        return files
    return [file._replace(named=False) if _is_empty(file.path) else file for file in files]


def _is_empty(path: str) -> bool:
    return os.path.isfile(path) and not os.path.getsize(path)  # noqa: PTH113, PTH202


def _expand(path: str | Path) -> list[str]:
    name = str(path)
    if "://" in name:
        found = _expand_url(name)
    elif Path(name).is_dir():
        found = _list_folder(name)
    elif _is_glob(name) and not Path(name).exists():
        matches = glob.glob(name, recursive=True)  # noqa: PTH207  (Path.glob takes no absolute pattern)
        found = [file for match in matches for file in _expand(match)]
    else:
        return [name]
    if not found:
        raise ReplaykitError(f"{name}: no transcripts found. Check the path.")
    return sorted(set(found))


def _is_glob(path: str) -> bool:
    return glob.escape(path) != path


def _may_hold_runs(name: str) -> bool:
    is_database = name.startswith("opencode") and name.endswith(".db")
    return is_database or (name.lower().endswith(_SUFFIXES) and not name.startswith("."))


def _list_folder(folder: str) -> list[str]:
    """List its logs. Broken links and locked folders stay in, so that reading them fails."""
    found: list[str] = []
    tree = os.walk(Path(folder), onerror=lambda error: found.append(error.filename))
    for parent, folders, names in tree:
        folders[:] = [name for name in folders if not name.startswith(".")]
        start = os.path.join(parent, "").removeprefix(f".{os.sep}")  # noqa: PTH118  (a `Path` is slow)
        paths = (start + name for name in names if _may_hold_runs(name))
        found += [path for path in paths if os.path.isfile(path) or not os.path.exists(path)]  # noqa: PTH110, PTH113  (these never raise)
    return found


def _expand_url(url: str) -> list[str]:
    try:
        system, path = remote_files().core.url_to_fs(url)
        if _is_glob(path):
            found = system.glob(path)
        elif system.isdir(path):
            found = [file for file in system.find(path) if _may_hold_runs(file.split("/")[-1])]
        else:
            return [url]
    except (OSError, ValueError, ImportError) as error:
        raise ReplaykitError(f"{url}: cannot be opened: {error}") from None
    return [system.unstrip_protocol(file) for file in found]


def chosen_runs(
    path: str | Path, choice: str | int | None, report: Report, usage_only: bool = False
) -> Iterator[Run]:
    """Yield every run of a file, or the one that `choice` names: a number from 1, or `last`."""
    wanted = check_choice(choice)
    runs = read_runs(path, report, usage_only)
    if wanted is None:
        yield from runs
        return
    last = deque[Run](maxlen=1)
    for run in runs:
        last.append(run)
        if run.index == wanted:
            break
    if not last:
        raise ReplaykitError(f"{path} holds no run that can be read.")
    if wanted not in ("last", last[0].index):
        raise ReplaykitError(f"{path} has no run {wanted}: it holds {last[0].index}.")
    yield last[0]


def check_choice(choice: str | int | None) -> str | int | None:
    if choice is None:
        return None
    text = str(choice).lower()
    if text != "last" and not (text.isdecimal() and int(text) > 0):
        raise ReplaykitError(f"--run takes a number from 1, or `last`, not {choice!r}.")
    return text if text == "last" else int(text)


class FileReader:
    """Yields a file's chosen runs without the calls that count elsewhere, and notes the rest."""

    def __init__(self, file: InputPath, choice: str | int | None, report: Report) -> None:
        self._file, self._choice, self._report = file, choice, report
        self.skipped: str | None = None
        self.held = HeldCalls({})
        self.copies = 0

    def __iter__(self) -> Iterator[Run]:
        file, found = self._file, False
        try:
            path = file.prefix + file.path
            for run in chosen_runs(path, self._choice, self._report, file.usage_only):
                found = True
                if kept := self._without_copies(identify_calls(run) if file.identifies else run):
                    yield kept
        except NotALogError as error:
            is_empty = isinstance(error, EmptyFileError)
            if file.named or (file.is_judged and _may_be_lost(file.path, is_empty=is_empty)):
                raise
            self.skipped = EMPTY if is_empty else UNKNOWN
        else:
            self.skipped = None if found else NO_RUN

    def _without_copies(self, run: Run) -> Run | None:
        """Leave out what another file or an earlier run holds. A run of copies alone is dropped."""
        outputs, copies = self.held.outputs, self._file.copies
        calls = [c for c in run.calls if c.identity not in copies and c.identity not in outputs]
        is_subagent = "agent" in run.labels and "session" in run.labels
        if known := {c.identity: c.usage for c in calls if c.identity}:
            outputs |= {key: (usage and usage.output_tokens) or 0 for key, usage in known.items()}
            ended = run.time_of(calls[-1])
            spans = (*self.held.spans, *(() if is_subagent else _session_span(run)))
            self.held = HeldCalls(outputs, ended.timestamp() if ended else 0, is_subagent, spans)
        if len(calls) == len(run.calls):
            return run
        if calls or not is_subagent:  # else its session has read it
            self.copies += len(run.calls) - len(calls)
        calls = [replace(call, seq=seq) for seq, call in enumerate(calls, 1)]
        return replace(run, calls=calls, lines={}) if calls else None


def _session_span(run: Run) -> Iterator[SessionSpan]:
    start, end = run.time_at(0), run.time_at((run.end and run.end.end_ms) or 0)
    if run.start.imported_from == "gemini-cli" and start and end and "session" in run.labels:
        # Only streamed output has totals, or else no counts at all.
        is_stream = all(c.is_share or not c.usage for c in run.calls if c.is_model_call)
        streamed = {
            call.identity: None if call.is_model_call else call.model
            for call in run.calls
            if call.identity and is_stream
        }
        models = list({call.model for call in run.calls})
        yield SessionSpan(
            run.labels["session"], start.timestamp(), end.timestamp(), models, streamed
        )


def _may_be_lost(path: str, *, is_empty: bool) -> bool:
    """Whether a file without runs may have been a recording. Agents leave such files about."""
    is_data = path.lower().endswith((".json", ".yaml", ".yml"))
    return (is_empty or not is_data) and not _AGENTS_FILE.search(path)


def single_run(path: str | Path, choice: str | int, report: Report) -> Run:
    files = find_files(path)
    if len(files) > 1:
        raise ReplaykitError(f"{path} holds {len(files)} files. Name one, such as {files[0].path}")
    return next(chosen_runs(files[0].path, choice, report))


def map_runs(work: Callable[[Run], T], choice: str | int | None, file: InputPath) -> FileResult[T]:
    """Apply `work` to a file's runs one at a time. A worker process does this for each file."""
    values: list[T] = []
    problems: list[Problem] = []
    error = None
    reader = FileReader(file, choice, problems.append)
    try:
        for run in reader:
            run.source = run.source.removeprefix(file.prefix)
            values.append(work(run))
    except ReplaykitError as cause:
        error = str(cause).removeprefix(file.prefix)
    problems = [each._replace(source=each.source.removeprefix(file.prefix)) for each in problems]
    return FileResult(values, problems, error, reader.skipped, reader.held, reader.copies)
