"""`replaykit bench`: run experiments and report on them."""

from typing import Annotated

from typer import Argument, Exit, Option, Typer

from replaykit.cli.options import Json

app = Typer(
    help="Compare variants of an agent on a suite of tasks.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

SuiteName = Annotated[
    str, Argument(metavar="SUITE", help="A suite file or folder, or a name from `bench list`.")
]
Tasks = Annotated[
    list[str] | None,
    Option("--task", metavar="NAME", help="Only this task or group. Takes globs and commas."),
]


@app.command("list")
def list_suites(as_json: Json = False) -> None:
    """List the built-in suites."""
    from replaykit.bench.loading import builtin_suites, load_suite
    from replaykit.cli.output import report
    from replaykit.render.experiment import suite_list_blocks

    suites = [load_suite(file) for file in builtin_suites().values()]
    listing = [
        {
            "name": suite.name,
            "description": suite.description,
            "folder": suite.folder,
            "tasks": list(suite.tasks),
            "arms": list(suite.arms),
        }
        for suite in suites
    ]
    document = {"schema_version": 1, "suites": listing}
    report(document, suite_list_blocks(suites), as_json=as_json, md=None)


@app.command()
def verify(suite: SuiteName, tasks: Tasks = None, as_json: Json = False) -> None:
    """Prove that a suite's checks can pass and can fail. No model is called."""
    from replaykit.bench import verify as verifying
    from replaykit.bench.loading import chosen_tasks, load_suite
    from replaykit.cli.output import report
    from replaykit.render.experiment import verification_blocks

    loaded = load_suite(suite)
    verification = verifying.verify(loaded, chosen_tasks(loaded, tasks or []))
    report(verification, verification_blocks(verification), as_json=as_json, md=None)
    if not verification.ok:
        raise Exit(1)
