"""Stores which rules made each `[REDACTED]` of a request, and says what may stand in its place.

A request's parts are the items of its top-level arrays, and the rest of it. `Request.redactions`
gives a part's rules once in a run, under the digest of the part as stored. If the same stored part
has other rules in some request, that request gives them under the part's place.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from operator import attrgetter
from threading import Lock
from typing import Any

from msgspec.structs import replace

from replaykit.transcript.limits import MB
from replaykit.transcript.records import Call, Request, Run
from replaykit.transcript.redaction.credentials import FINGERPRINT
from replaykit.transcript.redaction.markers import (
    MARKER,
    MARKER_START,
    UNKNOWN,
    UNSTORED_CHECK,
    Rules,
    add_labels,
    map_strings,
    marker_rules,
    parse_label,
    strip_labels,
)
from replaykit.transcript.redaction.redactor import Redactor
from replaykit.transcript.redaction.rule_names import EDITED, replay_advice
from replaykit.transcript.redaction.split_messages import label_split_texts
from replaykit.transcript.redaction.user_patterns import PRIVATE, STORED, TIMED_OUT
from replaykit.transcript.shared import Item, ListSharer, SharedList, list_mapper
from replaykit.transcript.values import digest, dumps, loads

_REST = "rest"  # the place of the part that is not an array's item
_MOST_CACHED_BYTES = 4 * MB
_ITEM_OVERHEAD = 200

Arrays = dict[int, SharedList]  # by their place among the body's members


def _split(request: Request) -> tuple[list[Any], Arrays]:
    """Return the rest of a request as a JSON value, and its top-level arrays."""
    body, arrays = request.json, {}
    if isinstance(body, dict):
        arrays = {n: value for n, value in enumerate(body.values()) if type(value) is SharedList}
        body = {key: [] if n in arrays else value for n, (key, value) in enumerate(body.items())}
    binary = request.base64 and request.base64.decode(errors="surrogateescape")
    return [request.url, body, request.text, binary], arrays


def _join(request: Request, rest: list[Any], arrays: Arrays) -> Request:
    url, body, text, binary = rest
    if arrays:
        body = {key: arrays.get(n, value) for n, (key, value) in enumerate(body.items())}
    binary = binary and binary.encode(errors="surrogateescape")
    return replace(request, url=url, json=body, text=text, base64=binary)


def request_key(request: Request) -> Hashable:
    """Identify a request's URL and body in this process, without visiting each item."""
    rest, arrays = _split(request)
    return digest(rest), hash(_chunk_ids(arrays))


def _chunk_ids(arrays: Arrays) -> tuple[tuple[bytes, ...], ...]:
    return tuple(tuple(map(attrgetter("id"), array.chunks)) for array in arrays.values())


def _part_rules(part: Any) -> list[Rules]:
    rules: list[Rules] = []

    def collect(text: str) -> str:
        rules.extend(marker_rules(text))
        return text

    if MARKER_START.encode() in dumps(part):
        map_strings(part, collect)
    return rules


def _part_name(part: Any) -> str:
    return digest(part)[:8].hex()


