"""`replaykit bench`: run experiments and report on them."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from replaykit.cli.options import (
    CsvFile,
    HtmlFile,
    Jobs,
    Json,
    MarkdownFile,
    MaxCalls,
    Paths,
    PricesFile,
    RunChoice,
    Scheduler,
    StopOnLoop,
)
from replaykit.cli.view import NoImages
from replaykit.errors import ReplaykitError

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
Baseline = Annotated[
    str | None, Option(metavar="ARM", help="Compare with this arm. By default, the first.")
]


@app.command()
def run(
    suite: SuiteName,
    tasks: Tasks = None,
    arms: Annotated[
        list[str] | None,
        Option("--arm", "--mode", metavar="NAME", help="Only this arm. Takes globs and commas."),
    ] = None,
    agent: Annotated[
        str | None, Option(metavar="CMD", help="Add your own agent, as the arm `agent`.")
    ] = None,
    repeats: Annotated[
        int | None, Option(min=1, metavar="N", help="Independent runs of each task by each arm.")
    ] = None,
    iterations: Annotated[
        int | None, Option(min=1, metavar="N", help="Passes over the tasks within one repeat.")
    ] = None,
    state: Annotated[
        Path | None,
        Option(
            exists=True,
            file_okay=False,
            metavar="DIR",
            help="Start the arms that keep state from a copy of this folder.",
        ),
    ] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="The agent's model.")] = None,
    user_model: Annotated[
        str | None, Option(metavar="NAME", help="The model that plays the user.")
    ] = None,
    upstreams: Annotated[
        list[str] | None,
        Option("--upstream", metavar="[NAME=]URL", help="Where calls go, as for `record`."),
    ] = None,
    dry: Annotated[
        bool, Option("--dry", help="Answer from the scripted stand-in, to test the setup.")
    ] = False,
    replay: Annotated[
        Path | None, Option(metavar="DIR", help="Answer from an earlier run's transcripts.")
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Continue a run that was stopped, and retry its errors.")
    ] = False,
    allow_changes: Annotated[
        bool, Option("--allow-changes", help="Resume even though the suite or the agent changed.")
    ] = False,
    jobs: Annotated[int, Option(min=1, max=256, metavar="N", help="Runs at a time.")] = 1,
    max_cost: Annotated[
        float | None, Option(metavar="USD", help="Stop when the experiment has cost this much.")
    ] = None,
    max_calls: MaxCalls = None,
    stop_on_loop: StopOnLoop = False,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="By default, results-<time>.json.")
    ] = None,
    transcripts_dir: Annotated[
        Path | None, Option(metavar="DIR", help="By default, --out without its .json.")
    ] = None,
    verbose: Annotated[
        bool, Option("--verbose", "-v", help="Say why runs fail, and show the agent's stderr.")
    ] = False,
    prices: PricesFile = None,
    as_json: Json = False,
) -> None:
    """Run every task with every arm, record it all, and report."""
    from replaykit.api.settings import load_settings
    from replaykit.bench import loading
    from replaykit.bench.outputs import choose_outputs
    from replaykit.bench.plan import ExperimentOptions, recorded_extent
    from replaykit.bench.revisions import recorded_revision
    from replaykit.cli.bench_run import run_experiment
    from replaykit.transcript.config import listed
    from replaykit.transcript.records import STAND_IN

    live_only = {
        "--dry": dry,
        "--resume": resume,
        "--upstream": upstreams,
        "--transcripts-dir": transcripts_dir,
    }
    if replay and (flags := [flag for flag, given in live_only.items() if given]):
        raise ReplaykitError(f"--replay calls no model and records nothing. Leave out {flags[0]}.")
    if allow_changes and not resume:
        raise ReplaykitError("--allow-changes is for --resume. Add that, or leave it out.")
    if upstreams == [STAND_IN]:
        dry, upstreams = True, None
    if max_cost is not None and not max_cost > 0:
        raise ReplaykitError("--max-cost must be above 0. To spend nothing, use --dry.")
    settings, loaded = load_settings(), loading.load_suite(suite)
    if replay or resume:
        earlier = ExperimentOptions([], [], out=out, transcripts_dir=transcripts_dir, resume=True)
        loaded = recorded_revision(
            loaded, replay or choose_outputs(loaded.name, earlier).transcripts
        )
    if agent is not None:
        loaded = loading.with_agent(loaded, agent)
    extent = recorded_extent(replay) if replay else (loaded.repeats, loaded.iterations)
    options = ExperimentOptions(
        tasks=loading.select_tasks(loaded, tasks or []),
        arms=loading.select_arms(loaded, arms or []),
        repeats=repeats or extent[0],
        iterations=iterations or extent[1],
        model=model or loaded.model,
        user_model=user_model or loaded.user_model,
        upstreams=upstreams or [],
        dry=dry,
        state=state,
        jobs=jobs,
        max_cost=max_cost or settings.max_cost,
        max_calls=settings.max_calls if max_calls is None else max_calls,
        stop_on_loop=stop_on_loop or settings.stop_on_loop,
        redact=listed(settings.redact),
        out=out,
        transcripts_dir=transcripts_dir,
        replay=replay,
        resume=resume,
        allow_changes=allow_changes,
    )
    if state and not any(loaded.arms[arm].keep_state for arm in options.arms):
        raise ReplaykitError("--state is for arms that set `keep_state`, and none of these does.")
    raise Exit(run_experiment(loaded, options, prices, verbose=verbose, as_json=as_json))


@app.command()
def report(
    paths: Paths,
    baseline: Baseline = None,
    models: Annotated[
        list[str] | None,
        Option("--model", metavar="NAME", help="Also estimate the cost on this model."),
    ] = None,
    choice: RunChoice = None,
    prices: PricesFile = None,
    md: MarkdownFile = None,
    csv: CsvFile = None,
    html: HtmlFile = None,
    as_json: Json = False,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
    no_images: NoImages = False,
) -> None:
    """Report on results files, or on any transcripts labelled with task and arm."""
    from replaykit.cli import output
    from replaykit.cli.bench_inputs import ExperimentInputs
    from replaykit.render.experiment import experiment_blocks, experiment_csv

    found = ExperimentInputs(paths, choice, prices, models or [], jobs=jobs, scheduler=scheduler)
    built = found.report(baseline)
    output.report(built, experiment_blocks(built), as_json=as_json, md=md)
    if csv:
        output.write_file(csv, experiment_csv(built))
    if html:
        from replaykit.api.viewing import page_of_experiment
        from replaykit.render.html.images import Images
        from replaykit.render.html.page import page_html

        images = Images(wanted=not no_images)
        page = page_of_experiment(built, found.trials, found.prices, images, choice)
        output.write_file(html, page_html(page, images))
    if found.unreadable:
        raise Exit(2)
    if built.breaks_a_tool_call_check:
        raise Exit(1)


@app.command("list")
def list_suites(as_json: Json = False) -> None:
    """List the built-in suites."""
    from replaykit.bench.loading import listed_suites
    from replaykit.cli import output
    from replaykit.render.suites import suite_list_blocks

    suites = list(listed_suites())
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
    output.report(document, suite_list_blocks(suites), as_json=as_json, md=None)


@app.command()
def verify(suite: SuiteName, tasks: Tasks = None, as_json: Json = False) -> None:
    """Prove that a suite's checks can pass and can fail. No model is called."""
    from replaykit.bench.loading import load_suite, select_tasks
    from replaykit.bench.verify import verify_suite
    from replaykit.cli import output
    from replaykit.render.suites import verification_blocks

    loaded = load_suite(suite)
    verification = verify_suite(loaded, select_tasks(loaded, tasks or []))
    output.report(verification, verification_blocks(verification), as_json=as_json, md=None)
    if not verification.ok:
        raise Exit(1)
