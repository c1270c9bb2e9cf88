"""Sends a rerun's requests in order through a recording proxy, and retries rate limits."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import aiohttp

from replaykit.dialects.fields import amount
from replaykit.load.rerun.output import RerunFile
from replaykit.load.rerun.plan import RerunPlan
from replaykit.load.sending import Operation, open_session, send
from replaykit.proxy.limits import RunLimits
from replaykit.proxy.session import Recording, Session, open_proxy
from replaykit.signals import handling_signals
from replaykit.transcript.records import STAND_IN, Call

_RETRIED = (408, 429, 500, 502, 503, 504, 529)
_FOR_EVERY_CALL = (401, 402, 403, 404)
_ATTEMPTS = 7
_LONGEST_WAIT = 120  # seconds
_FAILURES_IN_A_ROW = 3
_GRACE = 5  # seconds


class Sender:
    def __init__(self, plan: RerunPlan, file: RerunFile, notify: Callable[[str], object]) -> None:
        self.failures: dict[int, str] = {}  # by the recorded call
        self.stopped: str | None = None
        self._plan, self._file, self._notify = plan, file, notify
        self._seq = 0
        self._last: Call | None = None

    def send_all(
        self, requests: Iterable[tuple[int, Operation]], limits: RunLimits | None, redact: list[str]
    ) -> None:
        origins = sorted({_origin(each.url) for each in self._plan.destinations.values()})
        routes = {origin: f"upstream{number}" for number, origin in enumerate(origins)}
        stand_in = STAND_IN in self._plan.hosts
        errors: list[str] = []
        with TemporaryDirectory() as folder:
            recording = Recording(
                path=Path(folder, "attempts.jsonl"),
                prices=self._plan.trace.prices,
                limits=limits,
                on_call=self._keep,
            )
            upstreams = [f"{name}={origin}" for origin, name in routes.items()]
            with open_proxy(
                record=recording,
                upstreams=upstreams,
                stand_in=stand_in,
                redact=redact,
                on_error=errors.append,
            ) as proxy:
                roots = {at: proxy.url + f"/{name}" * (not stand_in) for at, name in routes.items()}
                asyncio.run(self._until_interrupted(self._send_each(requests, proxy, roots)))
        for error in errors:
            if not any(error in failure for failure in self.failures.values()):
                self._notify(error)

    async def _until_interrupted(self, sending: Coroutine[None, None, None]) -> None:
        """The call under way may be billed anyway, so its answer is worth a short wait."""
        loop, task = asyncio.get_running_loop(), asyncio.create_task(sending)

        def stop() -> None:
            if self.stopped:
                task.cancel()
                return
            self.stopped = "it was interrupted"
            self._notify(
                f"waiting up to {_GRACE} s for the call under way; Ctrl-C again gives it up"
            )
            loop.call_later(_GRACE, task.cancel)

        with (
            handling_signals(lambda _: loop.call_soon_threadsafe(stop)),
            suppress(asyncio.CancelledError),
        ):
            await task

    def _keep(self, call: Call) -> None:
        if _is_answer(call):
            self._file.add(call, self._seq)
        self._last = call

    async def _send_each(
        self, requests: Iterable[tuple[int, Operation]], proxy: Session, roots: dict[str, str]
    ) -> None:
        in_a_row = 0
        async with open_session() as session:
            for self._seq, operation in requests:
                origin = _origin(operation.url)
                url = roots[origin] + operation.url.removeprefix(origin)
                call = await self._send(session, operation._replace(url=url))
                if self.stopped:
                    return
                if call and _is_answer(call):
                    in_a_row = 0
                    continue
                if proxy.stopped or call is None:
                    self.stopped = proxy.stopped or "an answer could not be written"
                    return
                in_a_row += 1
                failure = self.failures[self._seq] = _describe(call)
                lasting = call.error == "connect" or call.status in (*_FOR_EVERY_CALL, *_RETRIED)
                if lasting or in_a_row == _FAILURES_IN_A_ROW:
                    self.stopped = f"call {self._seq} failed: {failure}"
                    return

    async def _send(self, session: aiohttp.ClientSession, operation: Operation) -> Call | None:
        """A response that broke off is not asked for again, since it may have been billed."""
        for attempt in range(1, _ATTEMPTS + 1):
            self._last = None
            with suppress(aiohttp.ClientError, OSError):  # the recorded call says what happened
                await send(session, operation)
            call = self._last
            if call is None or self.stopped or (wait := _wait(call, attempt)) is None:
                break
            self._notify(f"call {self._seq} got HTTP {call.status}; trying again in {wait:g} s")
            await asyncio.sleep(wait)
            if self.stopped:
                break
        return call


def _is_answer(call: Call) -> bool:
    """A wrong URL may well give a web page, with status 200."""
    return call.is_model_call and any((call.usage, call.text, call.tool_calls, call.stop_reason))


def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"


def _wait(call: Call, attempt: int) -> float | None:
    """Return the seconds before another attempt, or None if there is to be none."""
    headers = call.response.headers if call.response else {}
    if (
        call.status not in _RETRIED
        or attempt == _ATTEMPTS
        or headers.get("x-should-retry") == "false"
    ):
        return None
    ms, seconds = (amount(headers.get(name)) for name in ("retry-after-ms", "retry-after"))
    wait = ms / 1000 if ms is not None else 2.0 ** (attempt - 1) if seconds is None else seconds
    return wait if wait <= _LONGEST_WAIT else None


def _describe(call: Call) -> str:
    if not call.failed:
        return f"HTTP {call.status}, with no model's answer in it (check --upstream)"
    text = ": ".join(filter(None, [call.error or f"HTTP {call.status}", call.provider_error]))
    return text + " (--key-env NAME chooses the key)" * (call.status in (401, 403))
