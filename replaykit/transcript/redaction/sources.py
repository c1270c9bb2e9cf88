"""Picks the credentials out of environment variables, headers, URLs and connection strings."""

import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from replaykit.transcript.redaction.key_shapes import is_data_key, is_public, reads_as_words

_SECRET_NAME = re.compile(
    r"(?:^|[-_.])(?:(?:api|access|secret|private|subscription)?_?key|(?:access|auth)?token|secret"
    r"|password|passwd|auth|authorization|cookie|credential|signature|sig)$|bearer_token",
    re.IGNORECASE,
)
_PASSWORD_NAME = re.compile(r"(?i)(?:pass(?:word|wd|phrase)|(?:_|ssh)pass|_pwd?)(?:_?\d+)?$")
_KEY_VARIABLE = re.compile(
    r"(?i)(?:(?:api_?keys?|secretkey|token|secret)(?:_?\d+)?|_pat|_credentials|secret_key_base)$"
)
_SURE_NAME = re.compile(
    r"(?i)(?:(?:api|app|access|auth|refresh|secret|private|subscription)[-_]?(?:key|token)|secret)$"
)
_CONNECTION_KEYS = ("AccountKey", "SharedAccessKey", "SharedAccessSignature")  # Azure's
# As in JWT_SECRET_PROD. What follows may also say that the variable only describes a credential.
_QUALIFIED_VARIABLE = re.compile(
    r"(?i)(?:api_?key|token|secret|password)_(?!(?:.*_)?(?:id|name|file|path|dir|address|sha)$)"
)
_BARE_KEY = re.compile(r"(?i)(?<!api)(?<!access)(?<!secret)(?<!private)_key$")

_TOKEN = r"[\w.~+/-]++=*+"
_SCHEME = re.compile(r"(?i)(?:bearer|basic|token) +(\S+)")
_URL_PASSWORD = re.compile(r"(?:://|^(?=\S*@tcp\())[^\s/:@]*:(?!\d+[/?])([^\s/]+|[^\s@]+)@")
_URL_USER = re.compile(r"://([\w-]+)@")
_ASSIGNED = re.compile(r"""(?:^|[?&; ])([\w.-]+)=(?:'([^']+)'|"([^"]+)"|([^\s&;#]+))""")
_LISTED = re.compile(
    rf"""(?<![\w.-])([\w.-]++)["']?[:=] *["']?(?:(?:Bearer|Basic)(?: |%20))?(?=({_TOKEN}))"""
)


class Credential(NamedTuple):
    """A key, or a password. A password has the text that stands around it where it is used."""

    value: str
    context: tuple[str, str] | None = None


@lru_cache(maxsize=1024)
def is_secret_name(name: str) -> bool:
    """Whether a header, query parameter, flag or variable of this name holds a credential."""
    return _SECRET_NAME.search(name) is not None


def is_secret_parameter(name: str) -> bool:
    """Whether a parameter holds a credential, and not data such as a page's token."""
    return is_secret_name(name) and not is_data_key(name)


def is_credential_option(name: str) -> bool:
    """Whether a flag or a variable on a command line is given a credential."""
    return is_secret_parameter(name) or _PASSWORD_NAME.search(name) is not None


@lru_cache(maxsize=1024)
def is_credential_variable(name: str) -> bool:
    return bool(is_secret_name(name) or _KEY_VARIABLE.search(name) or _PASSWORD_NAME.search(name))


def is_surely_secret(name: str) -> bool:
    """Whether even a word under this name is a credential. `key`, `auth` or `token` may be data."""
    return _SURE_NAME.search(name) is not None or _PASSWORD_NAME.search(name) is not None


def bare_value(value: str) -> str:
    """Strip a variable's value of quotes, which files of variables leave in, and of `Bearer`."""
    value = re.sub(r"""\A(["'])(.*)\1\Z""", r"\2", value.strip())
    return scheme[1] if (scheme := _SCHEME.fullmatch(value)) else value


@lru_cache(maxsize=1024)  # each test of a suite starts a proxy in much the same environment
def in_variable(name: str, value: str) -> tuple[Credential, ...]:
    return tuple(_in_variable(name, value))


def _in_variable(name: str, value: str) -> Iterator[Credential]:
    """Yield the credentials within a variable's value, and then the value if it is one."""
    bare = bare_value(value)
    if re.search("://|;|@tcp| password=", bare):
        yield from in_url(bare)
    for member, token in _LISTED.findall(bare):  # JSON, or a list of headers
        if is_secret_parameter(member) and _is_random_token(token) and not is_public(member, token):
            yield Credential(token)
    if _PASSWORD_NAME.search(name):
        if not is_path(bare):
            yield Credential(bare, (f"{name}=", ""))
    elif is_credential_variable(name):
        if not _is_harmless(name, bare):
            yield from map(Credential, [*bare.split(","), bare])
    elif _QUALIFIED_VARIABLE.search(name) or value.startswith("Bearer "):
        yield from map(Credential, filter(_is_random_token, [bare]))


def in_header(name: str, value: str) -> Iterator[Credential]:
    """Yield the credentials in a header whose name says that it holds some."""
    if name == "cookie":
        cookies = ("".join(spellings) for _, *spellings in _ASSIGNED.findall(value))
        yield from (Credential(each) for each in cookies if not reads_as_words(each))
    elif value.startswith("AWS4-"):  # only the key's id is in it, beside a one-time hash
        yield Credential(value.partition("Credential=")[2].partition("/")[0])
    elif value.lower().startswith("basic "):
        # No fingerprint of this is kept, as of a key: the password could be guessed from it.
        yield Credential(value[6:].strip(), (value[:6], ""))
        with suppress(ValueError):
            user, _, password = b64decode(value[6:]).decode().partition(":")
            yield Credential(password, (f"{user}:", ""))
    elif not is_data_key(name):
        yield Credential(value.rpartition(" ")[2])


def in_url(url: str) -> Iterator[Credential]:
    """Yield the passwords and keys in a URL or a connection string."""
    for password in _URL_PASSWORD.findall(url):
        yield from (Credential(each, (":", "@")) for each in (unquote(password), password))
    yield from map(Credential, filter(_is_random_token, _URL_USER.findall(url)))
    for name, *spellings in _ASSIGNED.findall(url):
        value = unquote("".join(spellings))
        if _PASSWORD_NAME.search(f"_{name}"):
            yield Credential(value, (f"{name}=", ""))
        elif name in _CONNECTION_KEYS or (
            is_secret_parameter(name) and not _is_harmless(f"_{name}", value)
        ):
            yield Credential(value)


def _is_random_token(value: str) -> bool:
    return bool(re.fullmatch(_TOKEN, value)) and not (reads_as_words(value) or is_path(value))


def is_path(value: str) -> bool:
    is_key = re.fullmatch(r"/[A-Za-z0-9+/]+=*", value) and not reads_as_words(value)
    return re.match(r"(?:~|\.{0,2})/[\w./ -]*\Z|[A-Z]:\\", value) is not None and not is_key


def _is_harmless(name: str, value: str) -> bool:
    """Whether a variable that is named like a credential holds a sentence, a path or a name."""
    if re.search(r"\s|^<.*>$", value) or is_path(value) or is_public(name, value):
        return True
    if is_data_key(name):
        return reads_as_words(value) or "/" in value
    return bool(_BARE_KEY.search(name) and re.search(r"[_/.:]", value) and reads_as_words(value))
