"""Puts a proxy together for recording, for replaying, or for a fork, which does both."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from msgspec import structs

from replaykit.dialects.redaction.runs import redact_start
from replaykit.pricing.prices import Prices
from replaykit.proxy.exchange import Addon, chain
from replaykit.proxy.file_warnings import warn_not_replaced, warn_of_leaks
from replaykit.proxy.forward import Forwarder
from replaykit.proxy.injection import Injection, Injector
from replaykit.proxy.intercept.firewall import Firewall, NetworkRules
from replaykit.proxy.intercept.forward_port import ForwardPort
from replaykit.proxy.intercept.forward_proxy import ForwardProxy, PastStandIn
from replaykit.proxy.intercept.logins import Logins, TokenFilter
from replaykit.proxy.limits import LimitGuard, RunLimits
from replaykit.proxy.links import Links
from replaykit.proxy.listener import bind, root_url, serving
from replaykit.proxy.matching import Matcher, MatchRules, rules_for
from replaykit.proxy.matching.folders import current_folders
from replaykit.proxy.mismatch import Mismatch
from replaykit.proxy.pending_call import redaction_threads
from replaykit.proxy.playback import Playback
from replaykit.proxy.providers import CONFLICTING_VARIABLES, dummy_keys
from replaykit.proxy.recorder import Recorder
from replaykit.proxy.replayer import Replayer
from replaykit.proxy.router import Router
from replaykit.proxy.routes import Routes, is_loopback
from replaykit.proxy.server import Handler
from replaykit.proxy.shared_port import SharedEntry, SharedPort
from replaykit.proxy.split_recorder import SplitRecorder, check_header_name
from replaykit.proxy.stand_in import StandIn
from replaykit.proxy.tools.addons import AlwaysRun, ToolEntry, ToolRunner
from replaykit.proxy.tools.attribution import Attribution
from replaykit.proxy.tools.discovery import announce
from replaykit.proxy.tools.secrets import ToolSecrets
from replaykit.proxy.user_network import outside_environment
from replaykit.proxy.websocket import WebSockets
from replaykit.transcript.records import EVERY_ROUTE, FORMAT, STAND_IN, Call, Run, RunEnd, RunStart
from replaykit.transcript.redaction.redactor import Redactor
from replaykit.transcript.values import to_json_safe
from replaykit.transcript.writer import TranscriptFile, new_run_id
from replaykit.version import VERSION

STAND_IN_URL = "http://stand-in.invalid"


@dataclass(frozen=True, kw_only=True)
class Recording:
    """Where a run is written, and what its first line says."""

    path: str | Path
    overwrite: bool = False
    labels: Mapping[str, str] = field(default_factory=dict)
    command: Sequence[str] | None = None
    prices: Prices | None = None
    limits: RunLimits | None = None
    split_by: str | None = None  # a request header, each of whose values gets a run
    on_call: Callable[[Call], object] | None = None  # on the proxy's thread


@dataclass(frozen=True, kw_only=True)
class Replaying:
    """The run that answers, and how requests are matched to it."""

    run: Run
    rules: MatchRules = field(default_factory=MatchRules)
    speed: float | None = None
    live_from: int | None = None
    run_tools: Sequence[str] = ()  # globs of the tools that always run
    on_miss: Callable[[Mismatch], object] | None = None  # on the proxy's thread


@dataclass
class Session:
    """A running proxy. Set the last four fields before the block ends."""

    url: str
    routes: Routes
    recorder: Recorder | None
    replayer: Replayer | None
    offline: bool
    inherited: Mapping[str, str]  # the environment that the proxy was opened in
    forward: ForwardProxy | None = None  # with `--intercept` or `--offline`
    guard: LimitGuard | None = None
    injector: Injector | None = None
    end: RunEnd = field(default_factory=lambda: RunEnd(""))
    keep: bool = True  # unset it to leave an overwritten file as it was
    keep_failed: bool = False  # whether a run that does not replace its file is left beside it
    stop_signal: int | None = None  # after one, a busy replay is not waited for

    unset = CONFLICTING_VARIABLES

    @property
    def stopped(self) -> str | None:
        """Why a limit refused a call, if one did."""
        return self.guard.stop.reason if self.guard and self.guard.stop else None

    def environment(self) -> dict[str, str]:
        """Return the variables to add to an agent's environment. Those in `unset` must go."""
        run = self.replayer.run if self.replayer else None
        keys = dummy_keys(self.inherited, run) if self.offline else {}
        proxies = self.forward.variables() if self.forward else {}
        return (
            self.routes.variables(self.url, self.inherited, offline=self.offline) | keys | proxies
        )

    def agent_environment(self, base: Mapping[str, str]) -> dict[str, str]:
        """Return `base` as the whole environment of an agent that calls this proxy."""
        return {name: base[name] for name in base if name not in self.unset} | self.environment()


