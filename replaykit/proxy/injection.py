"""The addon that answers chosen model calls with a fault, to show how an agent copes."""

import asyncio
import re
from collections.abc import Iterable
from typing import NamedTuple

from replaykit import dialects
from replaykit.dialects.error_kinds import for_status
from replaykit.errors import ReplaykitError
from replaykit.proxy.exchange import (
    ASKS_FOR_STREAM,
    Addon,
    ProxyRequest,
    ProxyResponse,
    Send,
    UpstreamError,
    error_response,
)
from replaykit.proxy.replayer import Replayer
from replaykit.transcript.bodies import response_body
from replaykit.transcript.records import Call
from replaykit.transcript.values import dumps, loads

_SPELLING = re.compile(r"([45]\d\d|cut|stall|bad-json)\s*@\s*(?:0*([1-9]\d{0,8})|each)", re.ASCII)
_BROKEN_JSON = b'{"replaykit": "an injected fault", "'


class Injection(NamedTuple):
    fault: str  # an HTTP status, "cut", "stall" or "bad-json"
    call: int | None  # the model call, from 1; None for each in turn

    @classmethod
    def parse(cls, text: str) -> "Injection":
        if not (match := _SPELLING.fullmatch(str(text).strip().lower())):
            raise ReplaykitError(
                f"--inject takes FAULT@N, such as 429@2, not {text!r}. FAULT is a status from 400"
                " to 599, cut, stall or bad-json. N counts model calls from 1."
            )
        return cls(match[1], int(match[2]) if match[2] else None)

    def __str__(self) -> str:
        return f"{self.fault}@{self.call or 'each'}"


class Injector(Addon):
    """A fault takes the place of a call: no provider sees it, and no recorded response is used.

    So the retry has the same number, and a second fault for that number hits the retry.
    """

    def __init__(self, injections: Iterable[Injection], replayer: Replayer | None) -> None:
        """With a `replayer`, a cut response is the first half of the recorded one."""
        self.waiting = list(injections)
        self.injected: list[Injection] = []
        self._replayer, self.passed = replayer, 0
        if each := next((one for one in self.waiting if one.call is None), None):
            raise ReplaykitError(
                f"{each} runs a command once for each call, so it works only as in"
                f" `replaykit replay FILE --inject {each} -- CMD`. Here, name one call:"
                f" {each.fault}@1."
            )

    def failure(self) -> str | None:
        """Name the faults that the run never came to, and so did not test."""
        if not self.waiting:
            return None
        return (
            f"{', '.join(map(str, self.waiting))} was never injected: the agent made no such"
            f" model call. It got past {self.passed:,}."
        )

    async def handle(self, request: ProxyRequest, send: Send) -> ProxyResponse:
        if not request.is_model_call:
            return await send(request)
        due = next((one for one in self.waiting if one.call == self.passed + 1), None)
        if due is None:
            self.passed += 1
            return await send(request)
        self.waiting.remove(due)
        self.injected.append(due)
        if request.call:
            request.call.injected = due.fault
        if due.fault == "stall":
            await asyncio.Event().wait()  # until the agent hangs up
        if due.fault == "cut":
            return self._cut(request)
        if due.fault == "bad-json":
            return _bad_json(request)
        status = int(due.fault)
        body = loads(error_response(request, status, f"an injected fault ({due}).").body)
        # The client decides whether to retry, and need not wait.
        headers = {"content-type": "application/json", "retry-after-ms": "1"}
        return ProxyResponse(status, headers, dumps(for_status(body, status)))

    def _cut(self, request: ProxyRequest) -> ProxyResponse:
        response = _bad_json(request)
        headers, body = response.headers, response.body
        if replayer := self._replayer:
            found = replayer.take(
                request.method, request.url, request.headers, request.content(), bool(request.tool)
            )
            if isinstance(found, Call):
                replayer.put_back(found)
                if found.response and not found.failed:
                    headers, body = found.response.headers, response_body(found.response)
        start = [body[: len(body) // 2]] if len(body) > 1 else []

        async def read() -> bytes:
            if start:
                return start.pop()
            raise UpstreamError("upstream_closed")

        return ProxyResponse(200, headers, read=read)


def _bad_json(request: ProxyRequest) -> ProxyResponse:
    if ASKS_FOR_STREAM.search(request.content()) or "alt=sse" in request.url:
        dialect = dialects.find(request.method, request.url)
        name = f"event: {dialect.first_event}\n" if dialect and dialect.first_event else ""
        body = name.encode() + b"data: " + _BROKEN_JSON + b"\n\n"
        return ProxyResponse(200, {"content-type": "text/event-stream"}, body)
    return ProxyResponse(200, {"content-type": "application/json"}, _BROKEN_JSON)
