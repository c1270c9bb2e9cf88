"""Keeps secrets out of what is stored: in JSON values, bodies, URLs, headers and commands."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from operator import is_
from pathlib import Path
from typing import Any

from replaykit.transcript.headers import (
    REQUEST_HEADERS,
    RESPONSE_HEADERS,
    URL_HEADERS,
    replace_urls,
)
from replaykit.transcript.limits import MAX_DEPTH
from replaykit.transcript.redaction.body_scanning import body_spans
from replaykit.transcript.redaction.credentials import Credentials
from replaykit.transcript.redaction.escapes import Unescaped
from replaykit.transcript.redaction.markers import (
    MARKER_START,
    REDACTED,
    SecretSpan,
    labelled_marker,
    map_strings,
    marker_rules,
    replace_spans,
    replace_spans_in_pieces,
    strip_labels,
)
from replaykit.transcript.redaction.scanning import Scanner
from replaykit.transcript.redaction.sources import is_credential_option
from replaykit.transcript.redaction.urls import UrlRedactor
from replaykit.transcript.redaction.user_patterns import UserPatterns
from replaykit.transcript.structure import TOOL_DATA_KEYS, is_structure_name
from replaykit.transcript.values import too_deep

_FRAMING_HEADERS = ("content-type", "content-encoding", "content-range", "range")


class Redactor:
    """Redacts known key shapes, the credentials that it was shown, and the user's patterns.

    The `label_` methods leave labelled markers. A clean value comes back as the same object.
    """

    def __init__(
        self,
        patterns: Iterable[str] = (),
        on_warning: Callable[[str], object] | None = None,
        *,
        patience: float = 1,
    ) -> None:
        self._on_warning = on_warning
        self._warned: set[str] = set()
        self.credentials = Credentials()
        self.patterns = UserPatterns(patterns, self.warn, patience)
        self.scanner = Scanner(self.credentials, self.patterns)
        self._urls = UrlRedactor(self.scanner, self.credentials.sure_keys)
        self.add_tool = self._urls.add_tool
        self.learn_request = self.credentials.learn_request
        self.learn_environment = self.credentials.learn_environment
        self.has_markers = False  # whether any result has held a marker

    @property
    def has_patterns(self) -> bool:
        return bool(self.patterns.patterns)

    def warn(self, message: str, topic: str = "") -> None:
        """Pass a warning on, unless it or another on its topic was given before."""
        if self._on_warning and (topic or message) not in self._warned:
            self._warned.add(topic or message)
            self._on_warning(message)

    def _replace(self, text: str, find: Callable[[str], list[SecretSpan]]) -> str:
        return self._note_markers(replace_spans(text, find))

    def _note_markers(self, text: str) -> str:
        if MARKER_START in text:
            self.has_markers = True
        return text

    def text(self, text: str) -> str:
        return strip_labels(self._replace(text, self.scanner.text_spans))

    def label_body(self, text: str) -> str:
        return self._replace(text, partial(body_spans, self.scanner))

    def data(self, data: bytes) -> bytes:
        """Redact a whole body, without joining what a stream splits."""
        text = data.decode(errors="surrogateescape")
        clean = self.label_body(text)
        return data if clean is text else strip_labels(clean).encode(errors="surrogateescape")

    def pieces(
        self, pieces: list[str], *, may_be_apart: bool = False
    ) -> tuple[list[str], set[str]]:
        """Redact a text that is split. Return its pieces, and the rules that matched."""
        find = partial(self.scanner.piece_spans, may_be_apart=may_be_apart)
        clean = replace_spans_in_pieces(pieces, find)
        return list(map(strip_labels, clean)), set().union(*marker_rules("".join(clean)))

    def value(self, value: Any, key: str = "") -> Any:
        clean = self.label_value(value, key)
        return value if clean is value else map_strings(clean, strip_labels)

    def label_value(self, value: Any, key: str = "", depth: int = 0, in_tool: bool = False) -> Any:
        """Redact a JSON value, which is the member `key` of an object or an item of that."""
        if isinstance(value, str):
            return self._replace(value, partial(self.scanner.member_spans, key))
        if depth > MAX_DEPTH:
            raise too_deep()
        in_tool = in_tool or key in TOOL_DATA_KEYS
        if isinstance(value, list):
            items = [self.label_value(item, key, depth + 1, in_tool) for item in value]
            return value if all(map(is_, items, value)) else items
        if isinstance(value, dict):
            keys = self.label_keys(value)
            items = [
                self.label_value(item, name, depth + 1, in_tool) for name, item in value.items()
            ]
            same = keys is value and all(map(is_, items, value.values()))
            return value if same else dict(zip(keys, items, strict=True))
        is_number = type(value) in (int, float)
        if is_number and (spans := self.scanner.number_spans("" if in_tool else key, str(value))):
            return self._note_markers(labelled_marker(frozenset().union(*(s.rules for s in spans))))
        return value

    def label_keys(self, members: Mapping[str, Any]) -> Iterable[str]:
        """Redact an object's keys. Those that become equal are numbered, so no member is lost."""
        if all(map(is_structure_name, members)):
            return members
        keys = [self._replace(key, self.scanner.name_spans) for key in members]
        if all(map(is_, keys, members)):
            return members
        counts = {strip_labels(key): 1 for key in members}
        for place, (key, original) in enumerate(zip(keys, members, strict=True)):
            plain = numbered = strip_labels(key)
            while key is not original and numbered in counts:
                counts[plain] += 1
                numbered = f"{plain} {counts[plain]}"
            counts.setdefault(numbered, 1)
            keys[place] = key + numbered[len(plain) :]
        return keys

    def upstream(self, url: str) -> str:
        """Redact an upstream's URL so that it stays a URL, and do the same in its requests."""
        self.learn_request(url, {})
        self._urls.add_upstream(url)
        return self.url(url)

    def url(self, url: str) -> str:
        return strip_labels(self.label_url(url))

    def label_url(self, url: str) -> str:
        return self._note_markers(self._urls.label(url))

    def command(self, command: Iterable[str]) -> list[str]:
        words = []
        after_secret_flag = False
        for word in command:
            name, equals, _ = word.partition("=")
            if after_secret_flag and not word.startswith("-"):
                words.append(REDACTED)
            elif equals and " " not in name and is_credential_option(name):
                words.append(f"{self.text(name)}={REDACTED}")
            else:
                words.append(self.text(re.sub(r"(?<=://)[^/@\s]+(?=@)", REDACTED, word)))
            after_secret_flag = word.startswith("-") and not equals and is_credential_option(word)
        return words

    def request_headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        return self._allowed_headers(headers, REQUEST_HEADERS)

    def response_headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        return self._allowed_headers(headers, RESPONSE_HEADERS)

    def _allowed_headers(self, headers: Mapping[str, str], names: frozenset[str]) -> dict[str, str]:
        kept = {name.lower(): value for name, value in headers.items() if name.lower() in names}
        if self.scanner.knows_clean(kept.values()) and URL_HEADERS.isdisjoint(kept):
            return kept
        return {name: self.header(name, value) for name, value in kept.items()}

    def header(self, name: str, value: str) -> str:
        if name in URL_HEADERS:
            value = replace_urls(name, value, self._urls.link)
        elif name not in _FRAMING_HEADERS and not value.isdecimal():
            return self.text(value)
        elif not self.scanner.text_spans(value):
            return value
        # Clients parse these, so the user's patterns are not applied to them as a whole.
        return strip_labels(replace_spans(value, self.scanner.credential_spans))

    def check_file(self, path: str | Path) -> None:
        """Warn of lines that were written before a header showed that they hold a credential."""
        if not (self.credentials.learned_from_requests and Path(path).is_file()):
            return
        with (
            suppress(OSError),
            Path(path).open(encoding="utf-8", errors="replace", newline="\n") as file,
        ):
            lines = [str(number) for number, line in enumerate(file, 1) if self._holds_known(line)]
            if lines:
                self.warn(
                    f"A CREDENTIAL IS STILL IN {path}, on line {', '.join(lines[:5])}"
                    f"{' and others' * (len(lines) > 5)}: it was written before a request showed"
                    " that it is one. Before you share the file, put the credential in a variable"
                    f" whose name ends in _TOKEN and run: replaykit redact {path}"
                )

    def _holds_known(self, line: str) -> bool:
        while not self.credentials.found_in(line):
            if not self.scanner.may_hide(line) or not (decoded := Unescaped(line)).changed:
                return False
            line = decoded.text
        return True
