"""The `replaykit record` command."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from replaykit.cli import options
from replaykit.errors import ReplaykitError


def command(
    agent: options.Command = None,
    out: Annotated[
        Path, Option("--out", "-o", metavar="FILE", help="The transcript that gains this run.")
    ] = Path("transcript.jsonl"),
    overwrite: options.Overwrite = False,
    upstream: options.Upstreams = None,
    intercept: Annotated[
        list[str] | None,
        Option(
            "--intercept",
            metavar="HOST[:PORT]",
            help="Also record what the agent sends to this host under its real URL, by HTTPS or"
            " HTTP. Takes globs; `providers` is every known model host.",
        ),
    ] = None,
    port: options.Port = None,
    host: options.Host = "127.0.0.1",
    label: Annotated[
        list[str] | None, Option("--label", metavar="K=V", help="Tag the run, such as arm=new.")
    ] = None,
    split_by: Annotated[
        str | None,
        Option(metavar="HEADER", help="Make a run for each value of this request header."),
    ] = None,
    redact: options.Redact = None,
    max_cost: options.MaxCost = None,
    max_calls: options.MaxCalls = None,
    stop_on_loop: options.StopOnLoop = False,
    inject: options.Inject = None,
    view: Annotated[
        bool, Option("--view", help="Serve the run's page on loopback, and keep it current.")
    ] = False,
    prices: options.PricesFile = None,
    quiet: options.Quiet = False,
) -> None:
    """Record an agent's model calls through a local proxy.

    Without a command, serve until interrupted.
    """
    from replaykit.api.guards import injections, run_limits
    from replaykit.api.network import network_rules
    from replaykit.api.recording_view import recording_view
    from replaykit.api.settings import load_settings
    from replaykit.cli.call_log import CallLog
    from replaykit.cli.live import check_command, log_line, report_error, report_warning, serve
    from replaykit.cli.output import error, warn
    from replaykit.cli.replay_outcome import report_guards
    from replaykit.pricing.prices import Prices
    from replaykit.proxy.intercept.firewall import NOTHING_INTERCEPTED
    from replaykit.proxy.routes import NO_CALLS_ADVICE
    from replaykit.proxy.session import Recording, open_proxy
    from replaykit.render.document import spans
    from replaykit.render.text import plural
    from replaykit.transcript.config import listed

    check_command(agent)
    log = CallLog(quiet=quiet)
    settings, table = load_settings(), Prices.load(prices)
    recording = Recording(
        path=out,
        overwrite=overwrite,
        labels=dict(map(_parse_label, label or ())),
        split_by=split_by or settings.split_by,
        command=agent,
        prices=table,
        limits=run_limits(settings, table, max_cost, max_calls, stop_on_loop or None),
        on_call=log,
    )
    with (
        ExitStack() as after_recording,
        open_proxy(
            record=recording,
            inject=injections(settings, inject),
            upstreams=upstream or (),
            network=network_rules(settings, intercept=intercept, goes_live=True),
            redact=listed(settings.redact, redact),
            host=host,
            port=port or 0,
            on_error=report_error,
            on_warning=report_warning,
        ) as session,
    ):
        if session.recorder and (view or settings.view):
            after_recording.enter_context(recording_view(session.recorder.file, prices, log_line))
        status = session.end.exit_code = serve(session, agent, host)
    assert session.recorder
    file, lost = session.recorder.file, session.recorder.lost
    written = file.failed_path or out
    if lost:
        error(f"{written} is incomplete: {plural(lost, 'line')} could not be written.")
        raise Exit(status or 1)
    if not (log.live.calls or log.live.executions):
        crashed = f"the agent exited with {status}; see its own output first. " * bool(status)
        intercepting = session.forward and session.forward.firewall.intercepted
        warn(crashed + (NOTHING_INTERCEPTED if intercepting else NO_CALLS_ADVICE))
    else:
        failed = f" ({log.live.failed:,} failed)" if log.live.failed else ""
        usage = log.live.describe_usage() if log.live.calls else "no model call came through"
        log_line([f"recorded {log.live}{failed} in {written}; ", *spans(usage)])
    if session.forward and (unread := session.forward.firewall.describe_tunnelled()):
        warn(unread)
    if log.live.calls > log.live.failed:
        log_line(options.next_step("analyze", written, prices=prices))
    passed = report_guards(session)
    raise Exit(1 if session.stopped else status or int(not passed))


def _parse_label(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ReplaykitError(f"--label takes NAME=VALUE, such as task=cancel, not {text!r}.")
    return name, value
