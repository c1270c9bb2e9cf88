"""Says how many tokens of each kind of content every call sent."""

from collections import defaultdict

from replaykit.analysis.context.prompts import Prompts
from replaykit.analysis.context.segments import PromptSegment
from replaykit.trace.model import Trace


def context_by_call(trace: Trace) -> dict[int, dict[str, float]]:
    """Return the tokens of each part, by call. They add up to the call's input tokens."""
    prompts = trace.once(Prompts)
    totals: dict[PromptSegment | None, dict[str, float]] = {None: {}}
    for segment in prompts.segments:
        totals[segment] = own = defaultdict(float, totals[segment.previous])
        own[segment.piece.part] += segment.piece.tokens
    return {call.seq: dict(totals[prompt]) for call, prompt in prompts.of.items()}
