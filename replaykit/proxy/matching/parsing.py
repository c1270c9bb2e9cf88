"""Parses a request into the parts that are compared: its target, headers and body."""

import re
from collections.abc import Iterable
from functools import lru_cache
from operator import itemgetter
from typing import Any, Literal
from urllib.parse import parse_qsl, unquote

from msgspec import Struct

from replaykit import dialects
from replaykit.errors import LimitError
from replaykit.proxy.masks import NONCE_CLIENTS
from replaykit.proxy.matching.compared_headers import BETA_HEADERS, ComparedHeaders
from replaykit.transcript.headers import REQUEST_HEADERS
from replaykit.transcript.records import Request
from replaykit.transcript.redaction.sources import is_secret_name
from replaykit.transcript.shared import SharedList
from replaykit.transcript.values import loads

BodyKind = Literal["JSON", "JSON lines", "a form", "a multipart form", "text"]

_API_KEY = re.compile(r"(api[-_]?)?key|access_token", re.IGNORECASE)
_BOUNDARY = re.compile(r'boundary=(?:"([^"]+)"|([^";\s]+))', re.IGNORECASE)
_PART_NAME = re.compile(r'form-data;\s*name="([^"]*)"(?:;\s*filename="([^"]*)")?')


class ParsedRequest(Struct, frozen=True):
    target: str  # the method, and the path and query within the API
    headers: dict[str, str]  # those that are compared
    kind: BodyKind
    body: Any
    text: str | None = None  # the body as sent, unless it is JSON

    def split_body(self) -> tuple[Any, dict[str, SharedList]]:
        """Return the body without its top-level arrays, and those arrays by name."""
        if not isinstance(self.body, dict):
            return self.body, {}
        rest: dict[str, Any] = {}
        lists: dict[str, SharedList] = {}
        for name, value in self.body.items():
            (lists if type(value) is SharedList else rest)[name] = value
        return rest, lists

    def as_text(self) -> "ParsedRequest":
        """Return it unparsed, for masks that span a field's name and value."""
        return ParsedRequest(self.target, self.headers, "text", self.text, self.text)


def parse_request(
    request: Request, relative_url: str, compared: ComparedHeaders, *, with_secret_names: bool
) -> ParsedRequest:
    """Parse a request, leaving out the parts that the recording may not have kept.

    The top-level arrays of its JSON must be `SharedList`s.
    """
    target = request_target(request.method, relative_url, with_secret_names)
    headers = _compared_headers(request, compared)
    if relative_url.startswith("/"):  # a tool's begins with its host
        headers.pop("content-type", None)
    if request.json is not None:
        return ParsedRequest(target, headers, "JSON", request.json)
    text = request.text or (request.base64 or b"").decode(errors="surrogateescape")
    content_type = request.headers.get("content-type", "")
    kind, body = _parse_body(text, content_type)
    if boundary := _boundary(content_type):
        text = text.replace(boundary, "--boundary")
    return ParsedRequest(target, headers, kind, text if kind == "text" else body, text)


@lru_cache(maxsize=1024)
def request_target(method: str, relative_url: str, with_secret_names: bool) -> str:
    """Return the method and the decoded URL. Characters that give it structure stay escaped."""
    path, _, query = relative_url.partition("?")
    steps = [_escape(unquote(step, errors="surrogateescape"), "%/?") for step in path.split("/")]

    def is_compared(name: str) -> bool:
        if not with_secret_names:
            return not is_secret_name(name)
        is_tool = not path.startswith("/")  # it begins with its host, where `key` may name data
        return (is_tool and name.lower() == "key") or not _API_KEY.fullmatch(name)

    kept = "&".join(
        f"{_escape(name, '%&=')}={_escape(value, '%&')}"
        for name, value in sorted(_form_fields(query), key=itemgetter(0))  # repeats stay in order
        if is_compared(name)
    )
    return f"{method} {'/'.join(steps)}{'?' if kept else ''}{kept}"


def _escape(text: str, characters: str) -> str:
    return text.translate({ord(each): f"%{ord(each):X}" for each in characters})


def _compared_headers(request: Request, compared: ComparedHeaders) -> dict[str, str]:
    headers = {}
    for name, sent in compared.select(request.headers).items():
        # A tool's own header may be a flag that needs no value.
        if (value := _compared_value(request, name, sent)) or name not in REQUEST_HEADERS:
            headers[name] = value
    return headers


def _compared_value(request: Request, name: str, value: str) -> str:
    """Return a header's value without what varies for an unchanged agent."""
    if name == "accept":  # on model calls it varies with the SDK's version
        return "" if value == "*/*" or dialects.find(request.method, request.url) else value
    if name == "content-type":
        return value.partition(";")[0].strip().lower()
    if name not in BETA_HEADERS:
        return value
    # A login adds features, and a replay runs without one.
    if request.headers.get("user-agent", "").startswith(NONCE_CLIENTS):
        return ""
    features = {feature.strip() for feature in value.split(",")}
    return ",".join(sorted(each for each in features if not each.startswith("oauth-")))


def _parse_body(text: str, content_type: str) -> tuple[BodyKind, Any]:
    try:
        if boundary := _boundary(content_type):
            return "a multipart form", _group(_multipart_fields(text, boundary))
        if text.lstrip().startswith(("{", "[")):
            return "JSON lines", [loads(line) for line in text.split("\n") if line.strip()]
        if "x-www-form-urlencoded" in content_type.lower() and "=" in text:
            return "a form", _group(_form_fields(text))
    except (ValueError, LimitError):
        pass  # a malformed body must match as text
    return "text", text


def _boundary(content_type: str) -> str | None:
    match = _BOUNDARY.search(content_type)
    return match and f"--{match[1] or match[2]}"


def _form_fields(text: str) -> list[tuple[str, str]]:
    return parse_qsl(text, keep_blank_values=True, errors="surrogateescape")


def _multipart_fields(text: str, boundary: str) -> Iterable[tuple[str, Any]]:
    """Yield each part's name, with its text, or with an object if it has a file name or headers."""
    before, *parts, after = f"\r\n{text}".split(f"\r\n{boundary}")
    if before.strip() or after.strip() != "--":
        raise ValueError("text stands outside the parts")
    for part in parts:
        head, content = part.split("\r\n\r\n", 1)
        lines = [line.split(":", 1) for line in head.split("\r\n") if line]
        fields: dict[str, Any] = _group((name.lower(), value.strip()) for name, value in lines)
        named = _PART_NAME.fullmatch(str(fields.get("content-disposition")))
        if named:
            del fields["content-disposition"]
            fields |= {} if named[2] is None else {"filename": named[2]}
        is_json = "/json" in fields.get("content-type", "") and "filename" not in fields
        value = loads(content) if is_json else content
        yield named[1] if named else "parts", fields | {"content": value} if fields else value


def _group(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Make an object of named values. Those that share a name become an array."""
    groups: dict[str, list[Any]] = {}
    for name, value in fields:
        groups.setdefault(name, []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in groups.items()}
