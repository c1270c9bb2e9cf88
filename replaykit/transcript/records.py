"""The lines of a transcript, and the run that they add up to. docs/format.md is their manual."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Struct

from replaykit.transcript.messages import Message, StoredBlock, ToolCall

FORMAT = 1
STAND_IN = "stand-in"  # the `provider` of every call that the scripted stand-in answered
TOOL_ACTOR = "tool"  # keeps executions out of the agent's figures in readers that know no `tool`
EVERY_ROUTE = "*"  # the key in `upstreams` of a host that took all the traffic

Number = TypeVar("Number", int, float)
Count = Annotated[int, Meta(ge=0, le=2**53)]
Amount = Annotated[float, Meta(ge=0, le=2**53)]
Fault = Literal["connect", "timeout", "upstream_closed", "client_closed"]
Event = tuple[Count, Count, str, Count]  # ms, head, text, tail


class Usage(Struct, frozen=True, omit_defaults=True):
    """Billed counts. Input includes the cache, output reasoning, both media; null is unreported."""

    input_tokens: Count | None = None
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    cache_write_1h_tokens: Count | None = None
    output_tokens: Count | None = None
    reasoning_tokens: Count | None = None
    input_audio_tokens: Count | None = None
    cache_read_audio_tokens: Count | None = None
    output_audio_tokens: Count | None = None
    web_searches: Count | None = None
    cache_write_12h_tokens: Count | None = None
    input_image_tokens: Count | None = None
    cache_read_image_tokens: Count | None = None
    output_image_tokens: Count | None = None
    input_video_tokens: Count | None = None
    output_video_tokens: Count | None = None
    estimated: bool = False


# The fields of a call that say what it cost, which its wire data cannot give again.
COST_FIELDS = ("cost_usd", "cost_source", "unpriced_items")
# The counts for which other formats have no name. Exports keep them under these.
OWN_COUNTS = (
    "input_audio_tokens",
    "cache_read_audio_tokens",
    "output_audio_tokens",
    "web_searches",
    "cache_write_12h_tokens",
    "input_image_tokens",
    "cache_read_image_tokens",
    "output_image_tokens",
    "input_video_tokens",
    "output_video_tokens",
)


class ExtraUsage(Struct, frozen=True, omit_defaults=True):
    """Tokens billed beside a call's own, such as for compaction or an advisor model."""

    kind: str
    usage: Usage
    model: str | None = None


class Request(Struct, omit_defaults=True, kw_only=True):
    """An HTTP request. Its body is in at most one of `json`, `text` and `base64`."""

    method: str = "POST"
    url: str = ""
    headers: dict[str, str] = {}
    # `base` and `crc` exist only in the file: the reader hands out `json` rebuilt.
    base: int | None = None
    crc: int | None = None
    json: dict[str, Any] | list[Any] | None = None  # its top-level arrays may be `SharedList`s
    text: str | None = None
    base64: bytes | None = None
    # The rules behind each `[REDACTED]` of the parts that are new in the run; see `span_rules`.
    redactions: dict[str, list[list[str]]] = {}
    variant: int = 0  # above 0 if an earlier request differed from this one only in redacted text


class Response(Struct, omit_defaults=True):
    """An HTTP response after content decoding. Its body is `text`, `base64` or `events`."""

    headers: dict[str, str] = {}
    text: str | None = None
    base64: bytes | None = None
    events: list[Event] | None = None
    chunks: list[tuple[Count, Count]] | None = None  # ms and bytes, for a streamed `text`/`base64`
    crc: int | None = None  # of `events`; it exists only in the file
    redacted_by: list[str] = []  # the rules that changed the body


class RunStart(Struct, tag_field="type", tag="run", omit_defaults=True):
    """The line that opens a run."""

    format: int
    id: str
    started_at: datetime | None = None
    labels: dict[str, str] = {}
    command: list[str] | None = None
    upstreams: dict[str, str] = {}
    imported_from: str | None = None
    recorded_with: str | None = None  # replaykit's version
    intercept: list[str] = []  # the hosts that `--intercept` named
    tool_headers: bool = False  # whether tools' requests keep headers of their own
    cwd: str | None = None  # the working folder and the home folder, so that a replay can move
    home: str | None = None
    title: str | None = None  # of an imported session
    project: str | None = None  # the folder that an imported session worked in


class ToolInfo(Struct, frozen=True, omit_defaults=True):
    """Marks an exchange as a tool's execution."""

    kind: str  # "python", "mcp" or "http"; a later release may add others
    name: str = ""
    server: str | None = None  # the host, or the name that `replaykit mcp` was given
    failed: bool = False
    setup: bool = False  # an MCP handshake or listing, which runs no tool

    @property
    def title(self) -> str:
        return f"{self.server} {self.name}" if self.server else self.name


