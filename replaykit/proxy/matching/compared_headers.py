"""Decides which request headers a run's replay compares."""

from collections.abc import Mapping, Sequence

from replaykit.transcript.headers import REQUEST_HEADERS, SELECTING_HEADERS
from replaykit.transcript.records import Call, Run
from replaykit.transcript.redaction.markers import REDACTED

#: Request headers that list the features to turn on, in no particular order.
BETA_HEADERS = frozenset({"anthropic-beta", "openai-beta"})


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
        self._plain = {(name, value) for name, value in kept if REDACTED not in value}
        self._secret = {name for name, _ in kept - self._plain}
        self._left_out = REQUEST_HEADERS | (self._secret - {name for name, _ in self._plain})

    def select(self, headers: Mapping[str, str]) -> dict[str, str]:
        return {
            name: value if name in self._names else self._tools_value(name, value)
            for name, value in headers.items()
            if name in self._names or (self._of_tools and name not in self._left_out)
        }

    def _tools_value(self, name: str, value: str) -> str:
        """Where a credential was, any dummy may be now, but no value that another call had."""
        is_credential = name in self._secret and (name, value) not in self._plain
        return "a credential or another value" if is_credential else value
