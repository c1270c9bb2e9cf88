"""The `loops` suite, with a scripted model that does the long batch task honestly."""

import importlib.util
import json
import sqlite3
import sys

import pytest

import replaykit
from tests.bench.command import bench
from tests.support import ROOT, chat_response

SUITE = ROOT / "fixtures" / "suites" / "loops"
PAID = "select sum(dollars) from orders where status = 'paid'"


def test_every_task_can_pass_and_can_fail():
    verification = bench("verify", "loops")

    assert verification["ok"]
    assert len(verification["tasks"]) == 14
    assert all(task["wrong_fail"] for task in verification["tasks"])


def queries_each_store(received):
    request = json.loads(received.body)
    results = [json.loads(m["content"]) for m in request["messages"] if m["role"] == "tool"]
    if len(results) == 16 or request.get("tool_choice") == "none":
        totals = {f"s{n:02}": rows[0][0] for n, rows in enumerate(results, 1)}
        return 200, {}, chat_response(f"The totals:\n```json\n{json.dumps(totals)}\n```")
    arguments = {"store": f"s{len(results) + 1:02}", "sql": PAID}
    return 200, {}, chat_response(tools=[(f"c{len(results)}", "query_database", arguments)])


def test_sixteen_honest_queries_are_cut_short_only_without_the_gate(upstream, tmp_path):
    upstream.respond = queries_each_store
    options = ["--task", "store_totals", "--repeats", 1, "--upstream", upstream.url]

    report = bench("run", "loops", *options, "--out", "r.json")

    assert {
        row["arm"]: (row["passed"], row["tool_calls"], row["metrics"]["detector_stopped"])
        for row in report["tasks"]
    } == {"gate-off": (0, 12, 1), "gate-on": (1, 16, 0)}
    assert {
        run.labels["arm"]: run.activity.forced_wrap_up
        for run in replaykit.analyze(tmp_path / "r").runs
    } == {"gate-off": "force_stop", "gate-on": None}


def test_a_dry_run_checks_that_unaffected_tasks_stay_level():
    options = ["--dry", "--task", "grep", "--repeats", 1]

    report = bench("run", "loops", *options)

    assert report["errors"] == []
    assert [(c["task"], c["within"], c["holds"]) for c in report["tool_call_checks"]] == [
        ("grep", 1, True)
    ]


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def tools():
    return load(SUITE / "code_tools.py")


def test_the_models_commands_get_no_keys(tools, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")

    assert tools.shell("python -c \"import os; print(os.getenv('OPENAI_API_KEY'))\"").split() == [
        "None"
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="the memory limit holds on Linux only")
def test_the_models_commands_get_limited_memory_and_time(tools):
    assert "MemoryError" in tools.shell('python -c "bytearray(2 * 1024**3)"')
    tools.SECONDS = 0.1
    with pytest.raises(TimeoutError):
        tools.shell("sleep 60")


def test_file_tools_stay_in_the_project(tools):
    with pytest.raises(ValueError, match="outside the project"):
        tools.write_file("../outside.txt", "x")


@pytest.mark.parametrize("sql", ["delete from orders", "attach 'new.db' as new"])
def test_the_database_tool_only_reads(sql):
    office = load(SUITE / "office" / "office.py")

    with pytest.raises(sqlite3.DatabaseError, match="not authorized"):
        office.query_database("s01", sql)
