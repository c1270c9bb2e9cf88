"""The addon that writes each call that passes through the proxy as one line of a run."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from datetime import UTC, datetime

from msgspec import structs

from replaykit.dialects.redaction.fields import redact_fields
from replaykit.pricing.prices import Prices
from replaykit.proxy.exchange import Addon, ProxyRequest, ProxyResponse, Send, UpstreamError
from replaykit.proxy.pending_call import PendingCall
from replaykit.transcript.capture import RequestCapture
from replaykit.transcript.packing import Packer
from replaykit.transcript.records import TOOL_ACTOR, Call, Line, Run, RunEnd, RunStart, ToolInfo
from replaykit.transcript.redaction.redactor import Redactor
from replaykit.transcript.writer import TranscriptFile, encode_line, stored_call


class Recorder(Addon):
    """A failure to record never reaches the agent: it goes to `on_error`, and is counted."""

    def __init__(
        self,
        file: TranscriptFile,
        start: RunStart,
        redactor: Redactor,
        prices: Prices,
        *,
        listeners: Sequence[Callable[[Call], object]],
        on_error: Callable[[str], object],
        threads: Executor,
    ) -> None:
        """`listeners` get each finished call. `threads` redact the calls that take long."""
        self.file, self.redactor, self.capture = file, redactor, RequestCapture(redactor)
        self.calls = self.lost = 0
        self._answered = self._tool_calls = self._executions = 0
        self.run, self.threads = Run(start, []), threads
        self.writing: set[asyncio.Task[None]] = set()
        self._prices, self._listeners, self._on_error = prices, listeners, on_error
        self._packer = Packer()
        self._ended: list[PendingCall] = []
        self._began = time.monotonic()
        start.started_at = datetime.now(UTC)
        self._started = self._write(start)

    @property
    def answered(self) -> int:
        """Count the calls that succeeded. Tools count only in a run that has nothing else."""
        return self._executions if self._tool_calls == self.calls else self._answered

    def now_ms(self) -> int:
        return round((time.monotonic() - self._began) * 1000)

    async def handle(self, request: ProxyRequest, send: Send) -> ProxyResponse:
        self.calls += 1
        call = request.call = Call(self.run.start.id, self.calls, start_ms=self.now_ms())
        if request.tool:
            call.tool, call.actor = ToolInfo(request.tool), TOOL_ACTOR
        pending = PendingCall(self, request, call)
        try:
            response = await send(request)
        except UpstreamError as error:
            await pending.finish(error)
            raise
        except asyncio.CancelledError:
            pending.end("client_closed")
            raise
        return await pending.watch(response)

    async def close(self) -> None:
        self._write_ended()
        await asyncio.gather(*self.writing)

    def write_soon(self, pending: PendingCall) -> None:
        """Write an ended call ahead of whatever the loop is given to do after this."""
        if not self._ended:
            asyncio.get_running_loop().call_soon(self._write_ended)
        self._ended.append(pending)

    def _write_ended(self) -> None:
        ended, self._ended = self._ended, []
        self.add([pending for pending in ended if pending.complete()])

    def add(self, completed: list[PendingCall]) -> None:
        """Price and write redacted calls, and hand them to the listeners.

        Each step runs for all calls before the next, so its code stays in the processor's caches.
        """
        written = []
        for pending in completed:
            try:
                self._store(pending.call, pending.request_size)
                written.append(pending.call)
            except Exception as error:
                pending.report(error)
        for listener in self._listeners:
            for call in written:
                try:
                    listener(call)
                except Exception as error:
                    cause = self.redactor.text(repr(error))
                    self._on_error(f"call {call.seq} is recorded, but reporting it failed: {cause}")

    def _store(self, call: Call, request_size: int) -> None:
        if call.cost_usd is None:
            call.cost_usd, call.unpriced_items = self._prices.bill(call, self.run.time_of(call))
            call.cost_source = None if call.cost_usd is None else "table"
        body = call.request.json if call.request else None
        packed = None if body is None else self._packer.pack(body)
        self._answered += not (call.failed or call.tool)
        if call.tool:
            self._tool_calls += 1
            self._executions += not (call.tool.setup or call.error)
        self._started = self._started or self._write(self.run.start)
        if self._write(stored_call(call, packed)) and packed:
            self._packer.remember(call.seq, packed, request_size)

    def end_run(self, end: RunEnd, *, keep: bool, keep_failed: bool) -> None:
        """Write the last line and close the file. See `Session` for the two options."""
        end.run = self.run.start.id
        end.end_ms = self.now_ms() if end.end_ms is None else end.end_ms
        self._write(structs.replace(redact_fields(end, self.redactor), calls=self.calls))
        # A good recording is not given up for one with holes, or one in which every call failed.
        worthless = self.lost or (not self.answered and (self.calls or end.exit_code is not None))
        self.file.close(
            keep=keep and not (worthless and self.file.replaces),
            keep_failed=keep_failed and self.calls > 0,
        )

    def report_lost(self, what: str, cause: object) -> None:
        self.lost += 1
        self._on_error(f"{what} is NOT RECORDED in {self.file.path}: {cause}")

    def _write(self, line: Line) -> bool:
        try:
            self._append(line)
        except OSError as error:
            what = f"call {line.seq}" if isinstance(line, Call) else "the run"
            self.report_lost(what, error.strerror)
            return False
        return True

    def _append(self, line: Line) -> None:
        self.file.write(encode_line(line))
