"""The `replaykit import` command."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Option

from replaykit.cli.options import Paths, RunChoice
from replaykit.errors import ReplaykitError


def command(
    paths: Paths,
    out: Annotated[
        Path, Option("--out", metavar="FILE", help="The transcript to add the runs to.")
    ],
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the file instead of adding to it.")
    ] = False,
    run: RunChoice = None,
) -> None:
    """Turn other tools' logs into a transcript, or pack an expanded one again."""
    from replaykit.api.settings import load_settings
    from replaykit.cli.converting import convert
    from replaykit.cli.output import warn
    from replaykit.dialects.redaction.runs import redact_runs
    from replaykit.formats.native import refresh_summaries
    from replaykit.transcript.config import listed
    from replaykit.transcript.records import Run
    from replaykit.transcript.writer import write_runs

    if str(out) == "-":
        raise ReplaykitError("import writes a file. To print: export --to expanded --out -")

    patterns = listed(load_settings().redact)

    def write(runs: Iterator[Run]) -> None:
        redacted = redact_runs(map(refresh_summaries, runs), patterns, os.environ, warn)
        write_runs(out, redacted, overwrite=overwrite)

    convert(paths, run, out, write, replacing=overwrite)
