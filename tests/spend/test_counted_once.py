"""`spend` counts a call once where it can tell, and says where it cannot."""

import json
import shutil

import pytest

from replaykit.transcript.writer import write_runs
from tests.formats import logs
from tests.formats.logs import at, write
from tests.money.runs import asks, trace
from tests.render.command import cli, cli_json


def recording(path, steps=3, run_id="run1"):
    run = trace("openai_chat", asks(steps)).run
    run.start.id = run_id
    for call in run.calls:
        call.run = run_id
    run.end = None
    write_runs(path, [run])
    return run


def money(path):
    spend = cli_json("spend", path, "--why")
    parts = sum(part["cost_usd"] or 0 for part in spend["context"])
    return spend["total"]["model_calls"], spend["total"]["cost_usd"], parts


@pytest.mark.parametrize("kind", ["expanded", "atif", "otlp", "shorter"])
def test_a_copy_of_a_recording_adds_nothing(tmp_path, kind):
    recording(tmp_path / "a.jsonl")
    alone = money(tmp_path)
    if kind == "shorter":
        recording(tmp_path / "b.jsonl", steps=2)
    else:
        cli("export", tmp_path / "a.jsonl", "--to", kind, "--out", tmp_path / "b.jsonl")

    assert money(tmp_path) == pytest.approx(alone)
    assert cli_json("spend", tmp_path)["left_out"]["repeated_calls"] == 3 - (kind == "shorter")


def test_another_recording_of_the_same_calls_counts(tmp_path):
    recording(tmp_path / "a.jsonl")
    recording(tmp_path / "b.jsonl", run_id="run2")

    assert money(tmp_path)[0] == 6


def test_a_forks_replayed_calls_are_named(tmp_path):
    run = trace("openai_chat", asks(3)).run
    run.calls[0].replayed = True
    write_runs(tmp_path / "fork.jsonl", [run])

    assert "Counted 1 call that a fork replayed" in cli("spend", tmp_path).stdout


def with_random_ids():
    text = json.dumps(logs.openai_messages()).replace('"c1"', '"call_Qx7Lw0d2RkT9bVn4HsYe1uZa"')
    return json.loads(text)


@pytest.mark.parametrize("log", [logs.reasonix, with_random_ids])
def test_a_copy_of_a_log_with_times_or_random_ids_adds_nothing(tmp_path, log):
    alone = money(write(tmp_path / "a.jsonl", log()))
    shutil.copy(tmp_path / "a.jsonl", tmp_path / "b.jsonl")

    assert money(tmp_path) == alone


def test_equal_runs_that_cannot_be_told_apart_count_and_are_named(tmp_path):
    write(tmp_path / "a.jsonl", logs.openai_messages())
    write(tmp_path / "b.jsonl", logs.openai_messages())
    write(tmp_path / "c.jsonl", logs.openai_messages("lost in the post"))

    spend = cli_json("spend", tmp_path)

    assert (spend["total"]["model_calls"], spend["possible_copies"]) == (6, 2)
    assert "Counted 2 calls that may be copies" in cli("spend", tmp_path).stdout


@pytest.mark.parametrize(
    ("session", "second", "calls", "tokens"),
    [("s", 0, 2, 207), ("s", 30, 3, 407), ("t", 0, 3, 407)],
)
def test_geminis_stream_adds_to_its_session_only_the_helper_model(
    tmp_path, session, second, calls, tokens
):
    models = {"gemini-2.5-flash-lite": {"input_tokens": 7}, "gemini-2.5-pro": {"input_tokens": 200}}
    events = [
        {"type": "init", "timestamp": at(second), "session_id": session, "model": "auto"},
        {"type": "message", "timestamp": at(second + 4), "role": "assistant", "content": "Soon."},
        {"type": "result", "status": "success", "stats": {"models": models}},
    ]
    write(tmp_path / "session.jsonl", logs.gemini_cli(session="s"))
    write(tmp_path / "stream.jsonl", events)

    for command in ("spend", "spend", "analyze"):  # the second is answered from the cache
        total = cli_json(command, tmp_path)["total"]
        assert (total["model_calls"], total["usage"]["input_tokens"]) == (calls, tokens)
