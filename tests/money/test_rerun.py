import json
import signal
import subprocess
import threading

import pytest
from pytest import approx

import replaykit
from replaykit.analysis.what_if.changes import WhatIf
from replaykit.analysis.what_if.prediction import Predictor
from replaykit.load.rerun.upstreams import destination
from replaykit.pricing.prices import Prices
from replaykit.trace.builder import build_trace
from replaykit.transcript.records import Usage
from replaykit.transcript.writer import write_runs
from tests.money.runs import asks, trace
from tests.support import REPLAYKIT, chat_response, cli

KEY = "sk-proj-" + "k3Y" * 16


@pytest.fixture
def recording(tmp_path):
    write_runs(tmp_path / "run.jsonl", [trace("openai_chat", asks(4, clock=True)).run])
    return tmp_path / "run.jsonl"


def step_of(received):
    return (len(json.loads(received.body)["messages"]) - 2) // 2


def answer(received):
    """As recorded, but with other arguments at the second call and another tool at the third."""
    name, arguments = [("read", {}), ("search", {"id": 1}), ("erase", {}), ("search", {})][
        step_of(received)
    ]
    tools = [("new", name, arguments)]
    return 200, {}, chat_response(tools=tools, prompt=4000, cached=0, model="gpt-4o")


@pytest.fixture
def rerun(recording, upstream):
    upstream.respond = answer

    def run(*flags):
        out = recording.with_name("new.jsonl")
        arguments = recording, "--out", out, "--upstream", upstream.url, "--json", *flags
        result = cli("rerun", *arguments, env={"OPENAI_API_KEY": KEY})
        result.report = json.loads(result.stdout or "null")
        return result

    return run


def test_it_sends_the_changed_requests_and_compares_the_decisions(rerun, upstream, recording):
    upstream.queue({"error": {"message": "slow down"}}, 429, {"retry-after-ms": "10"})

    result = rerun("--what-if", "stable-prefix", "--model", "gpt-4.1")

    assert result.returncode == 0 and "Expected cost: ~$0.0" in result.stderr
    bodies = [json.loads(each.body) for each in upstream.received]
    assert list(map(step_of, upstream.received)) == [0, 0, 1, 2, 3]
    assert (
        len({json.dumps([body["model"], body["tools"], body["messages"][0]]) for body in bodies})
        == 1
    )
    assert bodies[0]["model"] == "gpt-4.1" and upstream.received[0].path == "/v1/chat/completions"
    assert upstream.received[0].headers["authorization"] == f"Bearer {KEY}"
    report, new = result.report, recording.with_name("new.jsonl")
    assert (report["calls"], report["same_tool"], report["same_arguments"]) == (4, 0.75, 0.5)
    assert report["same_tool_interval"] == approx([0.3006, 0.9544], abs=1e-4)  # Wilson's
    assert [(each["call"], each["changed"]) for each in report["changed"]] == [
        (2, "arguments"),
        (3, "tool"),
    ]
    assert report["cost_usd"] == approx(4 * (4000 * 2.5 + 10 * 10) / 1e6)
    assert report["estimated_cost_usd"] < report["recorded_cost_usd"] / 2
    assert KEY not in new.read_text() + result.stderr
    assert [call.decision_changed for call in replaykit.read(new)[0].calls] == [0, 1, 1, 0]
    assert cli("validate", new).returncode == 0
    assert [step.call_a for step in replaykit.diff(recording, new).steps] == [2, 3, 1, 4]
    shown = cli("diff", recording, new).stdout
    assert "changed in 2 of 4 calls" in shown
    assert shown.index("Changed steps") < shown.index("Prompt changes")


def test_a_cap_stops_it_and_resuming_pays_for_nothing_twice(rerun, upstream):
    stopped, again = rerun("--max-cost", "0.015"), rerun("--max-cost", "0.015")
    other = rerun("--what-if", "ttl=1h")
    resumed = rerun()

    assert (stopped.returncode, stopped.report["calls"], again.report["calls"]) == (1, 2, 2)
    assert "--max-cost was reached" in stopped.stderr
    assert other.returncode == 2 and "something other than this rerun" in other.stderr
    assert (resumed.returncode, resumed.report["calls"]) == (0, 4)
    assert list(map(step_of, upstream.received)) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("how", "then", "sent"),
    [
        (signal.SIGKILL, None, [0, 1, 2, 2, 3]),
        (signal.SIGINT, "again", [0, 1, 2, 2, 3]),
        (signal.SIGTERM, "answer", [0, 1, 2, 3]),
    ],
)
def test_it_resumes_after_it_was_ended(rerun, upstream, recording, how, then, sent):
    waiting, ended = threading.Event(), threading.Event()

    def hang_at_the_third(received):
        if step_of(received) == 2 and not waiting.is_set():
            waiting.set()
            ended.wait(60)
        return answer(received)

    upstream.respond = hang_at_the_third
    flags = "--out", recording.with_name("new.jsonl"), "--upstream", upstream.url
    with subprocess.Popen(
        [*REPLAYKIT, "rerun", recording, *flags], stderr=subprocess.PIPE
    ) as first:
        assert waiting.wait(60)
        first.send_signal(how)
        if then:
            assert any(b"call under way" in line for line in first.stderr)
            ended.set() if then == "answer" else first.send_signal(how)
        assert b"Traceback" not in first.communicate()[1]
    ended.set()

    assert rerun().report["calls"] == 4
    assert list(map(step_of, upstream.received)) == sent


def test_a_web_page_is_no_answer(rerun, upstream):
    upstream.respond = lambda _: (200, {"content-type": "text/html"}, b"<html>")

    result = rerun()

    assert (result.returncode, result.report["calls"], len(upstream.received)) == (1, 0, 3)
    assert "no model's answer" in result.stderr


