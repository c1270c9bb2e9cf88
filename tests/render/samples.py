"""Transcripts for the tests of reports and pages."""

from msgspec.structs import replace

from replaykit.transcript.writer import write_runs
from tests.analysis.diff.agents import ASK, TOOLS, conversation, tool
from tests.support import make_run

POLICY = "Look an order up before you say anything about it. " * 150
LOOP = [("lookup", {"order": "Z9"}, "Error: no such order")] * 4


def save(path, *runs):
    write_runs(path, runs, overwrite=True)
    return path


def billed(exchanges, cached=0, **labels):
    """A run whose prompts are long enough for a provider to cache."""
    for number, (_, response) in enumerate(exchanges):
        response["usage"] |= {
            "prompt_tokens": 2000 + 50 * number,
            "prompt_tokens_details": {"cached_tokens": cached if number else 0},
        }
    return make_run(exchanges, **labels)


def troubled():
    """Calls 2 to 5 each miss the cache for two causes, and calls 1 to 4 are a loop."""
    return billed(
        conversation(
            ASK,
            *LOOP,
            "I cannot find it.",
            system=lambda call: f"Now: 2026-03-02T10:00:0{call}\n{POLICY}Never haggle.",
            tools=lambda call: TOOLS[:: 1 if call % 2 else -1],
        )
    )


def judged(run, passed, criterion="polite"):
    run.end = replace(run.end, passed=passed, criteria={criterion: passed})
    return run


def experiment():
    """Two arms on three tasks, twice over. Only `memory` passes, and only the second time."""
    return [
        judged(
            billed(
                conversation(f"> Do {task}.", *LOOP[:size], f"{arm} did {task}, pass {iteration}."),
                task=task,
                arm=arm,
                repeat="1",
                iteration=str(iteration),
            ),
            passed=arm == "memory" and iteration == 2,
        )
        for arm in ("baseline", "memory")
        for size, task in enumerate(("cancel", "refund", "track"))
        for iteration in (1, 2)
    ]


def saying(text, arm=""):
    """A run with the text wherever a user, a model or a tool can put some."""
    said = text + arm
    exchanges = conversation(
        f"> {said}",
        *[(text, {text: said}, f"Error: {said}")] * 3,
        said,
        system=lambda call: f"{text} {call} {said} {POLICY}",
        tools=[tool(text, said, required={"type": "string"})],
        model=text,
    )
    return judged(billed(exchanges, task=text, arm=said, **{text: said}), True, criterion=text)
