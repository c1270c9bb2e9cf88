import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from pytest import approx

from replaykit.bench.processes import CommandResult
from replaykit.errors import ReplaykitError
from tests.bench.command import bench, findings
from tests.bench.conftest import CALL_USD, said
from tests.support import REPLAYKIT, ROOT, chat_response

TWO_BY_TWO = """
    [arms.plain]
    [arms.polite]
    env.PREFIX = "please "
    [defaults]
    check.contains = "please"
    [tasks.one]
    prompt = "1"
    [tasks.two]
    prompt = "2"
"""
PREFIXING = "print(ask(os.environ.get('PREFIX', '') + sys.stdin.read()))"
ONE_TASK = "[arms.a]\n[tasks.t]\ncheck.contains = 'hello'\n"


def test_results_transcripts_and_a_replay_all_give_the_report(write_suite, run, upstream):
    write_suite(TWO_BY_TWO, PREFIXING)

    report = run("--repeats", 2, "--jobs", 3)

    assert [(a["arm"], a["runs"], a["pass_rate"]) for a in report["arms"]] == [
        ("plain", 4, 0),
        ("polite", 4, 1),
    ]
    assert report["arms"][0]["cost_usd"] == approx(4 * CALL_USD)
    assert sorted(path.name for path in Path("out").glob("one.*")) == [
        f"one.{arm}.r{n}.jsonl" for arm in ("plain", "polite") for n in (1, 2)
    ]
    assert bench("report", "out.json") == bench("report", "out.json", "out") == report
    assert findings(bench("report", "out")) == findings(report)
    assert findings(bench("run", ".", "--replay", "out", "--jobs", 3)) == findings(report)
    assert len(upstream.received) == 8


def test_a_replay_judges_afresh_and_says_where_the_agent_changed(write_suite, run):
    write_suite(ONE_TASK, "print(ask('a'))")
    assert run()["arms"][0]["pass_rate"] == 1

    write_suite(ONE_TASK.replace("hello", "goodbye"), "print(ask('a'))")
    assert bench("run", ".", "--replay", "out")["arms"][0]["pass_rate"] == 0

    write_suite(ONE_TASK, "print(ask('b'))")
    (error,) = bench("run", ".", "--replay", "out", status=1)["errors"]
    assert "request 1 was not recorded" in error["error"]
    assert "messages[0].content" in error["error"]


def test_crashes_and_timeouts_are_failures_and_an_outage_is_an_error(write_suite, run, upstream):
    upstream.respond = lambda got: (int(said(got)), {}, {"error": {"message": "no"}})
    write_suite(
        """
        [arms.a]
        [defaults]
        check.contains = "hello"
        [tasks]
        crash = {}
        slow.timeout = 0.2
        outage.prompt = "503"
        too_long.prompt = "400"
        """,
        """
        if task["task"] == "crash":
            sys.exit("boom")
        if task["task"] == "slow":
            time.sleep(60)
        try:
            ask(task["prompt"])
        except urllib.error.HTTPError as error:
            print("I give up:", error.read())
        """,
    )

    report = run(status=1)

    assert {error["task"]: error["error"] for error in report["failures"]} == {
        "crash": "the agent exited with 1: boom",
        "slow": "the agent timed out after 0.2 s",
    }
    assert [error["error"] for error in report["errors"]] == ["the provider failed: HTTP 503: no"]
    assert (report["arms"][0]["failed"], report["arms"][0]["errors"]) == (3, 1)


@pytest.mark.parametrize(("tokens", "warnings"), [(1023, 1), (1024, 0)])
def test_prompts_too_short_to_cache_get_one_warning(write_suite, upstream, tokens, warnings):
    upstream.respond = lambda got: (200, {}, chat_response("hello", prompt=int(said(got))))
    write_suite(
        ONE_TASK, f"ask('{tokens}'); [ask('9', **{{'x-replaykit-actor': a}}) for a in 'ab']"
    )
    command = [*REPLAYKIT, "bench", "run", ".", "--upstream", upstream.url, "--repeats", "5"]

    stderr = subprocess.run(command, capture_output=True, text=True, check=True).stderr

    assert stderr.count("too short to cache") == warnings
    assert stderr.count("4 of 4 so far are below the 1,024 tokens that gpt-4o-mini") == warnings


def test_another_actors_calls_stay_out_of_the_agents_figures(write_suite, run):
    write_suite(ONE_TASK, "ask('hi', **{'x-replaykit-actor': 'customer'}); print(ask('a'))")

    (arm,) = run()["arms"]

    assert (arm["model_calls"], arm["usage"]["input_tokens"]) == (1, 100)
    assert (arm["cost_usd"], arm["other_cost_usd"]) == approx((CALL_USD, CALL_USD))


def test_the_agent_works_on_a_copy_and_is_not_told_what_is_expected(write_suite, run, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "a.txt").write_text("mine")
    write_suite(
        """
        [arms.a]
        files = {"RULES.md" = "be brief"}
        [tasks.t]
        folder = "app"
        expected.secret = 1
        check = {file = "a.txt", equals = "mine, be brief, False"}
        """,
        """
        a = Path("a.txt")
        a.write_text(f"{a.read_text()}, {Path('RULES.md').read_text()}, {'expected' in task}")
        """,
    )

    assert run()["arms"][0]["pass_rate"] == 1
    assert (tmp_path / "app" / "a.txt").read_text() == "mine"


