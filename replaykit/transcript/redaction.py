"""Keeps credentials out of what is stored. Rules are only ever added, and are idempotent."""

import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import unquote, urlsplit, urlunsplit

from msgspec.structs import replace

from replaykit.errors import ReplaykitError
from replaykit.transcript.limits import MAX_DEPTH
from replaykit.transcript.records import Call
from replaykit.transcript.values import too_deep

REDACTED = "[REDACTED]"

_SHORTEST_SECRET = 16  # a shorter key, such as "test", would blank ordinary words
_MOST_SECRETS = 64

_REQUEST_HEADERS = frozenset(
    {"content-type", "user-agent", "anthropic-version", "anthropic-beta", "openai-beta"}
)
_RESPONSE_HEADERS = frozenset(
    {"content-type", "retry-after", "retry-after-ms", "x-should-retry", "request-id"}
    | {"x-request-id", "x-amzn-requestid", "x-amzn-errortype", "x-amzn-bedrock-content-type"}
    | {"x-amzn-bedrock-input-token-count", "x-amzn-bedrock-output-token-count"}
    | {"x-goog-upload-status", "location", "x-replaykit-stand-in"}
)
_SECRET_NAME = re.compile(
    r"(?:^|[-_.])(?:(?:api|access|secret|private|subscription)?_?key|(?:access|auth)?token|secret"
    r"|password|passwd|auth|authorization|cookie|credential|signature|sig)$|bearer_token",
    re.IGNORECASE,
)
_SECRET_FIELDS = frozenset(
    {"api_key", "apikey", "api-key", "x-api-key", "authorization", "authorization_token"}
    | {"access_token", "refresh_token", "client_secret"}
)

# Inside raw JSON a key may follow an escape such as \n, whose letter is no part of a word.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"
_HAS_DIGIT = r"(?=[\w-]{0,80}\d)"
# Each shape has a literal that is looked for first, which is many times faster than the pattern.
_KEY_SHAPES = [
    (literal, re.compile(pattern, re.ASCII))
    for literal, pattern in [
        ("sk-", rf"{_START}c?sk-(?:(?=ant-|proj-|or-|svcacct-)|{_HAS_DIGIT})[\w-]{{20,}}"),
        ("AIza", rf"{_START}AIza[\w-]{{35}}"),
        ("ya29.", rf"{_START}ya29\.[\w.-]{{20,}}"),
        ("AKIA", rf"{_START}AKIA[A-Z0-9]{{16}}\b"),
        ("ASIA", rf"{_START}ASIA(?=[A-Z]*\d)[A-Z0-9]{{16}}\b"),
        ("ABSK", r"(?<![\w+/])ABSKQmVkcm9j[A-Za-z0-9+/]{40,}=*"),
        ("gsk_", rf"{_START}gsk_[A-Za-z0-9]{{20,}}"),
        ("xai-", rf"{_START}xai-[A-Za-z0-9]{{40,}}"),
        ("hf_", rf"{_START}hf_[A-Za-z0-9]{{30,}}"),
        ("gh", rf"{_START}gh[pousr]_[A-Za-z0-9]{{36,}}"),
        ("github_pat_", rf"{_START}github_pat_\w{{40,}}"),
        ("xox", rf"{_START}xox[abprs]-[\w-]{{20,}}"),
        (".eyJ", rf"{_START}eyJ[\w-]{{10,2000}}\.eyJ[\w-]{{10,}}\.[\w-]{{10,}}"),
        ("Bearer ", rf"(?<=Bearer ){_HAS_DIGIT}[\w.~+/-]{{20,}}=*"),
        (
            "PRIVATE KEY-----",
            r"(?<=PRIVATE KEY-----)(?:[\sA-Za-z0-9+/=]|\\+[nr]){64,}(?=-----END)",
        ),
    ]
]


def is_secret_name(name: str) -> bool:
    """Whether a header, query parameter, flag or variable of this name holds a credential."""
    return _SECRET_NAME.search(name) is not None


