"""replaykit's own transcripts, as one of the formats that can be imported."""

import re
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from replaykit import dialects
from replaykit.errors import ReplaykitError
from replaykit.transcript.files import open_input
from replaykit.transcript.records import Call, Run

_LINE_TYPE = r'"type"\s*:\s*"(?:run|call)"'
_TOKEN = re.compile(rf'(?P<type>{_LINE_TYPE})|"(?:[^"\\\n]|\\.)*+"?|\n\{{|[{{}}]')
_OWN_FIELD = re.compile(r'"(?:format|seq)"\s*:\s*\d')


def recognises(head: str) -> bool:
    """Whether an outermost object at the start of the text is a transcript's, not one it quotes."""
    if head.startswith(('{"type":"run"', '{"type":"call","run"')):
        return True
    if not (re.search(_LINE_TYPE, head) and _OWN_FIELD.search(head)):
        return False
    depth = 0
    for token in _TOKEN.finditer(head):
        if token["type"] and depth == 1:
            return True
        # A damaged line may leave braces open, so each line that starts with one starts afresh.
        depth = 1 if token[0] == "\n{" else depth + (token[0] == "{") - (token[0] == "}")
    return False


def is_transcript(path: Path) -> bool:
    if str(path) == "-" or not path.is_file():
        return False
    with suppress(ReplaykitError), open_input(path) as file:
        return recognises(file.head)
    return False


def refreshed(run: Run) -> Run:
    """Bring each call's summary in line with its wire data, which the user may have edited."""
    return replace(run, calls=list(map(_refreshed, run.calls)))


def _refreshed(call: Call) -> Call:
    fresh = replace(dialects.summarize(call), provider=call.provider)
    if fresh.cost_usd is None and (fresh.model, fresh.usage) == (call.model, call.usage):
        return replace(fresh, cost_usd=call.cost_usd, cost_source=call.cost_source)
    return fresh