@contextmanager
def open_proxy(
    *,
    record: Recording | None = None,
    replay: Replaying | None = None,
    addons: Sequence[Addon] = (),
    inject: Sequence[Injection] = (),
    upstreams: Sequence[str] = (),
    stand_in: bool = False,
    network: NetworkRules | None = None,
    redact: Sequence[str] = (),
    host: str = "127.0.0.1",
    port: int = 0,
    shared: SharedPort | None = None,
    environment: Mapping[str, str] = os.environ,
    on_error: Callable[[str], object] = lambda _: None,
    on_warning: Callable[[str], object] = lambda _: None,
) -> Iterator[Session]:
    """Serve until the block ends. With both `record` and `replay`, misses go to the upstream.

    `addons` come before playback and the upstream, and a response of their own is recorded.
    `on_error` gets each distinct message once. It and `on_warning` may run on any thread.
    """
    on_error = cache(on_error)
    redactor = Redactor(redact, on_warning=on_warning)
    redactor.learn_environment(environment)
    if stand_in or list(upstreams) == [STAND_IN]:
        routes = Routes({EVERY_ROUTE: STAND_IN_URL})
    elif replay and not (record and upstreams):
        routes = Routes.of_run(replay.run, environment)
    else:
        routes = Routes.from_options(upstreams, environment, port)
    stand_in = routes.upstreams.get(EVERY_ROUTE) == STAND_IN_URL
    offline = stand_in or (replay is not None and record is None)
    replayed = replay.run if replay else None
    firewall = Firewall(network or NetworkRules(), replayed, recording=bool(record))
    lasting = shared.forward if shared else None
    outside = outside_environment(environment) if firewall.is_used or lasting else environment
    forwarder = Forwarder(outside, signs_in=is_loopback(host))
    replayer = recorder = playback = forward = None
    if replay:
        replayer = Replayer(
            _answering(replay.run, live=record is not None, injecting=bool(inject)),
            Matcher(rules_for(replay.run, replay.rules), redactor),
            routes,
            live=record is not None,
            live_from=replay.live_from,
            run_tools=replay.run_tools,
            on_miss=replay.on_miss,
            on_warning=on_warning,
        )
        playback = Playback(replayer, replay.speed, live=record is not None)
    guard = LimitGuard(record.limits, redactor) if record and record.limits else None
    injector = Injector(inject, None if record else replayer) if inject else None
    with ExitStack() as stack:
        listening = stack.enter_context(shared.listening.dup() if shared else bind(host, port))
        if firewall.is_used or lasting:
            at = lasting or stack.enter_context(ForwardPort(firewall.intercepted, environment))
            forward = ForwardProxy(at, listening, firewall, forwarder, on_error)
            stack.enter_context(forward.cleanup)
        if record:
            watching = [*addons, guard] if guard else addons
            threads = stack.enter_context(redaction_threads(redactor))
            recorder = _open_recorder(
                record, routes, firewall, redactor, watching, on_error, threads
            )
        session = Session(root_url(listening), routes, recorder, replayer, offline, environment)
        session.guard, session.injector, session.forward = guard, injector, forward
        if recorder:
            stack.callback(_end_recording, session, recorder, on_warning)
        stack.enter_context(announce(session.url))
        live = [
            ToolRunner(),
            forward and TokenFilter(),
            PastStandIn(forwarder, STAND_IN_URL) if forward and stand_in else None,
            StandIn(record.prices if record else None) if stand_in else forwarder,
        ]
        steps = [
            shared
            and SharedEntry(shared, session.environment(), serves_tools=bool(record or replay)),
            forward and Logins(firewall, forwarder.send),
            ToolEntry(forwarder.send, redactor, recorder, replayer),
            Links(routes),
            Router(routes, on_error, offline=offline),
            recorder,
            ToolSecrets(redactor),
            recorder and Attribution(recorder, replayer.inner_calls if replayer else {}),
            *addons,
            injector,
            AlwaysRun(replay.run_tools, chain([step for step in live if step]))
            if replay and replay.run_tools
            else None,
            playback,
            guard,
            *live,
        ]
        used = [step for step in steps if step]
        on_lost = recorder.report_lost if recorder else None
        sockets = WebSockets(routes, replayer, forwarder, live=not offline, on_lost=on_lost)
        handler = Handler(chain(used), on_error, any_host=not is_loopback(host), upgrade=sockets)
        # Only a replay is left behind after a signal: a recording has lines to finish.
        with serving(
            listening,
            handler,
            used,
            on_error,
            lambda: session.stop_signal if replay else None,
            partial(forward.start, handler) if forward else None,
        ):
            yield session


