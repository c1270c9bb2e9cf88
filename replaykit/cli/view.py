"""`replaykit view`"""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from replaykit.cli import options
from replaykit.errors import ReplaykitError

_LOG_SUFFIX = re.compile(r"(\.(jsonl|ndjson|json|har|ya?ml))?(\.(gz|zst))?$", re.IGNORECASE)


def command(
    paths: options.Paths,
    out: Annotated[
        Path | None,
        Option(
            "--out",
            "-o",
            metavar="FILE",
            help="Where to write the page. Default: the input's name with .html, in this folder.",
        ),
    ] = None,
    run: options.RunChoice = None,
    prices: options.PricesFile = None,
) -> None:
    """Write one HTML page that shows the runs, and opens offline."""
    from replaykit.api.viewing import experiment_html, runs_html, viewed
    from replaykit.bench.reporting import build_report
    from replaykit.bench.trials import read_results
    from replaykit.cli.bench_inputs import ExperimentInputs
    from replaykit.cli.inputs import Inputs
    from replaykit.cli.output import write_file
    from replaykit.pricing.prices import Prices

    out = out or _default_name(paths)
    if out.is_file() and any(Path(path).is_file() and out.samefile(path) for path in paths):
        raise ReplaykitError(f"--out {out} would replace an input. Name another file.")
    table = Prices.load(prices)
    inputs: Inputs | ExperimentInputs
    if any(Path(path).suffix.lower() == ".json" and read_results(path) for path in paths):
        inputs = ExperimentInputs(paths, run, prices, [])
        report = build_report(
            inputs.trials,
            planned_runs=inputs.planned_runs,
            settings=inputs.settings,
            environment=inputs.environment,
        )
        write_file(out, experiment_html(report, inputs.trials, table, run))
    else:
        inputs = Inputs(paths, run)
        write_file(out, runs_html(inputs.map(partial(viewed, table))))
    inputs.finish()


def _default_name(paths: Sequence[str]) -> Path:
    stem = _LOG_SUFFIX.sub("", Path(paths[0]).name, count=1)
    plain = len(paths) == 1 and stem.strip(".-") and not re.search(r"[*?\[]", stem)
    return Path(f"{stem if plain else 'runs'}.html")
