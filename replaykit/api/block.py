"""Runs the proxy around a block of Python, and decides whether the block passed."""

import dataclasses
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import ClassVar

from msgspec.structs import replace

from replaykit.api.advice import errors_with_arguments, flags_as_arguments, replay_failure
from replaykit.api.bypass_guard import BypassGuard
from replaykit.api.environment import EnvironmentPatch
from replaykit.api.guards import injections
from replaykit.api.model_hosts import ModelHosts, upstream_urls
from replaykit.api.network import network_rules
from replaykit.api.recording_view import recording_view
from replaykit.api.session_proxy import borrowed_port
from replaykit.api.settings import Settings, Texts
from replaykit.errors import ReplayError, ReplaykitError
from replaykit.proxy.hosts import Address
from replaykit.proxy.routes import NO_CALLS_ADVICE
from replaykit.proxy.session import Recording, Replaying, open_proxy
from replaykit.transcript.config import listed
from replaykit.transcript.records import Call, Run

_OVERLAP = (
    "this block ended while a later record() or replay() block was still open. The base-URL"
    " variables belong to the whole process, so a client may have used the other block's proxy."
    " Run the blocks one after the other, or build each client on its block's proxy.url."
)


class Block:
    """One use of `record` or `replay`. Creating it starts the proxy, and `close` ends it."""

    transcripts: ClassVar[set[Path]] = set()  # that any block of this process has used

    def __init__(
        self,
        recording: Recording | None,
        replaying: Replaying | None,
        settings: Settings,
        *,
        upstream: Texts,
        redact: Texts,
        allow_host: Texts,
        allow_unused: bool = False,
        inject: Texts = (),
        intercept: Texts = (),
        offline: bool | None = None,
        view: bool = False,
    ) -> None:
        self.if_changed = "record it again"
        self.keeps_stopped = True  # a run that a limit stopped, where it replaces nothing
        paths = [recording and recording.path, replaying and replaying.run.source]
        Block.transcripts.update(Path(path).resolve() for path in paths if path)
        self._recording, self._allow_unused = recording, allow_unused
        self._recorded: list[Call] = []
        self._messages: list[str] = []
        self._calls_before_teardown: int | None = None
        network = network_rules(
            settings,
            intercept=intercept,
            offline=offline,
            allow_host=allow_host,
            goes_live=bool(recording),
        )
        with errors_with_arguments(), ExitStack() as stack:
            after_recording = stack.enter_context(ExitStack())
            shared = stack.enter_context(borrowed_port())
            self._session = session = stack.enter_context(
                open_proxy(
                    record=recording and dataclasses.replace(recording, on_call=self._add_call),
                    replay=replaying,
                    inject=injections(settings, inject),
                    shared=shared,
                    upstreams=listed(upstream),
                    network=network,
                    redact=listed(settings.redact, redact),
                    on_error=self._add_message,
                    on_warning=self._add_message,
                )
            )
            session.keep = False  # until the block has really begun
            if view and session.recorder:
                prices = recording.prices.path if recording and recording.prices else None
                after_recording.enter_context(recording_view(session.recorder.file, prices))
            self.url = session.url
            hosts = ModelHosts(upstream_urls(session), network.allow_host)
            if session.forward:
                hosts.share_with(session.forward.firewall, session.forward.port.url)
            self._guard = BypassGuard(hosts, self.url)
            self._redirection = stack.enter_context(ExitStack())
            self._redirection.enter_context(self._guard)
            variables = session.environment() | (shared.base_urls if shared else {})
            if not hosts.allows(Address("api.openai.com", 443)):
                variables["OPENAI_AGENTS_DISABLE_TRACING"] = "1"  # its traces ignore the base URL
            self._environment = EnvironmentPatch(dict.fromkeys(session.unset) | variables)
            self._redirection.callback(self._environment.undo)
            self._stack = stack.pop_all()

    def _add_message(self, message: str) -> None:
        self._messages.append(flags_as_arguments(message))

    def _add_call(self, call: Call) -> None:
        self._recorded.append(replace(call, response=None))

    @property
    def run(self) -> Run:
        """The calls that were recorded or replayed so far."""
        recorder, replayer = self._session.recorder, self._session.replayer
        if recorder:
            return replace(recorder.run, calls=sorted(self._recorded, key=lambda call: call.seq))
        assert replayer
        return replace(replayer.run, calls=replayer.covered)

    @property
    def masked(self) -> list[str]:
        """The differences that masks and ignores absorbed so far."""
        return self._session.replayer.masked_lines() if self._session.replayer else []

    def begin_teardown(self) -> str | None:
        """Mark the end of a test's body. Describe the failure if it left its own calls unused."""
        recorder, replayer = self._session.recorder, self._session.replayer
        if recorder:
            self._calls_before_teardown = recorder.calls
            return None
        assert replayer
        later = replayer.run.end and replayer.run.end.teardown_from
        left = any(not later or call.seq < later for call in replayer.unused)
        return self.failure(finished=left)

    def failure(self, *, finished: bool = False) -> str | None:
        """Describe a bypass or a miss; and unused calls, once the agent has `finished`."""
        failure, replayer = self._bypass(), self._session.replayer
        if stopped := self._session.stopped:
            failure = failure or flags_as_arguments(f"the agent was stopped: {stopped}.")
        if replayer and not (failure or self._recording):
            allow_unused = self._allow_unused or not finished
            failure = replay_failure(
                replayer, allow_unused=allow_unused, if_changed=self.if_changed
            )
        injector = self._session.injector
        return failure or (injector.failure() if injector and finished else None)

    def _bypass(self) -> str | None:
        refused = self._session.forward and self._session.forward.firewall.failure()
        return flags_as_arguments(refused) if refused else self._guard.failure()

    def release_process(self) -> None:
        """Restore the environment and lift the guard, ahead of `close`."""
        self._redirection.close()

    def close(self, error: BaseException | None) -> None:
        """Stop the proxy, warn, and raise if the block failed. `error` is what the block raised."""
        session = self._session
        if isinstance(error, SystemExit) and error.code in (None, 0):
            error = None
        with self._stack:
            self.release_process()
            if error is not None and not session.stopped:  # a stop is the cause, and is stored
                session.end.error = type(error).__name__
            elif self._bypass():
                session.end.error = ReplayError.__name__
            before = self._calls_before_teardown
            if session.recorder and before is not None and session.recorder.calls > before:
                session.end.teardown_from = before + 1
            session.keep = not (session.end.error and self._recording and self._recording.overwrite)
            session.keep &= self.keeps_stopped or not session.stopped
        failure = self.failure(finished=error is None)
        passed = error is None and not failure
        if passed and session.recorder and session.recorder.lost:
            raise ReplaykitError("\n".join(self._messages))
        try:
            for message in self._warnings(passed):
                warnings.warn(message, stacklevel=5)
            if passed and (empty := self._empty_recording()):
                # Not a UserWarning: a test that makes no call may run with those as errors.
                warnings.warn(f"{empty} {NO_CALLS_ADVICE}", RuntimeWarning, stacklevel=5)
        finally:  # a warning that is turned into an error must not hide the failure
            if failure and isinstance(error, KeyboardInterrupt):
                error.add_note(failure)
            elif failure:
                raise ReplayError(failure) from error

    def _warnings(self, passed: bool) -> Iterator[str]:
        recorder, replayer = self._session.recorder, self._session.replayer
        yield from self._messages
        forward = self._session.forward
        if recorder and forward and (unread := forward.firewall.describe_tunnelled()):
            yield flags_as_arguments(unread)
        if self._environment.overlapped:
            yield _OVERLAP
        for drift in replayer.drift if replayer else ():
            yield "\n  ".join([f"request {drift.request} drifted", *drift.lines()])
        if passed and recorder and recorder.file.kept_old:
            yield f"{recorder.file.path} was not replaced, since every call failed."

    def _empty_recording(self) -> str | None:
        recorder, replayer = self._session.recorder, self._session.replayer
        if recorder and not recorder.calls and not recorder.file.kept_old:
            return f"empty recording in {recorder.file.path}."
        if replayer and not recorder and not replayer.run.calls:
            return f"empty recording in {replayer.run.source}, so its replay checks nothing."
        return None
