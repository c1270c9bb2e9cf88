import shutil
import subprocess
import sys

import pytest

import replaykit
from tests.support import ROOT, chat_response

TESTS = """
import os, httpx, pytest

def ask(prompt):
    body = {"model": "m", "messages": [{"role": "user", "content": prompt}]}
    return {"url": os.environ["OPENAI_BASE_URL"] + "/chat/completions", "json": body}

@pytest.fixture
def request_built_early():
    return ask("early")

@pytest.mark.replaykit
@pytest.mark.parametrize("prompt", ["a", "a/b", "a:b"])
def test_sync(prompt):
    httpx.post(**ask(prompt + os.environ.get("CHANGE", "")))
    assert not os.environ.get("FAIL")

@pytest.mark.replaykit("own.jsonl")
@pytest.mark.asyncio
async def test_async(request_built_early):
    async with httpx.AsyncClient() as client:
        assert (await client.post(**request_built_early)).status_code == 200

def test_unmarked():
    assert "REPLAYKIT_URL" not in os.environ
"""


def run_pytest(folder, *flags):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest", *flags]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=200)


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.jsonl*")}


def test_each_test_has_its_own_transcript_and_replays_offline(upstream, tmp_path, monkeypatch):
    (tmp_path / "test_it.py").write_text(TESTS)
    live = f"--replaykit-upstream={upstream.url}"
    assert "is missing. Record it: pytest --replaykit=missing" in run_pytest(tmp_path).stdout

    assert "5 passed" in run_pytest(tmp_path, "--replaykit=missing", live, "-n2").stdout
    recorded = files_in(tmp_path)
    assert len(recorded) == len(upstream.received) == 4
    assert {tmp_path / "own.jsonl", tmp_path / "transcripts/test_it/test_sync[a].jsonl"} < set(
        recorded
    )

    assert "5 passed" in run_pytest(tmp_path, "--replaykit=missing", live).stdout
    monkeypatch.setenv("CHANGE", " changed")
    assert "3 failed, 2 passed in" in run_pytest(tmp_path).stdout  # though the test swallows it
    assert len(upstream.received) == 4

    monkeypatch.setenv("FAIL", "1")
    assert "3 failed" in run_pytest(tmp_path, "--replaykit=record", live, "-k", "test_sync").stdout
    assert files_in(tmp_path) == recorded


def test_tests_that_share_a_transcript_do_not_replace_each_others_recording(tmp_path):
    shared = TESTS.replace("replaykit\n", 'replaykit("shared.jsonl")\n')
    (tmp_path / "test_it.py").write_text(shared.replace('"a/b"', '"a"'))

    said = run_pytest(tmp_path, "--replaykit=record", "--replaykit-upstream=stand-in").stdout

    assert "1 failed, 4 passed" in said and "test_sync[a0] records this" in said
    [run] = replaykit.read(tmp_path / "shared.jsonl")
    assert run.calls[0].request.json["messages"][0]["content"] == "a"


def test_the_sample_project_from_first_recording_to_fork(upstream, tmp_path):
    project = shutil.copytree(ROOT / "fixtures" / "sample_project", tmp_path / "project")
    assert (
        "1 passed"
        in run_pytest(project, "--replaykit=missing", "--replaykit-upstream=stand-in").stdout
    )
    assert "1 passed" in run_pytest(project).stdout

    agent = project / "agent.py"
    agent.write_text(agent.read_text().replace("short note", "thorough note"))
    failed = run_pytest(project).stdout
    message = failed.partition("test_an_order_is_cancelled _")[2].partition("short test summary")[0]
    assert "Write a thorough note" in message and len(message.splitlines()) < 15

    upstream.queue(chat_response("A new note."))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", "none")
        forked = run_pytest(project, "--replaykit=fork", f"--replaykit-upstream={upstream.url}")
    assert ("1 passed" in forked.stdout, len(upstream.received)) == (True, 1)
    [run] = replaykit.read(project / "transcripts")
    assert [call.replayed for call in run.calls] == [True, True, False]
    assert "1 passed" in run_pytest(project).stdout
