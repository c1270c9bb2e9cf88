"""Runs recorded prompts and times through a provider's cache rules."""

from collections.abc import Container, Hashable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from replaykit.analysis.cache import cache_rules_for
from replaykit.analysis.cache.culprits import find_culprit
from replaykit.analysis.cache.layout import Layout, Marker, make_layouts
from replaykit.analysis.cache.timing import idle_seconds, lifetime, overlaps
from replaykit.pricing.cache_rules import CacheRules
from replaykit.trace.model import ModelCall, Trace
from replaykit.transcript.records import Usage, sum_known


class SimulatedUsage(NamedTuple):
    as_sent: Usage
    # Had the prefix been stable and marked, with each lifetime. Empty without the request.
    stable: tuple[Usage, ...] = ()
    markers_added: bool = False


@dataclass(slots=True)
class _CacheEntry:
    """What an earlier call left in the cache."""

    call: ModelCall
    tokens: int
    reply_tokens: int
    markers: list[Marker]
    long_lived: bool


def simulate(
    trace: Trace,
    other: CacheRules | None,
    unmarked: Container[ModelCall],
    sent: Container[int] | None,
) -> dict[ModelCall, SimulatedUsage]:
    """Simulate the calls whose input is known, on their own models or all on an `other`.

    The `unmarked` ones get markers. With `sent` those calls alone go out, with no pauses.
    """
    simulator = cache(lambda rules, _model: Simulator(rules))
    outcomes = {}
    for call in trace.model_calls:
        usage = call.usage
        if not usage or usage.input_tokens is None or (sent is not None and call.seq not in sent):
            continue
        recorded = cache_rules_for(trace.run, call.record, trace.model_price(call))
        own = other or recorded
        own = own if sent is None else replace(own, lifetime=None)
        # A request that could have carried markers is taken as it is.
        add = own.markers not in ("none", recorded.markers)
        add = add or (own.markers == "required" and call in unmarked)
        model = None if other else call.record.model
        outcomes[call] = simulator(own, model).send(call, usage, add_markers=add)
    return outcomes


