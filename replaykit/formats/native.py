"""Tells replaykit's own transcripts from logs that only quote one."""

import re

_LINE_TYPE = r'"type"\s*:\s*"(?:run|call)"'
_TOKEN = re.compile(rf'(?P<type>{_LINE_TYPE})|"(?:[^"\\\n]|\\.)*+"?|\n\{{|[{{}}]')
_OWN_FIELD = re.compile(r'"(?:format|seq)"\s*:\s*\d')


def recognises(head: str) -> bool:
    """Whether an outermost object at the start of the text is a line of a transcript."""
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
