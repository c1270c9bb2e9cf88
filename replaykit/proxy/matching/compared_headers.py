"""Decides which request headers a run's replay compares."""

from collections.abc import Mapping, Sequence

from replaykit.transcript.headers import REQUEST_HEADERS, SELECTING_HEADERS
from replaykit.transcript.records import Call, Run
from replaykit.transcript.redaction.markers import REDACTED

#: Request headers that list the features to turn on, in no particular order.
BETA_HEADERS = frozenset({"anthropic-beta", "openai-beta"})


class ComparedHeaders:
    """Selects them from a request. Earlier releases, and other recorders, kept fewer."""

    def __init__(self, run: Run, calls: Sequence[Call]) -> None:
        kept = {each for call in calls if call.request for each in call.request.headers.items()}
        names = SELECTING_HEADERS | {"accept"}
        if run.start.recorded_with:
            names |= BETA_HEADERS
        elif names.isdisjoint(name for name, _ in kept):
            names = frozenset()
        self._names = names | {"content-type"} if run.start.tool_headers else names
        self._of_tools = run.start.tool_headers
        # For each header that held a credential, the values that it had in other calls.
        self._other_values = {
            secret: {value for name, value in kept if name == secret and REDACTED not in value}
            for secret in {name for name, value in kept if REDACTED in value} - REQUEST_HEADERS
        }
        always_secret = {name for name, values in self._other_values.items() if not values}
        self._left_out = REQUEST_HEADERS | always_secret

    def select(self, headers: Mapping[str, str]) -> dict[str, str]:
        return {
            name: self._value(name, value)
            for name, value in headers.items()
            if name in self._names or (self._of_tools and name not in self._left_out)
        }

    def _value(self, name: str, value: str) -> str:
        """Where a credential was, any dummy may be now, but no value that another call had."""
        is_credential = name in self._other_values and value not in self._other_values[name]
        return "a credential or another value" if is_credential else value
