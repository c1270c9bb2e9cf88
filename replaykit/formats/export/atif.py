"""A run as one ATIF trajectory. Conversations after the first are its sub-agents."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from replaykit.dialects.fields import Json
from replaykit.formats.export.story import Action, Story, Turn, known, time_at
from replaykit.transcript.records import OWN_COUNTS, Message, Run, Usage, sum_known

_VERSION = "ATIF-v1.7"  # the first with embedded sub-agents
_STAND_IN_NOTE = "A scripted stand-in, and no model, gave these answers."


def trajectory(story: Story) -> Json:
    run = story.run
    conversations: dict[int, list[Turn]] = defaultdict(list)
    for turn in story.turns:
        if turn.conversation:
            conversations[turn.conversation].append(turn)
    main, *others = list(conversations.values()) or [[]]
    return _trajectory(run, main, run.end.new_messages if run.end else ()) | known(
        notes=_STAND_IN_NOTE if run.stand_in else None,
        final_metrics=_totals([turn for turn in story.turns if turn.call.actor is None]),
        extra=known(labels=run.labels, passed=run.passed),
        subagent_trajectories=[
            _trajectory(run, turns, ()) | {"trajectory_id": f"{run.start.id}-{number}"}
            for number, turns in enumerate(others, 2)
        ],
    )


def _trajectory(run: Run, turns: Sequence[Turn], last_words: Sequence[Message]) -> Json:
    steps: list[Json] = []
    for turn in turns:
        steps += _said(turn.new_messages, _timestamp(run, turn.call.start_ms))
        steps.append(_agent_step(run, turn))
    steps += _said(last_words, None)
    steps = steps or [{"source": "system", "message": ""}]  # ATIF asks for at least one
    return {
        "schema_version": _VERSION,
        "session_id": run.start.id,
        "agent": known(
            name=run.labels.get("arm") or run.start.imported_from or "unknown",
            version="unknown",
            model_name=turns[0].call.model if turns else None,
        ),
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
    }


def _said(messages: Iterable[Message], timestamp: str | None) -> Iterator[Json]:
    for message in messages:
        if message.role in ("system", "user"):
            yield known(timestamp=timestamp, source=message.role, message=message.text)
        elif message.role == "assistant":  # history that the agent was given
            yield {"source": "agent", "message": message.text, "is_copied_context": True}
        elif message.text:  # what came along with tool results
            yield known(timestamp=timestamp, source="system", message=message.text)


def _agent_step(run: Run, turn: Turn) -> Json:
    call, usage = turn.call, turn.usage or Usage()
    results = [
        known(source_call_id=id_, content=result.text, extra=known(is_error=result.is_error))
        for _, id_, result in turn.actions
        if result
    ]
    return known(
        timestamp=_timestamp(run, call.start_ms if call.end_ms is None else call.end_ms),
        source="agent",
        model_name=call.model,
        message=call.text or "",
        tool_calls=list(map(_tool_call, turn.actions)),
        observation=known(results=results),
        metrics=known(
            prompt_tokens=usage.input_tokens,
            completion_tokens=usage.output_tokens,
            cached_tokens=usage.cache_read_tokens,
            cost_usd=turn.cost_usd,
            extra=known(
                cache_creation_input_tokens=usage.cache_write_tokens,
                cache_creation=known(ephemeral_1h_input_tokens=usage.cache_write_1h_tokens),
                reasoning_output_tokens=usage.reasoning_tokens,
                **{name: getattr(usage, name) for name in OWN_COUNTS},
                estimated=usage.estimated or None,
            ),
        ),
        llm_call_count=1,
        extra=known(provider=call.provider, stop_reason=call.stop_reason),
    )


def _tool_call(action: Action) -> Json:
    call = action.call
    arguments = {"input": call.arguments_text} if call.arguments is None else call.arguments
    return {"tool_call_id": action.id, "function_name": call.name, "arguments": arguments}


def _totals(turns: Sequence[Turn]) -> dict[str, Any]:
    usages = [turn.usage for turn in turns if turn.usage]
    costs = [turn.cost_usd for turn in turns if turn.cost_usd is not None]
    return known(
        total_prompt_tokens=sum_known(usage.input_tokens for usage in usages),
        total_completion_tokens=sum_known(usage.output_tokens for usage in usages),
        total_cached_tokens=sum_known(usage.cache_read_tokens for usage in usages),
        total_cost_usd=sum(costs) if costs else None,
        extra=known(estimated=any(usage.estimated for usage in usages) or None),
    )


def _timestamp(run: Run, ms: int | None) -> str | None:
    at = time_at(run, ms)
    return at.isoformat() if at else None
