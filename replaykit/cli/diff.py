"""`replaykit diff`"""

import os
import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from replaykit.cli.options import Json, MarkdownFile, PricesFile, RunChoice
from replaykit.errors import ReplaykitError

if TYPE_CHECKING:
    from replaykit.analysis.diff.report import FolderDiff
    from replaykit.pricing.prices import Prices
    from replaykit.transcript.records import Run


def command(
    a: Annotated[str, Argument(metavar="A", help="A transcript, or a folder of them.")],
    b: Annotated[str | None, Argument(metavar="B", help="What to compare it with.")] = None,
    run: RunChoice = None,
    exit_code: Annotated[
        bool, Option("--exit-code", help="Exit with 1 if there is any difference.")
    ] = False,
    text: Annotated[
        bool, Option("--text", help="Print A alone, without ids and times, for git's textconv.")
    ] = False,
    as_json: Json = False,
    md: MarkdownFile = None,
    prices: PricesFile = None,
) -> None:
    """Compare two runs, or two folders of them."""
    if text:
        if b or exit_code or as_json or md:
            raise ReplaykitError("--text prints one transcript: replaykit diff --text FILE")
        _print_text(a, run)
        return
    if b is None:
        raise ReplaykitError("diff needs two transcripts or two folders: replaykit diff A B")
    if a == b == "-":
        raise ReplaykitError("only one of A and B can be standard input.")

    from replaykit.analysis.diff.runs import diff_runs
    from replaykit.api.folders import is_folder
    from replaykit.api.sources import check_choice
    from replaykit.cli.output import report
    from replaykit.pricing.prices import Prices
    from replaykit.render.diff import diff_blocks, folder_blocks

    check_choice(run)
    table = Prices.load(prices)
    if is_folder(a) and is_folder(b):
        folders, unreadable = _diff_folders(a, b, run, table)
        report(folders, folder_blocks(folders), as_json=as_json, md=md)
        raise Exit(2 if unreadable else int(exit_code and folders.differs))
    diff = diff_runs(_run(a, b, run), _run(b, a, run), table)
    report(diff, diff_blocks(diff), as_json=as_json, md=md)
    raise Exit(int(exit_code and diff.differs))


def _run(path: str, other: str, choice: str | None) -> "Run":
    from replaykit.api.folders import files_by_name, is_folder, namesake
    from replaykit.cli.inputs import one_run
    from replaykit.transcript.records import FORMAT, Run, RunStart

    if path in ("/dev/null", os.devnull):  # how git names the other side of a new or deleted file
        return Run(RunStart(FORMAT, ""), [], source=path)
    if is_folder(path):
        files = files_by_name(path)
        if name := namesake(other, files):
            path = files[name]
    return one_run(path, choice)


def _diff_folders(a: str, b: str, choice: str | None, prices: "Prices") -> tuple["FolderDiff", int]:
    from replaykit.analysis.diff.report import NamedDiff
    from replaykit.analysis.diff.runs import diff_runs, roll_up
    from replaykit.api.folders import files_by_name
    from replaykit.cli.inputs import one_run
    from replaykit.cli.output import error, say
    from replaykit.render.document import Span

    files_a, files_b = files_by_name(a), files_by_name(b)
    pairs, unreadable = [], 0
    for name in sorted(files_a.keys() & files_b.keys()):
        try:
            run_a, run_b = (one_run(files[name], choice or "last") for files in (files_a, files_b))
        except ReplaykitError as cause:
            error(cause)
            unreadable += 1
        else:
            pairs.append(NamedDiff(name, diff_runs(run_a, run_b, prices)))
    if choice is None and any(max(p.diff.a.index, p.diff.b.index) > 1 for p in pairs):
        say(Span("Some files hold several runs; taking the last. --run N picks another.", "dim"))
    only_a, only_b = sorted(files_a.keys() - files_b), sorted(files_b.keys() - files_a)
    return roll_up((a, b), pairs, only_a, only_b), unreadable


def _print_text(path: str, choice: str | None) -> None:
    from replaykit.analysis.diff.outline import outline
    from replaykit.cli.inputs import Inputs
    from replaykit.render.outline import outline_text

    inputs = Inputs([path], choice)
    for run in inputs.runs():
        sys.stdout.buffer.write(outline_text(outline(run)).encode())
    sys.stdout.buffer.flush()
    inputs.finish()
