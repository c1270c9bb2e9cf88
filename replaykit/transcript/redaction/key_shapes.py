"""Finds credentials by how they look, or by the name of the field that holds them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

from replaykit.transcript.redaction.markers import UNSTORED_CHECK, SecretSpan, checksum

SHORTEST_SECRET = 16  # a shorter key, such as "test", would redact ordinary words

_HAS_DIGIT = r"(?=[\w-]{0,80}\d)"
_WORD = (
    r"(?:[A-Z]?[a-z]{1,14}\d{0,4}|(?:[A-Z][a-z]{2,12}){2,5}|[A-Z]{1,8}\d{0,4}|\d{1,8}|\d[a-z]{1,3})"
)
_WORDS = re.compile(rf"[~./]*(?:{_WORD}(?:[-_/.:=]+|\Z))++", re.ASCII)


def reads_as_words(text: str) -> bool:
    """Whether the text is a name or a path made of ordinary words and numbers."""
    return _WORDS.fullmatch(text) is not None


class _Shape(NamedTuple):
    """A word that begins with one of `prefixes`. If `rest` has a group, that is the secret."""

    name: str
    prefixes: str  # separated by spaces
    rest: str
    may_be_words: bool = False  # its prefix is so short that branch and file names have it
    mark: str = ""  # rarer text than the prefix that every such key holds


_SHAPES = [
    _Shape("sk", "sk-", r"(?:ant-|proj-|svcacct-|or-v1-)[\w-]{15,}"),
    _Shape("sk", "sk-", rf"(?:(?=or-)|{_HAS_DIGIT})[\w-]{{20,}}", may_be_words=True),
    _Shape("cerebras", "csk-", rf"{_HAS_DIGIT}[\w-]{{20,}}", may_be_words=True),
    _Shape("xai", "xai-", r"[A-Za-z0-9]{40,}"),
    _Shape("slack", "xoxa- xoxb- xoxp- xoxr- xoxs-", r"[\w-]{20,}"),
    _Shape("gitlab", "glpat-", r"[\w-]{20,}", may_be_words=True),
    _Shape("stripe", "sk_live_ rk_live_", r"[A-Za-z0-9]{20,}"),
    _Shape("groq", "gsk_", r"[A-Za-z0-9]{20,}"),
    _Shape("huggingface", "hf_", r"[A-Za-z0-9]{30,}"),
    _Shape("github", "ghp_ gho_ ghu_ ghs_ ghr_", r"[A-Za-z0-9]{36,}"),
    _Shape("github", "github_pat_", r"\w{40,}"),
    _Shape("google", "AIza", r"[\w-]{35}(?![\w+/-])"),
    _Shape("google", "ya29.", r"[\w.-]{20,}"),
    _Shape("aws", "AKIA", r"[A-Z0-9]{16}\b"),
    _Shape("aws", "ASIA", r"(?=[A-Z]*\d)[A-Z0-9]{16}\b"),
    _Shape("aws", "ABSK", r"QmVkcm9j[A-Za-z0-9+/]{40,}=*"),
    _Shape("jwt", "eyJ", r"[\w-]{10,2000}\.eyJ[\w-]{10,}\.[\w-]{10,}", mark=".eyJ"),
    # These are part of a URL's path, which a tool's request would else store.
    _Shape("slack", "services/", r"T[A-Z0-9]{7,}/B[A-Z0-9]{7,}/([A-Za-z0-9]{20,})"),
    _Shape("discord", "webhooks/", r"\d{17,20}/([\w-]{60,})"),
    _Shape("telegram", "bot", r"\d{6,12}:(AA[\w-]{30,})", mark=":AA"),
    _Shape("bearer", "Bearer", rf" {_HAS_DIGIT}([\w.~+/-]{{20,}}=*)"),
]
# A word may also begin after an escape of undecoded JSON, or after a terminal's colour code.
_ESCAPES = (r"\\[bfnrt]", r"\\u....", r"\[[mK]", r"\[\dm", r"[\[;]\d\dm")


def _group_shapes() -> list[tuple[re.Pattern[str], list[tuple[_Shape, str]]]]:
    """Group the shapes by a rare character of their mark, so that one scan finds each group."""
    marks, shapes = defaultdict(list), defaultdict(list)
    for shape in _SHAPES:
        for prefix in shape.prefixes.split():
            before, rare, after = re.split(r"([-_./A-Z])", shape.mark or prefix, maxsplit=1)
            marks[rare].append((before, after))
            start = re.escape(prefix)
            begins = "|".join([rf"(?<![\w-]{start})", *(f"(?<={e}{start})" for e in _ESCAPES)])
            shapes[rare].append((shape, f"{start}(?:{begins}){shape.rest}"))
    return [(_compile_marks(re.escape(rare), marks[rare]), shapes[rare]) for rare in shapes]


def _compile_marks(rare: str, marks: list[tuple[str, str]]) -> re.Pattern[str]:
    befores = "".join(before[-1:] for before, _ in marks)
    # Most places fail this one test, which is quicker than trying each mark.
    guard = f"(?<=[{befores}]{rare})" if len(befores) == len(marks) else ""
    each = (f"(?<={before}{rare}){after}" if before else after for before, after in marks)
    return re.compile(rf"{rare}{guard}(?:{'|'.join(dict.fromkeys(each))})[\w .~+/-]{{12}}", re.A)


_GROUPS = _group_shapes()
_compiled = cache(partial(re.compile, flags=re.ASCII))  # on demand: all of them take 25 ms
_URL_PASSWORD = re.compile(
    r"://[^\s/:@\"']{0,80}:(?![$<{%*]|\d+\?)(?=[^\s/@]{0,200}\d)([^\s/@\"\\]{8,200})@", re.ASCII
)
_URL_TOKEN = re.compile(rf"://{_HAS_DIGIT}([\w.~-]{{16,200}}+)(?::(?:x-oauth-basic)?)?@", re.ASCII)

_FIELD_ENDINGS = {
    "key": "api x-api x-goog-api secret-access aws-secret-access",
    "token": "access refresh authorization id session",
    "secret": "client",
    "authorization": "",
    "password": "",
}
_FIELD_NAME = "|".join(
    f"{start}-{ending}".strip("-").replace("-", "[-_]?")
    for ending, starts in _FIELD_ENDINGS.items()
    for start in starts.split(" ")
)
_FIELD = re.compile(_FIELD_NAME, re.IGNORECASE)
_FIELD_IN_TEXT = re.compile(
    rf"""["']({_FIELD_NAME})["']\s*:\s*(?:\[\s*)?(?:"((?:[^"\\\n]|\\.)++)|'([^'\\\n]++))"""
    rf"""|(?:^|[?&])({_FIELD_NAME})=([^\s&"'\\#]++)""",
    re.IGNORECASE,
)
_AFTER_FIELD_NAME = (
    rb"""(?:\\*["']\s*:\s*(?:\[|\\*["'](?:[^"\\]|\\.){16})|=[^\s&]{16}"""
    rb"""|\\*["']? *[:=] *\\*["']?(?:basic |bearer )?(?=[\w+/-]{0,80}\d)[\w+/-]{16})"""
)
# The endings again, from a rare letter on, which `re` finds faster.
_FIELD_TRIGGERS = [
    re.compile(ending + _AFTER_FIELD_NAME).search
    for ending in (b"k(?:ey|en)", b"cret", b"zation", b"word")
]
# As in a file of variables or settings, in code, or in a header.
_ASSIGNMENT = re.compile(
    rf"(_KEY|TOKEN|SECRET|(?i:{_FIELD_NAME}|secret(?:_?key)?|(?:api|auth|bot)[-_]?token))"
    r"""["']? {0,9}[:=] {0,9}["']?(?i:basic |bearer )?"""
    r"(?=[\w+/-]{0,80}\d)([\w+/-]{16,}+=*+)(?![.(]\S)",
    re.ASCII,
)
_DATA_KEY = re.compile(
    r"(?:\b|_)(?:object|s3|blob|file|partition|sort|range|primary|row|cache|routing|project|issue"
    r"|queue|state|idempotency|public|publishable)_key$"
    r"|(?:\b|_)(?:page|next|continuation|pagination|cursor|idempotency)_token$",
    re.IGNORECASE,
)
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|[-. ]")
_PLACEHOLDER = r"[$<{]|[A-Z_]+\Z|(?i:your)[-_]|os\.environ|process\.env"
_FIELD_VALUE = re.compile(rf"(?:(?i:basic|bearer|token|key) )?(?!{_PLACEHOLDER})\S+")
_REPEATED = r"(?:[-_. ]?(?i:\d|confirm(?:ation)?|repeat|again))?"
_PASSWORD_NAME = re.compile(f"pass(?:word|wd|phrase){_REPEATED}$")
# What needs no long word. Each pattern begins with fixed text, which `re` finds fastest.
_HAS_VALUE = _REPEATED + r'\\*"\s*:\s*[\[\\"]'
_SHORT_LOWER = re.compile(f"ss(?:word|wd|phrase){_HAS_VALUE}").search
_SHORT_UPPER = re.compile(f"P(?:RIVATE KEY|ASS(?:WORD|WD|PHRASE){_HAS_VALUE})").search
# What schemas, forms, errors and logs put under that name.
_NO_PASSWORD = re.compile(
    r"(?i)\W*(?:str|string|text|password|required|optional|missing|invalid|incorrect|hidden|masked"
    r"|redacted|filtered|true|false|yes|no|none|null|x{3,})?\W*"
)
# A name and a value that are public: a PGP key's id or fingerprint, and a crypto token's address.
_PUBLIC = re.compile(
    r"(?i)(?:.*_)?(?:gpg|pgp)_(?:\w+_)?keys?=(?:0x)?(?:[0-9a-f]{16}|[0-9a-f]{40})"
    r"|(?!.*(?:api|auth|access|refresh|session|secret|bot))\w*token=0x[0-9a-f]{40}"
)

_LONG_WORD = b"w" * SHORTEST_SECRET
_AS_WORDS = bytes(b"w "[byte <= ord(" ") or byte == ord('"')] for byte in range(256))
_CONTEXT = 48  # characters; enough for a field's name
_STRIDE = 200  # keeps the search quick where long words are many

_PRIVATE_KEY = "PRIVATE KEY"
_KEY_BOUNDARY = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----")
_WHOLE_KEY = re.compile(r"PRIVATE KEY-----([\sA-Za-z0-9+/=]{64,})(?=-----END)")
_BASE64_RUN = re.compile(r"[A-Za-z0-9+/]+=*")
_KEY_LINE = 40  # characters; a key's lines have 64 to 76, but for the last
_LONGEST_GAP = 160  # between those lines: a line number, a file name or a header


def plain_name(name: str) -> str:
    """Spell `apiKey`, `API-Key` and `api_key` alike."""
    return _WORD_START.sub("_", name[-64:]).lower()


def is_data_key(name: str) -> bool:
    """Whether a name is that of data and not of a credential, as S3_OBJECT_KEY or page_token."""
    return _DATA_KEY.search(name.replace("-", "_")) is not None


def is_password_name(name: str) -> bool:
    return "pass" in name.lower() and _PASSWORD_NAME.search(plain_name(name)) is not None


def is_public(name: str, value: str) -> bool:
    """Whether a value under a credential's name is known to be none."""
    return len(value) <= 42 and _PUBLIC.fullmatch(f"{plain_name(name)}={value}") is not None


def field_rule(name: str) -> str | None:
    """Return the rule for a field whose name says that it holds a credential."""
    return f"field:{name.lower()}" if _FIELD.fullmatch(name) else None


def field_spans(name: str, value: str) -> list[SecretSpan]:
    """Cover a JSON member's value if it is a credential, and not a sentence or a placeholder."""
    if (spans := _long_field_spans(name, value)) or not is_password_name(name):
        return spans
    if _NO_PASSWORD.fullmatch(value) or not _FIELD_VALUE.fullmatch(value):
        return []
    rules = {f"field:{plain_name(name)}", UNSTORED_CHECK + checksum(value)}
    return [SecretSpan(0, len(value), frozenset(rules))]


def _long_field_spans(name: str, value: str) -> list[SecretSpan]:
    """Only these count in other text, such as the source of a test, which an agent may edit."""
    if len(value) < SHORTEST_SECRET or not _FIELD_VALUE.fullmatch(value):
        return []
    if rule := field_rule(name):
        return [SecretSpan(0, len(value), frozenset({rule}))]
    line = f"{name}={value}"
    found = _assignment_spans(line) if _may_hold_field(line) else ()
    return [span.moved(-len(name) - 1) for span in found if span[:2] == (len(name) + 1, len(line))]


def may_hold_key(text: str, *, anywhere: bool = False) -> bool:
    """A quick test that is true if `shape_spans` or `field_spans` finds anything.

    With `anywhere`, it is also true if that finds anything in a part of the text.
    """
    if len(text) < SHORTEST_SECRET:
        return False
    if _SHORT_LOWER(text) or _SHORT_UPPER(text):
        return True
    if not (text := _without_prose(text)):
        return False
    for trigger, shapes in _GROUPS:
        if trigger.search(text) and (anywhere or any(_compiled(p).search(text) for _, p in shapes)):
            return True
    in_url = "@" in text and (_URL_PASSWORD.search(text) or _URL_TOKEN.search(text))
    return bool(in_url) or _may_hold_field(text)


def _without_prose(text: str) -> str:
    """Keep the long words and what stands around them. Every key has one, and prose has few."""
    words = text.encode("ascii", "replace").translate(_AS_WORDS)
    parts, end = [], 0
    while (start := words.find(_LONG_WORD, end)) >= 0:
        end = words.find(b" ", start + _STRIDE)
        end = end if end >= 0 else len(text)
        parts.append(text[max(start - _CONTEXT, 0) : end])
    return "\n".join(parts)


def _may_hold_field(text: str) -> bool:
    lowered = text.encode("ascii", "replace").lower()
    return any(search(lowered) for search in _FIELD_TRIGGERS)


def shape_spans(text: str) -> Iterator[SecretSpan]:
    for trigger, shapes in _GROUPS:
        for shape, pattern in shapes if trigger.search(text) else ():
            for match in _compiled(pattern).finditer(text):
                if not (shape.may_be_words and reads_as_words(match[0])):
                    yield _span(match, shape.name)
    for match in _URL_PASSWORD.finditer(text):
        yield _span(match, "url-password")
    for match in _URL_TOKEN.finditer(text):
        if not reads_as_words(match[1]):
            yield _span(match, "url-token")
    if _may_hold_field(text):
        for match in _FIELD_IN_TEXT.finditer(text):
            name, value = filter(None, match.groups())
            spans = _long_field_spans(name, value)
            yield from (span.moved(match.end() - len(value)) for span in spans)
        yield from _assignment_spans(text)
    if _PRIVATE_KEY in text:
        for match in [*_WHOLE_KEY.finditer(text), *_private_key_lines(text)]:
            yield _span(match, "private-key")


def _assignment_spans(text: str) -> Iterator[SecretSpan]:
    for match in _ASSIGNMENT.finditer(text):
        name = text[max(match.start() - 20, 0) : match.end(1)]
        own_name = re.split(r"[^\w-]", name)[-1]
        if not (reads_as_words(match[2]) or is_data_key(name) or is_public(own_name, match[2])):
            yield _span(match, "assignment")


def _span(match: re.Match[str], name: str) -> SecretSpan:
    return SecretSpan(*match.span(match.lastindex or 0), frozenset({f"shape:{name}"}))


def _private_key_lines(text: str) -> Iterator[re.Match[str]]:
    """Yield the lines of private keys that are numbered, quoted, or cut at either end."""
    marks = [None, *_KEY_BOUNDARY.finditer(text), None]
    for before, after in pairwise(marks):
        start, end = before.end() if before else 0, after.start() if after else len(text)
        begins, ends = before and before[1] == "BEGIN", after and after[1] == "END"
        if not (begins or ends):
            continue
        lines: list[re.Match[str]] = []
        runs = list(_BASE64_RUN.finditer(text, start, end))
        for run in runs if begins else reversed(runs):
            near = lines[-1].span() if lines else (start, start) if begins else (end, end)
            if max(run.start() - near[1], near[0] - run.end()) > _LONGEST_GAP:
                break
            is_rest = (lines or not begins) and len(run[0]) >= 4 and not reads_as_words(run[0])
            if len(run[0]) >= _KEY_LINE or is_rest:
                lines.append(run)
        if any(len(line[0]) >= _KEY_LINE for line in lines):
            yield from lines
