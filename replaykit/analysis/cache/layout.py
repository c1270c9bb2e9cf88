"""A prompt as a cache sees it: a row of items with sizes and markers, and what two rows share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress
from typing import Any, NamedTuple

from replaykit.analysis.cache.items import Item, ItemReader, marker_lifetime
from replaykit.analysis.cache.section import Section, replaced, weight_of
from replaykit.analysis.threads import Step
from replaykit.dialects.fields import obj
from replaykit.pricing.cache_rules import CacheRules
from replaykit.transcript.jsonpath import JsonPath
from replaykit.transcript.prompt import Prompt
from replaykit.transcript.values import Memo

_LAYOUTS_KEPT = 64  # keeping all would take memory quadratic in the length of a conversation
_FEW_EDITS = 16
_MESSAGES = 2  # the place of that section, after tools and system in either order
_WHOLE = 2**31  # as a block number: the end of an item

Place = tuple[int, int, int]  # section, item, block


class Marker(NamedTuple):
    place: Place
    tokens: int
    long_lived: bool = False


class Shared(NamedTuple):
    """All before `place` is the same in two prompts."""

    place: Place
    tokens: int
    whole: bool  # nothing of the earlier prompt differs


@dataclass
class Layout:
    """Weights are guessed from lengths, and scaled so that they add up to the call's tokens."""

    step: Step
    prompt: Prompt
    rules: CacheRules
    tokens: int
    tools: Section
    system: Section
    messages: Section

    def __post_init__(self) -> None:
        head = (self.system, self.tools) if self.rules.system_first else (self.tools, self.system)
        self.sections = (*head, self.messages)
        self.head_weight = self.tools.weight + self.system.weight
        self.weight = max(self.head_weight + self.messages.weight, 1)
        if self.step.link == "stored":  # the provider holds most of the history
            self.weight = max(self.weight, self.tokens)

    def in_tokens(self, weight: float) -> int:
        return round(self.tokens * min(weight / self.weight, 1))

    def start_of(self, section: Section) -> int:
        rank = next(rank for rank, own in enumerate(self.sections) if own is section)
        return sum(own.weight for own in self.sections[:rank])

    @property
    def head_marker(self) -> Marker:
        rank = 1 if self.sections[1].items else 0
        place = (rank, len(self.sections[rank].items) - 1, _WHOLE)
        return Marker(place, self.in_tokens(self.head_weight))

    @property
    def end_marker(self) -> Marker:
        items = self.messages.items
        last_block = items[-1].blocks - 1 if items else 0
        return Marker((_MESSAGES, len(items) - 1, last_block), self.tokens)

    @cached_property
    def markers(self) -> list[Marker]:
        """The markers that the request carries, in order."""
        found = []
        for rank, section in enumerate(self.sections):
            for index in section.marked:
                item, before = (
                    section.items[index],
                    self.start_of(section) + section.weight_before(index),
                )
                for block, share, long_lived in item.marks:
                    tokens = self.in_tokens(before + item.weight * share)
                    found.append(Marker((rank, index, block), tokens, long_lived))
        mode = obj(self.prompt.params.get("prompt_cache_options")).get("mode")
        if whole_request := obj(self.prompt.params.get("cache_control")):
            found.append(self.end_marker._replace(long_lived=marker_lifetime(whole_request)))
        elif self.rules.markers == "implicit" and mode != "explicit":
            found.append(self.end_marker)
        usage = self.step.call.usage
        if found and usage and usage.cache_write_tokens is not None:
            # What a call read and wrote reaches just to its last marker, which beats a guess.
            stored = min((usage.cache_read_tokens or 0) + usage.cache_write_tokens, self.tokens)
            found[-1] = found[-1]._replace(tokens=stored or found[-1].tokens)
        return found

    def reaches(self, entry: Marker, markers: Sequence[Marker]) -> bool:
        """Whether one of this request's markers looks back far enough to find an entry."""
        later = next((own for own in markers if own.tokens and own.place >= entry.place), None)
        if later is None or self.rules.lookback is None:
            return later is not None
        first = entry.place[1] + 1 if entry.place[0] == _MESSAGES else 0
        end = later.place[1] + 1 if later.place[0] == _MESSAGES else 0
        between = self.messages.items[first : min(end, first + self.rules.lookback + 1)]
        return sum(item.lookback_blocks for item in between) <= self.rules.lookback

    def same_messages(self, later: "Layout") -> int:
        if later.step.link == "stored" and later.step.parent is self.step:
            return len(self.messages.items)
        if "stored" in (self.step.link, later.step.link):
            return 0
        return self.messages.same_items(later.messages)

    def shared_with(self, later: "Layout") -> Shared:
        for rank, (own, other) in enumerate(zip(self.sections, later.sections, strict=True)):
            index = self.same_messages(later) if rank == _MESSAGES else own.same_items(other)
            if index < len(own.items) or (rank != _MESSAGES and index < len(other.items)):
                both = index < min(len(own.items), len(other.items))
                block = own.items[index].same_blocks(other.items[index]) if both else 0
                weight = self.start_of(own) + own.same_weight(other, index)
                return Shared((rank, index, block), self.in_tokens(weight), whole=False)
        return Shared((_MESSAGES + 1, 0, 0), self.tokens, whole=True)

    def kept_by(self, later: "Layout") -> int:
        """Return the tokens that the call which continues this one sent again, edits aside."""
        step = later.step
        history = self.messages.weight + self.weight * (step.link == "stored")
        if step.link not in ("stored", "string"):
            carried = later.messages.weight_before(step.carried)
            if step.carried < len(self.messages.items) - 1:  # a summary among them is new
                known = set(self.messages.keys).__contains__
                again = compress(later.messages.items, map(known, later.messages.keys))
                carried = min(carried, weight_of(again))
            history = min(history, carried)
        kept = min(self.head_weight, later.head_weight) + history
        return min(self.in_tokens(kept), later.tokens)