class RuleWriter:
    """Turns the labelled requests of one run into stored ones."""

    def __init__(self) -> None:
        self._stated: dict[str, list[Rules]] = {}
        self._new: dict[str, list[Rules]] = {}
        self._exceptions: dict[bytes, list[Rules]] = {}  # by the id of the labelled part
        self._variants: dict[Hashable, dict[Hashable, int]] = defaultdict(dict)
        self._lock = Lock()
        self._strip_items = list_mapper(self._strip)
        self._cached_bytes = 0

    def store(self, request: Request, original: Hashable) -> Request:
        """`original` is equal for requests that were equal before redaction. It is not stored."""
        with self._lock:
            return self._store(request, original)

    def _store(self, request: Request, original: Hashable) -> Request:
        rest, arrays = _split(request)
        if self._cached_bytes > _MOST_CACHED_BYTES + 2 * sum(each.size for each in arrays.values()):
            self._strip_items, self._cached_bytes = list_mapper(self._strip), 0
        new: dict[str, list[Rules]] = {}
        self._new = new
        stripped = {n: self._strip_items(array) for n, array in arrays.items()}
        plain_rest = self._strip(rest)
        stored = _join(request, plain_rest, stripped)
        if self._exceptions:
            places = {_REST: digest(rest)} | {
                f"{n}.{index}": item.id
                for n, array in arrays.items()
                for index, item in enumerate(array.items())
                if item.id in self._exceptions
            }
            new |= {
                at: self._exceptions[id_] for at, id_ in places.items() if id_ in self._exceptions
            }
        stored.redactions = {name: [sorted(each) for each in rules] for name, rules in new.items()}
        in_url = {rule for rules in marker_rules(request.url) for rule in rules}
        in_body = plain_rest[1:] != rest[1:] or _chunk_ids(stripped) != _chunk_ids(arrays)
        if in_body or any(rule.startswith((STORED, PRIVATE)) for rule in in_url):
            variants = self._variants[request_key(stored)]
            stored.variant = variants.setdefault(original, len(variants))
        return stored

    def _strip(self, part: Any) -> Any:
        self._cached_bytes += len(dumps(part)) + _ITEM_OVERHEAD
        if not (rules := _part_rules(part)):
            return part
        plain = map_strings(part, strip_labels)
        name = _part_name(plain)
        if name not in self._stated:
            self._stated[name] = self._new[name] = rules
        elif not all(a == b or a & b for a, b in zip(self._stated[name], rules, strict=True)):
            self._exceptions[digest(part)] = rules
        return plain


class RuleReader:
    """Turns the stored requests of one run into labelled ones, and redacts them further."""

    def __init__(self, run: Run, redactor: Redactor) -> None:
        self._redactor = redactor
        for request in filter(None, (call.request for call in run.calls if call.tool)):
            redactor.add_tool(request.url)
        self._stated = {
            name: list(map(frozenset, rules))
            for call in run.calls
            if call.request
            for name, rules in call.request.redactions.items()
        }
        self.known = bool(self._stated or run.start.recorded_with)
        self.changed_parts: set[bytes] = set()  # those that the redactor has changed further
        self._seen: set[bytes] = set()  # the ids of items and full chunks
        self._split_items: dict[bytes, Any] = {}
        self._share = ListSharer()
        self._mappers: dict[str, Callable[[SharedList], SharedList]] = {}
        self._generation = redactor.scanner.generation

    def shared(self, request: Request) -> Request:
        return replace(request, json=self._share.body(request.json))

    def labelled(self, request: Request) -> Request:
        request = self.shared(request)
        rest, arrays = _split(request)
        names = list(rest[1]) if arrays else []
        for array in arrays.values():
            self._find_split_texts(array)
        labelled = {n: self._mapper(names[n])(array) for n, array in arrays.items()}
        for place, rules in request.redactions.items():
            if found := re.fullmatch(r"(\d+)\.(\d+)", place):
                n, index = map(int, found.groups())
                if index < len(array := labelled.get(n, SharedList())):
                    item = Item.of(self._item(names[n], arrays[n][index], rules))
                    labelled[n] = SharedList.join([array[:index], item, array[index + 1 :]])
        url, body, *texts = rest = self._label(rest, request.redactions.get(_REST))
        redactor = self._redactor
        clean = [redactor.label_url(url), redactor.label_value(body)]
        clean += [text and redactor.label_body(text) for text in texts]
        if clean != rest:
            self.changed_parts.add(digest(rest))
        return _join(request, clean, labelled)

    def _find_split_texts(self, array: SharedList) -> None:
        """Redact what is split among the items that no earlier request had."""
        chunks = [chunk for chunk in array.chunks if chunk.id not in self._seen]
        items = [item for chunk in chunks for item in chunk.items if item.id not in self._seen]
        self._seen.update([chunk.id for chunk in chunks[:-1]], [item.id for item in items])
        before = [dumps(self._label(item.value)) for item in items]
        after = list(map(loads, before))
        if label_split_texts(after, self._redactor.scanner):
            for item, old, new in zip(items, before, after, strict=True):
                if dumps(new) != old:
                    self._split_items[item.id] = new
                    self.changed_parts.add(item.id)

    def _mapper(self, key: str) -> Callable[[SharedList], SharedList]:
        if self._generation != self._redactor.scanner.generation:
            self._mappers, self._generation = {}, self._redactor.scanner.generation
        if key not in self._mappers:
            self._mappers[key] = list_mapper(partial(self._item, key))
        return self._mappers[key]

    def _item(self, key: str, item: Any, rules: list[list[str]] | None = None) -> Any:
        split = self._split_items.get(digest(item)) if self._split_items else None
        item = split or self._label(item, rules)
        if (clean := self._redactor.label_value(item, key, 2)) is not item:
            self.changed_parts.add(digest(item))
        return clean

    def _label(self, part: Any, given: list[list[str]] | None = None) -> Any:
        if not (count := len(_part_rules(part))):
            return part
        rules = list(map(frozenset, given)) if given else self._stated.get(_part_name(part), [])
        if len(rules) != count:
            rules = [frozenset({EDITED if self.known else UNKNOWN})] * count
        remaining = iter(rules)
        return map_strings(part, lambda text: add_labels(text, remaining))


