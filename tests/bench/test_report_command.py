import csv
import json
import shutil
from pathlib import Path

import pytest
from pytest import approx

from replaykit.errors import ReplaykitError
from replaykit.transcript.writer import write_runs
from tests.bench.command import bench
from tests.render.command import cli as in_process
from tests.support import chat_response, cli, make_run

SONNET = "claude-sonnet-4-6"


def labelled_run(passed, **labels):
    request = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "hi"}]}
    run = make_run([(request, chat_response("hello", prompt=1000, output=100))], **labels)
    run.end.passed = passed
    return run


def test_any_labelled_transcripts_make_a_report_in_every_format(tmp_path):
    runs = [
        labelled_run(passed, task=task, arm=arm)
        for task, arm, passed in [("a", "old", False), ("a", "old", True), ("a", "new", True)]
    ]
    write_runs(tmp_path / "runs.jsonl", runs)

    result = cli(
        *("bench", "report", "runs.jsonl", "--json", "--md", "r.md", "--csv", "r.csv"),
        *("--html", "r.html", "--model", SONNET),
        cwd=tmp_path,
    )

    old, new = json.loads(result.stdout)["arms"]
    assert (old["pass_hat_k"], new["pass_hat_k"]) == ([0.5, 0], [1])
    assert old["figures"][f"uncached_estimate:{SONNET}"]["value"] == approx(0.003 + 0.0015)
    assert "| Pass rate | 50.0% | 100.0% |" in (tmp_path / "r.md").read_text(encoding="utf-8")
    assert "Pass rate" in (tmp_path / "r.html").read_text(encoding="utf-8")
    rows = csv.DictReader((tmp_path / "r.csv").read_text().splitlines())
    assert [(row["arm"], row["runs"], row["passed"]) for row in rows] == [
        ("old", "2", "1"),
        ("new", "1", "1"),
    ]


def test_only_the_last_attempt_at_a_numbered_repeat_counts(tmp_path):
    attempts = [labelled_run(passed, task="a", repeat="1") for passed in (False, True)]
    write_runs(tmp_path / "runs.jsonl", attempts)

    (arm,) = bench("report", tmp_path)["arms"]

    assert (arm["runs"], arm["pass_rate"]) == (1, 1)


def test_a_results_file_stands_alone_but_estimates_need_its_transcripts(write_suite):
    write_suite("arms.a = {}\ntasks.t.prompt = 'hi'")
    report = bench("run", ".", "--dry", "--out", "first/out.json")
    Path("first").rename("moved")

    estimated = bench("report", "moved/out.json", "--model", SONNET)
    shutil.rmtree("moved/out")

    assert f"estimate:{SONNET}" in estimated["arms"][0]["figures"]
    assert bench("report", "moved/out.json") == report
    with pytest.raises(ReplaykitError, match="need the transcripts"):
        bench("report", "moved/out.json", "--model", SONNET)


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"format": 2}, "Upgrade it"), ({"trials": [{"task": 1}]}, r"trials\[0\]\.task")],
)
def test_a_results_file_that_cannot_be_used_says_why(tmp_path, fields, message):
    (tmp_path / "r.json").write_text(json.dumps({"type": "replaykit-results", **fields}))

    with pytest.raises(ReplaykitError, match=message):
        bench("report", tmp_path / "r.json")


def test_reasonix_published_figures(shared_data):
    arms = bench("report", shared_data / "reasonix", "--model", SONNET)["arms"]

    def both(read):
        return [read(arm) for arm in arms]

    def figure(key):
        return both(lambda arm: arm["figures"][key]["value"])

    assert both(lambda arm: (arm["arm"], arm["runs"], arm["model_calls"])) == [
        ("baseline", 24, 171),
        ("reasonix", 24, 166),
    ]
    assert both(
        lambda arm: [arm["usage"][f"{k}_tokens"] for k in ("input", "cache_read", "output")]
    ) == [
        [183_877, 48_640, 13_141],
        [209_741, 189_568, 22_049],
    ]
    assert figure("cache_hit") == approx([0.328, 0.902], abs=5e-4)
    assert figure("cache_hit_pooled")[0] == approx(0.265, abs=5e-4)
    assert both(lambda arm: arm["cost_usd"]) == approx([0.023813061, 0.014241573])
    assert figure("cost_usd") == approx([0.000992, 0.000593], abs=5e-7)
    assert figure(f"uncached_estimate:{SONNET}") == approx([0.031198, 0.039998], abs=1e-6)
    assert figure(f"estimate:{SONNET}") == approx([0.029952, 0.019302], abs=1e-6)


def test_tau_bench_published_figures(shared_data):
    (arm,) = bench("report", shared_data / "tau-bench")["arms"]

    assert (arm["runs"], arm["model_calls"]) == (100, 1163)
    assert arm["pass_hat_k"] == approx([0.49, 0.3867, 0.34, 0.32], abs=5e-5)


def test_the_prices_that_an_experiment_ran_with_are_not_dropped(write_suite, run):
    write_suite("arms.a = {}\ntasks.t.prompt = 'hi'")
    Path("p.toml").write_text("[models.gpt-4o-mini]\ninput = 1e6\noutput = 0")
    run("--prices", "p.toml")

    (arm,) = bench("report", "out.json", "--model", SONNET)["arms"]
    in_process("view", "out.json", "--out", "table.html")
    in_process("view", "out.json", "--out", "own.html", "--prices", "p.toml")

    assert arm["cost_usd"] == approx(100)
    assert "use other prices" in Path("table.html").read_text("utf-8")
    assert "use other prices" not in Path("own.html").read_text("utf-8")
