"""One scripted answer as each API would send it, plain and streamed."""

import json
import struct
from base64 import b64encode
from typing import NamedTuple
from zlib import crc32

from replaykit import dialects
from replaykit.transcript.records import Call, Request, Response

SSE = "text/event-stream"
AWS_STREAM = "application/vnd.amazon.eventstream"
INPUT, CACHED, OUTPUT = 120, 100, 9


class Answer(NamedTuple):
    id: str
    text: str
    tools: tuple = ()  # (id, name, arguments)


def sse(*events, named=False, newline="\n"):
    lines = [
        (f"event: {event['type']}{newline}" if named else "")
        + f"data: {event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)}"
        for event in events
    ]
    return "".join(line + newline * 2 for line in lines).encode()


def frame(payload, kind, header=":event-type"):
    message_type = "event" if header == ":event-type" else "exception"
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in {header: kind, ":message-type": message_type}.items()
    )
    data = json.dumps(payload).encode()
    lengths = struct.pack(">II", len(headers) + len(data) + 16, len(headers))
    message = lengths + struct.pack(">I", crc32(lengths)) + headers + data
    return message + struct.pack(">I", crc32(message))


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def chat(answer, stream):
    head = {"id": answer.id, "created": 1, "model": "gpt-4o-mini"}
    usage = {
        "prompt_tokens": INPUT,
        "completion_tokens": OUTPUT,
        "total_tokens": INPUT + OUTPUT,
        "prompt_tokens_details": {"cached_tokens": CACHED},
    }
    finish = "tool_calls" if answer.tools else "stop"
    calls = [
        {"id": id_, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
        for id_, name, args in answer.tools
    ]
    if not stream:
        message = {"role": "assistant", "content": answer.text, "tool_calls": calls or None}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return head | {"object": "chat.completion", "choices": [choice], "usage": usage}
    deltas = [{"role": "assistant"}, *({"content": half} for half in halves(answer.text))]
    for index, call in enumerate(calls):
        first, rest = halves(call["function"]["arguments"])
        opening = call | {"index": index, "function": call["function"] | {"arguments": first}}
        deltas.append({"tool_calls": [opening]})
        deltas.append({"tool_calls": [{"index": index, "function": {"arguments": rest}}]})
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish})
    head["object"] = "chat.completion.chunk"
    chunks = [head | {"choices": [choice]} for choice in choices]
    return sse(*chunks, head | {"choices": [], "usage": usage}, "[DONE]")


def responses(answer, stream):
    part = {"type": "output_text", "text": answer.text, "annotations": []}
    items = [{"type": "message", "id": f"msg_{answer.id}", "role": "assistant", "content": [part]}]
    items += [
        {"type": "function_call", "id": f"fc_{id_}", "call_id": id_, "name": name}
        | {"arguments": json.dumps(arguments)}
        for id_, name, arguments in answer.tools
    ]
    items = [item | {"status": "completed"} for item in items]
    usage = {
        "input_tokens": INPUT,
        "input_tokens_details": {"cached_tokens": CACHED},
        "output_tokens": OUTPUT,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": INPUT + OUTPUT,
    }
    head = {"id": answer.id, "object": "response", "created_at": 1, "model": "gpt-4o-mini"}
    whole = head | {"status": "completed", "output": items, "usage": usage}
    if not stream:
        return whole
    events = [("created", {"response": head | {"status": "in_progress", "output": []}})]
    for index, item in enumerate(items):
        at = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            at["content_index"] = 0
            events.append(("output_item.added", at | {"item": item | {"content": []}}))
            events.append(("content_part.added", at | {"part": part | {"text": ""}}))
            events += [("output_text.delta", at | {"delta": half}) for half in halves(answer.text)]
        else:
            events.append(("output_item.added", at | {"item": item | {"arguments": ""}}))
            events.append(("function_call_arguments.delta", at | {"delta": item["arguments"]}))
        events.append(("output_item.done", at | {"item": item}))
    events.append(("completed", {"response": whole}))
    numbered = [
        {"type": f"response.{kind}", "sequence_number": number, **fields}
        for number, (kind, fields) in enumerate(events)
    ]
    return sse(*numbered, named=True)


def _claude(answer):
    blocks = [{"type": "text", "text": answer.text}]
    blocks += [
        {"type": "tool_use", "id": id_, "name": name, "input": arguments}
        for id_, name, arguments in answer.tools
    ]
    usage = {
        "input_tokens": INPUT - CACHED,
        "cache_read_input_tokens": CACHED,
        "output_tokens": OUTPUT,
    }
    return {
        "id": answer.id,
        "type": "message",
        "role": "assistant",
        "model": "claude-haiku-4-5",
        "content": blocks,
        "stop_reason": "tool_use" if answer.tools else "end_turn",
        "usage": usage,
    }