REMEMBERING = """
    report(seen=len(list(state.iterdir())))
    (state / f"{task['task']}{task['iteration']}").touch()
"""


def seen(arm):
    trials = json.loads(Path("out.json").read_text())["trials"]
    return [trial["metrics"]["seen"] for trial in trials if trial["arm"] == arm]


def test_state_is_kept_through_a_group_or_the_suite_but_never_a_repeat(write_suite, run):
    toml = """
        arms.none.only = "g"
        arms.by_group.keep_state = "group"
        arms.whole.keep_state = "suite"
        tasks = {a.group = "g", b.group = "h"}
    """
    write_suite(toml, REMEMBERING)

    run("--iterations", 2, "--repeats", 2, "--jobs", 4)

    assert seen("none") == [0, 0] * 2
    assert seen("by_group") == [0, 0, 1, 1] * 2
    assert seen("whole") == [0, 1, 2, 3] * 2


def test_state_survives_a_resume_and_can_start_another_run(write_suite, run):
    write_suite("arms.m.keep_state = 'suite'\ntasks.a = {}", REMEMBERING)
    run()

    run("--resume", "--iterations", 3)

    assert seen("m") == [0, 1, 2]
    (last,) = Path("out.state").iterdir()
    warm = bench("run", ".", "--dry", "--state", last)
    assert warm["arms"][0]["figures"]["metric:seen"]["value"] == 3
    assert sorted(path.name for path in last.iterdir()) == ["a1", "a2", "a3"]


def test_the_budget_stops_an_agent_and_holds_for_a_resume(write_suite, run, upstream):
    write_suite(ONE_TASK, "ask('a'); ask('b'); ask('c'); time.sleep(60)")

    report = run("--max-cost", CALL_USD * 2.5, status=1)

    assert "unfinished: 0 of its 1 runs" in report["notes"][0]
    run("--max-cost", CALL_USD * 2.5, "--resume", status=1)
    assert len(upstream.received) == 3


def test_a_run_that_reaches_its_own_limit_has_failed(write_suite, run, upstream):
    write_suite(ONE_TASK, "ask('a'); ask('b'); ask('c')")

    report = run("--max-calls", 2, "--repeats", 2)

    assert (len(upstream.received), len(report["failures"]), report["errors"]) == (4, 2, [])
    assert "the agent was stopped: --max-calls" in str(report["failures"])


def test_a_budget_that_cannot_be_kept_stops_the_run(write_suite, run, upstream):
    upstream.respond = lambda _: (200, {}, {**chat_response("hello"), "usage": None})
    write_suite(ONE_TASK, "ask('a'); time.sleep(60)")

    assert run("--max-cost", 5, status=1)["arms"] == []


def test_resume_retries_an_outage_and_pays_only_for_what_is_new(write_suite, run, upstream):
    write_suite(ONE_TASK, "ask('first'); print(ask('second'))")
    upstream.queue(chat_response("hello"))
    upstream.queue({"error": {"message": "down"}}, 503)
    run(status=1)

    (arm,) = run("--resume")["arms"]

    assert [said(received) for received in upstream.received] == ["first", "second", "second"]
    assert (arm["passed"], arm["errors"], arm["model_calls"]) == (1, 0, 2)


def test_earlier_work_is_neither_overwritten_nor_mixed_in(write_suite, run):
    write_suite(ONE_TASK)
    run()

    with pytest.raises(ReplaykitError, match="Add --resume to continue it"):
        run()
    with pytest.raises(ReplaykitError, match="recorded with model unset, and now it is other"):
        run("--resume", "--model", "other")
    with pytest.raises(ReplaykitError, match="recorded with dry unset"):
        run("--resume", "--dry")
    with pytest.raises(ReplaykitError, match=r"agent\.py exists, and is not a results file"):
        bench("run", ".", "--dry", "--out", "agent.py")


def test_resuming_one_task_keeps_the_results_of_the_others(write_suite, run):
    write_suite("arms.a = {}\ntasks.x = {}\ntasks.y = {}")
    whole = run()

    run("--resume", "--task", "x")

    assert findings(bench("report", "out.json")) == findings(whole)


def test_the_stand_in_as_upstream_is_a_dry_run(write_suite):
    write_suite(ONE_TASK)

    assert bench("run", ".", "--upstream", "stand-in")["settings"]["upstream"] == "the stand-in"
    with pytest.raises(ReplaykitError, match="Leave out --upstream"):
        bench("run", ".", "--upstream", "stand-in", "--replay", ".")


