"""Picks the credentials out of what a tool is given, where a name gives them away.

More names count here than in a model's messages, since it is the agent's code that fills them in.
"""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl

from replaykit.transcript.limits import MAX_DEPTH
from replaykit.transcript.redaction import sources
from replaykit.transcript.redaction.key_shapes import (
    is_data_key,
    is_password_name,
    plain_name,
    reads_as_words,
)
from replaykit.transcript.shared import SharedList

_KEY = re.compile(
    r"(?:^|_)(?:(?:api|app|access|secret|private|subscription|license)_?key|(?:access|auth)?token"
    r"|secret|auth|credential)s?$"
)
# In a URL these are keys too: OAuth's and Azure Functions' `code`, and OpenWeather's `appid`.
_PARAMETER = re.compile(r"(?:^|_)(?:key|code|app_?id|sig|signature)$")
_NOT_INHERITING = re.compile(r"(?:^|_)(?:id|name|user|url|uri)$")
_QUERY = re.compile(r"""://[^\s?#"']{1,2000}+[?#]([^\s"']++)""")
_RANDOM = re.compile(r"(?!0x)[\w.~+/:-]++=*+", re.ASCII)  # 0x… is a crypto token's address

#: A name, and the text under it. Its credentials are none if that is a word, such as a dummy.
Found = tuple[str, str, list[sources.Credential]]


def in_value(value: Any, name: str = "", depth: int = 0) -> Iterator[Found]:
    """Search a JSON value. A name such as `auth` holds for all that is below it."""
    if isinstance(value, str):
        yield from _in_member(name, value)
        yield from in_urls(value)
    elif isinstance(value, list | SharedList) and depth < MAX_DEPTH:
        for item in value:
            yield from in_value(item, name, depth + 1)
    elif isinstance(value, dict) and depth < MAX_DEPTH:
        for key, item in value.items():
            own = plain_name(key)
            inherits = _KEY.search(name) and not (_is_password(own) or _NOT_INHERITING.search(own))
            yield from in_value(item, name if inherits else own, depth + 1)


def in_form(text: str) -> Iterator[Found]:
    for name, value in parse_qsl(text):
        yield from _in_member(plain_name(name), value)


def in_urls(text: str) -> Iterator[Found]:
    """Search the URLs in a text, such as an HTTP client's error."""
    for query in _QUERY.findall(text) if "://" in text else ():
        for name, value in parse_qsl(query.replace("#", "&")):
            yield from _in_member(plain_name(name), value, in_url=True)


def _is_password(name: str) -> bool:
    return name == "pass" or is_password_name(name)


def _in_member(name: str, value: str, *, in_url: bool = False) -> Iterator[Found]:
    if not (name and value) or is_data_key(name):
        return
    if (header := name.removeprefix("set_").removeprefix("proxy_")) in ("authorization", "cookie"):
        yield name, value.rpartition(" ")[2], list(sources.in_header(header, value))
    elif _is_password(name):
        befores = () if " " in value else (f"{name}=", f"{name}': '")  # as Python prints them
        yield name, value, [sources.Credential(value, (before, "")) for before in befores]
    elif _KEY.search(name) or (in_url and _PARAMETER.search(name)):
        value = sources.bare_value(value)
        is_random = _RANDOM.fullmatch(value) and not reads_as_words(value)
        yield name, value, [sources.Credential(value)] if is_random else []
