"""Tells a stuck agent from a busy one."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from replaykit.analysis.billing import Charge
from replaykit.analysis.threads import Step
from replaykit.analysis.tool_uses import ToolUse
from replaykit.transcript.records import Run


class DetectorSettings(Struct, frozen=True):
    pass


class Streak(Struct, frozen=True):
    tool: str
    length: int
    distinct_arguments: int


class Loop(Struct, frozen=True):
    kind: str
    tools: list[str]
    calls: list[int]
    verdict: str


class Activity(Struct, frozen=True):
    pass


def analyze_tools(
    run: Run,
    steps: Sequence[Step],
    uses: Sequence[ToolUse],
    charges: Mapping[int, Charge],
    settings: DetectorSettings | None,
) -> tuple[Streak | None, list[Loop], Activity]:
    return None, [], Activity()
