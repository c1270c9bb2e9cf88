"""The addon that sends recorded responses to the agent."""

import time
from asyncio import sleep
from collections import deque
from collections.abc import Iterable

from replaykit.proxy.exchange import (
    Addon,
    ProxyRequest,
    ProxyResponse,
    Send,
    UpstreamError,
    error_response,
)
from replaykit.proxy.replayer import FORK_ADVICE, Replayer
from replaykit.transcript.bodies import Chunk, response_body, response_chunks
from replaykit.transcript.records import Call, Fault, Response

_RETRIED = (408, 409, 429)


class Playback(Addon):
    """Responds from a recording. With `live`, a miss goes on to the next addon."""

    def __init__(self, replayer: Replayer, speed: float | None, *, live: bool) -> None:
        self._replayer, self._speed, self._live = replayer, speed, live

    async def handle(self, request: ProxyRequest, send: Send) -> ProxyResponse:
        found = self._replayer.take(
            request.method, request.url, request.headers, request.content(), bool(request.tool)
        )
        if isinstance(found, Call):
            return await self._play(found)
        if self._live:
            return await send(request)
        return error_response(request, 400, found.message(self._replayer.run.source, FORK_ADVICE))

    async def _play(self, call: Call) -> ProxyResponse:
        if self._speed and call.start_ms is not None:
            waited = (call.first_byte_ms or call.end_ms or call.start_ms) - call.start_ms
            await sleep(waited / 1000 / self._speed)
        if call.status is None and call.error:
            raise UpstreamError(call.error, call.provider_error or call.error, recorded=call)
        status, response = call.status or 200, call.response or Response()
        headers = response.headers
        if not self._speed and (status in _RETRIED or status >= 500):
            headers = headers | {"retry-after-ms": "1", "retry-after": "0"}
        if not (call.error or self._speed):
            return ProxyResponse(status, headers, response_body(response), recorded=call)
        stream = _RecordedStream(_timed_chunks(call, response), self._speed, call.error)
        return ProxyResponse(status, headers, read=stream.read, recorded=call)


def _timed_chunks(call: Call, response: Response) -> Iterable[Chunk]:
    if response.events or response.chunks or call.end_ms is None or call.first_byte_ms is None:
        return response_chunks(response)
    return [(call.end_ms - call.first_byte_ms, response_body(response))]


class _RecordedStream:
    def __init__(self, chunks: Iterable[Chunk], speed: float | None, fault: Fault | None) -> None:
        self._chunks = deque(chunk for chunk in chunks if chunk[1])
        self._speed, self._fault = speed, fault
        self._began = time.monotonic()

    async def read(self) -> bytes:
        if not self._chunks:
            if self._fault:
                raise UpstreamError(self._fault)
            return b""
        if self._speed:
            due = self._began + self._chunks[0][0] / 1000 / self._speed
            await sleep(due - time.monotonic())
        return self._chunks.popleft()[1]
