"""Works out which earlier call each model call continues, and what is new in it."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from replaykit import dialects
from replaykit.dialects.base import Dialect
from replaykit.transcript.prompt import Prompt
from replaykit.transcript.records import Call, Message, Run, ToolCall
from replaykit.transcript.values import Memo, digest, strict

_REPLIES_TRIED = 8  # how far back in a history a reply of this run is looked for


@dataclass(eq=False, slots=True)
class Step:
    """A model call of the agent, in its place in a conversation."""

    call: Call
    dialect: Dialect | None
    prompt: Prompt | None  # None where the request was not kept
    parent: "Step | None" = field(default=None, repr=False)
    conversation: int = 0  # from 1, in order of first appearance
    new_messages: tuple[Message, ...] = ()  # what the agent added after the parent's reply
    continued: bool = False


def agent_calls(run: Run) -> list[Call]:
    """Return the agent's own calls, each response once however often it was fetched."""
    calls: list[Call] = []
    position: dict[str, int] = {}
    for call in run.calls:
        if call.actor is not None:
            continue
        fetch = call.request is not None and call.request.method != "POST" and not call.failed
        if fetch and call.response_id in position:
            if call.usage:
                index = position[call.response_id]
                calls[index] = _answered_by(calls[index], call)
            continue
        if call.response_id and call.is_model_call:
            position[call.response_id] = len(calls)
        calls.append(call)
    return calls


def _answered_by(asked: Call, fetched: Call) -> Call:
    kept = ("seq", "model", "prefix_hash", "start_ms", "request")
    return replace(fetched, **{name: getattr(asked, name) for name in kept})


def steps_of(run: Run) -> list[Step]:
    linker = _Linker()
    return [linker.add(call) for call in agent_calls(run) if call.is_model_call]


def tool_call_key(call: ToolCall) -> tuple[str, bytes]:
    """Equal for calls that ask the same, whatever their ids and key order."""
    arguments = call.arguments_text if call.arguments is None else call.arguments
    return call.name, digest(arguments, sort_keys=True)


def _content_key(messages: Iterable[Message]) -> Hashable:
    text, parts = "", list[Hashable]()
    for message in messages:
        text += message.text
        parts += map(tool_call_key, message.tool_calls)
        parts += ((result.call_id, result.text) for result in message.tool_results)
    return "".join(text.split()), *parts


def _link_keys(reply: Sequence[Message], before: Sequence[Message]) -> list[Hashable]:
    """Ways to recognise a call from its reply and its first and last message, surest first."""
    said = _content_key(reply)
    ids = tuple(call.id for message in reply for call in message.tool_calls if call.id)
    opening, asked = (_content_key(before[:1]), _content_key(before[-1:]))
    keys: list[Hashable] = [(0, said, ids, asked, opening), (1, said, ids, asked), (2, said, asked)]
    if said != ("",):
        keys += [(3, said, ids), (4, said)]
    return [*keys, (5, asked)] if asked != ("",) else keys


class _Linker:
    def __init__(self) -> None:
        self._conversations = 0
        self._by_key: dict[Hashable, list[Step]] = {}
        self._by_response_id: dict[str | None, Step] = {}
        self._by_name: dict[str | None, Step] = {}
        self._branches: set[Hashable] = set()
        self._parsers: dict[str, Memo[Message]] = {}

    def add(self, call: Call) -> Step:
        step = Step(call, dialects.by_name(call.dialect), dialects.prompt_of(call))
        if step.prompt and step.dialect:
            self._link_by_content(step, step.prompt, self._parser(step.dialect))
        else:
            step.parent = self._by_name.get(call.conversation)
            step.new_messages = call.new_messages
            self._by_name[call.conversation] = step
        if step.parent:
            step.parent.continued = True
            step.conversation = step.parent.conversation
        else:
            step.conversation = self._conversations = self._conversations + 1
        if call.response_id:
            self._by_response_id[call.response_id] = step
        return step

    def _parser(self, dialect: Dialect) -> Memo[Message]:
        if dialect.name not in self._parsers:
            self._parsers[dialect.name] = Memo(lambda raw: strict(dialect.message(raw)))
        return self._parsers[dialect.name]

    def _link_by_content(self, step: Step, prompt: Prompt, parse: Memo[Message]) -> None:
        history, new_from = prompt.messages, 0
        step.parent = self._by_response_id.get(prompt.previous_response_id)
        if step.parent is None:
            step.parent, new_from = self._find_parent(history, parse)
        new = tuple(map(parse, history[new_from:]))
        branch = (step.parent, _content_key(new))
        if step.parent is None or branch not in self._branches:  # asking again adds nothing
            step.new_messages = new
        self._branches.add(branch)
        reply = Message("assistant", step.call.text or "", step.call.tool_calls)
        for key in _link_keys([reply], list(map(parse, history[:1] + history[-1:]))):
            self._by_key.setdefault(key, []).append(step)

    def _find_parent(self, history: list[Any], parse: Memo[Message]) -> tuple[Step | None, int]:
        end = len(history)
        for _ in range(_REPLIES_TRIED):
            while end and parse(history[end - 1]).role != "assistant":
                end -= 1
            start = end
            while start and parse(history[start - 1]).role == "assistant":
                start -= 1
            if start == end:
                break
            before = [parse(history[0]), parse(history[start - 1])] if start else []
            for key in _link_keys(list(map(parse, history[start:end])), before):
                if candidates := self._by_key.get(key):
                    # Equal conversations side by side must not all hang on one call.
                    while len(candidates) > 1 and candidates[-1].continued:
                        candidates.pop()
                    return candidates[-1], end
            end = start
        return None, 0