class Simulator:
    """Takes the calls of one run in order, starting with an empty cache.

    A call is compared with the few earlier ones that can share most with it, not with all.
    """

    def __init__(self, rules: CacheRules) -> None:
        self._rules = rules
        self._layouts = make_layouts(rules)
        self._entries: dict[ModelCall | None, _CacheEntry] = {}
        self._latest: dict[Hashable, _CacheEntry] = {}

    def send(self, call: ModelCall, usage: Usage, *, add_markers: bool) -> SimulatedUsage:
        """Simulate one call. Its markers never move."""
        layout = self._layouts(call, usage.input_tokens or 0)
        if layout is None:
            return SimulatedUsage(_with_recorded_share(usage, self._rules))
        markers = self._markers(layout, add=add_markers)
        keys = list(_candidate_keys(layout))
        relatives = [self._entries.get(call.parent), *map(self._latest.get, keys)]
        entries = list({entry.call: entry for entry in relatives if entry}.values())
        hit = Marker((0, 0, 0), 0)
        for entry in entries:
            if entry.tokens + entry.reply_tokens > hit.tokens:
                hit = max(hit, self._hit(entry, layout, markers), key=lambda found: found.tokens)
        read = readable_tokens(min(hit.tokens, layout.tokens), self._rules)
        stable = [max(read, self._stable_read(entries, layout, long)) for long in (False, True)]
        reply = (usage.output_tokens or 0) - (usage.reasoning_tokens or 0)
        self._entries[call] = entry = _CacheEntry(
            call,
            layout.tokens,
            reply * self._rules.caches_output,
            [hit, *markers] if read else markers,
            layout.long_lived,
        )
        self._latest.update(dict.fromkeys(keys, entry))
        end = layout.end_marker
        return SimulatedUsage(
            self._billed(usage, read, markers),
            (
                self._billed(usage, stable[0], [end]),
                self._billed(usage, stable[1], [end._replace(long_lived=True)]),
            ),
            add_markers,
        )

    def _markers(self, layout: Layout, *, add: bool) -> list[Marker]:
        if self._rules.markers == "none":
            return []
        markers = layout.markers
        usage = layout.call.record.usage
        if not markers and usage and (usage.cache_read_tokens or usage.cache_write_tokens):
            add = True  # a gateway added markers of its own
        if add and self._rules.markers == "implicit" and not layout.options.long_markers:
            # Asking another provider for an hour is no wish for twelve.
            markers = [marker._replace(long_lived=False) for marker in markers]
        if add and all(marker.place == layout.end_marker.place for marker in markers):
            markers = [layout.head_marker, markers[0] if markers else layout.end_marker]
        return [marker for marker in markers if marker.tokens >= self._rules.minimum]

    def _alive(self, entry: _CacheEntry, layout: Layout, *, long_lived: bool) -> bool:
        before, after = entry.call.record, layout.call.record
        life = lifetime(self._rules, long_lived=long_lived)
        return not overlaps(before, after) and idle_seconds(before, after) <= life

    def _hit(self, entry: _CacheEntry, layout: Layout, markers: list[Marker]) -> Marker:
        nothing = Marker((0, 0, 0), 0)
        earlier = self._layouts(entry.call, entry.tokens)
        if earlier is None:
            return nothing
        shared = earlier.shared_with(layout)
        old, new = earlier.request.params, layout.request.params
        same_settings = all(old.get(name) == new.get(name) for name in self._rules.settings)
        if self._rules.markers == "none":
            if not same_settings or not self._alive(entry, layout, long_lived=entry.long_lived):
                return nothing
            echoed = shared.whole and layout.call.parent is entry.call
            return Marker(shared.place, shared.tokens + entry.reply_tokens * echoed)
        usable = (
            marker
            for marker in entry.markers
            if marker.place < shared.place
            and (same_settings or marker.place <= earlier.head_marker.place)
            and self._alive(entry, layout, long_lived=marker.long_lived)
            and layout.reaches(marker, markers)
        )
        return max(usable, key=lambda marker: marker.tokens, default=nothing)

    def _stable_read(self, entries: list[_CacheEntry], layout: Layout, long_lived: bool) -> int:
        call, best = layout.call, 0
        long_lived |= self._rules.long_by_default
        for entry in entries:
            if entry.tokens <= best or not self._alive(entry, layout, long_lived=long_lived):
                continue
            if (earlier := self._layouts(entry.call, entry.tokens)) is None:
                continue
            if entry.call is call.parent and not call.is_side_call:
                kept = earlier.kept_by(layout)
                best = max(best, kept + entry.reply_tokens * (kept >= entry.tokens * 0.95))
            elif call.parent is None and _equal_ignoring_noise(earlier, layout):
                best = max(best, earlier.head_marker.tokens)
        return readable_tokens(min(best, layout.tokens), self._rules)

    def _billed(self, usage: Usage, read: int, markers: list[Marker]) -> Usage:
        rules = self._rules
        marked = [m for m in markers if rules.markers != "none" and m.tokens >= rules.minimum]
        written = max((marker.tokens for marker in marked), default=0)
        long_lived = max((marker.tokens for marker in marked if marker.long_lived), default=0)
        long_written, hourly = max(long_lived - read, 0), rules.markers != "implicit"
        return replace(
            usage,
            cache_read_tokens=read,
            cache_write_tokens=max(written - read, 0),
            cache_write_1h_tokens=long_written * hourly,
            cache_write_12h_tokens=long_written * (not hourly),
        )


def readable_tokens(tokens: int, rules: CacheRules) -> int:
    """Return how much of a cached prefix is read: whole blocks, and none below the minimum."""
    tokens -= tokens % rules.block
    return tokens if tokens >= rules.minimum else 0


def _with_recorded_share(usage: Usage, rules: CacheRules) -> Usage:
    """Return the usage of a call whose prompt was not kept, as these rules would bill it."""
    if usage.cache_read_tokens is None:
        return usage
    if rules.markers == "none":
        return replace(usage, cache_write_tokens=None)
    if usage.cache_write_tokens is not None:
        if rules.markers == "implicit":
            return usage
        long_lived = sum_known([usage.cache_write_1h_tokens, usage.cache_write_12h_tokens])
        return replace(usage, cache_write_1h_tokens=long_lived, cache_write_12h_tokens=None)
    unread = (usage.input_tokens or 0) - (usage.cache_read_tokens or 0)
    return replace(usage, cache_write_tokens=max(unread, 0))


def _candidate_keys(layout: Layout) -> Iterator[Hashable]:
    """Yield keys under which to find the earlier calls that may share a prefix, likeliest first."""
    call, head = layout.call, layout.call.record.prefix_hash
    if call.parent:
        yield call.parent
    yield head, call.conversation
    yield head, getattr(layout.messages.at(0), "key", ())
    yield head
    yield layout.tool_names


def _equal_ignoring_noise(earlier: Layout, later: Layout) -> bool:
    """Whether two system prompts differ only by a clock, an id, a counter or an order."""
    if earlier.tool_names != later.tool_names:
        return False
    before, after = (
        "\n".join(item.message.text for item in layout.system.items if item.message)
        for layout in (earlier, later)
    )
    return before == after or find_culprit(before, after) is not None
