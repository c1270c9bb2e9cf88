"""Writes runs as OTLP JSON with the GenAI conventions, with a trace for each run."""

import re
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import IO, Any

from replaykit.dialects.fields import Json
from replaykit.formats.builder import EPOCH
from replaykit.formats.export.fields import drop_empty, input_messages
from replaykit.formats.otel import LABEL_PREFIX, OTHER_CHARGE
from replaykit.trace.model import ModelCall, ToolUse, Trace
from replaykit.transcript.messages import MediaBlock, Message, TextBlock, ThinkingBlock, ToolResult
from replaykit.transcript.records import OWN_COUNTS, Usage
from replaykit.transcript.values import digest, dumps

_INTERNAL, _CLIENT = 1, 3
_STATUS_ERROR = 2
_PROVIDER_NAMES = {  # where the conventions differ from the price table
    "aws": "aws.bedrock",
    "azure": "azure.ai.openai",
    "google": "gcp.gemini",
    "mistral": "mistral_ai",
    "x-ai": "x_ai",
}


def write(traces: Iterable[Trace], file: IO[bytes]) -> None:
    file.write(b'{"resourceSpans":[')
    for position, trace in enumerate(traces):
        resource = {
            "resource": {"attributes": _attributes({"service.name": "replaykit"})},
            "scopeSpans": [
                {"scope": {"name": "replaykit"}, "spans": list(_spans(trace, position))}
            ],
        }
        file.write(b"," * bool(position) + dumps(resource))
    file.write(b"]}\n")


def _spans(trace: Trace, position: int) -> Iterator[Json]:
    run = trace.run
    trace_id = digest([run.start.id, position]).hex()
    bodies = [_root(trace)]
    for call in trace.calls:
        if isinstance(call, ModelCall):
            bodies += [_chat(trace, call), *(_tool(trace, call, use) for use in call.tool_uses)]
        elif call.record.dialect or call.usage or call.cost_usd or call.unpriced:
            priced = ModelCall(call.record, call.usage, call.cost_usd, call.unpriced_items)
            bodies.append(_chat(trace, priced))
    ids = [digest([trace_id, number])[:8].hex() for number in range(len(bodies))]
    for span_id, body in zip(ids, bodies, strict=True):
        parent = None if span_id == ids[0] else ids[0]
        yield drop_empty(traceId=trace_id, spanId=span_id, parentSpanId=parent) | body


def _root(trace: Trace) -> Json:
    run = trace.run
    times = [call.end_ms or call.start_ms for call in run.calls]
    last = max(filter(None, [*times, run.end.end_ms if run.end else None]), default=0)
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "replaykit.run": run.start.id,
        "replaykit.passed": run.passed,
        "replaykit.stand_in": run.stand_in or None,
        **{LABEL_PREFIX + name: value for name, value in run.labels.items()},
    }
    error = run.end.error if run.end else None
    return _span("invoke_agent", _INTERNAL, trace, 0, last, attributes, error)


def _chat(trace: Trace, model_call: ModelCall) -> Json:
    call, usage = model_call.record, model_call.usage or Usage()
    sent = _input(model_call)
    embeds = "embed" in (call.model or "")
    operation = "chat" if call.dialect else "embeddings" if embeds else OTHER_CHARGE
    output = dumps([_output(model_call)]).decode() if call.dialect and not call.failed else None
    attributes = {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": _PROVIDER_NAMES.get(call.provider or "", call.provider),
        "gen_ai.agent.name": _agent(model_call),
        "gen_ai.request.model": call.model,
        "gen_ai.response.model": call.response_model,
        "gen_ai.response.id": call.response_id,
        "gen_ai.response.finish_reasons": [call.stop_reason] if call.stop_reason else None,
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
        "gen_ai.usage.cost": model_call.cost_usd,
        "gen_ai.input.messages": dumps(sent).decode() if sent else None,
        "gen_ai.output.messages": output,
        "replaykit.cache_write_1h_tokens": usage.cache_write_1h_tokens,
        **{f"replaykit.{name}": getattr(usage, name) for name in OWN_COUNTS},
        "replaykit.estimated": usage.estimated or None,
        "replaykit.identity": call.identity,
        "replaykit.service_tier": call.service_tier,
        "replaykit.inference_geo": call.region,
        "replaykit.unpriced_items": list(model_call.unpriced_items) or None,
        "error.type": (call.error or str(call.status or "_OTHER")) if call.failed else None,
    }
    error = (call.provider_error or call.error or f"HTTP {call.status}") if call.failed else None
    name = f"{operation} {call.model or ''}".strip()
    return _span(name, _CLIENT, trace, call.start_ms, call.end_ms, attributes, error)


