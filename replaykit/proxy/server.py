"""The one HTTP handler: checks a request, gets its answer from the source, and relays it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from urllib.parse import urlsplit

from aiohttp import web
from multidict import CIMultiDict

from replaykit.errors import LimitError
from replaykit.proxy.exchange import Answer, BrokenError, Incoming, Source, error_answer
from replaykit.proxy.recorder import Recorder, Tape
from replaykit.proxy.routes import Routes, is_loopback
from replaykit.transcript.limits import MAX_BODY_BYTES, MB

_UPLOAD_URL = "x-goog-upload-url"
_TRAILING_SECONDS = 0.2  # how long a final event waits for the upstream to end its body


class Handler:
    def __init__(
        self,
        routes: Routes,
        source: Source,
        recorder: Recorder | None,
        *,
        any_host: bool,
        any_path: bool,
        on_trouble: Callable[[str], object] | None,
    ) -> None:
        self._routes, self._source, self._recorder = routes, source, recorder
        self._any_host, self._any_path, self._on_trouble = any_host, any_path, on_trouble
        self._told: set[str] = set()
        self._local_hosts: set[str] = set()

    async def __call__(self, request: web.BaseRequest) -> web.StreamResponse:
        method, target = request.method, request.rel_url.raw_path_qs
        if refusal := self._refusal(request):
            return _whole(error_answer(method, target, *refusal))
        url = self._routes.resolve(target, request.headers)
        if url is None and not self._any_path:
            return _whole(error_answer(method, target, 400, self._tell(_no_route(request))))
        try:
            incoming = Incoming(method, url or target, request.headers, await _read_body(request))
            tape = self._recorder.begin(incoming) if self._recorder else None
            return await self._exchange(request, incoming, tape)
        except LimitError as error:
            return _whole(error_answer(method, target, 413, self._tell(f"refused: {error}")))

    def _refusal(self, request: web.BaseRequest) -> tuple[int, str] | None:
        """A web page or another machine must not be able to use the proxy as a relay."""
        headers = request.headers
        absolute = not request.raw_path.startswith("/")
        if request.method == "CONNECT" or (absolute and not _is_own(request)):
            return 403, "this is no general HTTP proxy. Set the client's base URL to it instead."
        host = headers.get("host", "localhost")
        if not (self._any_host or host in self._local_hosts):
            if not _is_local(f"//{host}"):
                return 403, "the Host header is not a loopback address. See --host."
            self._local_hosts.add(host)
        foreign_page = "origin" in headers and not _is_local(headers["origin"])
        if foreign_page or headers.get("sec-fetch-site") == "cross-site":
            return 403, "requests from other sites' pages are refused."
        if headers.get("upgrade", "").lower() == "websocket":
            return 426, "WebSockets are not recorded. Use HTTP."
        return None

    def _tell(self, message: str) -> str:
        if self._on_trouble and message not in self._told:
            self._told.add(message)
            self._on_trouble(message)
        return message

    async def _exchange(
        self, request: web.BaseRequest, incoming: Incoming, tape: Tape | None
    ) -> web.StreamResponse:
        answer = None
        try:
            answer = await self._source.answer(incoming)
            if tape:
                tape.start(answer)
            if _UPLOAD_URL in answer.headers:
                answer = self._with_upload_through_proxy(answer, request.host)
            if answer.read:
                return await _relay(request, answer, answer.read, tape)
            if tape:
                tape.add(answer.body)
                tape.finish()
            return _whole(answer)
        except BrokenError as error:
            if tape:
                tape.finish(error)
            wait = {"retry-after-ms": "1"} if error.recorded else None
            message = str(error) if error.recorded else self._tell(str(error))
            return _whole(error_answer(incoming.method, incoming.url, 502, message, wait))
        except asyncio.CancelledError:
            if tape:
                tape.finish("client_closed")
            raise
        finally:
            if answer and answer.close:
                answer.close()

    def _with_upload_through_proxy(self, answer: Answer, host: str) -> Answer:
        """Gemini answers an upload's first request with the URL for its content."""
        headers = CIMultiDict(answer.headers)
        if target := self._routes.target_for(headers[_UPLOAD_URL]):
            headers[_UPLOAD_URL] = f"http://{host}{target}"
        return replace(answer, headers=headers)


def _is_local(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname)
    except ValueError:
        return False


def _is_own(request: web.BaseRequest) -> bool:
    own = request.transport.get_extra_info("sockname") if request.transport else (None, None)
    return _is_local(request.raw_path) and request.url.port == own[1]


def _no_route(request: web.BaseRequest) -> str:
    root = f"http://{request.host}"
    return (
        f"no route leads to {request.path:.80}. Use a base URL such as {root}/openai/v1 or"
        f" {root}/anthropic, or record with --upstream URL."
    )


async def _read_body(request: web.BaseRequest) -> bytes:
    too_large = LimitError(f"the body is larger than {MAX_BODY_BYTES // MB} MB")
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise too_large
    if request.headers.get("expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    chunks, size = [], 0
    while chunk := await request.content.readany():
        chunks.append(chunk)
        size += len(chunk)
        if size > MAX_BODY_BYTES:
            raise too_large
    return b"".join(chunks)


def _whole(answer: Answer) -> web.Response:
    return web.Response(status=answer.status, headers=answer.headers, body=answer.body or None)


async def _relay(
    request: web.BaseRequest,
    answer: Answer,
    read: Callable[[], Awaitable[bytes]],
    tape: Tape | None,
) -> web.StreamResponse:
    """Send each chunk as it comes. Only the last one waits, for its line to be written."""
    response = web.StreamResponse(status=answer.status, headers=answer.headers)
    fault = None
    try:
        await response.prepare(request)
        while chunk := await read():
            if tape and tape.add(chunk):
                chunk += await _finish_before_sending(read, tape)
            await response.write(chunk)
    except BrokenError as error:
        fault = error.fault
    except ConnectionError:
        fault = "client_closed"
    if tape:
        tape.finish(fault)
    if fault and request.transport:
        request.transport.close()  # without the closing chunk, so the agent sees a failure
    return response


async def _finish_before_sending(read: Callable[[], Awaitable[bytes]], tape: Tape) -> bytes:
    rest = []
    while not tape.finished:
        try:
            async with asyncio.timeout(_TRAILING_SECONDS if tape.between_events else None):
                chunk = await read()
        except TimeoutError:
            chunk = b""
        except BrokenError as error:  # the next read raises it again, once all is sent
            tape.finish(None if tape.between_events else error.fault)
            break
        if chunk:
            rest.append(chunk)
            tape.add(chunk)
        else:
            tape.finish()
    return b"".join(rest)
