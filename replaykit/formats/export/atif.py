"""Writes a run as one ATIF trajectory. Conversations after the first are its sub-agents."""

from collections.abc import Iterable, Iterator, Sequence

from replaykit.dialects.fields import Json
from replaykit.formats.export.fields import drop_empty, input_messages
from replaykit.trace.costs import PricedCall
from replaykit.trace.model import ModelCall, ToolUse, Trace
from replaykit.transcript.messages import Message
from replaykit.transcript.records import OWN_COUNTS, Usage

_VERSION = "ATIF-v1.7"  # the first with embedded sub-agents
_STAND_IN_NOTE = "These responses came from a scripted stand-in, not from a model."


def trajectory(trace: Trace) -> Json:
    run = trace.run
    main, *others = trace.conversations or [[]]
    return _trajectory(trace, main, trace.closing_messages) | drop_empty(
        notes=_STAND_IN_NOTE if run.stand_in else None,
        final_metrics=_totals(trace),
        extra=drop_empty(labels=run.labels, passed=run.passed, other_charges=_other_charges(trace)),
        subagent_trajectories=[
            _trajectory(trace, calls, ()) | {"trajectory_id": f"{run.start.id}-{number}"}
            for number, calls in enumerate(others, 2)
        ],
    )


def _trajectory(trace: Trace, calls: Sequence[ModelCall], closing: Sequence[Message]) -> Json:
    run, steps = trace.run, list[Json]()
    for model_call in calls:
        timestamp = _timestamp(trace, model_call.record.start_ms)
        steps += _message_steps(input_messages(model_call), timestamp)
        steps.append(_agent_step(trace, model_call))
    steps += _message_steps(closing, None)
    steps = steps or [{"source": "system", "message": ""}]  # ATIF asks for at least one
    return {
        "schema_version": _VERSION,
        "session_id": run.start.id,
        "agent": drop_empty(
            name=run.labels.get("arm") or run.start.imported_from or "unknown",
            version="unknown",
            model_name=calls[0].record.model if calls else None,
        ),
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
    }


def _message_steps(messages: Iterable[Message], timestamp: str | None) -> Iterator[Json]:
    for message in messages:
        if message.role in ("system", "user"):
            yield drop_empty(timestamp=timestamp, source=message.role, message=message.text)
        elif message.role == "assistant":  # history that the agent was given
            step = {"source": "agent", "message": message.text, "is_copied_context": True}
            yield step | drop_empty(reasoning_content=message.reasoning or None)
        elif message.text:  # what came along with tool results
            yield drop_empty(timestamp=timestamp, source="system", message=message.text)


def _agent_step(trace: Trace, model_call: ModelCall) -> Json:
    call = model_call.record
    results = [
        drop_empty(
            source_call_id=use.id, content=result.text, extra=drop_empty(is_error=result.is_error)
        )
        for use in model_call.tool_uses
        if (result := use.result)
    ]
    return drop_empty(
        timestamp=_timestamp(trace, call.start_ms if call.end_ms is None else call.end_ms),
        source="agent",
        model_name=call.model,
        message=call.text or "",
        reasoning_content=model_call.reasoning() or None,
        tool_calls=list(map(_tool_call, model_call.tool_uses)),
        observation=drop_empty(results=results),
        metrics=_metrics(model_call),
        llm_call_count=1,
        extra=drop_empty(provider=call.provider, stop_reason=call.stop_reason),
    )


def _metrics(call: PricedCall) -> Json:
    usage = call.usage or Usage()
    return drop_empty(
        prompt_tokens=usage.input_tokens,
        completion_tokens=usage.output_tokens,
        cached_tokens=usage.cache_read_tokens,
        cost_usd=call.cost_usd,
        extra=drop_empty(
            cache_creation_input_tokens=usage.cache_write_tokens,
            cache_creation=drop_empty(ephemeral_1h_input_tokens=usage.cache_write_1h_tokens),
            reasoning_output_tokens=usage.reasoning_tokens,
            **{name: getattr(usage, name) for name in OWN_COUNTS},
            estimated=usage.estimated or None,
            service_tier=call.record.service_tier,
            inference_geo=call.record.region,
            unpriced_items=list(call.unpriced_items),
            identity=call.record.identity,
        ),
    )


def _other_charges(trace: Trace) -> list[Json]:
    """List what was billed and is no step, such as embeddings. ATIF has no place for it."""
    return [
        drop_empty(model_name=call.record.model, metrics=_metrics(call))
        for call in trace.calls
        if not isinstance(call, ModelCall) and (call.usage or call.cost_usd)
    ]


def _tool_call(use: ToolUse) -> Json:
    call = use.call
    arguments = {"input": call.arguments_text} if call.arguments is None else call.arguments
    return {"tool_call_id": use.id, "function_name": call.name, "arguments": arguments}


def _totals(trace: Trace) -> Json:
    total = trace.tally.total
    return drop_empty(
        total_prompt_tokens=total.usage.input_tokens,
        total_completion_tokens=total.usage.output_tokens,
        total_cached_tokens=total.usage.cache_read_tokens,
        total_cost_usd=total.cost_usd,
        extra=drop_empty(estimated=total.usage.estimated or None),
    )


def _timestamp(trace: Trace, ms: int | None) -> str | None:
    at = trace.time_at(ms)
    return at.isoformat() if at else None
