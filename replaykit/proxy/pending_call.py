"""Follows one recorded call, and holds back the end of its response until its line is written."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from replaykit import dialects
from replaykit.proxy.exchange import ACTOR_HEADER, ProxyRequest, ProxyResponse, UpstreamError
from replaykit.proxy.listener import THREAD_NAME
from replaykit.proxy.response_collector import ResponseCollector
from replaykit.transcript.limits import MB
from replaykit.transcript.records import Call, Fault
from replaykit.transcript.redaction.redactor import Redactor

if TYPE_CHECKING:
    from replaykit.proxy.recorder import Recorder

_TRAILING_SECONDS = 0.2  # how long a final event waits for the upstream to end its body
_LARGE_BODY = MB  # takes long enough to redact that it is worth a thread
_THREADS = 32  # so that a few slow patterns leave threads for other calls


def redaction_threads(redactor: Redactor) -> ThreadPoolExecutor:
    """Without patterns one thread is as fast, and malloc keeps a heap of freed bodies for each."""
    return ThreadPoolExecutor(_THREADS if redactor.has_patterns else 1, THREAD_NAME)


class PendingCall:
    """One call, from its request until its line is written."""

    def __init__(self, recorder: "Recorder", request: ProxyRequest, call: Call) -> None:
        self._recorder, self.call = recorder, call
        # A copy, whose body is let go once it is captured.
        self._request = ProxyRequest(
            request.method, "", "", request.headers, request.body, request.url
        )
        self.request_size = 0
        self._capturing = threading.Lock()
        self._on_thread = recorder.redactor.has_patterns or len(request.body) > _LARGE_BODY
        self._response: ProxyResponse | None = None
        self._body = ResponseCollector(request)
        self._ended = self._is_complete = False
        self._failure: tuple[str | None, Call | None] = (None, None)
        self._writing: asyncio.Task[None] | None = None
        # A timer runs after the request went out, so this work overlaps with the upstream's.
        asyncio.get_running_loop().call_later(0, self._capture_early)

    async def watch(self, response: ProxyResponse) -> ProxyResponse:
        """Return the response, such that its end waits for the call's line."""
        self._response = response
        self.call.status, self.call.first_byte_ms = response.status, self._recorder.now_ms()
        self._body.start(response)
        if (read := response.read) is None:
            self._keep(response.body)
            await self.finish()
            return response

        def close() -> None:
            self.end("client_closed")
            response.close()

        return replace(response, read=partial(self._next_chunk, read), close=close)

    async def finish(self, fault: Fault | UpstreamError | None = None) -> None:
        """End the call, and wait until its line is written."""
        self.end(fault)
        if self._writing:
            await asyncio.shield(self._writing)
        elif not self._is_complete:
            await asyncio.sleep(0)  # the loop works in order, and the writing was scheduled first

    def end(self, fault: Fault | UpstreamError | None = None) -> None:
        """Have the line written, by way of a thread if it is slow. Only the first use counts."""
        if self._ended:
            return
        self._ended, self.call.end_ms = True, self._recorder.now_ms()
        self.call.error = fault.fault if isinstance(fault, UpstreamError) else fault
        if isinstance(fault, UpstreamError):
            self._failure = str(fault), fault.recorded
        if self._on_thread or self._body.size > _LARGE_BODY:
            self._writing = asyncio.create_task(self._write_from_thread())
            self._recorder.writing.add(self._writing)
            self._writing.add_done_callback(self._recorder.writing.discard)
        else:
            self._recorder.write_soon(self)

    def complete(self) -> bool:
        """Redact and summarize `call`. Return False if it is lost: the agent's call goes on."""
        self._is_complete = True
        try:
            self.call = self._completed(*self._failure)
        except Exception as error:
            self.report(error)
            return False
        return True

    async def _write_from_thread(self) -> None:
        try:
            loop, threads = asyncio.get_running_loop(), self._recorder.threads
            self.call = await loop.run_in_executor(threads, self._completed, *self._failure)
        except Exception as error:
            self.report(error)
        else:
            self._recorder.add([self])

    def report(self, error: Exception) -> None:
        recorder = self._recorder
        recorder.report_lost(f"call {self.call.seq}", recorder.redactor.text(str(error)))

    def _keep(self, chunk: bytes) -> None:
        self._body.add(self._recorder.now_ms() - (self.call.first_byte_ms or 0), chunk)

    async def _next_chunk(self, read: Callable[[], Awaitable[bytes]]) -> bytes:
        try:
            chunk = await read()
        except UpstreamError as error:
            await self.finish(error.fault)
            raise
        if not chunk:
            await self.finish()
        elif not self._ended:
            self._keep(chunk)
            if self._body.looks_complete():
                chunk += await self._finish_before_sending(read)
        return chunk

    async def _finish_before_sending(self, read: Callable[[], Awaitable[bytes]]) -> bytes:
        """Read what follows the final event, write the line, and return what was read."""
        rest, fault = [], None
        try:
            while True:
                async with asyncio.timeout(
                    _TRAILING_SECONDS if self._body.between_events else None
                ):
                    chunk = await read()
                if not chunk:
                    break
                rest.append(chunk)
                self._keep(chunk)
        except TimeoutError:
            pass
        except UpstreamError as error:  # the next read raises it again, once all is sent
            fault = None if self._body.between_events else error.fault
        await self.finish(fault)
        return b"".join(rest)

    def _capture_early(self) -> None:
        def capture() -> None:
            with suppress(Exception):  # `end` meets it again, and reports it
                self._capture()

        if self._on_thread:
            asyncio.get_running_loop().run_in_executor(self._recorder.threads, capture)
        else:
            capture()

    def _capture(self) -> None:
        call, request, recorder = self.call, self._request, self._recorder
        with self._capturing:
            if call.request is None:
                content = request.content()
                call.request = recorder.capture(
                    request.method, request.url, request.headers, content, bool(call.tool)
                )
                self.request_size, request.body = len(content), b""
                if actor := request.headers.get(ACTOR_HEADER):
                    call.actor = recorder.redactor.text(actor)

    def _completed(self, message: str | None, recorded: Call | None) -> Call:
        """Return the call redacted and summarized. `message` says why it got no response."""
        self._capture()
        redactor = self._recorder.redactor
        if self._response is None:
            call = dialects.summarize(self.call)
            call.provider_error = message and redactor.text(message)
        else:
            headers = redactor.response_headers(self._response.headers)
            size = self._response.headers.get("content-length", "")
            if self._request.method == "HEAD" and size.isdecimal():
                headers["content-length"] = size  # any other response's is that of its body
            call = self._body.store(self.call, headers, redactor)
            recorded = self._response.recorded
        if recorded:
            call.replayed, call.provider = True, recorded.provider
            call.injected = recorded.injected
        if call.injected and not call.provider_error:
            call.provider_error = f"replaykit: an injected fault ({call.injected})."
        return call
