"""Tells a stuck agent from a busy one.

Agents import the detector from here, so the rest of the analysis is imported for its types only.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from replaykit.analysis.loops.activity import Activity, Streak, activity_of, longest_of, streaks_of
from replaykit.analysis.loops.detector import Finding, LoopDetector
from replaykit.analysis.loops.findings import Loop, find_loops
from replaykit.analysis.loops.settings import DetectorSettings, load_detector, preset_names

if TYPE_CHECKING:
    from replaykit.analysis.billing import Charge
    from replaykit.analysis.threads import Step
    from replaykit.analysis.tool_uses import ToolUse
    from replaykit.transcript.records import Run

__all__ = [
    "Activity",
    "DetectorSettings",
    "Finding",
    "Loop",
    "LoopDetector",
    "Streak",
    "analyze_tools",
    "load_detector",
    "preset_names",
]


def analyze_tools(
    run: Run,
    steps: Sequence[Step],
    uses: Sequence[ToolUse],
    charges: Mapping[int, Charge],
    settings: DetectorSettings | None,
) -> tuple[Streak | None, list[Loop], Activity]:
    settings = settings or DetectorSettings()
    streaks = streaks_of(uses)
    loops = find_loops(steps, uses, charges, settings)
    activity = activity_of(steps, uses, streaks, (loop.verdict for loop in loops), settings)
    return longest_of(streaks), loops, activity
