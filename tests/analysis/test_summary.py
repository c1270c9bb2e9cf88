"""The tokens and dollars of a run."""

from statistics import mean

import pytest
from pytest import approx

import replaykit
from replaykit import dialects
from replaykit.analysis.summary import add_up
from replaykit.render.markdown import to_markdown
from replaykit.render.summary import analysis_blocks
from replaykit.transcript.bodies import store_response
from tests.analysis.chats import stable_chat, summary
from tests.support import chat_request, chat_response, make_run, sse


def report(run):
    return to_markdown(analysis_blocks(add_up([run])))


def streamed(request, url, *events):
    run = make_run([(request, {})], url)
    body = b"".join(sse(*events))
    run.calls[0].response = store_response({"content-type": "text/event-stream"}, body)
    run.calls[0] = dialects.summarize(run.calls[0])
    return run


def test_cache_reads_cost_the_same_streamed_or_not():
    url, request = "https://api.anthropic.com/v1/messages", {"model": "claude-sonnet-4-6"}
    usage = {"input_tokens": 4, "cache_read_input_tokens": 2455, "output_tokens": 10}
    whole = make_run([(request, {"type": "message", "content": [], "usage": usage})], url)
    start = {"type": "message_start", "message": {"usage": usage | {"output_tokens": 1}}}
    delta = {"type": "message_delta", "usage": {"output_tokens": 10}}

    costs = [summary(run).cost_usd for run in (whole, streamed(request, url, start, delta))]

    assert costs == approx([(4 * 3 + 2455 * 0.3 + 10 * 15) / 1e6] * 2)


def test_cumulative_stream_counts_are_not_added_up():
    url = "https://generativelanguage.googleapis.com/v1beta/models/m:streamGenerateContent"
    chunks = [{"usageMetadata": {"candidatesTokenCount": count}} for count in (5, 12, 20)]

    assert summary(streamed({"contents": []}, url, *chunks)).usage.output_tokens == 20


def test_a_total_that_leaves_calls_out_says_so():
    models = ("gpt-4o", "house-model")
    run = summary(make_run((chat_request(m, model=m), chat_response(m, model=m)) for m in models))

    assert (run.cost_usd, run.unpriced_calls) == (approx((100 * 2.5 + 10 * 10) / 1e6), 1)
    assert "leaves out 1 call: no price for house-model. Add one with --prices" in report(run)


def test_a_run_without_any_price_costs_unknown_and_not_zero():
    run = summary(stable_chat(model="house-model"))

    assert run.cost_usd is None
    assert "unknown" in report(run)


def test_the_charge_that_a_provider_states_beats_the_table():
    response = chat_response("hi")
    response["usage"]["cost"] = 0.5
    run = make_run(
        [(chat_request("hi"), response)], "https://openrouter.ai/api/v1/chat/completions"
    )

    assert summary(run).cost_usd == 0.5


def without_usage(content):
    response = chat_response("hello world")
    del response["usage"]
    return summary(make_run([(chat_request(content), response)]))


def test_missing_usage_is_counted_and_marked_as_estimated():
    run = without_usage("hello world")

    assert (run.usage.input_tokens, run.usage.output_tokens, run.usage.estimated) == (9, 2, True)
    assert (run.cache_hit, run.cache_misses) == (None, [])
    assert "estimated where the provider gave no count" in report(run)


def test_an_image_is_not_counted_as_prose():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 50_000}}

    assert without_usage([image]).usage.input_tokens == 765 + 7


@pytest.mark.parametrize(
    ("arm", "counts", "hit", "cost"),
    [
        ("baseline", (24, 171, 183_877, 48_640, 13_141), 0.328, 0.023813061),
        ("reasonix", (24, 166, 209_741, 189_568, 22_049), 0.902, 0.014241573),
    ],
)
def test_analyze_gives_the_published_reasonix_report(shared_data, arm, counts, hit, cost):
    analysis = replaykit.analyze(shared_data / f"reasonix/*.{arm}.*", run="last")

    total, usage = analysis.total, analysis.total.usage
    tokens = usage.input_tokens, usage.cache_read_tokens, usage.output_tokens
    assert (total.runs, total.model_calls, *tokens) == counts
    assert total.cache_hit == approx(counts[3] / counts[2])
    assert mean(run.cache_hit for run in analysis.runs) == approx(hit, abs=5e-4)
    assert total.cost_usd == approx(cost, abs=1e-9)


def test_analyze_counts_every_reasonix_run_once(shared_data):
    assert replaykit.analyze(shared_data / "reasonix").total.runs == 98


def test_runs_of_one_file_are_named_by_the_labels_that_differ():
    exchange = chat_request("hi"), chat_response("hello", model="house-model")
    runs = [summary(make_run([exchange], arm="a", task=task)) for task in "wxyz"]

    overview = to_markdown(analysis_blocks(add_up(runs)))

    assert "task=z" in overview
    assert "arm=" not in overview
