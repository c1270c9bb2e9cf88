"""What `import` and `export` share: the runs to convert, and the last word."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from replaykit.cli.inputs import Inputs
from replaykit.cli.output import say
from replaykit.errors import ReplaykitError
from replaykit.render.text import plural
from replaykit.transcript.records import Run


def convert(
    paths: Sequence[str],
    choice: str | None,
    out: Path,
    write: Callable[[Iterator[Run]], object],
    keep: Callable[[Run], bool] = lambda run: True,
) -> None:
    """Hand `write` the runs one at a time. With none to write, `out` is left as it was."""
    target = out.resolve()
    if any(path != "-" and Path(path).resolve() == target and out.is_file() for path in paths):
        raise ReplaykitError(f"{out} is being read. Choose another --out.")
    inputs = Inputs(paths, choice)
    inputs.files = [f for f in inputs.files if f.named or Path(f.path).resolve() != target]
    runs = filter(keep, inputs.runs())
    first = next(runs, None)
    if first is None:
        inputs.finish()
        raise ReplaykitError(f"there is no run to write, so {out} was not written.")
    sizes: list[int] = []

    def counted(run: Run) -> Run:
        sizes.append(len(run.calls))
        return run

    write(map(counted, chain([first], runs)))
    say(f"Wrote {plural(len(sizes), 'run')} with {plural(sum(sizes), 'call')} to {out}")
    inputs.finish()