class RecordedRules:
    """Decides whether received text may stand where a recorded request was redacted."""

    def __init__(self, run: Run, redactor: Redactor) -> None:
        """Also teach the redactor the run's stored patterns and fingerprints."""
        self._values = redactor.credentials.values
        self._first_in_response: dict[str, int] = {}  # the `seq`, by rule
        for call in run.calls:
            for rule in call.response.redacted_by if call.response else ():
                self._first_in_response.setdefault(rule, call.seq)
            parts = call.request.redactions.values() if call.request else ()
            for rule in {rule for part in parts for rules in part for rule in rules}:
                if rule.startswith(STORED):
                    redactor.patterns.add_stored(rule.removeprefix(STORED))
                elif rule.startswith(FINGERPRINT):
                    redactor.credentials.fingerprints.add(rule)
        self._reader = RuleReader(run, redactor)
        self.known = self._reader.known

    def request(self, call: Call) -> Request:
        """Return the call's request with labelled markers, redacted by today's rules as well."""
        return self._reader.labelled(call.request or Request())

    def accepts(self, recorded: str, received: str, seq: int) -> bool:
        """Compare two labelled strings. `seq` is the recorded call's."""
        first, *rest = MARKER.split(recorded)
        places = {len(first)} if received.startswith(first) else set()
        for label, text in zip(rest[::2], rest[1::2], strict=True):
            ends = {
                end for at in places for end in self._ends(parse_label(label), received, at, seq)
            }
            places = {end + len(text) for end in ends if received.startswith(text, end)}
        return len(received) in places

    def _ends(self, rules: Rules, received: str, at: int, seq: int) -> Iterator[int]:
        """Yield where received text that starts at `at` may end, if it stands for these rules."""
        if marker := MARKER.match(received, at):
            theirs = parse_label(marker[1])
            echoed = not theirs and any(self._first_in_response.get(r, seq) < seq for r in rules)
            if echoed or rules & {EDITED, UNKNOWN} or _agree(rules, theirs):
                yield marker.end()
        for value in filter(None, map(self._values.get, rules)):
            if received.startswith(value, at):
                yield at + len(value)

    def advice(self, recorded: str) -> str | None:
        """Say which rules redacted a labelled string, and what a replay needs to match them."""
        rules = sorted({rule for label in MARKER.findall(recorded) for rule in parse_label(label)})
        return " ".join(dict.fromkeys(filter(None, map(replay_advice, rules)))) or None


def _agree(recorded: Rules, received: Rules) -> bool:
    if TIMED_OUT in recorded | received:
        return False
    old, new = ({r for r in each if r.startswith(UNSTORED_CHECK)} for each in (recorded, received))
    if old and new and old != new:
        return False
    if recorded == received or recorded & received:
        return True
    # Places among the private patterns compare only if both sides had as many of them.
    ours, theirs = (
        {rule.partition("/")[2] for rule in rules if rule.startswith(PRIVATE)}
        for rules in (recorded, received)
    )
    return bool(ours and theirs and not ours & theirs)