class Redactor:
    """Blanks known key shapes, the credentials that it was shown, and the user's patterns."""

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self._patterns = [_compile(pattern) for pattern in patterns]
        self._secrets: list[str] = []
        self.generation = 0  # rises when text that was clean may no longer be

    def learn(self, secret: str) -> None:
        if len(secret) >= _SHORTEST_SECRET and secret not in self._secrets:
            self._secrets = [*self._secrets[-_MOST_SECRETS:], secret]
            self.generation += 1

    def learn_request(self, url: str, headers: Mapping[str, str]) -> None:
        for name, value in headers.items():
            if not is_secret_name(name) or name.lower() == "idempotency-key":
                continue
            if value.startswith("AWS4-"):  # only the key's id is in it, beside a one-time hash
                self.learn(value.partition("Credential=")[2].partition("/")[0])
            else:
                self.learn(value.rpartition(" ")[2])
        if "?" in url or "@" in url:
            parts = urlsplit(url)
            self.learn(unquote(parts.password or ""))
            for name, _, value in (pair.partition("=") for pair in parts.query.split("&")):
                if is_secret_name(name):
                    self.learn(unquote(value))

    def learn_environment(self, environment: Mapping[str, str]) -> None:
        for name, value in environment.items():
            if is_secret_name(name) and not re.search(r"\s|^[/~]", value):
                self.learn(value)

    def text(self, text: str) -> str:
        if len(text) >= _SHORTEST_SECRET:
            for secret in self._secrets:
                text = text.replace(secret, REDACTED)
            for literal, shape in _KEY_SHAPES:
                if literal in text:
                    text = shape.sub(REDACTED, text)
        for pattern in self._patterns:
            # Splitting keeps a broad pattern from matching inside an earlier replacement.
            text = REDACTED.join(pattern.sub(_blank, part) for part in text.split(REDACTED))
        return text

    def data(self, data: bytes) -> bytes:
        return self.text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def response_body(self, body: bytes, content_type: str) -> bytes:
        # A changed byte would break a binary frame's checksum, and with it the replay.
        return body if "vnd.amazon.eventstream" in content_type else self.data(body)

    def value(self, value: Any, depth: int = 0) -> Any:
        """Return a redacted copy of a JSON value."""
        if isinstance(value, str):
            return self.text(value)
        if depth > MAX_DEPTH:
            raise too_deep()
        if isinstance(value, list):
            return [self.value(item, depth + 1) for item in value]
        if isinstance(value, dict):
            return {
                self.text(key): self.member(key, item, depth + 1) for key, item in value.items()
            }
        return value

    def member(self, key: str, value: Any, depth: int = 0) -> Any:
        """Redact an object's member, whose name alone may mark it as a credential."""
        secret = isinstance(value, str) and len(value) >= _SHORTEST_SECRET
        return REDACTED if secret and key.lower() in _SECRET_FIELDS else self.value(value, depth)

    def url(self, url: str) -> str:
        if "?" in url or "@" in url:
            parts = urlsplit(url)
            pairs = [pair.partition("=") for pair in parts.query.split("&")]
            query = "&".join(
                name + equals + (REDACTED if equals and is_secret_name(name) else value)
                for name, equals, value in pairs
            )
            url = urlunsplit(parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query))
        return self.text(url)

    def command(self, command: Iterable[str]) -> list[str]:
        words = []
        after_secret_flag = False
        for word in command:
            name, equals, _ = word.partition("=")
            if after_secret_flag and not word.startswith("-"):
                words.append(REDACTED)
            elif equals and " " not in name and is_secret_name(name):
                words.append(f"{name}={REDACTED}")
            else:
                words.append(self.text(re.sub(r"(?<=://)[^/@\s]+(?=@)", REDACTED, word)))
            after_secret_flag = word.startswith("-") and not equals and is_secret_name(word)
        return words

    def request_headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        return self._headers(headers, _REQUEST_HEADERS)

    def response_headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        kept = self._headers(headers, _RESPONSE_HEADERS)
        if "location" in kept:
            kept["location"] = self.url(kept["location"])
        return kept

    def _headers(self, headers: Mapping[str, str], allowed: frozenset[str]) -> dict[str, str]:
        return {
            name.lower(): self.text(value)
            for name, value in headers.items()
            if name.lower() in allowed
        }


def redact_summary(call: Call, redactor: Redactor) -> Call:
    """Blank what shows only once a stream's deltas are joined."""
    call.text = call.text and redactor.text(call.text)
    call.provider_error = call.provider_error and redactor.text(call.provider_error)
    call.tool_calls = tuple(
        replace(
            tool,
            arguments=redactor.value(tool.arguments),
            arguments_text=redactor.value(tool.arguments_text),
        )
        for tool in call.tool_calls
    )
    return call


def _blank(match: re.Match[str]) -> str:
    return REDACTED if match.group() else ""


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise ReplaykitError(f"--redact {pattern!r} is no regular expression: {error}") from None
