"""Amazon Bedrock's Converse API."""

import re
from collections import defaultdict
from typing import Any

from replaykit.dialects.base import Dialect, Parts, error_text, tool_call, tool_definition
from replaykit.dialects.fields import Json, array, count, joined, label, obj, objects, without
from replaykit.dialects.hosts import model_in_path
from replaykit.dialects.payloads import payloads
from replaykit.transcript.prompt import Prompt, Reply, ToolDefinition
from replaykit.transcript.records import Message, Usage, sum_known
from replaykit.transcript.values import dumps

_PATH = re.compile(r"/model/.+/converse(-stream)?$")


def _serves(method: str, path: str) -> bool:
    return method == "POST" and bool(_PATH.search(path))


def _prompt(body: Json, path: str) -> Prompt:
    config = obj(body.get("toolConfig"))
    params = without(body, "system", "messages", "toolConfig")
    if choice := without(config, "tools"):
        params["toolConfig"] = choice
    return Prompt(
        model=model_in_path(path),
        tools=array(config.get("tools")),
        tools_path=("toolConfig", "tools"),
        system=[(("system", at), block) for at, block in enumerate(array(body.get("system")))],
        messages=array(body.get("messages")),
        params=params,
    )


def _add_plain(parts: Parts, block: Json) -> None:
    if "text" in block:
        parts.texts.append(block["text"])
    elif "json" in block:
        parts.texts.append(dumps(block["json"]).decode())
    elif "citationsContent" in block:
        cited = objects(obj(block["citationsContent"]).get("content"))
        parts.texts += [item.get("text") for item in cited]
    elif guarded := obj(obj(block.get("guardContent")).get("text")):
        parts.texts.append(guarded.get("text"))
    else:
        parts.attachments += [kind for kind in block if kind != "cachePoint"]


def _parts(content: Any, role: Any) -> Parts:
    parts = Parts()
    for block in objects(content):
        use, result = obj(block.get("toolUse")), obj(block.get("toolResult"))
        if use and use.get("type") != "server_tool_use":
            parts.tool_calls.append(
                tool_call(use.get("toolUseId"), use.get("name"), use.get("input"))
            )
        elif result and role != "assistant":  # the model's own are those of server-side tools
            output = Parts()
            for item in objects(result.get("content")):
                _add_plain(output, item)
            failed = result["status"] == "error" if "status" in result else None
            parts.add_result(result.get("toolUseId"), output, failed=failed)
        elif "reasoningContent" in block:
            parts.thoughts.append(
                obj(obj(block["reasoningContent"]).get("reasoningText")).get("text")
            )
        else:
            _add_plain(parts, block)
    return parts


def _message(item: Any) -> Message:
    if "role" in obj(item):
        return _parts(item.get("content"), item["role"]).message(item["role"])
    return _parts([item], "system").message("system")


def _tools(item: Any) -> list[ToolDefinition]:
    spec = obj(obj(item).get("toolSpec") or obj(item).get("systemTool"))
    schema = obj(spec.get("inputSchema")).get("json")
    return [tool_definition(spec.get("name"), spec.get("description"), schema)] if spec else []


def _assemble(events: list[Json]) -> Json:
    """Return the plain response that a stream adds up to."""
    response: Json = {}
    starts: dict[int, Json] = {}
    deltas: dict[int, list[Json]] = defaultdict(list)
    for event in events:
        if block := obj(event.get("contentBlockDelta")):
            deltas[count(block.get("contentBlockIndex")) or 0].append(obj(block.get("delta")))
        elif block := obj(event.get("contentBlockStart")):
            starts[count(block.get("contentBlockIndex")) or 0] = obj(block.get("start"))
        elif "error" in event:
            response |= event
        else:
            response |= obj(event.get("messageStop") or event.get("metadata"))
    content: list[Json] = []
    for index in sorted(starts.keys() | deltas.keys()):
        pieces = deltas[index]
        thought = joined(obj(piece.get("reasoningContent")).get("text") for piece in pieces)
        content.append({"reasoningContent": {"reasoningText": {"text": thought}}})
        content.append({"text": joined(piece.get("text") for piece in pieces)})
        if use := obj(starts.get(index, {}).get("toolUse")):
            arguments = joined(obj(piece.get("toolUse")).get("input") for piece in pieces)
            content.append({"toolUse": use | {"input": arguments}})
    return response | {"output": {"message": {"content": content}}}


def usage(stated: Json) -> Usage | None:
    fresh, output = count(stated.get("inputTokens")), count(stated.get("outputTokens"))
    if fresh is None and output is None:
        return None
    read = count(stated.get("cacheReadInputTokens"), stated.get("cacheReadInputTokenCount"))
    written = count(stated.get("cacheWriteInputTokens"), stated.get("cacheWriteInputTokenCount"))
    whole = sum_known([fresh, read, written])
    if (fresh or 0) >= (read or 0) + (written or 0) and stated.get("totalTokens") == sum_known(
        [fresh, output]
    ):
        whole = fresh  # the total shows that this model counted its cache as input already
    hourly = [part for part in objects(stated.get("cacheDetails")) if part.get("ttl") == "1h"]
    return Usage(
        input_tokens=whole,
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=count(*(part.get("inputTokens") for part in hourly)),
        output_tokens=output,
    )


def _reply(body: bytes, content_type: str) -> Reply:
    events = payloads(body, content_type)
    response = events[0] if events and "output" in events[0] else _assemble(events)
    content = obj(obj(response.get("output")).get("message")).get("content")
    router = obj(obj(response.get("trace")).get("promptRouter"))
    return _parts(content, "assistant").reply(
        model=label(router.get("invokedModelId")),
        stop_reason=label(response.get("stopReason")),
        usage=usage(obj(response.get("usage"))),
        service_tier=label(obj(response.get("serviceTier")).get("type")),
        error=error_text(response),
    )


def _error_body(message: str) -> Json:
    return {"__type": "ValidationException", "message": message}


DIALECT = Dialect(
    name="bedrock-converse",
    serves=_serves,
    prompt=_prompt,
    message=_message,
    tools=_tools,
    reply=_reply,
    error_body=_error_body,
)