def _answering(run: Run, *, live: bool, injecting: bool) -> Run:
    """Drop a limit's refusals from a fork, which goes on, and old faults where new ones come."""
    calls = [c for c in run.calls if not ((live and c.stopped_by) or (injecting and c.injected))]
    return structs.replace(run, calls=calls)


def _open_recorder(
    record: Recording,
    routes: Routes,
    firewall: Firewall,
    redactor: Redactor,
    addons: Sequence[Addon],
    on_error: Callable[[str], object],
    threads: Executor,
) -> Recorder:
    folders = to_json_safe(current_folders())
    start = RunStart(
        FORMAT,
        new_run_id(),
        labels=dict(record.labels),
        command=list(record.command) if record.command else None,
        upstreams=dict(routes.upstreams),
        recorded_with=VERSION,
        intercept=list(map(str, firewall.intercepted.patterns)),
        tool_headers=bool(firewall.intercepted.patterns),
        cwd=folders["cwd"],
        home=folders["home"],
    )
    prices = record.prices or Prices.load()
    prices.look_up("gpt-4o")  # loads the table now, which would else hold up the first response
    listeners = [record.on_call] if record.on_call else []
    kind = (
        partial(SplitRecorder, check_header_name(record.split_by)) if record.split_by else Recorder
    )
    return kind(
        TranscriptFile(record.path, overwrite=record.overwrite),
        redact_start(start, redactor),
        redactor,
        prices,
        listeners=[*(addon.on_call for addon in addons), *listeners],
        on_error=on_error,
        threads=threads,
    )


def _end_recording(
    session: Session, recorder: Recorder, on_warning: Callable[[str], object]
) -> None:
    if session.stopped:
        session.end.error = session.end.error or f"the agent was stopped: {session.stopped}"
        session.keep &= not recorder.file.replaces  # what was paid for stays, but replaces nothing
    recorder.end_run(session.end, keep=session.keep, keep_failed=session.keep_failed)
    file = recorder.file
    if written := file.failed_path or (session.keep and not file.kept_old and file.path):
        hosts = [host for host, _ in session.forward.heard_from] if session.forward else []
        warn_of_leaks(recorder, written, hosts, on_warning)
    if file.kept_old and session.keep_failed:
        stopped, interrupted = bool(session.stopped), bool(session.stop_signal)
        warn_not_replaced(recorder, on_warning, stopped=stopped, interrupted=interrupted)
