"""`replaykit analyze`"""

from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Option

from replaykit.cli import options
from replaykit.errors import ReplaykitError

if TYPE_CHECKING:
    from replaykit.analysis.loops import DetectorSettings
    from replaykit.analysis.summary import RunSummary
    from replaykit.pricing.prices import Prices
    from replaykit.transcript.records import Run


def command(
    paths: options.Paths,
    run: options.RunChoice = None,
    calls: Annotated[bool, Option("--calls", help="Show every call of every run.")] = False,
    detector: Annotated[
        list[str] | None,
        Option(
            "--detector",
            metavar="NAME|FILE",
            help="Loop settings to use. Give two to list the runs whose verdict changes.",
        ),
    ] = None,
    prices: options.PricesFile = None,
    as_json: options.Json = False,
    md: options.MarkdownFile = None,
    csv: options.CsvFile = None,
    jobs: options.Jobs = 1,
    scheduler: options.Scheduler = None,
) -> None:
    """Show calls, tokens, cost, cache misses, tools and loops."""
    from replaykit.analysis.loops import load_detector
    from replaykit.analysis.loops.comparison import compare_detectors
    from replaykit.analysis.summary import add_up
    from replaykit.cli.inputs import Inputs
    from replaykit.cli.output import report, write_file
    from replaykit.pricing.prices import Prices
    from replaykit.render.loops import comparison_blocks
    from replaykit.render.summary import analysis_blocks, analysis_csv

    names = detector or []
    if len(names) > 2 or (len(names) == 2 and csv):
        raise ReplaykitError("--detector compares at most two settings, and then without --csv.")
    settings = [*map(load_detector, names)] or [load_detector()]
    work = partial(_summaries, Prices.load(prices), settings)
    inputs = Inputs(paths, run, jobs=jobs, scheduler=scheduler)
    first, *second = zip(*inputs.map(work), strict=True)
    if second:
        comparison = compare_detectors(names[0], first, names[1], second[0])
        report(comparison, comparison_blocks(comparison), as_json=as_json, md=md)
    else:
        analysis = add_up(first)
        blocks = analysis_blocks(analysis, every_call=calls) if md or not as_json else []
        report(analysis, blocks, as_json=as_json, md=md)
        if csv:
            write_file(csv, analysis_csv(analysis))
    inputs.finish()


def _summaries(
    prices: "Prices", detectors: "list[DetectorSettings]", run: "Run"
) -> "list[RunSummary]":
    from replaykit.analysis.summary import summarize_run

    return [summarize_run(run, prices, detector) for detector in detectors]
