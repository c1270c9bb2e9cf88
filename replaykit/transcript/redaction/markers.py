"""The marker that replaces redacted text, and its labelled form.

A labelled marker also names the rules that matched the text. It exists only in memory: a
transcript holds plain markers, and `span_rules` stores their rules apart.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from hashlib import sha256
from typing import Any, NamedTuple

from replaykit.transcript.values import splice

REDACTED = "[REDACTED]"
MARKER_START = REDACTED[:-1]

# A label is written in private-use characters, so that JSON needs no escape and no mask matches.
MARKER = re.compile(r"\[REDACTED([\ue200-\ue2ff]*)\]")
_LABEL_BASE = 0xE200
_MOST_ROUNDS = 10  # a replacement can expose another match

Rules = frozenset[str]


class SecretSpan(NamedTuple):
    """Text to redact, and the rules that matched it."""

    start: int
    end: int
    rules: Rules
    quote: str = ""  # put around the marker of a number in JSON, escaped as the text requires

    def moved(self, offset: int) -> "SecretSpan":
        return SecretSpan(self.start + offset, self.end + offset, self.rules, self.quote)


@lru_cache(maxsize=1024)
def labelled_marker(rules: Rules) -> str:
    label = "\0".join(sorted(rules)).encode(errors="replace")
    return f"{MARKER_START}{''.join(chr(_LABEL_BASE + byte) for byte in label)}]"


@lru_cache(maxsize=1024)
def parse_label(label: str) -> Rules:
    text = bytes(ord(each) - _LABEL_BASE for each in label).decode(errors="replace")
    return frozenset(text.split("\0") if text else ())


UNKNOWN = "unknown"  # the rule of a marker that an earlier release wrote
UNKNOWN_MARKER = labelled_marker(frozenset({UNKNOWN}))

# Ends in the `checksum` of a password, which an earlier recording may hold in full.
UNSTORED_CHECK = "value:"


def checksum(text: str) -> str:
    """Return 20 bits that tell a changed text. A word can be guessed from them, but no key."""
    return sha256(f"replaykit {text}".encode(errors="surrogatepass")).hexdigest()[:5]


def marker_rules(text: str) -> list[Rules]:
    """Return the rules of each marker in the text, as they are stored. A plain marker has none."""
    return list(map(_stored_rules, MARKER.findall(text)))


@lru_cache(maxsize=1024)
def _stored_rules(label: str) -> Rules:
    return frozenset(rule for rule in parse_label(label) if not rule.startswith(UNSTORED_CHECK))


def has_labels(text: str) -> bool:
    return MARKER_START in text and any(MARKER.findall(text))


def strip_labels(text: str) -> str:
    return MARKER.sub(REDACTED, text) if MARKER_START in text else text


def add_labels(text: str, rules: Iterator[Rules]) -> str:
    """Label each marker with the next rules."""
    return MARKER.sub(lambda _: labelled_marker(next(rules)), text)


def map_strings(value: Any, function: Callable[[str], str]) -> Any:
    """Apply a function to the keys and strings of a JSON value, in the order of its text."""
    if isinstance(value, str):
        return function(value)
    if isinstance(value, list):
        return [map_strings(item, function) for item in value]
    if isinstance(value, dict):
        return {function(key): map_strings(item, function) for key, item in value.items()}
    return value


def outside_markers(text: str, spans: list[SecretSpan]) -> list[SecretSpan]:
    """Drop the spans that lie within markers, so that redacting twice changes nothing."""
    if not spans or REDACTED not in text:
        return spans
    starts, ends = zip(
        (0, 0), *(m.span() for m in re.finditer(r"(?:\[REDACTED\])+", text)), strict=True
    )
    return [span for span in spans if span.end > ends[bisect_right(starts, span.start) - 1]]


def _merge(text: str, spans: Iterable[SecretSpan], rules: Iterable[Rules]) -> list[SecretSpan]:
    """Join overlapping spans and the text's markers, which have the given rules, in order."""
    markers = (
        SecretSpan(*m.span(), each) for m, each in zip(MARKER.finditer(text), rules, strict=False)
    )
    merged: list[SecretSpan] = []
    for span in sorted([*spans, *markers], key=lambda span: span[:2]):
        if merged and span.start < merged[-1].end:
            last = merged.pop()
            span = last._replace(end=max(last.end, span.end), rules=last.rules | span.rules)
        merged.append(span)
    return merged


def replace_spans_in_pieces(
    pieces: list[str], find: Callable[[list[str]], list[SecretSpan]]
) -> list[str]:
    """Put a labelled marker in place of each span that `find` reports, until it reports none.

    Spans are places in the joined pieces. Return the very list if there are none.
    """
    plain = list(map(strip_labels, pieces))
    if not (spans := find(plain)):
        return pieces
    rules = marker_rules("".join(pieces))
    for _ in range(_MOST_ROUNDS):
        spans = _merge("".join(plain), spans, rules)
        plain = splice(plain, [(s.start, s.end, s.quote + REDACTED + s.quote) for s in spans])
        rules = [span.rules for span in spans]
        if not (spans := find(plain)):
            break
    remaining = iter(rules)
    return [add_labels(piece, remaining) for piece in plain]


def replace_spans(text: str, find: Callable[[str], list[SecretSpan]]) -> str:
    """Do the same for a text in one piece."""
    return replace_spans_in_pieces([text], lambda pieces: find(pieces[0]))[0]
