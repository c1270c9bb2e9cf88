"""Works out each call's usage had its prompt been shorter, or its cache entry longer-lived."""

from collections.abc import Iterator, Mapping
from itertools import dropwhile, takewhile
from typing import NamedTuple

from msgspec.structs import replace

from replaykit.analysis.cache.simulation import readable_tokens
from replaykit.analysis.cache.timing import idle_seconds, lifetime
from replaykit.analysis.context.prompts import Prompts
from replaykit.analysis.context.segments import HEAD, PromptPiece, PromptSegment
from replaykit.analysis.what_if.changes import WhatIf
from replaykit.pricing.cache_rules import HOUR, CacheRules
from replaykit.pricing.tokens import guess_text
from replaykit.trace.model import ModelCall
from replaykit.transcript.records import Usage

Usages = Mapping[ModelCall, Usage]
Rules = Mapping[ModelCall, CacheRules]


def can_last_an_hour(rules: CacheRules) -> bool:
    """Whether a request gains by asking. OpenAI's 12 hours have a price of their own."""
    return bool(rules.long_lifetime) and not rules.long_by_default and rules.markers != "implicit"


def with_long_lifetime(usages: Usages, prompts: Prompts, rules: Rules) -> Usages:
    """A call that follows a pause of up to an hour reads its parent's prompt. Writes cost more."""
    changed = dict(usages)
    for call, usage in usages.items():
        if not can_last_an_hour(own := rules[call]) or usage.cache_read_tokens is None:
            continue
        read, parent = usage.cache_read_tokens, call.parent
        stored = read + (usage.cache_write_tokens or 0)
        if parent in usages and parent and call in prompts.extending:
            before, idle = usages[parent], idle_seconds(parent.record, call.record)
            if call.prefix == parent.prefix and lifetime(own, long_lived=False) < idle <= HOUR:
                left = (before.cache_read_tokens or 0) + (before.cache_write_tokens or 0)
                left = before.input_tokens or 0 if own.markers == "none" else min(left, stored)
                read = max(read, readable_tokens(left, own))
        changed[call] = _with_cache(usage, own, read, stored, long_lived=True)
    return changed


def with_shorter_prompts(
    usages: Usages, prompts: Prompts, rules: Rules, what_if: WhatIf, unused: set[str]
) -> Usages:
    """Take tokens out of each prompt. The cache is lost from where a result newly became old."""
    results = [segment.piece.result for segment in prompts.segments if segment.piece.result]
    some_age = what_if.keep_results is not None and len(results) > what_if.keep_results
    if not (unused or some_age or any(what_if.shortened(each, old=False) for each in results)):
        return usages
    removal = _Removal(prompts, what_if, unused)
    long_lived = any(usage.cache_write_1h_tokens for usage in usages.values())
    changed = dict(usages)
    old: dict[ModelCall | None, int] = {}
    for call, prompt in prompts.of.items():
        if (usage := usages.get(call)) is None:  # not sent: the cache is as its parent left it
            old[call] = old.get(call.parent, 0)
            continue
        own, tokens = rules[call], usage.input_tokens or 0
        old[call] = count = removal.old_messages(prompt)
        read: float = usage.cache_read_tokens or 0
        stored = read + (usage.cache_write_tokens or 0)
        if parent := call.parent and usages.get(call.parent):
            shared = parent.input_tokens or 0  # before it was rounded down to whole blocks
            read = shared if read and 0 < shared - read < own.block else read
        if edited := removal.first_edit(prompt, old.get(call.parent, count), count):
            if own.markers == "none":
                read = min(read, edited.start)
            elif edited.start < read:  # entries end at markers, and only the head's is still good
                head = prompt.before_message(HEAD + 1)
                read = min(read, head.end if head and call not in prompts.marked_late else 0)
        left = [round(at - removal.before(prompt, at, count)) for at in (tokens, read, stored)]
        if left[0] != tokens:
            usage = replace(usage, input_tokens=left[0], estimated=True)
            reads = readable_tokens(left[1], own)
            changed[call] = _with_cache(usage, own, reads, left[2], long_lived=long_lived)
    return changed


def _with_cache(usage: Usage, rules: CacheRules, read: int, end: int, *, long_lived: bool) -> Usage:
    """`end` is where the tokens end that the call leaves in the cache."""
    if usage.cache_read_tokens is not None:
        usage = replace(usage, cache_read_tokens=read)
    if rules.markers == "none" or usage.cache_write_tokens is None:
        return usage
    written = max(end - read, 0) if end >= rules.minimum else 0
    return replace(
        usage,
        cache_write_tokens=written,
        cache_write_1h_tokens=written * long_lived,
        cache_write_12h_tokens=usage.cache_write_12h_tokens and written,
    )


class _Running(NamedTuple):
    """What holds up to the end of a segment."""

    new: float = 0  # tokens removed, if no result is old
    old: float = 0  # and if all are
    result: PromptSegment | None = None  # the latest
    reply: int = HEAD  # the index of the latest


class _Removal:
    def __init__(self, prompts: Prompts, what_if: WhatIf, unused: set[str]) -> None:
        self._what_if = what_if
        self._running: dict[PromptSegment | None, _Running] = {None: _Running()}
        for segment in prompts.segments:
            piece, before = segment.piece, self._running[segment.previous]
            dropped = piece.tokens * (piece.part == "tool_definition" and piece.name in unused)
            self._running[segment] = _Running(
                before.new + dropped + self._saved(piece, old=False),
                before.old + dropped + self._saved(piece, old=True),
                segment if piece.result else before.result,
                piece.message if piece.part == "assistant" else before.reply,
            )

    def _saved(self, piece: PromptPiece, *, old: bool) -> float:
        if not piece.result or (text := self._what_if.shortened(piece.result, old=old)) is None:
            return 0
        if old:
            return max(piece.tokens - guess_text(text), 0)
        return piece.tokens * (1 - len(text) / len(piece.result.text))

    def _results(self, prompt: PromptSegment) -> Iterator[PromptSegment]:
        """Yield the results, newest first."""
        result = self._running[prompt].result
        while result:
            yield result
            result = self._running[result.previous].result

    def old_messages(self, prompt: PromptSegment) -> int:
        places = (result.piece.message for result in self._results(prompt))
        return self._what_if.old_messages(places, self._running[prompt].reply)

    def first_edit(self, prompt: PromptSegment, start: int, end: int) -> PromptSegment | None:
        """Return the first result that changes when the messages between two indexes become old."""
        older = dropwhile(lambda result: result.piece.message >= end, self._results(prompt))
        between = takewhile(lambda result: result.piece.message >= start, older)
        edited = [r for r in between if self._saved(r.piece, old=True)] if start < end else []
        return edited[-1] if edited else None

    def before(self, prompt: PromptSegment, offset: float, old_messages: int) -> float:
        """Return the tokens that are removed before an offset."""
        segment, share = prompt.at(offset)
        start, end = self._running[segment.previous], self._running[segment]
        if segment.piece.message < old_messages and old_messages:
            return start.old + (end.old - start.old) * share
        cut = self._running[prompt.before_message(old_messages) if old_messages else None]
        return cut.old - cut.new + start.new + (end.new - start.new) * share
