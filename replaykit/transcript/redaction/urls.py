"""Redacts URLs so that they stay valid, and so that a run's requests still fit its upstreams."""

import re
from collections.abc import Container
from functools import partial
from urllib.parse import unquote

from replaykit.transcript.redaction.key_shapes import is_public, reads_as_words
from replaykit.transcript.redaction.markers import (
    SecretSpan,
    outside_markers,
    replace_spans,
    strip_labels,
)
from replaykit.transcript.redaction.scanning import Scanner
from replaykit.transcript.redaction.sources import is_secret_parameter, is_surely_secret
from replaykit.transcript.structure import is_structure_name

_ORIGIN = re.compile(r"(\w+://)(?:[^/?#]*@)?([^/?#]*)")
_PARAMETER = re.compile(r"[?&]([^=&]+)=([^&#]*)")
_STEP = re.compile(r"(?<=\?).+|[^/:?]+")
_HIDDEN_HOST = re.compile(r"redacted-\d+\.invalid")
_HIDDEN_STEP = "redacted"
# Data under a credential's name: a way to authenticate, and a crypto token's symbol.
_SCHEME = re.compile(r"(?i)basic|bearer|digest|oauth2?|none|anonymous|true|false")
_SYMBOL = re.compile(r"(?!.*(?:session|bot|[cx]srf).?token=).*token=[A-Z]{2,5}")


def _is_name(value: str) -> bool:
    """Whether it reads as `reports/q1.csv`, `theme` or `42`, and not as `abc123`."""
    return reads_as_words(value) and (not value.isalnum() or value.isalpha() or value.isdecimal())


class UrlRedactor:
    """Drops user info, and redacts paths and queries. Of hosts, it redacts only upstreams'."""

    def __init__(self, scanner: Scanner, sure_keys: Container[str]) -> None:
        self._scanner, self._sure_keys = scanner, sure_keys
        self._replacements: dict[str, str] = {}  # the start of a URL, and what is stored for it
        self._tool_hosts: set[str] = set()

    def add_tool(self, url: str) -> None:
        """At a tool's host, `key=` may name data, such as a file, which a replay must compare."""
        if origin := _ORIGIN.match(url):
            self._tool_hosts.add(origin[2])

    def add_upstream(self, url: str) -> None:
        """Choose what to store for an upstream's host and path, if they must be redacted.

        A replay hands that URL to the agent, so it can hold no marker.
        """
        if not (origin := _ORIGIN.match(url)):
            return
        start, path = origin[1] + origin[2], url[origin.end() :].partition("?")[0].rstrip("/")
        if not _HIDDEN_HOST.fullmatch(origin[2]) and self._scanner.text_spans(start):
            number = len(self._replacements) + 1
            self._replacements.setdefault(start, f"{origin[1]}redacted-{number}.invalid")
        if (clean := strip_labels(replace_spans(path, self._target_spans))) != path:
            clean = re.sub(r"[^/]*\[REDACTED\][^/]*", _HIDDEN_STEP, clean)
            self._replacements[start + path] = self._replacements.get(start, start) + clean

    def label(self, url: str) -> str:
        """Return a request's URL with labelled markers."""
        origin = _ORIGIN.match(url)
        start, rest = (origin[1] + origin[2], url[origin.end() :]) if origin else ("", url)
        url = start + rest
        for known in sorted(self._replacements, key=len, reverse=True):
            if url.startswith(known) and url[len(known) : len(known) + 1] in ("", "/", "?"):
                start, rest = self._replacements[known], url[len(known) :]
                break
        if "?" in rest or self._scanner.text_spans(strip_labels(rest)):
            of_tool = bool(origin and origin[2] in self._tool_hosts)
            rest = replace_spans(rest, partial(self._target_spans, of_tool=of_tool))
        return start + rest

    def link(self, url: str) -> str:
        """Redact a URL that a response names, whose host may be any."""
        origin = _ORIGIN.match(url := strip_labels(self.label(url)))
        if origin is None or _HIDDEN_HOST.fullmatch(origin[2]):
            return url
        host = strip_labels(replace_spans(origin[2], self._scanner.text_spans))
        return origin[1] + host + url[origin.end() :]

    def _target_spans(self, target: str, *, of_tool: bool = False) -> list[SecretSpan]:
        """Scan a path and query. The slashes stay, and so do the steps that APIs define."""
        found = self._scanner.text_spans(target)
        spans = [
            span._replace(start=max(span.start, step.start()), end=min(span.end, step.end()))
            for step in (_STEP.finditer(target) if found else ())
            if step[0] != _HIDDEN_STEP and not is_structure_name(step[0])
            for span in found
            if span.start < step.end() and step.start() < span.end
        ]
        for parameter in _PARAMETER.finditer(target):
            name, value = parameter[1].lower(), unquote(parameter[2])
            if value and is_secret_parameter(name) and not self._is_data(name, value, of_tool):
                spans.append(SecretSpan(*parameter.span(2), frozenset({f"field:{name}"})))
        return outside_markers(target, spans)

    def _is_data(self, name: str, value: str, of_tool: bool) -> bool:
        """Whether a parameter that is named like a credential plainly holds none."""
        if value in self._sure_keys or is_surely_secret(name):
            return False
        if name == "auth":
            return bool(_SCHEME.fullmatch(value))
        if name == "key":
            return of_tool and _is_name(value)
        is_symbol = of_tool and _SYMBOL.fullmatch(f"{name}={value}")
        return bool(is_symbol) or is_public(name, value)