def test_results_and_states_are_kept_when_their_transcripts_are_gone(write_suite, run):
    write_suite("arms.m.keep_state = 'suite'\ntasks.a = {}", REMEMBERING)
    run()
    shutil.rmtree("out")

    with pytest.raises(ReplaykitError, match=r"out\.json has earlier results"):
        run()
    Path("out.json").unlink()
    with pytest.raises(ReplaykitError, match="is the state of an earlier run"):
        run("--state", "out.state/a.m.r1", "--iterations", 2)

    assert [path.name for path in Path("out.state/a.m.r1").iterdir()] == ["a1"]


def test_a_replay_passes_over_a_transcript_that_was_cut_in_its_first_line(write_suite, run):
    write_suite(ONE_TASK)
    run()
    Path("out/t.a.r2.jsonl").write_bytes(Path("out/t.a.r1.jsonl").read_bytes()[:30])

    assert bench("run", ".", "--replay", "out")["arms"][0]["runs"] == 1


@pytest.mark.parametrize("name", ["", "openai="])
def test_an_upstreams_login_reaches_no_file_or_report(write_suite, upstream, tmp_path, name):
    write_suite(ONE_TASK)
    url = upstream.url.replace("//", "//me:hunter2@") + "/v1?key=hunter3"

    report = bench("run", ".", "--upstream", name + url, "--out", "out.json")

    assert report["settings"]["upstream"] == f"{name}{upstream.url}/v1?key=[REDACTED]"
    assert [path for path in tmp_path.rglob("*.json*") if b"hunter" in path.read_bytes()] == []


def test_a_long_complaint_is_not_cut_inside_a_key():
    stderr = "bad key 0123456789abcdefghijklmn " + "x" * 280

    assert CommandResult(1, "", stderr, 0).failure(1) == "exited with 1: … " + "x" * 280


def test_a_key_that_the_agent_prints_reaches_no_file(write_suite, run, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "0123456789abcdefghijklmn")
    write_suite(ONE_TASK, "sys.exit('bad key ' + os.environ['OPENAI_API_KEY'])")

    (error,) = run(status=1)["failures"]

    assert error["error"] == "the agent exited with 1: bad key [REDACTED]"
    assert "0123456789abcdef" not in Path("out/t.a.r1.jsonl").read_text()


def running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can follow a daemon")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_an_interrupted_run_leaves_no_process_and_resumes_without_paying_twice(
    write_suite, run, upstream, tmp_path, name
):
    write_suite(
        "arms.a = {}\ndefaults.check.contains = 'hello'\ntasks = {one = {}, two = {}}",
        """
        import subprocess
        ask(task["task"] + " begins")
        if task["task"] == "two" and (pids := os.environ.get("PIDS")):
            daemon = subprocess.Popen(["sleep", "60"], start_new_session=True)
            Path(pids + ".new").write_text(f"{os.getpid()} {daemon.pid}")
            os.rename(pids + ".new", pids)
            time.sleep(60)
        print(ask(task["task"] + " ends"))
        """,
    )
    pids, number = tmp_path / "pids", getattr(signal, name)
    command = [*REPLAYKIT, "bench", "run", ".", "--upstream", upstream.url, "--out", "out.json"]
    env = {**os.environ, "PIDS": str(pids), "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, env=env) as process:
        wait_until(pids.exists)
        process.send_signal(number)
    assert process.returncode == {"SIGINT": 130, "SIGKILL": -9}[name]
    wait_until(lambda: not any(running(int(pid)) for pid in pids.read_text().split()))

    (arm,) = run("--resume")["arms"]

    assert [said(r) for r in upstream.received] == [
        "one begins",
        "one ends",
        "two begins",
        "two ends",
    ]
    assert (arm["runs"], arm["passed"], arm["model_calls"]) == (2, 2, 4)


def wait_until(condition):
    deadline = time.monotonic() + 45
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_suite_in_the_docs_runs_as_written(tmp_path, monkeypatch):
    page = (ROOT / "docs" / "experiments.md").read_text(encoding="utf-8")
    suite, agent = (re.search(f"```{kind}\n(.*?)```", page, re.S)[1] for kind in ("toml", "python"))
    (tmp_path / "suite.toml").write_text(suite)
    (tmp_path / "agent.py").write_text(agent)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    report = bench("run", "suite.toml", "--dry", "--arm", "terse", "--repeats", 1)

    assert len(suite.splitlines()) < 25
    assert bench("verify", "suite.toml")["ok"]
    assert (report["arms"][0]["model_calls"], report["errors"]) == (1, [])


def test_the_projects_patterns_are_redacted_and_still_replay(write_suite, run):
    write_suite("arms.a = {}\ntasks.t.prompt = 'Find ACME-4711'")
    Path("pyproject.toml").write_text("[tool.replaykit]\nredact = 'ACME-\\d+'")

    run()

    assert "ACME-4711" not in Path("out/t.a.r1.jsonl").read_text()
    assert bench("run", ".", "--replay", "out", "--out", "again.json")["errors"] == []


def test_the_projects_limits_hold(write_suite, run, upstream):
    write_suite(ONE_TASK, "ask('one'), ask('two')")
    Path("pyproject.toml").write_text("[tool.replaykit]\nmax-calls = 1\nmax-cost = 5")

    settings = run()["settings"]

    assert (len(upstream.received), settings["max_cost"]) == (1, "5.0")