def _tool(trace: Trace, model_call: ModelCall, use: ToolUse) -> Json:
    """Return a tool's span: an instant at the end of the reply, since its run time is unknown."""
    call, result = model_call.record, use.result
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.agent.name": _agent(model_call),
        "gen_ai.tool.name": use.call.name,
        "gen_ai.tool.call.id": use.id,
        "gen_ai.tool.call.arguments": use.call.arguments_as_text(),
        "gen_ai.tool.call.result": result.text if result else None,
    }
    at = call.start_ms if call.end_ms is None else call.end_ms
    error = "the tool failed" if result and result.is_error else None
    return _span(f"execute_tool {use.call.name}", _INTERNAL, trace, at, at, attributes, error)


def _agent(model_call: ModelCall) -> str | None:
    return f"conversation {model_call.conversation}" if model_call.conversation > 1 else None


def _input(call: ModelCall) -> list[Json]:
    """Return the new messages. Tool results are on their own spans, unless media came too."""
    messages: list[Json] = []
    for message in input_messages(call):
        parts = _parts(message)
        if message.role == "tool":
            if all(part["type"] == "text" for part in parts):
                continue
            parts[:0] = [_result_part(result, call.parent) for result in message.tool_results]
        if parts:
            messages.append({"role": message.role, "parts": parts})
    return messages


def _result_part(result: ToolResult, caller: ModelCall | None) -> Json:
    """Return a tool result under the id of its span, which is made up if the source has none."""
    ids = (use.id for use in (caller.tool_uses if caller else ()) if use.result is result)
    return {"type": "tool_call_response", "id": next(ids, result.call_id), "response": result.text}


def _output(call: ModelCall) -> Json:
    tool_calls = [
        {"type": "tool_call", "id": use.id, "name": use.call.name}
        | {"arguments": use.call.arguments_as_given}
        for use in call.tool_uses
    ]
    parts = [*_parts(call.reply()), *tool_calls]
    return {
        "role": "assistant",
        "parts": parts,
        "finish_reason": call.record.stop_reason or "unknown",
    }


def _parts(message: Message) -> list[Json]:
    """Return the text, thinking and media in order. Text alone is one part."""
    parts: list[Json] = []
    for block in message.content:
        if isinstance(block, TextBlock):
            parts.append({"type": "text", "content": block.text})
        elif isinstance(block, ThinkingBlock) and block.text:
            parts.append({"type": "reasoning", "content": block.text})
        for media in block.blocks if isinstance(block, ToolResult) else [block]:
            if isinstance(media, MediaBlock) and (media.data or media.url):
                parts.append(_media_part(media))
    if any(part["type"] != "text" for part in parts):
        return parts
    return [{"type": "text", "content": message.text}] if message.text else []


def _media_part(media: MediaBlock) -> Json:
    url = media.url or ""
    data = media.data or (url.startswith("data:") and url.partition(";base64,")[2])
    if data:
        source = {"type": "blob", "content": data}
    elif re.search("[:/.]", url):
        source = {"type": "uri", "uri": url}
    else:
        source = {"type": "file", "file_id": url}
    return source | drop_empty(modality=media.kind, mime_type=media.media_type)


def _span(
    name: str,
    kind: int,
    trace: Trace,
    start_ms: int | None,
    end_ms: int | None,
    attributes: Json,
    error: str | None,
) -> Json:
    start, end = (
        max((trace.time_at(ms) or EPOCH) - EPOCH, timedelta()) // timedelta(microseconds=1) * 1000
        for ms in (start_ms, start_ms if end_ms is None else end_ms)
    )
    return drop_empty(
        name=name,
        kind=kind,
        startTimeUnixNano=str(start),
        endTimeUnixNano=str(end),
        attributes=_attributes(({"error.type": "_OTHER"} if error else {}) | attributes),
        status={"code": _STATUS_ERROR, "message": error} if error else None,
    )


def _attributes(values: Json) -> list[Json]:
    return [{"key": key, "value": _typed(v)} for key, v in values.items() if v is not None]


def _typed(value: Any) -> Json:
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(_typed, value))}}
    if type(value) is int:
        return {"intValue": str(value)}
    return {{bool: "boolValue", float: "doubleValue", str: "stringValue"}[type(value)]: value}