class Layouts:
    """Lays out the calls of one run, at a cost that follows what is new in each."""

    def __init__(self, rules: CacheRules) -> None:
        self._rules = rules
        self._readers: dict[str, tuple[ItemReader, Memo[Section]]] = {}
        self._recent: dict[Step, Layout] = {}

    def of(self, step: Step, tokens: int) -> Layout | None:
        """Return None where the request was not kept."""
        prompt, dialect = step.prompt, step.dialect
        if prompt is None or dialect is None or step.parse is None:
            return None
        layout = self._recent.pop(step, None)
        if layout is None:
            if dialect.name not in self._readers:
                reader = ItemReader(dialect, step.parse)
                self._readers[dialect.name] = reader, Memo(partial(_tools, reader))
            reader, tools = self._readers[dialect.name]
            sections = tools(prompt.tools), self._system(reader, prompt)
            messages = self._messages(reader, step, prompt)
            layout = Layout(step, prompt, self._rules, tokens, *sections, messages)
        self._recent[step] = layout
        if len(self._recent) > _LAYOUTS_KEPT:
            del self._recent[next(iter(self._recent))]
        return layout

    def _system(self, reader: ItemReader, prompt: Prompt) -> Section:
        ignored = self._rules.ignored_system
        parts = ((path, reader.message(part)) for path, part in prompt.system)
        return _head(part for part in parts if not (ignored and part[1].starts_with(ignored)))

    def _messages(self, reader: ItemReader, step: Step, prompt: Prompt) -> Section:
        base = self._recent.get(step.parent) if step.parent else None
        raw = prompt.messages
        if base and base.step.dialect is step.dialect and len(base.prompt.messages) <= len(raw):
            edited = replaced(base.prompt.messages, raw)
            if len(edited) <= _FEW_EDITS:
                edits = {index: reader.message(raw[index]) for index in edited}
                added = reader.messages(raw[len(base.prompt.messages) :])
                return base.messages.continued(edits, added)
        return Section.of(reader.messages(raw))


def _tools(reader: ItemReader, tools: list[Any]) -> Section:
    """Paths are relative to the list of tools."""
    parts = enumerate(map(reader.tools, tools))
    return _head([((index, *path), item) for index, tool in parts for path, item in tool])


def _head(parts: Iterable[tuple[JsonPath, Item]]) -> Section:
    paths: list[JsonPath] = []
    items: list[Item] = []
    for path, item in parts:
        if item.value != {}:
            paths.append(path)
            items.append(item)
        elif items and item.marks:  # Bedrock's marker is an item of its own
            items[-1] = items[-1].marked(item.marks[0].long_lived)
    return Section.of(items, paths)