def test_no_cache_is_expected_of_a_host_that_never_stated_one(recording):
    [run] = replaykit.read(recording)
    for call in run.calls:
        call.usage = Usage(call.usage.input_tokens, output_tokens=5)
    recorded = build_trace(run, Prices())

    expected = Predictor(recorded, sent=range(9)).calls(WhatIf(stable_prefix=True))

    assert [call.cost_usd for call in expected] == [call.cost_usd for call in recorded.calls]


def test_a_sample_grows_and_a_refused_call_is_no_decision(rerun, upstream, recording):
    assert rerun("--dry-run").returncode == 0 and not recording.with_name("new.jsonl").exists()
    assert rerun("--sample", "2").report["calls"] == 2
    partial = replaykit.diff(recording, recording.with_name("new.jsonl"))
    assert partial.gaps == ["B answers only 2 of A's 4 model calls"] and not partial.same_behaviour
    upstream.queue({"error": {"message": "too long"}}, 400)

    result = rerun()

    assert (result.returncode, result.report["calls"], len(upstream.received)) == (1, 3, 4)
    assert list(result.report["failures"].values()) == ["HTTP 400: too long"]


def test_a_wrong_key_stops_it_at_once(rerun, upstream):
    upstream.respond = lambda _: (401, {}, {"error": {"message": f"bad key {KEY}"}})

    result = rerun()

    assert (result.returncode, len(upstream.received)) == (1, 1)
    assert result.report["same_tool"] is None and result.report["cost_usd"] is None
    assert "--key-env" in result.stderr and KEY not in result.stdout + result.stderr


def choose(dialect, upstream=None, model=None, url=None, variable=None, **environment):
    call = trace(dialect, asks(1)).run.calls[0]
    if url:
        call.request.url = url
        call = replaykit.dialects.summarize(call)
    return destination(call, upstream, model, variable, Prices(), environment)


@pytest.mark.parametrize(
    ("dialect", "given", "message"),
    [
        ("openai_chat", {"model": "claude-sonnet-4-6"}, "--upstream https://api.anthropic.com/v1"),
        ("openai_chat", {"model": "gemini-2.5-flash"}, "/v1beta/openai"),
        ("anthropic", {"upstream": "https://api.deepseek.com"}, "api.deepseek.com/anthropic"),
        ("anthropic", {"model": "gpt-4o"}, "openai has no endpoint for it"),
        ("gemini", {"upstream": "https://api.anthropic.com"}, "anthropic has no endpoint"),
        ("anthropic", {}, "Set ANTHROPIC_API_KEY"),
        ("anthropic", {"upstream": "localhost"}, "not a valid URL"),
    ],
)
def test_a_provider_that_cannot_take_the_requests_is_refused_before_any_is_sent(
    dialect, given, message
):
    with pytest.raises(replaykit.ReplaykitError, match=message):
        choose(dialect, **given)


@pytest.mark.parametrize(
    "given",
    [
        {"url": "https://stranger.invalid/v1/chat/completions"},
        {"url": "http://api.openai.com/v1/chat/completions"},
        {"url": "https://stranger.openai.azure.com/openai/v1/chat/completions"},
        {"upstream": "https://gateway.invalid/v1"},
    ],
)
def test_a_key_goes_to_no_other_host_unless_it_is_named(given):
    keys = {"OPENAI_API_KEY": "a", "AZURE_OPENAI_API_KEY": "b", "OWN": "c"}

    assert choose("openai_chat", **given, **keys).key_headers == {}
    assert "c" in str(choose("openai_chat", **given, variable="OWN", **keys).key_headers.values())


def test_each_provider_gets_its_own_key_in_its_own_header():
    keys = {"ANTHROPIC_API_KEY": "a", "GEMINI_API_KEY": "g", "OPENAI_API_KEY": "o"}
    compatible = "https://api.anthropic.com/v1"

    assert choose("anthropic", **keys).key_headers == {"x-api-key": "a"}
    assert choose("gemini", **keys).key_headers == {"x-goog-api-key": "g"}
    assert choose("openai_chat", compatible, **keys).key_headers == {"authorization": "Bearer a"}
    own = choose("openai_chat", OPENAI_BASE_URL="https://gateway.invalid/v1", **keys)
    assert own == ("https://gateway.invalid/v1", {"authorization": "Bearer o"})


@pytest.mark.parametrize(
    ("dialect", "path"),
    [
        ("gemini", "/v1beta/models/other:generateContent"),
        ("bedrock_converse", "/model/other/converse"),
        ("anthropic", "/v1/messages"),
    ],
)
def test_the_model_is_changed_wherever_the_api_names_it(tmp_path, upstream, dialect, path):
    write_runs(tmp_path / "run.jsonl", [trace(dialect, asks(1)).run])

    flags = "--out", "new.jsonl", "--model", "other", "--upstream", upstream.url
    cli("rerun", "run.jsonl", *flags, cwd=tmp_path)

    assert [each.path for each in upstream.received] == [path]


@pytest.mark.parametrize(
    ("host", "gets_it"),
    [
        ("bedrock-runtime.us-gov-west-1.amazonaws.com", True),
        ("bedrock-mantle.us-east-1.api.aws", True),
        ("bedrock-runtime.s3.amazonaws.com", False),
        ("bedrock-1.us-east-1.elb.amazonaws.com", False),
    ],
)
def test_bedrocks_key_goes_to_no_customers_host_at_amazon(host, gets_it):
    url = f"https://{host}/model/m/converse"

    target = choose("bedrock_converse", url=url, AWS_BEARER_TOKEN_BEDROCK="k")

    assert bool(target.key_headers) == gets_it
