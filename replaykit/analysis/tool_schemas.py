"""Checks tool calls against the schemas that their own requests gave."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from jsonschema import Draft7Validator, Draft202012Validator, SchemaError
from jsonschema.exceptions import UnknownType, best_match
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from replaykit.analysis.threads import steps_of
from replaykit.dialects.fields import array, obj
from replaykit.transcript.jsonpath import format_path
from replaykit.transcript.prompt import ToolDefinition
from replaykit.transcript.records import Run, ToolCall
from replaykit.transcript.values import Memo, dumps, loads

_LONGEST_MESSAGE = 200


class Flaw(NamedTuple):
    call: int
    tool: str
    message: str
    certain: bool  # false where the call could not be judged


def argument_flaws(run: Run) -> Iterator[Flaw]:
    readers: dict[str, Memo[list[ToolDefinition]]] = {}
    for step in steps_of(run):
        defined = None
        if step.call.tool_calls and step.prompt and step.dialect:
            read = readers.setdefault(step.dialect.name, Memo(step.dialect.tools))
            defined = {tool.name: tool for tools in read.each(step.prompt.tools) for tool in tools}
            if any(call.name not in defined for call in step.call.tool_calls):
                # A tool search puts definitions among the messages.
                late = (
                    raw for item in step.prompt.messages for raw in array(obj(item).get("tools"))
                )
                defined |= {tool.name: tool for raw in late for tool in read(raw)}
        for call in step.call.tool_calls:
            if found := _flaw(call, defined):
                message = found[0]
                if len(message) > _LONGEST_MESSAGE:
                    message = f"{message[:100]}…{message[-100:]}"
                yield Flaw(step.call.seq, call.name, message, found[1])


def _flaw(call: ToolCall, defined: dict[str, ToolDefinition] | None) -> tuple[str, bool] | None:
    if defined is None:
        return "the request was not kept, so its schema is unknown", False
    if call.name not in defined:
        if not any(tool.parameters for tool in defined.values()):
            return "the request gives no schemas", False
        return "the request defines no such tool", True
    schema = defined[call.name].parameters
    if schema is None:  # a provider's own tool, or one that takes free text
        return None
    if call.arguments is None:
        return f"the arguments are no JSON object: {call.arguments_text}", True
    try:
        error = best_match(_validator(dumps(schema)).iter_errors(call.arguments))
    except Unresolvable as cause:
        return f"its schema refers to {cause.ref}, which is not in it and is never fetched", False
    except SchemaError as cause:
        return f"its schema is not valid: {cause.message}", False
    except (RecursionError, re.error, UnknownType, OverflowError):
        return "its schema cannot be evaluated", False
    if error is None:
        return None
    place = format_path(tuple(error.absolute_path))
    return f"{place}: {error.message}" if place else error.message, True


@lru_cache(maxsize=1024)
def _validator(text: bytes) -> Validator:
    schema = _with_nulls(loads(text))
    named = isinstance(schema.get("$schema"), str)
    kind = validator_for(schema, default=Draft202012Validator) if named else Draft202012Validator
    try:
        kind.check_schema(schema)
    except SchemaError:
        kind = Draft7Validator  # what most generators wrote before 2020, often without saying so
        kind.check_schema(schema)
    return kind(schema, registry=Registry())  # the default registry would fetch remote references


def _with_nulls(schema: Any) -> Any:
    """Spell OpenAPI's `nullable`, which Gemini's schemas use, as JSON Schema does."""
    if isinstance(schema, list):
        return list(map(_with_nulls, schema))
    if not isinstance(schema, dict):
        return schema
    plain = {key: _with_nulls(value) for key, value in schema.items()}
    if plain.get("nullable") is True and isinstance(plain.get("type"), str):
        plain["type"] = sorted({plain["type"], "null"})
        if isinstance(plain.get("enum"), list):
            plain["enum"] = [*plain["enum"], None]
    return plain
