"""Writes runs in other formats, each file whole or not at all."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO

import msgspec

from replaykit.errors import ReplaykitError
from replaykit.formats.export import atif, har, otlp, table
from replaykit.pricing.prices import Prices
from replaykit.render.spreadsheet import to_csv
from replaykit.trace.builder import build_trace
from replaykit.trace.identity import identify_calls
from replaykit.trace.model import Trace
from replaykit.transcript.atomic import atomic_write
from replaykit.transcript.records import Run
from replaykit.transcript.values import dumps
from replaykit.transcript.writer import encode_run


def export_runs(runs: Iterable[Run], to: str, out: Path, prices: Prices) -> None:
    """Write the runs in the format `to`. `out` may be `-` for standard output."""
    if to in ("atif", "otlp"):  # so that `spend` knows the export for a copy
        runs = map(identify_calls, runs)
    traces = map(partial(build_trace, prices=prices), runs)
    if to == "atif":
        _write_atif(traces, out)
        return
    with _output(out) as file:
        if to == "expanded":
            file.writelines(line for run in runs for line in encode_run(run, expanded=True))
        elif to == "har":
            har.write(runs, file)
        else:
            writers = {"csv": _write_csv, "parquet": table.write_parquet, "otlp": otlp.write}
            writers[to](traces, file)


def _write_csv(traces: Iterable[Trace], file: IO[bytes]) -> None:
    columns = list(table.COLUMNS)
    header = to_csv(columns, [])
    file.write(header.encode())
    for trace in traces:
        file.write(to_csv(columns, table.rows(trace)).removeprefix(header).encode())


def _write_atif(traces: Iterator[Trace], out: Path) -> None:
    """Write ATIF. A document holds one run, so several need a folder or JSON Lines."""
    trajectories = (dumps(atif.trajectory(trace)) for trace in traces)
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


def _output(path: Path) -> AbstractContextManager[IO[bytes]]:
    return nullcontext(sys.stdout.buffer) if str(path) == "-" else atomic_write(path)
