"""Holds a run's calls, and hands out the one that matches a request."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, cached_property, lru_cache, partial
from heapq import merge
from itertools import chain
from operator import attrgetter

from msgspec.structs import replace

from replaykit.proxy.matching.compared_headers import ComparedHeaders
from replaykit.proxy.matching.comparison import Comparer, MaskedDifference, RequestsDiffer
from replaykit.proxy.matching.folders import (
    Folders,
    current_folders,
    recorded_folders,
    request_mover,
)
from replaykit.proxy.matching.matcher import Matcher
from replaykit.proxy.matching.parsing import (
    ParsedRequest,
    parse_request,
    request_target,
)
from replaykit.proxy.matching.redacted import RedactedText, marker_finder
from replaykit.proxy.matching.route_names import Route, compared_url, route_finder, tool_hosts
from replaykit.proxy.matching.rules import ignored_below
from replaykit.proxy.matching.tool_results import ResultFilter, unambiguous_names
from replaykit.proxy.matching.unredacted import UnredactedText, as_sent, without_secrets
from replaykit.proxy.routes import Routes
from replaykit.transcript.records import EVERY_ROUTE, Call, Request, Run
from replaykit.transcript.shared import ListSharer, SharedList

_Key = Callable[[ParsedRequest], Hashable]
_Reader = Callable[[Call], ParsedRequest]
_Queues = dict[Route, deque[Call]]

_seq = attrgetter("seq")


class CallIndex:
    """Calls are grouped by their number of items, and a group is hashed when first asked for."""

    def __init__(self, run: Run, calls: Sequence[Call], matcher: Matcher, routes: Routes) -> None:
        self.calls, self.matcher = calls, matcher
        self.used: set[int] = set()
        self.redacted = RedactedText(run, matcher.redactor)
        folders = Folders(recorded_folders(run.start), current_folders())
        self.comparer = Comparer(matcher, self.redacted, folders)
        unredacted = UnredactedText(self.redacted, matcher.redactor)
        self._unredacted = Comparer(matcher, unredacted, folders)
        self.tool_names = unambiguous_names(run.calls)
        self._filter_results = ResultFilter(matcher.masks, self.tool_names)
        self._movers = cache(request_mover)
        self._moved_readers = cache(lambda move, read: lambda call: move(read(call)))
        recorded, tools = Routes.of_run(run), tool_hosts(run)
        self._relative, self._recorded_relative = (
            lru_cache(1024)(partial(compared_url, each, tools)) for each in (routes, recorded)
        )
        self.route, self._recorded_route = route_finder(routes), route_finder(recorded)
        # Other recorders filter secret names out, and never saw this proxy's routes.
        self._own = not run.start.imported_from
        same_layout = (EVERY_ROUTE in routes.upstreams) == (EVERY_ROUTE in recorded.upstreams)
        self._knows_routes = self._own and same_layout
        self._headers = ComparedHeaders(run, calls)
        self._sharer = ListSharer()
        self._stored: dict[int, ParsedRequest] = {}
        self._labelled: dict[int, ParsedRequest] = {}
        self._is_redacted = marker_finder(lambda _: True)
        self._queues = cache(self._build_queues)
        self._in_order = cache(lambda to: self._by_route(self.by_endpoint.get(to, ())))
        self.sizes = {call.seq: self.size(_request(call).json) for call in calls}
        self._by_size: dict[int, list[Call]] = {}
        for call in calls:
            self._by_size.setdefault(self.sizes[call.seq], []).append(call)

    def size(self, body: object) -> int:
        """Count the items of a body's arrays, which no mask changes."""
        ignored, size = self.matcher.masks.ignored, 0
        for name, value in body.items() if isinstance(body, dict) else ():
            if type(value) in (list, SharedList) and () not in ignored_below(ignored, name):
                size += len(value)
        return size

    def parse(self, request: Request, *, recorded: bool = False) -> ParsedRequest:
        url = (self._recorded_relative if recorded else self._relative)(request.url)
        parsed = parse_request(request, url, self._headers, with_secret_names=self._own)
        return self._filter_results(parsed)

    def recorded(self, call: Call) -> ParsedRequest:
        """Return the call's request, with its markers labelled and today's rules applied."""
        if call.seq not in self._labelled:
            request = self.redacted.rules.request(call)
            self._labelled[call.seq] = self.parse(request, recorded=True)
        return self._labelled[call.seq]

    def _as_stored(self, call: Call) -> ParsedRequest:
        if call.seq not in self._stored:
            request = replace(_request(call), json=self._sharer.body(_request(call).json))
            self._stored[call.seq] = self.parse(request, recorded=True)
        return self._stored[call.seq]

    @property
    def reader(self) -> _Reader:
        """Until a request has needed redacting, the recorded ones need not be redacted again."""
        return self.recorded if self.matcher.redactor.has_markers else self._as_stored

    @property
    def moved_reader(self) -> _Reader:
        """Reads requests with their paths in today's folders, for lookups and not for comparing."""
        folders = self.comparer.folders
        return (
            self._moved_readers(self._movers(folders), self.reader)
            if folders.moved
            else self.reader
        )

    def infer_folder(self, request: ParsedRequest, call: Call) -> bool:
        """Learn from a request that differs from the call's where a masked folder was."""
        found = self.comparer.compare(self.recorded(call), request, call.seq)
        is_learned = isinstance(found, RequestsDiffer) and self.comparer.infer_folder(found)
        if is_learned:
            self._unredacted.folders = self.comparer.folders
            self._queues.cache_clear()
        return is_learned

    def recorded_route(self, call: Call) -> Route:
        return self._recorded_route(_request(call).url)

    def endpoint(self, request: Request) -> str:
        """Return the masked method and URL, without the parameters that may be redacted."""
        return self._endpoint(request.method, self._relative(request.url))

    def _endpoint(self, method: str, relative_url: str) -> str:
        return self.matcher.mask(request_target(method, relative_url, with_secret_names=False))

    @cached_property
    def by_endpoint(self) -> dict[str, list[Call]]:
        @cache
        def endpoint(method: str, url: str) -> str:
            return self._endpoint(method, self._recorded_relative(self.matcher.redactor.url(url)))

        groups: dict[str, list[Call]] = {}
        for call in self.calls:
            groups.setdefault(endpoint(_request(call).method, _request(call).url), []).append(call)
        return groups

    def find(
        self, request: ParsedRequest, route: Route
    ) -> tuple[Call, list[MaskedDifference]] | None:
        """Return the first unused call that matches, and what differs. Exact matches go first."""
        if call := next(self._unused(self._equal(request), route), None):
            return call, []
        for queues, read in self._similar(request):
            for call in self._unused(queues, route):
                masked = self.comparer.compare(read(call), request, call.seq)
                if isinstance(masked, list):
                    return call, masked
        return None

    def find_unredacted(
        self, request: Request, url: str, body: bytes, route: Route
    ) -> tuple[Call, list[MaskedDifference]] | None:
        """Try an earlier release's calls that hold secrets, with the URL and body as sent."""
        if self.redacted.rules.known:
            return None
        size = self.size(request.json)
        queues = self._queues(size, self._is_redacted, self.recorded).get(True, {})
        if not (calls := list(self._unused(queues, route))):
            return None
        sent = self.parse(as_sent(request, url, body))
        for call in calls:
            masked = self._unredacted.compare(self._as_stored(call), sent, call.seq)
            if isinstance(masked, list):
                return call, [without_secrets(each, self.matcher.redactor) for each in masked]
        return None

    def was_answered(self, request: ParsedRequest, route: Route) -> bool:
        """Whether the run has this very request, on this route."""
        return any(self.allows_route(recorded, route) for recorded in self._equal(request))

    def _equal(self, request: ParsedRequest) -> _Queues:
        return self._lookup(request, self.matcher.exact_key)

    def _similar(self, request: ParsedRequest) -> Iterator[tuple[_Queues, _Reader]]:
        """Yield the calls that are equal once moved or masked, then those that no key finds."""
        size, moved = self._size_group(request), self.comparer.folders.moved
        for key in (self.matcher.exact_key, self.matcher.masked_key) if moved else ():
            yield self._queues(size, key, self.moved_reader).get(key(request), {}), self.reader
        yield self._lookup(request, self.matcher.masked_key), self.reader
        if request.text is not None:
            yield self._lookup(request, self._text_key), self.reader
        redacted = self._queues(size, self._is_redacted, self.reader)
        yield redacted.get(True, {}), self.recorded
        if moved:  # no key fits a request in which only some paths moved
            yield (
                self._queues(size, self._has_moved_paths, self._as_stored).get(True, {}),
                self.reader,
            )

    def _has_moved_paths(self, request: ParsedRequest) -> bool:
        return self._movers(self.comparer.folders)(request) != request

    def _lookup(self, request: ParsedRequest, key: _Key) -> _Queues:
        return self._queues(self._size_group(request), key, self.reader).get(key(request), {})

    def _size_group(self, request: ParsedRequest) -> int:
        return self.size(request.body) if request.kind == "JSON" else 0

    def next_in_order(self, endpoint: str, route: Route) -> Call | None:
        """Return the first unused call to the endpoint, on the same route if there is one."""
        queues = self._in_order(endpoint)
        return next(chain(self._unused(queues, route), self._unused(queues, frozenset())), None)

    def _unused(self, queues: _Queues, route: Route) -> Iterator[Call]:
        for queue in queues.values():
            while queue and queue[0].seq in self.used:
                queue.popleft()
        same = [queue for names, queue in queues.items() if names & route and queue]
        allowed = same or [q for names, q in queues.items() if self.allows_route(names, route)]
        calls = allowed[0] if len(allowed) == 1 else merge(*allowed, key=_seq)
        return (call for call in calls if call.seq not in self.used)

    def allows_route(self, recorded: Route, received: Route) -> bool:
        return bool(recorded & received) or not (self._knows_routes and recorded and received)

    def _build_queues(self, size: int, key: _Key, read: _Reader) -> dict[Hashable, _Queues]:
        groups: dict[Hashable, list[Call]] = {}
        for call in self._by_size.get(size, ()):
            groups.setdefault(key(read(call)), []).append(call)
        return {found: self._by_route(calls) for found, calls in groups.items()}

    def _by_route(self, calls: Sequence[Call]) -> _Queues:
        queues: _Queues = {}
        for call in calls:
            queues.setdefault(self.recorded_route(call), deque()).append(call)
        return queues

    def _text_key(self, request: ParsedRequest) -> bytes | None:
        return None if request.text is None else self.matcher.masked_key(request.as_text())


def _request(call: Call) -> Request:
    assert call.request
    return call.request
