"""Files as the first release stored them. Never edit those: every later release must read them."""

import json
import shutil
from pathlib import Path

import httpx
import pytest

import replaykit
from tests.support import cli, cli_json

SAMPLES = Path(__file__).with_name("1")
RUN = SAMPLES / "run.jsonl"

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_a_transcript_replays_what_was_recorded():
    exchanges = json.loads((SAMPLES / "exchanges.json").read_text("utf-8"))

    with replaykit.replay(RUN) as proxy, httpx.Client(base_url=proxy.url) as client:
        for sent in exchanges:
            received, cut = b"", False
            with client.stream("POST", sent["path"], content=sent["sent"].encode("latin-1")) as got:
                try:
                    for chunk in got.iter_raw():
                        received += chunk
                except httpx.RemoteProtocolError:
                    cut = True
            expected = sent["status"], sent["answer"], sent["cut"]
            assert (got.status_code, received.decode("latin-1"), cut) == expected


def test_a_transcript_and_a_price_file_give_their_figures():
    (run,) = replaykit.analyze(RUN, prices=SAMPLES / "prices.toml").runs

    assert (run.labels, run.model_calls, run.failed_calls) == ({"task": "sample"}, 3, 2)
    assert (run.usage.input_tokens, run.usage.cache_read_tokens) == (2600, 1024)
    assert run.tools == {"lookup": 1}
    assert run.calls[0].cost_usd == pytest.approx((1200 * 1 + 10 * 10) / 1e6)


def test_an_imported_run_keeps_its_messages():
    (run,) = replaykit.read(SAMPLES / "imported.jsonl")

    first, second = run.calls
    assert (first.new_messages[0].text, first.tool_calls[0].name) == ("Cancel A17.", "cancel")
    assert second.new_messages[0].tool_results[0].text == "Error: shipped"
    assert (second.text, run.end.new_messages[0].text) == ("It has shipped.", "Thanks.")


def test_a_transcript_can_gain_a_run(tmp_path):
    path = shutil.copy(RUN, tmp_path)

    with replaykit.record(path, upstream="stand-in"):
        pass

    assert [len(run.calls) for run in replaykit.read(path)] == [8, 0]


def test_detector_settings_apply():
    detector = replaykit.LoopDetector(SAMPLES / "detector.toml")

    assert [detector.observe("scroll_down", {}, "") for _ in range(3)] == [None] * 3
    assert detector.observe("lookup", {"request_id": 1}, "same") is None
    assert detector.observe("lookup", {"request_id": 2}, "same").verdict == "stop"


def test_project_settings_apply(tmp_path, monkeypatch):
    shutil.copy(SAMPLES / "settings.toml", tmp_path / "pyproject.toml")
    monkeypatch.chdir(tmp_path)

    with replaykit.replay(RUN):
        pass  # the settings allow unused calls
    result = cli("check", RUN, "--json")

    checks = [check for each in json.loads(result.stdout)["results"] for check in each["checks"]]
    assert [(c["value"], c["most"]) for c in checks if c["status"] == "failed"] == [(3, 2)]


@pytest.mark.parametrize(
    "command",
    [
        ["report", "results.json"],
        ["report", "results"],
        ["run", "suite.toml", "--replay", "results", "--out", "again.json"],
    ],
)
def test_an_experiment_gives_its_report(command, tmp_path):
    folder = shutil.copytree(SAMPLES / "experiment", tmp_path / "experiment")

    arms = cli_json("bench", *command, cwd=folder)["arms"]

    assert {arm["arm"]: arm["pass_rate"] for arm in arms} == {"quiet": 0, "polite": 1}


def test_load_results_can_be_compared(tmp_path):
    cell = ["--calls", 10, "--operations", 3, "--concurrency", 1, "--endpoint", "replay"]

    results = cli_json("load", *cell, "--compare", SAMPLES / "load.json", cwd=tmp_path)

    assert results["changes"][0]["p50"] == results["cells"][0]["latency_ms"]["p50"] / 0.824


def test_the_transcripts_are_still_valid():
    paths = RUN, SAMPLES / "imported.jsonl", SAMPLES / "experiment/results"

    assert cli_json("validate", *paths)["problems"] == []
