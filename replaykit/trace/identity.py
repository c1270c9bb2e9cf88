"""Names the calls that their source does not, so that the copies of a run can be told."""

from replaykit.transcript.records import Run
from replaykit.transcript.values import digest, to_json_safe

_RANDOM_ID = 20  # characters from which a tool call's id is a provider's, and no counter


def identify_calls(run: Run) -> Run:
    """Give each call an identity, unless nothing tells the run from an equal second one."""
    start, unnamed = run.start, [call for call in run.calls if not call.identity]
    ids = (tool.id or "" for call in unnamed for tool in call.tool_calls)
    if unnamed and (start.started_at or any(len(each) >= _RANDOM_ID for each in ids)):
        # An imported run's id rests on its replies alone.
        prompts = [message.text for call in unnamed for message in call.new_messages]
        whole = digest(to_json_safe([start.id, start.started_at, start.labels, prompts])).hex()
        for call in unnamed:
            marks = [whole, call.seq, call.start_ms, call.response_id, call.usage]
            call.identity = digest(to_json_safe(marks))[:10].hex()
    return run
