"""A scripted provider for demos, dry runs and load tests. It is no model, and says so."""

from collections import deque
from urllib.parse import urlsplit

from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from replaykit import dialects
from replaykit.errors import LimitError
from replaykit.proxy.exchange import Answer, Incoming, error_answer
from replaykit.proxy.stand_in.script import compose
from replaykit.proxy.stand_in.wire import WRITERS, Turn
from replaykit.transcript.prompt import Prompt
from replaykit.transcript.values import dumps, loads

_MARK = {"x-replaykit-stand-in": "1"}
_BYTES_PER_TOKEN = 4
_BLOCK_TOKENS = 16
_BLOCK_BYTES = _BLOCK_TOKENS * _BYTES_PER_TOKEN
_MOST_BLOCKS = 1_000_000


class StandIn:
    """The same requests get the same answers. Cached tokens come from comparing real prefixes."""

    def __init__(self) -> None:
        self._blocks: set[int] = set()

    async def answer(self, incoming: Incoming) -> Answer:
        dialect = dialects.find(incoming.method, incoming.url)
        try:
            body = loads(incoming.content())
        except (ValueError, LimitError):
            body = None
        if dialect is None or dialect.name not in WRITERS or not isinstance(body, dict):
            message = (
                "the stand-in answers only OpenAI chat completions and Anthropic messages."
                " For this API, record from a real upstream."
            )
            return error_answer(incoming.method, incoming.url, 400, message, _MARK)
        prompt = dialect.prompt(body, urlsplit(incoming.url).path)
        text = _as_read(prompt)
        said, tool_call = compose(dialect, prompt)
        turn = Turn(
            id=xxh3_64_hexdigest(dumps(prompt.messages[-3:]), len(prompt.messages)),
            model=prompt.model or "stand-in",
            text=said,
            tool_call=tool_call,
            input_tokens=len(text) // _BYTES_PER_TOKEN + 1,
            cached_tokens=self._look_up_and_store(text, prompt.model),
            output_tokens=len(dumps([said, tool_call])) // _BYTES_PER_TOKEN,
        )
        reply = WRITERS[dialect.name](turn, body)
        if isinstance(reply, dict):
            return Answer(200, {"content-type": "application/json", **_MARK}, dumps(reply))
        events = deque(reply)

        async def read() -> bytes:
            return events.popleft() if events else b""

        return Answer(200, {"content-type": "text/event-stream", **_MARK}, read=read)

    async def close(self) -> None:
        self._blocks.clear()

    def _look_up_and_store(self, text: bytes, model: str | None) -> int:
        """Each block's hash covers all before it, so a known hash means a known prefix."""
        if len(self._blocks) > _MOST_BLOCKS:
            self._blocks.clear()
        chained, hits = xxh3_64_intdigest(dumps(model)), 0
        for end in range(_BLOCK_BYTES, len(text) + 1, _BLOCK_BYTES):
            chained = xxh3_64_intdigest(text[end - _BLOCK_BYTES : end], chained)
            hits += chained in self._blocks
            self._blocks.add(chained)
        return hits * _BLOCK_TOKENS


def _as_read(prompt: Prompt) -> bytes:
    parts = [*prompt.tools, *(part for _, part in prompt.system), *prompt.messages]
    text = dumps(parts)
    return dumps(dialects.without_cache_markers(parts)) if b'"cache_control"' in text else text
