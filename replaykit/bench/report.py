"""The report of an experiment, as plain data. `bench.reporting.build_report` fills it in."""

from typing import Literal

from msgspec import Struct

from replaykit.transcript.records import Usage

# A share is from 0 to 1; a change is relative, so that 0.25 is a quarter more.
Unit = Literal["share", "usd", "tokens", "seconds", "number", "ratio", "change"]
Verdict = Literal["higher", "lower", "unclear"]


class Figure(Struct, frozen=True):
    """A value with its 95% interval. A null bound is one that the data cannot give."""

    label: str
    unit: Unit
    value: float | None
    low: float | None = None
    high: float | None = None
    estimated: bool = False


class CurvePoint(Struct, frozen=True):
    iteration: int
    figures: dict[str, Figure]


class ArmReport(Struct, frozen=True, kw_only=True):
    """One arm. `figures` leave out runs that ended in an error; the totals include them."""

    arm: str
    runs: int
    tasks: int
    passed: int
    failed: int
    errors: int
    pass_rate: float | None
    pass_hat_k: list[float]
    cache_hit: float | None  # the mean of the runs; `figures` has the pooled share too
    model_calls: int
    usage: Usage
    cost_usd: float | None
    other_cost_usd: float | None  # spent by other actors, such as a simulated customer
    unpriced_calls: int
    models: list[str]
    stand_in: bool
    figures: dict[str, Figure]  # in the order to show; a figure with no data is left out
    curve: list[CurvePoint]  # empty with one iteration


class ArmDifference(Struct, frozen=True, kw_only=True):
    """One figure of an arm minus that of the baseline, on the tasks that both ran."""

    tasks: int
    difference: Figure
    change: Figure | None  # relative to the baseline; null for shares
    cohens_d: float | None  # the mean of the tasks' differences over their standard deviation
    p_value: float | None
    p_adjusted: float | None  # Holm's correction
    verdict: Verdict


class Comparison(Struct, frozen=True, kw_only=True):
    arm: str
    baseline: str
    differences: dict[str, ArmDifference]  # some of the keys of `ArmReport.figures`
    learning: dict[str, Figure]  # with iterations: velocity, token saving, latency overhead
    summary: str  # in plain words
    uneven_errors: str | None = None  # a warning, if errors left out different runs of the two


class PassCount(Struct, frozen=True):
    met: int
    runs: int


class CriterionRow(Struct, frozen=True):
    criterion: str
    arms: dict[str, PassCount]


class SequenceReport(Struct, frozen=True, kw_only=True):
    """One arm's progress through an ordered group of tasks. Tokens are means of the repeats."""

    arm: str
    tasks: list[str]
    tokens: list[float | None]
    cumulative_tokens: list[float | None]
    first_to_last: float | None  # the relative change in tokens
    tokens_per_solved: float | None


class GroupReport(Struct, frozen=True, kw_only=True):
    group: str
    description: str = ""
    arms: list[ArmReport]
    comparisons: list[Comparison]
    criteria: list[CriterionRow]
    sequences: list[SequenceReport]


class TaskRow(Struct, frozen=True, kw_only=True):
    """One arm on one task. Numbers are means of the runs, unless said otherwise."""

    task: str
    group: str | None
    arm: str
    runs: int
    passed: int
    failed: int
    errors: int
    cache_hit: float | None
    tokens: float | None
    cost_usd: float | None
    latency_s: float | None
    model_calls: float | None
    tool_calls: float | None
    longest_streak: int  # the longest of any run
    loop_warnings: int  # in all runs
    loop_stops: int
    metrics: dict[str, float]
    estimated: bool = False  # its tokens, and so its cost


class ToolCallCheck(Struct, frozen=True, kw_only=True):
    """Whether an arm stayed near the baseline on a task that sets `tool_calls_within`."""

    task: str
    arm: str
    baseline: str
    difference: float | None
    within: int
    holds: bool | None  # null where either arm has no finished run


class RunError(Struct, frozen=True):
    task: str
    arm: str
    repeat: int | None
    iteration: int
    error: str


class Report(Struct, frozen=True, kw_only=True):
    schema_version: int = 1
    suite: str | None
    stand_in: bool  # a script gave the responses, so the figures say nothing of any model
    arms: list[ArmReport]  # the baseline first
    comparisons: list[Comparison]
    groups: list[GroupReport]
    criteria: list[CriterionRow]  # of the tasks in no group
    tasks: list[TaskRow]
    tool_call_checks: list[ToolCallCheck]
    errors: list[RunError]  # faults of the harness, the check or the provider
    failures: list[RunError] = []  # crashes and timeouts of the agent
    notes: list[str]  # what a reader must know to trust the figures
    settings: dict[str, str]
    environment: dict[str, str]

    @property
    def breaks_a_tool_call_check(self) -> bool:
        return any(check.holds is False for check in self.tool_call_checks)

    @property
    def groups_stand_apart(self) -> bool:
        """Whether each group compares arms of its own, so that overall figures would mislead."""
        arm_sets = {tuple(a.arm for a in group.arms) for group in self.groups if group.arms[1:]}
        return len(arm_sets) > 1 and all(row.group for row in self.tasks)
