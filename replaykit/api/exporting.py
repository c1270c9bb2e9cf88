"""Joins analysis to the exporters, and writes their files whole or not at all."""

import secrets
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO

import msgspec
from msgspec.structs import replace

from replaykit.analysis.billing import charges_of
from replaykit.analysis.threads import Step, steps_of
from replaykit.analysis.tool_uses import tool_uses
from replaykit.errors import ReplaykitError
from replaykit.formats.export import atif, har, otlp, table
from replaykit.formats.export.story import Action, Story, Turn
from replaykit.pricing.prices import Prices
from replaykit.render.spreadsheet import to_csv
from replaykit.transcript.records import Message, Run
from replaykit.transcript.values import dumps, strict
from replaykit.transcript.writer import encode_run

_Writer = Callable[[Iterable[Story], IO[bytes]], None]


def export_runs(runs: Iterable[Run], to: str, out: Path, prices: Prices) -> None:
    """`out` may be `-` for standard output."""
    stories = map(partial(story_of, prices=prices), runs)
    if to == "atif":
        _write_atif(stories, out)
        return
    with _output(out) as file:
        if to == "expanded":
            file.writelines(line for run in runs for line in encode_run(run, expanded=True))
        elif to == "har":
            har.write(runs, file)
        else:
            _WRITERS[to](stories, file)


def story_of(run: Run, prices: Prices) -> Story:
    steps = steps_of(run)
    actions: dict[Step, list[Action]] = defaultdict(list)
    for use in tool_uses(run, steps):
        made_up = f"call_{use.step.call.seq}_{len(actions[use.step]) + 1}"
        actions[use.step].append(Action(use.call, use.call.id or made_up, use.result))
    turns = {
        seq: Turn(c.call, c.usage, c.cost_usd) for seq, c in charges_of(run, steps, prices).items()
    }
    for step in steps:
        turns[step.call.seq] = turns[step.call.seq]._replace(
            conversation=step.conversation,
            new_messages=(*_system_prompt(step), *step.new_messages),
            actions=tuple(actions[step]),
        )
    for call in run.calls:
        if call.actor is not None:
            reported = call.cost_source == "reported"
            cost = call.cost_usd if reported else prices.cost(call, run.time_of(call))
            turns[call.seq] = Turn(call, call.usage, cost)
    return Story(run, [turns[seq] for seq in sorted(turns)])


def _system_prompt(step: Step) -> Iterator[Message]:
    if step.parent is None and step.prompt and step.dialect:
        for _, part in step.prompt.system:
            yield replace(strict(step.dialect.message(part)), role="system")


def _write_csv(stories: Iterable[Story], file: IO[bytes]) -> None:
    columns = list(table.COLUMNS)
    header = to_csv(columns, [])
    file.write(header.encode())
    for story in stories:
        file.write(to_csv(columns, table.rows(story)).removeprefix(header).encode())


_WRITERS: dict[str, _Writer] = {
    "csv": _write_csv,
    "parquet": table.write_parquet,
    "otlp": otlp.write,
}


def _write_atif(stories: Iterator[Story], out: Path) -> None:
    """ATIF holds one run in a document, so several need a folder or JSON Lines."""
    trajectories = (dumps(atif.trajectory(story)) for story in stories)
    if out.suffix.lower() == ".jsonl" or str(out) == "-":
        with _output(out) as file:
            file.writelines(trajectory + b"\n" for trajectory in trajectories)
        return
    first = list(islice(trajectories, 2))
    one_file = not out.is_dir() and bool(out.suffix or out.exists())
    if one_file and len(first) > 1:
        raise ReplaykitError(
            f"an ATIF file holds one run, and there are more. Give a folder"
            f" (--out {out.parent / out.stem}), a .jsonl file for a run on each line, or one file"
            " with --run N."
        )
    for number, trajectory in enumerate(chain(first, trajectories), 1):
        with _output(out if one_file else out / f"{number:04}.trajectory.json") as file:
            file.write(msgspec.json.format(trajectory) + b"\n")


@contextmanager
def _output(path: Path) -> Iterator[IO[bytes]]:
    if str(path) == "-":
        yield sys.stdout.buffer
        return
    try:
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            with path.open("wb") as file:
                yield file
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{secrets.token_hex(4)}.partial")
        try:
            with draft.open("wb") as file:
                if target.exists():
                    shutil.copymode(target, draft)  # a private file stays private
                yield file
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ReplaykitError(f"cannot write {path}: {error.strerror}") from None
