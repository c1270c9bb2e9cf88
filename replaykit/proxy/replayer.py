"""Finds the recorded call for each request, and keeps count of what did not match."""

import os
from collections.abc import Callable, Mapping, Sequence

from replaykit.dialects.damage import check_run
from replaykit.errors import ReplaykitError
from replaykit.proxy.matching import Matcher
from replaykit.proxy.matching.comparison import UNPROVED, MaskedDifference
from replaykit.proxy.matching.explaining import describe, explain_miss, infer_folders
from replaykit.proxy.matching.index import CallIndex
from replaykit.proxy.matching.parsing import ParsedRequest
from replaykit.proxy.matching.redacted import marker_finder
from replaykit.proxy.matching.route_names import Route
from replaykit.proxy.mismatch import Mismatch
from replaykit.proxy.moved_answers import AnswerMover
from replaykit.proxy.providers import dummy_keys
from replaykit.proxy.routes import Routes
from replaykit.proxy.tools.selection import always_runs, is_optional
from replaykit.proxy.unused_calls import inner_call_warning, unused_message
from replaykit.trace.inner_calls import made_by_tools, proved_calls
from replaykit.transcript.capture import RequestCapture
from replaykit.transcript.records import Call, Run
from replaykit.transcript.redaction.user_patterns import TIMED_OUT

FORK_ADVICE = "--on-miss record --out new.jsonl"

_MOST_EXPLAINED = 20
_TIMED_OUT = (
    "A --redact pattern took too long on it, so it cannot be compared."
    " Limit the pattern's repeats, as in {1,64}."
)


