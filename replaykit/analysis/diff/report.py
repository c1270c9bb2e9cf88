"""The result of comparing two runs or folders, which `diff --json` prints."""

from typing import Literal

from msgspec import Struct

from replaykit.analysis.diff.words import Piece
from replaykit.analysis.summary import RunSummary, Total

Kind = Literal[
    "model",
    "system",
    "tools",
    "tool_order",
    "params",
    "history",
    "input",
    "reply",
    "tool_call",
    "tool_result",
    "only_a",
    "only_b",
]


class ValueChange(Struct, frozen=True):
    """One changed value inside JSON. `a` and `b` are JSON text, cut if long, or null if absent."""

    path: str
    a: str | None
    b: str | None
    words: list[Piece]  # only where both are strings, and one is long


class Change(Struct, frozen=True):
    """One difference between two paired calls."""

    kind: Kind
    subject: str  # the tool or parameter concerned, or ""
    where: str  # a path into the request, or into the call's `text` and `tool_calls`
    words: list[Piece]
    values: list[ValueChange]  # empty unless both sides are small JSON values


class PromptChange(Change, frozen=True):
    """A change to the requests, reported once for all the calls that have it."""

    calls_a: list[int]
    calls_b: list[int]
    varies: bool  # the words are those of the first such call, and later ones have others


class ToolExcerpt(Struct, frozen=True):
    name: str
    arguments: str
    result: str | None


class CallExcerpt(Struct, frozen=True):
    """One side of a step, with long texts cut."""

    conversation: int
    turn: int | None
    input: str  # what the agent added before the call, tool results aside
    reply: str
    tool_calls: list[ToolExcerpt]
    input_also_in: int | None = None  # the other run's call that got this input, at another step


class DiffStep(Struct, frozen=True):
    """A model call with the results of its tools, beside its counterpart."""

    op: Literal["same", "changed", "only_a", "only_b"]
    call_a: int | None
    call_b: int | None
    a: CallExcerpt | None
    b: CallExcerpt | None
    changes: list[Change]  # without those in `Diff.prompt_changes`

    @property
    def changes_decision(self) -> bool:
        return any(change.kind == "tool_call" for change in self.changes)


class ExecutionExcerpt(Struct, frozen=True):
    """One side of a tool's execution, with long texts cut."""

    call: int
    arguments: str
    result: str
    failed: bool
    latency_ms: int | None


class ExecutionPair(Struct, frozen=True):
    """A tool's execution beside its counterpart."""

    op: Literal["same", "changed", "only_a", "only_b"]
    tool: str
    a: ExecutionExcerpt | None
    b: ExecutionExcerpt | None
    changes: list[Change]

    @property
    def changes_behaviour(self) -> bool:
        return not (self.a and self.b) or any(each.kind == "tool_call" for each in self.changes)


class Divergence(Struct, frozen=True):
    """The place where two runs start to differ."""

    call_a: int | None
    call_b: int | None
    kind: Kind
    where: str
    subject: str
    turn: int | None


class Diff(Struct, frozen=True, kw_only=True):
    schema_version: int = 1
    a: RunSummary
    b: RunSummary
    same_behaviour: bool  # also false where a run is damaged or has no model call
    prompts_compared: bool  # false where either run lacks its requests
    masks: list[str]
    first_divergence: Divergence | None
    first_behaviour_change: Divergence | None
    prompt_changes: list[PromptChange]
    steps: list[DiffStep]
    gaps: list[str] = []  # what could not be read or compared, and so may hide a difference
    executions: list[ExecutionPair] = []  # of tools; the divergences are of model calls alone
    rerun: bool = False  # B sent A's requests again, and steps with a changed decision come first

    @property
    def has_differences(self) -> bool:
        return self.first_divergence is not None or any(e.op != "same" for e in self.executions)

    @property
    def behaviour_differs(self) -> bool:
        changed = any(pair.changes_behaviour for pair in self.executions)
        return changed or self.first_behaviour_change is not None

    @property
    def differs(self) -> bool:
        """Whether the runs differ, or cannot be shown to be the same."""
        return self.has_differences or bool(self.gaps)


class NamedDiff(Struct, frozen=True):
    name: str
    diff: Diff


class FolderDiff(Struct, frozen=True, kw_only=True):
    """Two folders. The totals cover the files that both hold."""

    schema_version: int = 1
    folder_a: str
    folder_b: str
    total_a: Total
    total_b: Total
    same_behaviour: bool
    only_a: list[str]
    only_b: list[str]
    pairs: list[NamedDiff]
    unreadable: list[str] = []  # an error message for each file that could not be read

    @property
    def differs(self) -> bool:
        unpaired = self.only_a or self.only_b or self.unreadable
        return bool(unpaired) or any(pair.diff.differs for pair in self.pairs)
