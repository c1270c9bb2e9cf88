"""Finds a loop while the run goes on, at the call where `analyze` would have stopped it."""

from msgspec.structs import replace

from replaykit.analysis.loops.findings import ConversationWatcher
from replaykit.analysis.loops.settings import DetectorSettings
from replaykit.trace.builder import TraceBuilder
from replaykit.trace.model import ModelCall
from replaykit.transcript.messages import ThinkingBlock
from replaykit.transcript.records import FORMAT, Call, Run, RunStart


class LiveLoops:
    """A reply is judged when the request that continues it brings the results of its tools."""

    def __init__(self) -> None:
        self._builder = TraceBuilder(Run(RunStart(FORMAT, ""), []))
        self._watchers: dict[int, ConversationWatcher] = {}
        self._waiting: dict[tuple[str, int], ModelCall] = {}  # for their responses
        self._judged: dict[ModelCall, str | None] = {}

    def before(self, call: Call) -> str | None:
        """Describe the loop that a request's tool results complete, if it calls for a stop."""
        if call.dialect is None or call.actor:
            return None
        begun = self._waiting[call.run, call.seq] = self._builder.begin(call)
        return self._judge(begun.parent) if begun.parent else None

    def after(self, call: Call) -> None:
        """Take in any finished call. One that was replayed comes with no `before`."""
        if call.is_model_call and (call.run, call.seq) not in self._waiting:
            self.before(call)
        if (begun := self._waiting.pop((call.run, call.seq), None)) and call.is_model_call:
            # Of the response, only the reasoning is needed, so only that stays in memory.
            thinking = (ThinkingBlock(ModelCall(call).reasoning()),)
            self._builder.complete(begun, replace(call, response=None, blocks=thinking))

    def _judge(self, call: ModelCall) -> str | None:
        if call not in self._judged:
            if call.conversation not in self._watchers:
                self._watchers[call.conversation] = ConversationWatcher(DetectorSettings())
            (watcher := self._watchers[call.conversation]).add(call)
            stops = (g for g in watcher.groups if g.stop_call and call.seq in g.calls)
            self._judged[call] = next((group.headline.message for group in stops), None)
        return self._judged[call]
