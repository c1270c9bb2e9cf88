"""The `replaykit rerun` command."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from replaykit.cli import options
from replaykit.errors import ReplaykitError

if TYPE_CHECKING:
    from replaykit.load.rerun.plan import RerunPlan


def command(
    file: Annotated[str, Argument(metavar="FILE", help="A transcript that kept its requests.")],
    out: Annotated[
        Path,
        Option("--out", "-o", metavar="NEW", help="Gains each answer. Give it again to resume."),
    ],
    what_if: options.WhatIf = None,
    model: Annotated[
        str | None, Option("--model", metavar="NAME", help="Default: the recorded one.")
    ] = None,
    upstream: Annotated[
        str | None,
        Option(
            "--upstream", metavar="URL", help="Speaks the same API. Default: the recorded host."
        ),
    ] = None,
    key_env: Annotated[
        str | None,
        Option(
            "--key-env", metavar="NAME", help="The key's variable. Default: the provider's own."
        ),
    ] = None,
    sample: Annotated[
        int | None, Option("--sample", min=1, metavar="N", help="Send only N calls, at random.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show the expected cost, and send nothing.")
    ] = False,
    max_cost: options.MaxCost = None,
    max_calls: options.MaxCalls = None,
    stop_on_loop: options.StopOnLoop = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Start NEW afresh.")] = False,
    run: options.RunChoice = None,
    prices: options.PricesFile = None,
    as_json: options.Json = False,
    md: options.MarkdownFile = None,
) -> None:
    """Send the recorded requests again, changed or to another model, and compare the answers."""
    from msgspec.structs import replace

    from replaykit.analysis.what_if.changes import WhatIf
    from replaykit.api.guards import run_limits
    from replaykit.api.settings import load_settings
    from replaykit.cli.inputs import read_one_run
    from replaykit.cli.output import eprint, error, report, warn, write_file
    from replaykit.cli.progress import with_progress
    from replaykit.load.rerun.output import RerunFile, earlier_output
    from replaykit.load.rerun.plan import RerunPlan
    from replaykit.load.rerun.report import rerun_report
    from replaykit.load.rerun.sender import Sender
    from replaykit.load.rerun.upstreams import destination
    from replaykit.pricing.prices import Prices
    from replaykit.render.markdown import to_markdown
    from replaykit.render.rerun import rerun_blocks
    from replaykit.trace.builder import build_trace
    from replaykit.transcript.config import listed

    changes, settings, table = WhatIf.parse(what_if or ()), load_settings(), Prices.load(prices)
    limits = run_limits(settings, table, max_cost, max_calls, stop_on_loop or None)
    recorded = read_one_run(file, run)
    if out.resolve() == Path(recorded.source).resolve():
        raise ReplaykitError("--out names the recording itself. Choose another file.")
    if str(out) == "-":
        raise ReplaykitError("--out must be a file, so that a rerun can be resumed.")
    choose = partial(
        destination,
        upstream=upstream,
        model=model,
        key_variable=key_env,
        prices=table,
        environment=os.environ,
    )
    plan = RerunPlan(build_trace(recorded, table), changes, model, sample, choose)
    earlier = earlier_output(out, plan.labels, overwrite=overwrite)
    wanted = plan.chosen - {call.rerun_of or 0 for call in earlier.calls}
    _announce(plan, wanted, len(earlier.calls))
    if dry_run:
        return
    for call in earlier.calls:
        if limits and limits.budget:
            limits.budget.charge(call)
    output = RerunFile(out, earlier)
    sender = Sender(plan, output, warn)
    try:
        requests = with_progress(plan.requests(wanted), len(wanted), "Calls")
        sender.send_all(requests, limits, listed(settings.redact))
    except KeyboardInterrupt:
        sender.stopped = "it was interrupted"
    result = rerun_report(plan, output.run, sender.failures, sender.stopped)
    output.close({decision.call for decision in result.changed}, sender.stopped)
    if md:
        write_file(md, to_markdown(rerun_blocks(result)))
    # The error below names the failure that stopped it.
    others = {n: why for n, why in result.failures.items() if why not in (result.stopped or "")}
    report(result, rerun_blocks(replace(result, failures=others)), as_json=as_json, md=None)
    if result.unanswered_calls:
        cause = f"stopped, since {sender.stopped.rstrip('.')}. " if sender.stopped else ""
        left = f"{result.unanswered_calls:,} of {len(plan.chosen):,} calls have no answer."
        error(f"{cause}{left} Give the same --out again to send only those.")
        raise Exit(1)
    eprint(options.next_step("diff", file, out, prices=prices))


def _announce(plan: "RerunPlan", wanted: set[int], answered: int) -> None:
    from replaykit.cli.output import eprint, warn
    from replaykit.render.text import count, plural, usd

    if answered:
        eprint(f"Resuming after {plural(answered, 'answered call')}.")
    if not wanted:
        return
    expected = plan.expected(wanted)
    cost = usd(None if expected.unpriced_calls else expected.cost_usd, estimated=True)
    tokens = count(expected.usage.input_tokens, estimated=True)
    eprint(
        f"{plural(len(wanted), 'call')} to {', '.join(plan.hosts)}: {tokens} input tokens."
        f" Expected cost: {cost}."
    )
    if any(call.record.request and call.record.request.redactions for call in plan.calls.values()):
        warn("some requests hold [REDACTED] in place of a secret, and the model will see that.")
