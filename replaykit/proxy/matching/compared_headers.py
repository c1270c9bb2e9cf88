"""Decides which request headers a run's replay compares."""

from collections.abc import Sequence

from replaykit.proxy.matching.parsing import BETA_HEADERS
from replaykit.transcript.headers import REQUEST_HEADERS, SELECTING_HEADERS
from replaykit.transcript.records import Call, Run
from replaykit.transcript.redaction.markers import REDACTED


class ComparedHeaders:
    """Holds the names. Earlier releases, and other recorders, kept fewer."""

    def __init__(self, run: Run, calls: Sequence[Call]) -> None:
        kept = {each for call in calls if call.request for each in call.request.headers.items()}
        names = SELECTING_HEADERS | {"accept"}
        if run.start.recorded_with:
            names |= BETA_HEADERS
        elif names.isdisjoint(name for name, _ in kept):
            names = frozenset()
        self._names = names | {"content-type"} if run.start.tool_headers else names
        self._of_tools = run.start.tool_headers
        # A header that held a credential may hold a dummy now.
        self._left_out = REQUEST_HEADERS | {name for name, value in kept if REDACTED in value}

    def __contains__(self, name: object) -> bool:
        return name in self._names or (self._of_tools and name not in self._left_out)
