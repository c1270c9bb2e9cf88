"""OpenTelemetry GenAI spans. A trace is a run, and so are the traces of one conversation."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from replaykit.dialects.base import tool_call
from replaykit.dialects.fields import Json, amount, array, label, obj
from replaykit.errors import ReplaykitError
from replaykit.formats.builder import EPOCH, RunBuilder
from replaykit.formats.log import Log
from replaykit.formats.otel_content import as_text, input_of, output_of, usage_of
from replaykit.formats.otel_spans import Span, spans_in
from replaykit.transcript.records import Call, Message, Run, ToolCall, ToolResult
from replaykit.transcript.values import digest

LABEL_PREFIX = "replaykit.label."
#: The conventions' names for providers that the price table spells otherwise.
PROVIDERS = {
    "aws.bedrock": "aws",
    "azure.ai.openai": "azure",
    "azure.ai.inference": "azure",
    "gcp.gemini": "google",
    "gcp.gen_ai": "google",
    "gcp.vertex_ai": "google",
    "mistral_ai": "mistral",
    "x_ai": "x-ai",
}

_Spans = dict[str | int, Span]  # by id

_MODEL_OPERATIONS = ("chat", "generate_content", "text_completion", "completion")
_ANCESTORS_TRIED = 100  # ends the climb where parents form a circle


def recognises(record: Json) -> bool:
    return (
        "resourceSpans" in record
        or ("batches" in record and any(True for _ in spans_in(record)))
        or ("trace_id" in obj(record.get("context")) and "attributes" in record)
    )


def read(log: Log) -> Iterator[Run]:
    traces: dict[str, _Spans] = defaultdict(dict)
    for position, span in enumerate(span for record in log for span in spans_in(record)):
        traces[span.trace][span.id or position] = span  # a retried export repeats spans
    runs = _joined(traces)
    if not runs:
        raise ReplaykitError(
            f"{log.name}: no span in it is a model call (`gen_ai.operation.name` of chat,"
            " generate_content or text_completion). Turn on GenAI instrumentation and export again."
        )
    for name, spans in runs.items():
        yield _Trace(spans).run(name)


def _joined(traces: dict[str, _Spans]) -> dict[str, _Spans]:
    """Without a span around the agent each call is a trace, and only its history links them."""
    calls = {
        trace: sorted(filter(_is_model_call, spans.values()), key=_start)
        for trace, spans in traces.items()
    }
    runs: dict[str, _Spans] = defaultdict(dict)
    endings: dict[bytes | None, str] = {}
    for trace in sorted(filter(calls.get, calls), key=lambda trace: _start(calls[trace][0])):
        first, last = calls[trace][0], calls[trace][-1]
        stated = label(*(span.get("conversation.id") for span in traces[trace].values()))
        name = stated or endings.pop(_latest_exchange(input_of(first)), trace)
        if ending := _latest_exchange([*input_of(last), output_of(last)]):
            endings[ending] = name
        runs[name] |= {f"{trace}/{key}": span for key, span in traces[trace].items()}
    return runs


def _latest_exchange(history: list[Message]) -> bytes | None:
    """Stand for a conversation by its opening and its latest reply."""
    opening = next((message.text for message in history if message.role == "user"), None)
    reply = next((message for message in history[::-1] if message.role == "assistant"), None)
    return digest([opening, reply.text, reply.tool_calls]) if opening and reply else None


def _start(span: Span) -> datetime:
    return span.started or EPOCH


def _is_model_call(span: Span) -> bool:
    operation = span.get("operation.name") or span.attributes.get("llm.request.type")
    if operation is None:
        return span.get("request.model") is not None and usage_of(span) is not None
    return operation in _MODEL_OPERATIONS


def _is_tool(span: Span) -> bool:
    operation = span.get("operation.name")
    return bool(operation in ("execute_tool", None) and span.get("tool.name"))


class _Trace:
    def __init__(self, spans: _Spans) -> None:
        self._spans = spans
        self._run = RunBuilder()
        self._last: dict[str | None, Call] = {}
        self._asked: dict[str | None, ToolCall] = {}
        self._unrun: dict[str | None, list[ToolCall]] = {}  # for spans that give no id
        self._answered: dict[str | None, set[str | None]] = defaultdict(set)

    def run(self, name: str) -> Run:
        calls = filter(_is_model_call, self._spans.values())
        # A framework and the SDK under it may both trace one call.
        wrappers = {(up.trace, up.id) for span in calls for up in self._ancestors(span)}
        facts: Json = {}
        for span in sorted(self._spans.values(), key=_start):
            if _is_model_call(span) and (span.trace, span.id) not in wrappers:
                self._add_call(span, self._conversation(span))
            elif _is_tool(span):
                self._add_tool(span, self._conversation(span))
            elif not span.parent:
                facts |= span.attributes
        labels = {
            key.removeprefix(LABEL_PREFIX): value
            for key, value in facts.items()
            if key.startswith(LABEL_PREFIX)
        }
        passed = facts.get("replaykit.passed")
        return self._run.finish(
            labels or {"session": name}, passed=passed if type(passed) is bool else None
        )

    def _ancestors(self, span: Span) -> Iterator[Span]:
        for _ in range(_ANCESTORS_TRIED):
            parent = self._spans.get(f"{span.trace}/{span.parent}")
            if parent is None or parent is span:
                return
            yield (span := parent)

    def _conversation(self, span: Span) -> str | None:
        return label(*(up.get("agent.name", "agent.id") for up in (span, *self._ancestors(span))))

    def _add_call(self, span: Span, conversation: str | None) -> None:
        if not span.error:
            for message in self._new_messages(input_of(span), conversation):
                self._run.message(message, conversation=conversation)
        reply = output_of(span)
        provider = (label(span.get("provider.name", "system")) or "").lower()
        reasons = span.get("response.finish_reasons")
        call = self._run.call(
            started=span.started,
            ended=span.ended,
            conversation=conversation,
            provider=PROVIDERS.get(provider, provider) or None,
            model=label(span.get("request.model"), span.get("response.model")),
            response_model=label(span.get("response.model")),
            response_id=label(span.get("response.id")),
            usage=usage_of(span),
            cost_usd=amount(span.get("usage.cost")),
            text=reply.text or None,
            tool_calls=reply.tool_calls,
            stop_reason=label(*array(reasons), reasons),
            provider_error=span.error,
        )
        if not span.error:
            self._last[conversation], self._unrun[conversation] = call, list(call.tool_calls)
            self._asked.update((each.id, each) for each in call.tool_calls if each.id)

    def _new_messages(self, history: list[Message], conversation: str | None) -> Iterator[Message]:
        """Each span repeats the history, and the results that tool spans have already given."""
        replies = [index for index, message in enumerate(history) if message.role == "assistant"]
        continued = conversation in self._last
        answered = self._answered.pop(conversation, set())
        for index, message in enumerate(history):
            is_old = index <= replies[-1] if replies else False
            if not continued and message.role == "system":
                yield message
            elif is_old:
                continue
            elif not message.tool_results:
                yield message
            elif results := [each for each in message.tool_results if each.call_id not in answered]:
                yield replace(message, tool_results=tuple(results))

    def _add_tool(self, span: Span, conversation: str | None) -> None:
        if conversation not in self._last:
            return
        ran = tool_call(
            span.get("tool.call.id"), span.get("tool.name"), span.get("tool.call.arguments")
        )
        unrun = self._unrun[conversation]
        if ran.id in self._asked:  # perhaps by a call before the last, where calls overlap
            ran = self._asked[ran.id]
        elif asked := next((each for each in unrun if each.name == ran.name), None):
            unrun.remove(ran := asked)
        else:
            if span.get("tool.call.arguments") is None:  # not captured, which is not "no arguments"
                ran = replace(ran, arguments=None, arguments_text=f"(not captured: {span.id})")
            self._last[conversation].tool_calls += (ran,)
        output = span.get("tool.call.result")
        if output is not None or span.error:
            text = as_text(span.error if output is None else output)
            result = ToolResult(ran.id, text, ran.name, True if span.error else None)
            self._answered[conversation].add(ran.id)
            self._run.message(Message("tool", tool_results=(result,)), span.ended, conversation)