def _claude_events(answer):
    whole = _claude(answer)
    empty = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": whole | empty}
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            start = block | {"text": ""}
            deltas = [{"type": "text_delta", "text": half} for half in halves(block["text"])]
        else:
            start, pieces = block | {"input": {}}, halves(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in pieces]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": whole["stop_reason"]}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT}}
    yield {"type": "message_stop"}


def anthropic(answer, stream):
    return sse(*_claude_events(answer), named=True) if stream else _claude(answer)


def invoke(answer, stream):
    if not stream:
        return _claude(answer)
    wrapped = [b64encode(json.dumps(event).encode()).decode() for event in _claude_events(answer)]
    return b"".join(frame({"bytes": text}, "chunk") for text in wrapped)


def gemini(answer, stream):
    def chunk(parts, **fields):
        candidate = {"content": {"role": "model", "parts": parts}, **fields}
        usage = {"promptTokenCount": INPUT, "cachedContentTokenCount": CACHED}
        if fields:
            usage |= {"candidatesTokenCount": OUTPUT, "totalTokenCount": INPUT + OUTPUT}
        head = {"responseId": answer.id, "modelVersion": "gemini-2.5-flash"}
        return head | {"candidates": [candidate], "usageMetadata": usage}

    calls = [
        {"functionCall": {"id": id_, "name": name, "args": arguments}}
        for id_, name, arguments in answer.tools
    ]
    if not stream:
        return chunk([{"text": answer.text}, *calls], finishReason="STOP")
    first, rest = halves(answer.text)
    last = chunk([{"text": rest}, *calls], finishReason="STOP")
    return sse(chunk([{"text": first}]), last, newline="\r\n")


def converse(answer, stream):
    usage = {
        "inputTokens": INPUT - CACHED,
        "cacheReadInputTokens": CACHED,
        "outputTokens": OUTPUT,
        "totalTokens": INPUT + OUTPUT,
    }
    stop = {"stopReason": "tool_use" if answer.tools else "end_turn"}
    uses = [{"toolUseId": id_, "name": name, "input": args} for id_, name, args in answer.tools]
    if not stream:
        content = [{"text": answer.text}, *({"toolUse": use} for use in uses)]
        message = {"role": "assistant", "content": content}
        return stop | {"output": {"message": message}, "usage": usage}
    frames = [frame({"role": "assistant"}, "messageStart")]
    for half in halves(answer.text):
        frames.append(frame({"contentBlockIndex": 0, "delta": {"text": half}}, "contentBlockDelta"))
    for index, use in enumerate(uses, 1):
        at, pieces = {"contentBlockIndex": index}, halves(json.dumps(use.pop("input")))
        frames.append(frame(at | {"start": {"toolUse": use}}, "contentBlockStart"))
        for half in pieces:
            frames.append(frame(at | {"delta": {"toolUse": {"input": half}}}, "contentBlockDelta"))
    return b"".join([*frames, frame(stop, "messageStop"), frame({"usage": usage}, "metadata")])


class Api(NamedTuple):
    write: object
    path: str
    stream_path: str
    stream_type: str = SSE

    def response(self, answer, stream):
        """Return the content type and the body."""
        body = self.write(answer, stream)
        return (self.stream_type, body) if stream else ("application/json", encode(body))


_GEMINI = "/v1beta/models/gemini-2.5-flash"
_CLAUDE = "/model/us.anthropic.claude-haiku-4-5-20251001-v1%3A0"
APIS = {
    "chat": Api(chat, "/v1/chat/completions", "/v1/chat/completions"),
    "responses": Api(responses, "/v1/responses", "/v1/responses"),
    "anthropic": Api(anthropic, "/v1/messages", "/v1/messages"),
    "gemini": Api(gemini, f"{_GEMINI}:generateContent", f"{_GEMINI}:streamGenerateContent"),
    "converse": Api(converse, f"{_CLAUDE}/converse", f"{_CLAUDE}/converse-stream", AWS_STREAM),
    "invoke": Api(
        invoke, f"{_CLAUDE}/invoke", f"{_CLAUDE}/invoke-with-response-stream", AWS_STREAM
    ),
}
# Enough of a request for every API; Bedrock's InvokeModel is Claude's only with both fields.
REQUEST = {"anthropic_version": "bedrock-2023-05-31", "messages": []}


def encode(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def summary(url, body, request=REQUEST, *, status=200, method="POST", headers=None):
    call = Call(
        "run",
        1,
        status=status,
        request=Request(method=method, url=url, json=request),
        response=Response(headers or {}),
    )
    return dialects.summarize(call, encode(body))
