"""Judges one call: its usage says whether the cache missed, and its request says why."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from replaykit.analysis.cache.changes import Obstacle, changes_between, reordered_fields
from replaykit.analysis.cache.layout import Layout, Layouts
from replaykit.analysis.cache.timing import asks_long_retention, idle_seconds, lifetime, overlaps
from replaykit.analysis.threads import Step
from replaykit.pricing.cache_rules import CacheRules
from replaykit.transcript.records import Usage

_SLACK = 32  # tokens that close a prompt and open the answer, and so are not reused
_GUESS_ERROR = 0.25  # how far off a place in a prompt may be, since it is guessed from lengths


class Sent(NamedTuple):
    """A call whose token counts the provider reported."""

    step: Step
    tokens: int
    read: int
    usage: Usage


class Miss(NamedTuple):
    earlier: Step
    reusable: int  # what the call could have read
    obstacles: list[Obstacle]


@dataclass
class Judge:
    rules: CacheRules
    layouts: Layouts

    def miss(self, earlier: Sent, later: Sent, *, head_seen_before: bool) -> Miss | None:
        reusable = min(earlier.tokens, later.tokens)
        if not self._short(later.read, reusable):
            return None
        old = self.layouts.of(earlier.step, earlier.tokens)
        new = self.layouts.of(later.step, later.tokens)
        if old and new and earlier.step.dialect is later.step.dialect:
            kept = old.kept_by(new)
            margin = 0 if kept >= reusable * 0.95 else round(kept * _GUESS_ERROR)
            if not self._short(later.read + margin, kept):
                return None
            reusable = kept
            found = self._changes(old, new, later.read, head_seen_before=head_seen_before)
            gaps = list(self._marker_gaps(old, new, earlier, later))
            if not found and not gaps and self._read_all_marked(old, earlier, later):
                return None
            found += gaps
        elif later.tokens < earlier.tokens:
            return None  # the history was cut, and nobody knows where
        else:
            old = new = None
            found = list(_hash_changes(earlier.step, later.step))
        found = [*self._circumstances(earlier, later, old, reusable), *found]
        if not found and old and new and (reordered := reordered_fields(old, new)):
            found = [reordered] * _fits(reordered, later.read)
        if any(obstacle.cause == "below_minimum" for obstacle in found):
            found = [obstacle for obstacle in found if obstacle.cause != "no_breakpoint"]
        found.sort(key=attrgetter("start"))
        found = self._with_unexplained(found, later, reusable, prompt_kept=old is not None)
        if self.rules.caches_output and reusable >= earlier.tokens * 0.95:
            reply = (earlier.usage.output_tokens or 0) - (earlier.usage.reasoning_tokens or 0)
            reusable = min(reusable + max(reply, 0), later.tokens - 1)
        return Miss(earlier.step, self._rounded(reusable), found)

    def with_overlap(self, miss: Miss | None, sibling: Sent, later: Sent) -> Miss | None:
        """Add what was lost by not waiting for another call of the same conversation."""
        old = self.layouts.of(sibling.step, sibling.tokens)
        new = self.layouts.of(later.step, later.tokens)
        if not old or not new or sibling.step.call.model != later.step.call.model:
            return miss
        shared = old.shared_with(new)
        tokens = min(shared.tokens, later.tokens)
        if self.rules.markers != "none":
            tokens = max((m.tokens for m in old.markers if m.place < shared.place), default=0)
        judged = max(later.read, miss.reusable if miss else 0)
        margin = 0 if shared.whole else round(max(tokens - judged, 0) * _GUESS_ERROR)
        if tokens < self.rules.minimum or not self._short(judged + margin, tokens):
            return miss
        obstacle = _concurrent(sibling.step)
        obstacle.start = judged
        earlier, _, found = miss or Miss(sibling.step, 0, [])
        return Miss(earlier, self._rounded(tokens), [*found, obstacle])

    def _rounded(self, tokens: int) -> int:
        return tokens - tokens % self.rules.block

    def _short(self, read: int, reusable: int) -> bool:
        return reusable - read >= self.rules.block + _SLACK

    def _changes(
        self, old: Layout, new: Layout, read: int, *, head_seen_before: bool
    ) -> list[Obstacle]:
        """A change that the provider read past did no harm, unless it read an older entry."""
        return [
            change
            for change in changes_between(old, new)
            if head_seen_before or _fits(change, read)
        ]

    def _circumstances(
        self, earlier: Sent, later: Sent, old: Layout | None, reusable: int
    ) -> Iterator[Obstacle]:
        before, after, rules = earlier.step.call, later.step.call, self.rules
        if (before.model, before.provider) != (after.model, after.provider):
            names = [call.model for call in (before, after)]
            if before.provider != after.provider:
                names = [f"{call.model} at {call.provider}" for call in (before, after)]
            yield Obstacle("model_changed", 0, None, ("model",), names[0], names[1])
        if not later.read and reusable < rules.minimum:
            detail = f"{reusable:,} tokens were repeated; the minimum is {rules.minimum:,}."
            yield Obstacle("below_minimum", detail=detail)
        if overlaps(before, after):
            yield _concurrent(earlier.step)
        long_lived = bool(earlier.usage.cache_write_1h_tokens)
        if old and rules.markers == "required":
            long_lived = bool(old.markers) and old.markers[-1].long_lived
        elif old:
            long_lived = asks_long_retention(old)
        idle, life = idle_seconds(before, after), lifetime(rules, long_lived=long_lived)
        if idle > life:
            detail = (
                f"It came {idle / 60:,.1f} min after call {before.seq}; "
                f"the cache lasts {life / 60:,.0f} min."
            )
            yield Obstacle("expired", detail=detail)

    def _marker_gaps(
        self, old: Layout, new: Layout, earlier: Sent, later: Sent
    ) -> Iterator[Obstacle]:
        if self.rules.markers == "none":
            return
        path = old.prompt.message_path(max(len(old.prompt.messages) - 1, 0))
        seq = earlier.step.call.seq
        if not old.markers or not new.markers:
            unmarked = later if old.markers else earlier
            # A gateway may add markers of its own, and some hosts need none.
            if not unmarked.read and not unmarked.usage.cache_write_tokens:
                detail = (
                    f"Call {unmarked.step.call.seq} has no marker, and only marked text is cached."
                )
                yield Obstacle("no_breakpoint", path=path, detail=detail)
            return
        last = old.markers[-1]
        if not _marks_latest_turn(old) or last.tokens < self.rules.minimum <= old.tokens:
            start = last.tokens if last.tokens >= self.rules.minimum else 0
            detail = f"The last marker of call {seq} comes before most of its history."
            gap = Obstacle("no_breakpoint", start, last.tokens, path, detail=detail)
            if _fits(gap, later.read):
                yield gap
        elif last.place < old.shared_with(new).place and not new.reaches(last, new.markers):
            detail = f"No marker is within {self.rules.lookback} blocks after that of call {seq}."
            yield Obstacle("no_breakpoint", path=path, detail=detail)

    def _read_all_marked(self, old: Layout, earlier: Sent, later: Sent) -> bool:
        if self.rules.markers == "none" or not old.markers:
            return False
        stored = earlier.read + (earlier.usage.cache_write_tokens or 0)
        return stored > 0 and not self._short(later.read, stored)

    def _with_unexplained(
        self, found: list[Obstacle], later: Sent, reusable: int, *, prompt_kept: bool
    ) -> list[Obstacle]:
        """Do not blame a late change for tokens before it that the provider did not read either."""
        if not found:
            why = "the prompt had not changed there" if prompt_kept else "the log has no requests"
            detail = f"The provider read {later.read:,} of {reusable:,} repeated tokens; {why}."
            return [Obstacle("unexplained", detail=detail)]
        first = found[0]
        sure = round(first.start * (1 - _GUESS_ERROR))
        if (
            first.cause == "history_changed"
            and self.rules.markers == "none"
            and sure >= self.rules.minimum
            and self._short(later.read, sure)
        ):
            detail = f"The provider read {later.read:,} of about {first.start:,} unchanged tokens."
            return [*found, Obstacle("unexplained", later.read, first.start, detail=detail)]
        first.start = 0
        return found


def _fits(obstacle: Obstacle, read: int) -> bool:
    latest = obstacle.latest_start
    return latest is None or read <= latest * (1 + _GUESS_ERROR) + 2 * _SLACK


def _marks_latest_turn(layout: Layout) -> bool:
    """A marker may lag one turn behind, as when it skips a note at the end."""
    section, index, _ = layout.markers[-1].place
    end_section, last, _ = layout.end_marker.place
    return section == end_section and index >= last - 2


def _concurrent(other: Step) -> Obstacle:
    return Obstacle("concurrent", detail=f"It started before call {other.call.seq} had answered.")


def _hash_changes(earlier: Step, later: Step) -> Iterator[Obstacle]:
    before, after = earlier.call.prefix_hash, later.call.prefix_hash
    if before and after and before != after and earlier.dialect is later.dialect:
        detail = "The log has only a hash of the system prompt and tools, and that changed."
        yield Obstacle("system_changed", detail=detail)
