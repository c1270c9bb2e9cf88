"""`replaykit redact`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from replaykit.cli import options
from replaykit.errors import Problem, ReplaykitError

if TYPE_CHECKING:
    from replaykit.transcript.records import Run


def command(
    file: Annotated[str, Argument(metavar="FILE", help="The transcript.")],
    redact: options.Redact = None,
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="FILE", help="Write here, and leave FILE as it is."),
    ] = None,
) -> None:
    """Blank credentials, and text of your choice, in an existing transcript."""
    import os
    from collections.abc import Iterator

    from replaykit.api.redacting import redact_run
    from replaykit.api.settings import listed, load_settings
    from replaykit.cli.inputs import warn_of
    from replaykit.cli.output import say
    from replaykit.formats import read_runs
    from replaykit.render.text import plural
    from replaykit.transcript.redaction import Redactor
    from replaykit.transcript.writer import write_runs

    if out is None and not Path(file).is_file():
        raise ReplaykitError(f"{file}: no such file. Check the path, or name a result with --out.")
    redactor = Redactor(listed(load_settings().redact, redact))
    redactor.learn_environment(os.environ)
    problems: list[Problem] = []
    changed = 0

    def cleaned() -> Iterator["Run"]:
        nonlocal changed
        for run in read_runs(file, problems.append):
            if out is None and run.start.imported_from and not run.lines:
                raise ReplaykitError(f"{file} is another tool's log. Name a transcript with --out.")
            clean = redact_run(run, redactor)
            changed += _changed_lines(run, clean)
            yield clean
        warn_of(problems)
        if problems and out is None:
            raise ReplaykitError(
                f"{file} is unchanged: rewriting it would lose the lines above. Mend them, or"
                " write the rest elsewhere with --out."
            )

    write_runs(out or file, cleaned(), overwrite=True)
    say(f"Blanked text in {plural(changed, 'line')}; wrote {out or file}")
    if changed:
        say("A key that was ever committed or shared is still exposed: revoke it.")


def _changed_lines(before: "Run", after: "Run") -> int:
    from replaykit.transcript.writer import encode_run

    return sum(a != b for a, b in zip(encode_run(before), encode_run(after), strict=True))