class Call(Struct, tag_field="type", tag="call", omit_defaults=True):
    """One HTTP exchange, or one model call of an imported log."""

    run: str
    seq: Count
    provider: str | None = None
    dialect: str | None = None
    model: str | None = None
    response_model: str | None = None
    response_id: str | None = None
    usage: Usage | None = None
    extra_usage: tuple[ExtraUsage, ...] = ()
    service_tier: str | None = None
    region: str | None = None
    billed_items: dict[str, Amount] = {}  # what is billed beside tokens, such as file searches
    cost_usd: float | None = None
    cost_source: Literal["reported", "table"] | None = None
    unpriced_items: tuple[str, ...] = ()  # what a cost from the table does not reflect
    cache_miss_reason: str | None = None  # in the provider's own words
    prefix_hash: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    text: str | None = None
    stop_reason: str | None = None
    status: int | None = None
    error: Fault | None = None
    provider_error: str | None = None
    start_ms: Count | None = None
    first_byte_ms: Count | None = None
    end_ms: Count | None = None
    actor: str | None = None
    tool: ToolInfo | None = None
    own_calls: tuple[Count, ...] = ()  # the `seq` of each call that a Python tool was seen to make
    parallel_calls: tuple[Count, ...] = ()  # and of those that other code made while it ran
    replayed: bool = False
    injected: str | None = None  # the fault that `--inject` gave in place of a response
    stopped_by: str | None = None  # the limit that refused the call, such as "max-cost"
    rerun_of: Count | None = None  # the `seq` of the recorded call that `rerun` sent again
    decision_changed: bool = False  # its tool calls differ from that call's
    conversation: str | None = None
    new_messages: tuple[Message, ...] = ()
    blocks: tuple[StoredBlock, ...] = ()  # of a reply whose response was not kept, as in `Message`
    request: Request | None = None
    response: Response | None = None
    started_by: str | None = None  # the id of the tool call that started this call's sub-agent
    identity: str | None = None  # of an imported call: equal in every file that holds it
    is_share: bool = False  # its usage and cost are estimated shares of its run's exact totals
    reply_tokens: Count | None = None  # by its length, where a log's count may be a placeholder

    @property
    def failed(self) -> bool:
        return bool(self.error or self.provider_error or self.injected) or (self.status or 0) >= 400

    @property
    def is_model_call(self) -> bool:
        return self.dialect is not None and not self.failed and (self.status or 0) < 300


class RunEnd(Struct, tag_field="type", tag="end", omit_defaults=True):
    """The line that closes a run that ended in order."""

    run: str
    exit_code: int | None = None
    passed: bool | None = None
    error: str | None = None
    end_ms: Count | None = None
    criteria: dict[str, bool] = {}
    metrics: dict[str, float] = {}
    new_messages: tuple[Message, ...] = ()
    calls: Count | None = None  # how many the run has; it exists only in the file
    teardown_from: Count | None = None  # the `seq` of the first call that a test's teardown made


Line = RunStart | Call | RunEnd


class Run(Struct):
    """One run of an agent, recorded or imported, with its calls in order of `seq`."""

    start: RunStart
    calls: list[Call]
    end: RunEnd | None = None
    source: str = ""
    index: int = 1  # its place in the file, from 1
    lines: dict[int, int] = {}  # the line number of each call, by `seq`
    damage: list[str] = []  # the flaws of its file that may have cost or changed a part of it
    edited: set[int] = set()  # the calls that fail a checksum, or are built on one that does
    checksummed: set[int] = set()  # the calls whose stream had a checksum
    # What a later release added, by `unknown.line_key`. Lines are under the line before them.
    unknown_fields: dict[str, Any] = {}
    unknown_lines: dict[str, list[dict[str, Any]]] = {}

    @property
    def labels(self) -> dict[str, str]:
        return self.start.labels

    @property
    def passed(self) -> bool | None:
        return self.end.passed if self.end else None

    @property
    def stand_in(self) -> bool:
        """Whether a script, and no model, gave any of the responses."""
        return any(call.provider == STAND_IN for call in self.calls)

    def time_of(self, call: Call) -> datetime | None:
        return self.time_at(call.start_ms or 0)

    def time_at(self, ms: int) -> datetime | None:
        started = self.start.started_at
        if started is None:
            return None
        try:
            moment = started + timedelta(milliseconds=ms)
        except OverflowError:
            return None
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)

    def __repr__(self) -> str:
        return f"<Run {self.index} of {self.source!r}: {len(self.calls)} calls>"


def sum_known(counts: Iterable[Number | None]) -> Number | None:
    """Add what is known; None if nothing is."""
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
