"""The recordings of a real local model in transcripts/agents, replayed to the official SDKs."""

import runpy
import sys

import pytest

import replaykit
from replaykit.transcript.bodies import response_body
from tests.support import ROOT, cli, post

FOLDER = ROOT / "transcripts" / "agents"
VARYING = ["timestamp", "tool-order"]


@pytest.fixture
def run_agent(monkeypatch):
    def run(recorded):
        _, script, *flags = recorded.start.command
        monkeypatch.syspath_prepend((ROOT / script).parent)
        monkeypatch.setattr(sys, "argv", [script, *flags])
        try:
            runpy.run_path(str(ROOT / script), run_name="__main__")
        finally:
            del sys.modules["shop"]  # its orders have changed

    return run


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
@pytest.mark.parametrize(("prefix", "mask"), [("stable", []), ("hostile", VARYING)])
def test_the_agent_runs_again_with_the_server_off(run_agent, sdk, prefix, mask):
    path = FOLDER / f"{sdk}-{prefix}.jsonl"
    (recorded,) = replaykit.read(path)

    with replaykit.replay(path, mask=mask) as proxy:
        run_agent(recorded)

    assert not recorded.stand_in
    assert proxy.summary.model_calls == len(recorded.calls) >= 3
    assert (proxy.summary.cache_hit > 0.6) if prefix == "stable" else proxy.summary.cache_hit < 0.1


def test_a_fresh_timestamp_does_not_pass_unmasked(run_agent):
    path = FOLDER / "openai-hostile.jsonl"

    with pytest.raises(replaykit.ReplayError, match="--mask timestamp"), replaykit.replay(path):
        run_agent(replaykit.read(path)[0])


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.jsonl")), ids=lambda path: path.stem)
def test_each_request_gets_the_recorded_bytes(path):
    calls = replaykit.read(path)[0].calls

    with replaykit.replay(path) as proxy:
        answers = [
            post(proxy, call.request.json, "/" + call.request.url.split("/", 3)[3]).content
            for call in calls
        ]

    assert answers == [response_body(call.response) for call in calls]


def test_the_recordings_are_valid():
    result = cli("validate", ROOT / "transcripts")

    assert result.returncode == 0, result.stdout + result.stderr
