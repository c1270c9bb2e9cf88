"""Parses a response once, for both its summary and the search for secrets."""

import re
from functools import cached_property
from itertools import compress, pairwise

from replaykit.dialects.fields import Json
from replaykit.dialects.payloads import payloads

_ENVELOPE = re.compile(rb'data: ?\{(?:"\w+": ?(?:"[^"\\]*"|\d+|null), ?)++')
_NULLS = rb'(?:, ?"\w++": ?null)*+'
# A chat event that says nothing but the next piece of the first choice's text.
_TEXT_EVENT = re.compile(
    rb'data: \{"choices": ?\[\{"index": ?0, ?"delta": ?\{(?:"role": ?"assistant", ?)?+'
    rb'"content": ?"((?:[^"\\\0-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+)"'
    rb'%b\}%b\}\]%b(?:,"obfuscation":"\w*+")?+\}\n\n' % (_NULLS, _NULLS, _NULLS)
)
_AS_TEXT_EVENT = b'data: {"choices":[{"index":0,"delta":{"content":"%b"}}]}\n\n'


class EnvelopedStream(bytes):
    """A body, which also has a form without its envelope.

    The envelope is the members that open every event alike. They are most of a chat stream.
    """

    envelope: bytes
    rest: bytes

    @classmethod
    def of(cls, body: bytes) -> bytes:
        """Return the body itself if it has no envelope."""
        if isinstance(body, cls) or not (found := _ENVELOPE.match(body)):
            return body
        parts = body.split(found[0])
        rest = b"data: {".join(parts)
        if rest.count(b"data:") >= len(parts) + (b"[DONE]" in body[-12:]):
            return body
        stream = cls(body)
        stream.envelope, stream.rest = found[0], rest
        return stream

    @cached_property
    def events(self) -> list[Json]:
        """The objects of `rest`, with fewer and longer pieces of text. They must not be changed."""
        return payloads(_with_longer_pieces(self.rest), "")

    def events_with_whole_ends(self) -> list[Json]:
        """Return the events, of which the first and the last have their envelope again."""
        members = payloads(self.envelope.rstrip(b", ") + b"}", "")
        if not (members and self.events):
            return payloads(self, "")
        events = self.events.copy()
        events[0], events[-1] = members[0] | events[0], members[0] | events[-1]
        return events


def _with_longer_pieces(stream: bytes) -> bytes:
    """Join each series of text events, but for its first: the text must still show as split."""
    parts = _TEXT_EVENT.split(stream)
    others, texts = parts[::2], parts[1::2]
    starts = [0, *compress(range(1, len(texts)), others[1:])] if texts else []
    joined = []
    for start, end in pairwise([*starts, len(texts)]):
        joined += [others[start], _AS_TEXT_EVENT % texts[start]]
        if end > start + 1:
            joined.append(_AS_TEXT_EVENT % b"".join(texts[start + 1 : end]))
    return b"".join([*joined, others[-1]])
