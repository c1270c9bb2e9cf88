"""What passes between the server and a source of answers: an upstream, a recording or a script."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from replaykit import dialects
from replaykit.transcript.compression import Decoder
from replaykit.transcript.records import Call, Fault
from replaykit.transcript.values import dumps

ACTOR_HEADER = "x-replaykit-actor"


@dataclass(slots=True)
class Incoming:
    method: str
    url: str  # at the upstream
    headers: Mapping[str, str]  # looked up in any letter case
    body: bytes  # as sent
    on_sent: Callable[[], object] | None = None  # the moment for work that must not delay it

    def content(self) -> bytes:
        """Return the body decompressed, or as sent if that fails. Raises LimitError."""
        encoding = self.headers.get("content-encoding")
        try:
            return Decoder(encoding)(self.body) if encoding else self.body
        except ValueError:
            return self.body


class BrokenError(Exception):
    """The answer broke off, or never began."""

    def __init__(self, fault: Fault, message: str = "", *, recorded: Call | None = None) -> None:
        super().__init__(message)
        self.fault: Fault = fault
        self.recorded = recorded


@dataclass(slots=True)
class Answer:
    """Either a whole `body`, or `read` for a stream."""

    status: int
    headers: Mapping[str, str] = field(default_factory=dict)  # looked up in lower case
    body: bytes = b""
    #: The next chunk, or b"" at the end. Raises BrokenError. Loses nothing when cancelled.
    read: Callable[[], Awaitable[bytes]] | None = None
    close: Callable[[], object] | None = None
    recorded: Call | None = None  # the call that it replays


class Source(Protocol):
    async def answer(self, incoming: Incoming) -> Answer: ...

    async def close(self) -> None: ...


def error_answer(
    method: str, url: str, status: int, message: str, headers: Mapping[str, str] | None = None
) -> Answer:
    """An error of replaykit's own, in the shape that the provider's SDKs show to their user."""
    dialect = dialects.find(method, url)
    message = f"replaykit: {message}"
    body = dialect.error_body(message) if dialect else {"error": {"message": message}}
    no_retry = {"x-should-retry": "false"} if status < 500 else {}
    return Answer(
        status, {"content-type": "application/json", **no_retry, **(headers or {})}, dumps(body)
    )
