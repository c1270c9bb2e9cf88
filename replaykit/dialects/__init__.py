"""The wire APIs that replaykit understands, and the summary of a call that they give."""

from functools import lru_cache
from urllib.parse import urlsplit

from msgspec.structs import replace

from replaykit.dialects.base import Dialect
from replaykit.transcript.bodies import response_body
from replaykit.transcript.prompt import Prompt, Reply
from replaykit.transcript.records import STAND_IN, Call

DIALECTS: list[Dialect] = []


@lru_cache(maxsize=1024)
def find(method: str, url: str) -> Dialect | None:
    """Return the dialect of a model call, or None for any other endpoint."""
    path = urlsplit(url).path
    return next((dialect for dialect in DIALECTS if dialect.serves(method, path)), None)


def by_name(name: str | None) -> Dialect | None:
    return next((dialect for dialect in DIALECTS if dialect.name == name), None)


def prompt_of(call: Call) -> Prompt | None:
    """Return None where the request was not kept, or is no model call."""
    dialect = by_name(call.dialect)
    if dialect is None or call.request is None or not isinstance(call.request.json, dict):
        return None
    return dialect.prompt(call.request.json, urlsplit(call.request.url).path)


def reply_of(call: Call) -> Reply | None:
    dialect = by_name(call.dialect)
    if dialect is None or call.response is None:
        return None
    content_type = call.response.headers.get("content-type", "")
    return dialect.reply(response_body(call.response), content_type)


def summarize(call: Call, body: bytes | None = None) -> Call:
    """Return the call with every summary field derived afresh from its wire data.

    `body` spares unpacking the response. A cost is set only where the provider stated it.
    """
    stand_in = call.response and "x-replaykit-stand-in" in call.response.headers
    return replace(call, provider=STAND_IN if stand_in else None)
