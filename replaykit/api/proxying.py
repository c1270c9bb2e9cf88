"""`replaykit.record` and `replaykit.replay`: the proxy around a block of Python."""

import dataclasses
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from msgspec.structs import replace

from replaykit.analysis.summary import RunSummary, summarize_run
from replaykit.analysis.threads import steps_of
from replaykit.api.reading import one_run
from replaykit.api.settings import Settings, Texts, listed, load_settings
from replaykit.errors import ReplayError, ReplaykitError
from replaykit.pricing.prices import Prices
from replaykit.proxy.matching import MatchRules
from replaykit.proxy.mismatch import Flag
from replaykit.proxy.providers import PROVIDERS
from replaykit.proxy.routes import is_loopback
from replaykit.proxy.session import Recording, Replaying, Session, open_proxy
from replaykit.transcript.records import Call, Run, ToolCall

_RECORD_AGAIN = "record it again"


class Proxy:
    """A running proxy. Its figures cover the calls made so far, and outlive the block."""

    def __init__(self, session: Session, recorded: list[Call], allow_unused: bool = False) -> None:
        self._session, self._recorded, self._allow_unused = session, recorded, allow_unused
        self.url = session.url

    def _run(self) -> Run:
        session = self._session
        if session.recorder:
            return replace(
                session.recorder.run, calls=sorted(self._recorded, key=attrgetter("seq"))
            )
        assert session.replayer
        return replace(session.replayer.run, calls=session.replayer.replayed)

    @property
    def summary(self) -> RunSummary:
        """One run of `analyze --json`: cost, cache hit, loops and the rest."""
        return summarize_run(self._run(), Prices.load())

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Each has a `name` and `arguments`; in the order in which the model asked."""
        return [tool for step in steps_of(self._run()) for tool in step.call.tool_calls]


def match_rules(
    settings: Settings,
    ignore: Texts | None,
    mask: Texts | None,
    match: Literal["content", "order"] | None,
) -> MatchRules:
    """Lists add to those of pyproject.toml; `match` replaces its value."""
    if match not in (None, "content", "order"):
        raise ReplaykitError(f"match takes 'content' or 'order', not {match!r}.")
    return MatchRules(
        ignore=listed(settings.ignore, ignore),
        mask=listed(settings.mask, mask),
        match=match or settings.match,
    )


@contextmanager
def record(
    path: str | Path,
    *,
    upstream: Texts = (),
    overwrite: bool = False,
    labels: Mapping[str, object] | None = None,
    redact: Texts = (),
) -> Iterator[Proxy]:
    """Record the block's model calls as a run in `path`.

    With `overwrite` the run replaces the file, unless the block raises.
    """
    named = {name: str(value) for name, value in (labels or {}).items()}
    with _recording(
        Recording(path=path, overwrite=overwrite, labels=named), None, upstream, redact
    ) as proxy:
        yield proxy


@contextmanager
def _recording(
    recording: Recording, replaying: Replaying | None, upstream: Texts, redact: Texts
) -> Iterator[Proxy]:
    recorded: list[Call] = []
    troubles: list[str] = []
    with open_proxy(
        record=dataclasses.replace(
            recording, on_call=lambda call: recorded.append(replace(call, response=None))
        ),
        replay=replaying,
        upstreams=listed(upstream),
        redact=listed(load_settings().redact, redact),
        on_trouble=troubles.append,
    ) as session:
        try:
            with _environment(session.environment()):
                yield Proxy(session, recorded)
        except BaseException as error:
            session.keep, session.end.error = not recording.overwrite, type(error).__name__
            raise
    if session.recorder and session.recorder.lost:
        raise ReplaykitError("\n".join(troubles))


@contextmanager
def replay(
    path: str | Path,
    *,
    run: int | Literal["last"] = "last",
    ignore: Texts = (),
    mask: Texts = (),
    match: Literal["content", "order"] | None = None,
    allow_unused: bool | None = None,
    speed: float | None = None,
    redact: Texts = (),
    on_miss: Literal["fail", "record"] = "fail",
    out: str | Path | None = None,
    upstream: Texts = (),
    overwrite: bool = False,
) -> Iterator[Proxy]:
    """Answer the block's model calls from `path`.

    Raises ReplayError on leaving if a request had no answer, or a recorded call went unused.
    With `on_miss="record"` such requests go live, and the whole run is recorded in `out`.
    """
    if (on_miss, out is None) not in (("fail", True), ("record", False)):
        raise ReplaykitError("on_miss is 'fail', or 'record' together with `out`.")
    settings = load_settings()
    replaying = Replaying(
        run=one_run(path, run), rules=match_rules(settings, ignore, mask, match), speed=speed
    )
    if out is not None:
        recording = Recording(path=out, overwrite=overwrite, labels=replaying.run.labels)
        with _recording(recording, replaying, upstream, redact) as proxy:
            yield proxy
        return
    with (
        open_proxy(replay=replaying, redact=listed(settings.redact, redact)) as session,
        _environment(session.environment()),
        _providers_barred(replaying.run),
    ):
        proxy = Proxy(session, [], settings.allow_unused if allow_unused is None else allow_unused)
        try:
            yield proxy
        except Exception as error:
            if failure := replay_failure(proxy, _RECORD_AGAIN, misses_only=True):
                raise ReplayError(failure) from error
            raise
    for drift in session.replayer.drift if session.replayer else ():
        warnings.warn(
            "\n  ".join([f"request {drift.request} drifted", *drift.lines()]), stacklevel=3
        )
    if failure := replay_failure(proxy, _RECORD_AGAIN):
        raise ReplayError(failure)


def replay_failure(proxy: Proxy, if_changed: str, *, misses_only: bool = False) -> str | None:
    replayer, allowed = proxy._session.replayer, misses_only or proxy._allow_unused
    if replayer is None or proxy._session.recorder:
        return None
    failure = replayer.failure(allow_unused=allowed, if_changed=if_changed)
    if failure is None or not replayer.requests:
        return failure
    misses = replayer.misses
    arguments = _as_arguments(misses[0].accept_with) if misses else "allow_unused=True"
    return f"{failure}\n  The flag, in Python:   {arguments}" if arguments else failure


def _as_arguments(flags: Iterable[Flag]) -> str:
    given: dict[str, list[str]] = {}
    for name, value in flags:
        given.setdefault(name, []).append(value)
    return ", ".join(
        f"{name}={values[0] if len(values) == 1 else values!r}" for name, values in given.items()
    )


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


_barred: list[set[str | None]] = []


@contextmanager
def _providers_barred(run: Run) -> Iterator[None]:
    """A client built before the block has the real URL and key. Stop it before it connects."""
    urls = [provider.url for provider in PROVIDERS.values() if provider.url]
    urls += {call.request.url for call in run.calls if call.request}
    if not _barred:
        _barred.append(set())  # stays, to show that the hook is in: it cannot be taken out
        sys.addaudithook(_refuse_barred_host)
    hosts = {host for url in urls if (host := urlsplit(url).hostname) and not is_loopback(host)}
    _barred.append({*hosts})
    try:
        yield
    finally:
        _barred.pop()


def _refuse_barred_host(event: str, arguments: tuple[object, ...]) -> None:
    if event == "socket.getaddrinfo":
        host = arguments[0].decode() if isinstance(arguments[0], bytes) else arguments[0]
        if host in _barred[-1]:
            raise ReplayError(
                f"a client tried to reach {host} during a replay. Create it inside the test or"
                " block, so that it takes the proxy's base URL."
            )
