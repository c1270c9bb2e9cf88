"""An option or a setting holds wherever it applies."""

import socket
from pathlib import Path

import pytest

import replaykit
from replaykit.transcript.writer import write_runs
from tests.formats.logs import write
from tests.render.command import cli
from tests.support import chat_request, chat_response, make_run


@pytest.fixture(autouse=True)
def recording(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_runs("run.jsonl", [make_run([(chat_request("hi"), chat_response("hello"))])])


def test_import_redacts_the_projects_patterns():
    Path("pyproject.toml").write_text("[tool.replaykit]\nredact = 'ACME-\\d+'")
    said = [{"role": "user", "content": "Find ACME-4711"}, {"role": "assistant", "content": "No."}]

    cli("import", write(Path("log.jsonl"), said), "--out", "new.jsonl")

    assert replaykit.read("new.jsonl")[0].calls[0].new_messages[0].text == "Find [REDACTED]"


def test_the_suggested_command_keeps_the_prices(upstream):
    Path("my prices.toml").write_text("[models.mine]\ninput = 1\noutput = 1")
    flags = "--out", "new.jsonl", "--upstream", upstream.url, "--prices", "my prices.toml"

    result = cli("rerun", "run.jsonl", *flags)

    assert "next: replaykit diff run.jsonl new.jsonl --prices 'my prices.toml'" in result.stderr


def test_rerun_names_a_failed_connection_once():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        result = cli("rerun", "run.jsonl", "--out", "new.jsonl", "--upstream", url, "--md", "a.md")

    assert (result.stdout + result.stderr).count("cannot reach") == 1
    assert "cannot reach" in result.stderr and "cannot reach" in Path("a.md").read_text()


@pytest.mark.parametrize("speed", [-1, float("nan")])
def test_python_refuses_an_impossible_speed(speed):
    with pytest.raises(replaykit.ReplaykitError, match="speed must be above 0"):
        replaykit.replay("run.jsonl", speed=speed).__enter__()