class Replayer:
    """Equal requests get their responses in recorded order. With `live`, a miss does not fail.

    Raises ReplaykitError for a damaged run. With `live`, it warns and uses the sound calls.
    """

    def __init__(
        self,
        run: Run,
        matcher: Matcher,
        routes: Routes,
        *,
        live: bool = False,
        live_from: int | None = None,
        run_tools: Sequence[str] = (),
        on_miss: Callable[[Mismatch], object] | None = None,
        on_warning: Callable[[str], object] | None = None,
    ) -> None:
        self.run, self._live, self._on_miss, self._on_warning = run, live, on_miss, on_warning
        self.run_tools = run_tools
        self._warned: set[str] = set()
        self._calls = [c for c in self._sound_calls() if not live_from or c.seq < live_from]
        if not live:  # the agent's keys are dummies now, in its prompts as well
            matcher.redactor.learn_environment(dummy_keys(os.environ, run))
        self._index = CallIndex(run, self._calls, matcher, routes)
        self._capture = RequestCapture(matcher.redactor, labelled=True)
        self._by_order = matcher.rules.match == "order"
        self._timed_out = marker_finder(lambda rules: TIMED_OUT in rules)
        self._move = AnswerMover()
        self._moved: dict[int, Call] = {}  # the calls as the agent got them, by `seq`
        self.inner_calls = proved_calls(run.calls)
        self._skipped: set[int] = set()  # they answer nothing, since their tool was replayed
        self.requests = 0
        self.misses: list[Mismatch] = []
        self.drift: list[Mismatch] = []  # answered in order, though the request had changed
        #: Each distinct difference that a mask or an ignore let pass, with its first call.
        self.masked: dict[MaskedDifference, int] = {}
        self.masked_calls = 0

    @property
    def _used(self) -> set[int]:
        return self._index.used - self._skipped

    @property
    def replayed(self) -> list[Call]:
        used = self._used
        return [self._moved.get(c.seq, c) for c in self._calls if c.seq in used]

    @property
    def _done(self) -> set[int]:
        return self._index.used | made_by_tools(self._calls, self._used).keys()

    @property
    def covered(self) -> list[Call]:
        """The replayed calls, with those that their tools once made and those that always run."""
        done = self._done
        return [
            self._moved.get(c.seq, c)
            for c in self._calls
            if c.seq in done or (c.tool and always_runs(c.tool, self.run_tools))
        ]

    @property
    def unused(self) -> list[Call]:
        done = self._done
        return [c for c in self._calls if not (c.seq in done or is_optional(c, self.run_tools))]

    def has_another(self, call: Call) -> bool:
        """Whether the same tool has an execution that is not replayed yet."""
        return any(c.tool == call.tool and c.seq not in self._index.used for c in self._calls)

    def take(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes, tool: bool = False
    ) -> Call | Mismatch:
        """Return the recorded call that answers a request, or why none does."""
        self.requests += 1
        index, captured = self._index, self._capture(method, url, headers, body, tool)
        request, route = index.parse(captured), index.route(url)
        # Text on which a pattern timed out is redacted whole, so it would equal any other such.
        timed_out = index.matcher.redactor.has_patterns and self._timed_out(request)

        def find() -> tuple[Call, list[MaskedDifference]] | None:
            return index.find(request, route) or index.find_unredacted(captured, url, body, route)

        found = not timed_out and (
            find() or (self._infer_folders(request, index.endpoint(captured)) and find())
        )
        call, masked = found or (None, [])
        if not call and self._by_order:
            call = index.next_in_order(index.endpoint(captured), route)
            if call and (drift := describe(self.requests, request, route, call, index)):
                self.drift.append(drift)
        if call:
            index.used.add(call.seq)
            self._skip_inner_calls(call)
            self._note_match(call, masked)
            if (folders := index.comparer.folders).moved:
                call = self._moved[call.seq] = self._move(call, body, folders)
            return call
        if timed_out:
            miss = Mismatch(self.requests, None, _TIMED_OUT)
        else:
            miss = self._explain(request, index.endpoint(captured), route)
        return self._note_miss(miss)

    def refuse(self, reason: str) -> None:
        """Count a request that cannot even be compared as a miss."""
        self.requests += 1
        self._note_miss(Mismatch(self.requests, None, reason))

    def _skip_inner_calls(self, outer: Call) -> None:
        for call in self.inner_calls.get(outer.seq, ()):
            if call.seq not in self._index.used:
                self._index.used.add(call.seq)
                self._skipped.add(call.seq)
                self._skip_inner_calls(call)

    def _note_miss(self, miss: Mismatch) -> Mismatch:
        self.misses.append(miss)
        if self._on_miss:
            self._on_miss(miss)
        return miss

    def put_back(self, call: Call) -> None:
        """Leave the call that the latest `take` returned for the next request."""
        self._index.used.discard(call.seq)

    def masked_lines(self) -> list[str]:
        """List what masks and ignores let pass. What later requests repeat is listed once."""
        return [f"call {seq}, {difference}" for difference, seq in self.masked.items()]

    def failure(self, *, allow_unused: bool, if_changed: str) -> str | None:
        """Say why the agent's run was not the recorded one. None if it was."""
        if self.misses:
            more = len(self.misses) - 1
            later = "request" if more == 1 else "requests"
            others = f"\n  {more:,} later {later} had none either." if more else ""
            return self.misses[0].message(self.run.source, if_changed) + others
        if warning := inner_call_warning(self._calls, self._used):
            self._warn(warning, kind="inner")
        unused = self.unused
        if not unused or allow_unused:
            return None
        return unused_message(
            unused, self._calls, self.run.source, if_changed, any_request=bool(self.requests)
        )

    def _sound_calls(self) -> list[Call]:
        run = self.run
        calls, problems = check_run(run)
        name = f"run {run.index} of {run.source}"
        if problems and self._live:
            self._warn("\n  ".join([f"{name} is damaged; only its sound calls replay", *problems]))
        elif problems:
            fix = "Restore the file from version control, or record it again."
            keep = f"To keep its sound calls:  {FORK_ADVICE}"
            raise ReplaykitError("\n  ".join([f"{name} is damaged", *problems, fix, keep]))
        elif run.start.started_at and not (run.end or run.start.imported_from or self._live):
            self._warn(
                f"{name} has no last line: its recording was killed, or the file was cut short."
                " The replay cannot tell whether later calls are missing. Record the run again."
            )
        return calls

    def _infer_folders(self, request: ParsedRequest, endpoint: str) -> bool:
        stored = self._index.comparer.folders.recorded
        if not infer_folders(request, endpoint, self._index):
            return False
        for name, folder in self._index.comparer.folders.recorded.items():
            if name not in stored:
                self._warn(
                    f"{self.run.source} does not store its {name}, so {folder!r} is taken for it."
                    " Record the run again to store it."
                )
        return True

    def _note_match(self, call: Call, differences: list[MaskedDifference]) -> None:
        masked = [each for each in differences if each.flag != UNPROVED]
        self.masked_calls += bool(masked)
        for difference in masked:
            self.masked.setdefault(difference, call.seq)
        if len(masked) < len(differences):
            where = next(each.where for each in differences if each.flag == UNPROVED)
            self._warn(
                f"cannot prove that a request matches call {call.seq} of {self.run.source} at"
                f" {where}: the [REDACTED] there was stored without its rule, so changed text could"
                " pass for it. Record the run again to have it checked.",
                kind=UNPROVED,
            )
        if call.request and call.request.variant:
            self._warn(
                f"call {call.seq} of {self.run.source} differs from an earlier one only in redacted"
                " text. They replay in recorded order, so each may get the other's response.",
                kind="variant",
            )

    def _warn(self, message: str, kind: str = "") -> None:
        """Pass on the first warning of each kind."""
        if self._on_warning and (kind or message) not in self._warned:
            self._warned.add(kind or message)
            self._on_warning(message)

    def _explain(self, request: ParsedRequest, endpoint: str, route: Route) -> Mismatch:
        number = self.requests
        if len(self.misses) >= (1 if self._live else _MOST_EXPLAINED):
            return Mismatch(number, None, "It differs from every recorded call left.")
        if self._live and not self.unused:
            return Mismatch(number, None, "No recorded call is left.")
        if not self._calls:
            note = "If it is the only run, no call reached the proxy when it was recorded."
            summary = f"Run {self.run.index} has no call. Try another --run."
            return Mismatch(number, None, summary, note=note)
        if self._by_order and endpoint in self._index.by_endpoint:
            return Mismatch(number, None, f"The recorded calls to {endpoint} are used up.")
        return explain_miss(number, request, endpoint, route, self._index)
