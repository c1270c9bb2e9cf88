"""Remembers the credentials that a recorder has seen, and finds them again in text."""

import re
import shlex
from base64 import b64encode
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from threading import Lock

from replaykit.transcript.redaction import sources
from replaykit.transcript.redaction.key_shapes import SHORTEST_SECRET, reads_as_words
from replaykit.transcript.redaction.markers import REDACTED, SecretSpan
from replaykit.transcript.redaction.sources import is_secret_name
from replaykit.transcript.redaction.tool_data import Found
from replaykit.transcript.values import common_prefix

FINGERPRINT = "sha256:"

_MOST_RECENT = 64  # credentials from requests that are sought one by one
_SHORTEST_PASSWORD = 8
_SHORTEST_FINGERPRINTED = 24

_ALPHANUMERIC = re.compile(r"[A-Za-z0-9]+")
_TOKENS = [re.compile(rf"[\w{signs}-]{{{_SHORTEST_FINGERPRINTED},}}", re.A) for signs in ("+/", "")]


class Credentials:
    """Forgets none. Tokens may rotate without end, so older ones are found through an index."""

    def __init__(self) -> None:
        self.generation = 0  # rises when text that was clean may no longer be
        self.values: dict[str, str] = {}  # the latest value under each rule, however short
        self.sure_keys: set[str] = set()  # values, however short, of variables such as API_KEY
        self.fingerprints: set[str] = set()  # of secrets that a recording held
        self.has_odd_characters = False  # whether any holds a character that JSON escapes
        self._secrets: dict[str, SecretSpan] = {}  # the text to seek, and the secret's place in it
        self._whole_keys: dict[str, str] = {}  # by their first and their last characters
        self._permanent: list[str] = []
        self._recent: deque[str] = deque()
        self._older: dict[str, list[str]] = defaultdict(list)  # by their longest word
        self._last_seen: dict[str, str] = {}  # by header
        self._lock = Lock()

    @property
    def learned_from_requests(self) -> bool:
        return bool(self._recent)

    def learn_environment(self, environment: Mapping[str, str]) -> None:
        for name, value in environment.items():
            found, rule = sources.in_variable(name, value), f"env:{name}"
            self._learn(found, rule)
            for secret, _ in found:
                self._learn_disguises(secret, rule)
            if sources.is_credential_variable(name):  # a replay accepts even a harmless dummy
                self.values[rule] = sources.bare_value(value)
                if sources.is_surely_secret(name) or name.endswith("_TOKEN"):
                    self.sure_keys.add(self.values[rule])

    def learn_request(self, url: str, headers: Mapping[str, str]) -> None:
        for name, value in headers.items():
            if is_secret_name(name) and self._last_seen.get(name) != value:
                self._learn(sources.in_header(name.lower(), value), f"header:{name.lower()}")
                self._last_seen[name] = value
        if "?" in url or "@" in url:
            self._learn(sources.in_url(url), "url:credential")

    def learn_found(self, found: Iterable[Found]) -> None:
        for name, value, credentials in found:
            self._learn(credentials, f"field:{name}")
            if not credentials:  # a replay accepts even a harmless dummy
                self.values[f"field:{name}"] = value
                if value in self.sure_keys:  # an error may quote the URL that holds it
                    self._add(value, f"field:{name}", before=f"{name}=")

    def _learn(self, found: Iterable[sources.Credential], rule: str) -> None:
        for secret, context in found:
            self.values[rule] = secret
            if context is None:
                if len(secret) >= SHORTEST_SECRET:
                    self._add(secret, rule, *_fingerprint(secret))
            elif _may_be_word(secret):
                self._add(secret, rule, before=context[0], after=context[1])
            else:
                for spelling in _password_spellings(secret):
                    self._add(spelling, rule)

    def _learn_disguises(self, secret: str, rule: str) -> None:
        """Seek a secret in hex and base64 too, and a random key when it is cut or wrapped."""
        data = secret.encode(errors="surrogateescape")
        if len(data) < SHORTEST_SECRET:
            return
        self._add(data.hex(), rule)
        for skipped in range(3):  # base64 encodes groups of three bytes
            whole_groups = (len(data) - skipped) // 3 * 3
            self._add(b64encode(data[skipped : skipped + whole_groups]).decode(), rule)
        length = min(SHORTEST_SECRET, len(secret) // 2)
        for end in (secret[:length], secret[-length:]) if _fingerprint(secret) else ():
            if not reads_as_words(end):
                self._whole_keys[end] = secret
                # A rule of its own, so that a replay does not take a part for the whole.
                self._add(end, rule.replace("env:", "part:", 1))

    def _add(self, secret: str, *rules: str, before: str = "", after: str = "") -> None:
        if not secret or REDACTED in secret:
            return
        sought = before + secret + after
        with self._lock:
            known = self._secrets.get(sought)
            all_rules = frozenset(rules).union(known.rules if known else ())
            self._secrets[sought] = SecretSpan(len(before), len(before + secret), all_rules)
            if not known:
                self._seek(sought, is_permanent=rules[0].startswith(("env:", "part:")))

    def _seek(self, sought: str, *, is_permanent: bool) -> None:
        self.has_odd_characters |= re.search(r"""["'\\]|[^ -~]""", sought) is not None
        (self._permanent if is_permanent else self._recent).append(sought)
        if len(self._recent) > _MOST_RECENT:
            oldest = self._recent[0]
            word = max(_ALPHANUMERIC.findall(oldest), key=len, default=None)
            (self._older[word] if word else self._permanent).append(oldest)
            self._recent.popleft()  # last, so that other threads find it at all times
        self.generation += 1

    def found_in(self, text: str) -> list[str]:
        if self.fingerprints and len(text) >= _SHORTEST_FINGERPRINTED:
            for token in (token for tokens in _TOKENS for token in tokens.finditer(text)):
                if (rule := _digest(token[0])) in self.fingerprints:
                    padding = text[token.end() : token.end() + 2]
                    self._add(token[0] + "=" * (len(padding) - len(padding.lstrip("="))), rule)
        sought = [*self._recent, *self._permanent]
        if self._older:
            words = self._older.keys() & _ALPHANUMERIC.findall(text)
            sought += [secret for word in words for secret in self._older[word]]
        return list(filter(text.__contains__, sought))

    def spans(self, text: str) -> Iterator[SecretSpan]:
        for sought in self.found_in(text):
            key = self._whole_keys.get(sought)
            for match in re.finditer(re.escape(sought), text):
                span = self._secrets[sought].moved(match.start())
                span = _widen(span, text, key) if key else span
                if not key or span.end - span.start < len(key):
                    yield span


def _widen(span: SecretSpan, text: str, key: str) -> SecretSpan:
    """Extend a span of the key's start or end for as long as the text spells the key."""
    start, end = span[:2]
    if key.startswith(text[start:end]):
        return span._replace(end=start + common_prefix(key, text[start : start + len(key)]))
    before = text[max(end - len(key), 0) : end]
    return span._replace(start=end - common_prefix(key[::-1], before[::-1]))


def _may_be_word(password: str) -> bool:
    is_plain = password.isalpha() or password.isdecimal()
    return len(password) < (SHORTEST_SECRET if is_plain else _SHORTEST_PASSWORD)


def _password_spellings(password: str) -> list[str]:
    """Return a password as it is, and as forms, shells and Python's bytes write it."""
    as_bytes = repr(password.encode(errors="surrogateescape"))[2:-1]
    return [password, password.replace(" ", "+"), shlex.quote(f" {password}")[2:-1], as_bytes]


def _fingerprint(key: str) -> list[str]:
    """Return a rule by which a replay knows the key again, if it is too random to be guessed."""
    token = key.rstrip("=")
    runs = re.findall(r"[a-z]+|[A-Z]+[a-z]*|\d+", token)
    is_random = len(runs) >= 10 and len(set(token)) >= 12 and not reads_as_words(token)
    return [_digest(token)] if is_random and _TOKENS[0].fullmatch(token) else []


def _digest(token: str) -> str:
    return FINGERPRINT + sha256(f"replaykit {token}".encode()).hexdigest()[:16]
