"""Chooses the calls to send again, and builds their requests."""

import random
from collections.abc import Callable, Container, Iterable, Iterator
from urllib.parse import parse_qsl, urlencode, urlsplit

from replaykit.analysis.what_if.changes import WhatIf
from replaykit.analysis.what_if.prediction import Predictor
from replaykit.analysis.what_if.requests import changed_bodies
from replaykit.dialects.editing import for_sending_alone
from replaykit.errors import ReplaykitError
from replaykit.load.recorded import aimed, can_be_sent
from replaykit.load.rerun.upstreams import RerunTarget
from replaykit.load.sending import Operation
from replaykit.proxy.routes import is_loopback
from replaykit.trace.costs import CostTotal, add_up_calls
from replaykit.trace.model import ModelCall, Trace
from replaykit.transcript.headers import REQUEST_HEADERS
from replaykit.transcript.records import Call

_SEED = 1  # so that a larger sample holds a smaller one, and can go on from it


class RerunPlan:
    def __init__(
        self,
        trace: Trace,
        what_if: WhatIf,
        model: str | None,
        sample: int | None,
        destination: Callable[[Call], RerunTarget],
    ) -> None:
        self.trace, self.what_if, self.model = trace, what_if, model
        self.calls = {call.seq: call for call in trace.model_calls if _stands_alone(call)}
        if not self.calls:
            raise ReplaykitError(
                f"{trace.run.source} has no request that holds its whole history."
                " Use `replaykit record`."
            )
        shuffled = random.Random(_SEED).sample(list(self.calls), len(self.calls))
        self.chosen = set(shuffled[:sample])
        self.destinations = {seq: destination(call.record) for seq, call in self.calls.items()}
        self.hosts = sorted({each.host for each in self.destinations.values()})

    @property
    def labels(self) -> dict[str, str]:
        """The new run's labels, which also tell whether a file holds this same rerun."""
        # A local server may come back on another port.
        hosts = ("local" if is_loopback(urlsplit(f"//{h}").hostname) else h for h in self.hosts)
        own = {
            "rerun_of": self.trace.run.start.id,
            "upstream": " ".join(hosts),
            "model": self.model,
            "what_if": " ".join(self.what_if.names),
        }
        return self.trace.run.labels | {name: value for name, value in own.items() if value}

    def expected(self, sent: Iterable[int]) -> CostTotal:
        """Predict these calls, sent in a row to an empty cache and answered at the same length."""
        predictor = Predictor(self.trace, self.model, sent)
        return add_up_calls(predictor.calls(self.what_if))

    def requests(self, wanted: Container[int]) -> Iterator[tuple[int, Operation]]:
        for seq, body in changed_bodies(self.trace, self.what_if, wanted):
            call, to = self.calls[seq].record, self.destinations[seq]
            sent = call.request.headers if call.request else {}
            headers = {name: sent[name] for name in sent.keys() & REQUEST_HEADERS - {"x-amz-date"}}
            body = for_sending_alone(body, call.dialect)
            operation = aimed(call, body, to.url, self.model, headers | to.key_headers)
            yield seq, operation._replace(url=_without_redacted_query(operation.url))


def _stands_alone(call: ModelCall) -> bool:
    """A history that the provider holds cannot be changed, and sending to it would add to it."""
    request = call.request
    if request is None or request.previous_response_id or request.conversation_id:
        return False
    return can_be_sent(call.record) and call.link != "stored"


def _without_redacted_query(url: str) -> str:
    parts = urlsplit(url)
    pairs = parse_qsl(parts.query, keep_blank_values=True)
    kept = [(name, value) for name, value in pairs if "REDACTED" not in value]
    return url if kept == pairs else parts._replace(query=urlencode(kept)).geturl()
