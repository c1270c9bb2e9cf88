"""Each prediction is held against an agent that really makes the change."""

import pytest
from msgspec.structs import replace
from pytest import approx

import replaykit
from replaykit.analysis.what_if.changes import WhatIf
from replaykit.analysis.what_if.requests import changed_bodies
from replaykit.transcript.writer import write_runs
from tests.analysis.cache_provider import WIRES, Ask
from tests.money.runs import TOOLS, asks, fresh, predicted, prose, trace
from tests.render.command import cli as in_process
from tests.support import chat_request, chat_response, cli, cli_json, make_run

each_dialect = pytest.mark.parametrize("dialect", WIRES)


def keep_two(text, age):
    return text if age < 2 else "[earlier result removed]"


def cut(text, age):
    return text[:2000] + "\n[result cut short]" if len(text) > 2100 else text


CHANGES = {
    "keep-results=2": {"result": keep_two},
    "cap-results=500": {"result": cut},
    "drop-unused-tools": {"tools": [TOOLS[0], TOOLS[2]]},
}


def bodies(recorded, *changes):
    return [body for _, body in changed_bodies(recorded, WhatIf.parse(changes), range(99))]


def sent(recorded):
    return [call.record.request.json for call in recorded.model_calls]


@each_dialect
@pytest.mark.parametrize("change", CHANGES)
def test_a_shorter_prompt_is_written_and_priced_as_the_changed_agent_sends_it(dialect, change):
    recorded, real = trace(dialect, asks()), trace(dialect, asks(**CHANGES[change]))

    assert bodies(recorded, change) == sent(real) != sent(recorded)
    got, wanted = predicted(recorded, change), real.tally.total
    assert got.usage.cache_read_tokens == approx(wanted.usage.cache_read_tokens, rel=0.05)
    assert fresh(got.usage) == approx(fresh(wanted.usage), rel=0.08)
    assert got.cost_usd == approx(wanted.cost_usd, rel=0.05)


@each_dialect
def test_a_stable_prefix_holds_the_first_clock_and_order(dialect):
    recorded = trace(dialect, asks(clock=True))
    first = next(asks(clock=True))[0]
    real = trace(dialect, asks(tools=first.tools))

    assert bodies(recorded, "stable-prefix") == sent(real)
    assert predicted(recorded, "stable-prefix").cost_usd == approx(
        real.tally.total.cost_usd, rel=0.03
    )
    assert real.tally.total.cost_usd < recorded.tally.total.cost_usd * 0.7


@pytest.mark.parametrize("dialect", ["anthropic", "bedrock_converse"])
def test_a_stable_prefix_adds_the_markers_that_are_missing(dialect):
    recorded, real = trace(dialect, asks(markers=False)), trace(dialect, asks())

    assert bodies(recorded, "stable-prefix") == sent(real)
    assert predicted(recorded, "stable-prefix").cost_usd == approx(
        real.tally.total.cost_usd, rel=0.03
    )


@pytest.mark.parametrize(
    "later", ["Never refund anyone.", "Refund Ann before Bob is not asked.", "Refund up to 900."]
)
def test_a_stable_prefix_keeps_what_another_conversation_was_really_told(later):
    said = [Ask(system, [("user", system)]) for system in ("Refund up to 100.", later)]
    recorded = trace("openai_chat", [(ask, ("assistant", "Yes.")) for ask in said])

    assert bodies(recorded, "stable-prefix") == sent(recorded)


def test_a_stable_prefix_sends_an_earlier_message_as_it_was_first_sent():
    def conversation(stamp):
        for step in range(3):
            turns = [("user", f"{stamp(step)} steps left. {prose(1500, 0)}")]
            for n in range(step):
                turns += [("assistant", f"Answer {'abc'[n]}"), ("user", f"Question {'abc'[n]}")]
            yield Ask("Help.", turns), ("assistant", f"Answer {'abc'[step]}")

    recorded = trace("openai_chat", conversation(lambda step: 9 - step))
    real = trace("openai_chat", conversation(lambda _: 9))

    assert bodies(recorded, "stable-prefix") == sent(real)
    assert predicted(recorded, "stable-prefix").cost_usd == approx(
        real.tally.total.cost_usd, rel=0.05
    )


@each_dialect
def test_a_change_that_does_not_apply_leaves_the_recorded_figures(dialect):
    recorded = trace(dialect, asks(tools=[TOOLS[0], TOOLS[2]]))
    changes = "stable-prefix", "drop-unused-tools", "keep-results=50", "cap-results=9000"

    assert bodies(recorded, *changes) == sent(recorded)
    assert predicted(recorded, *changes) == recorded.tally.total


def test_results_that_the_model_has_not_seen_are_never_old():
    last = bodies(trace("openai_chat", asks(3)), "keep-results=0")[-1]["messages"]

    assert [len(m["content"]) > 100 for m in last if m["role"] == "tool"] == [False, True]


def test_results_that_an_agent_sends_as_the_users_text_are_results_too():
    def conversation(result):
        for step in range(5):
            turns = [("user", "Mend the test.")]
            for n in range(step):
                output = result(f"<returncode>0</returncode>\n{prose(700, n)}", step - 1 - n)
                turns += [("assistant", f"```bash\ncat {n}\n```"), ("user", output)]
            yield Ask(prose(1500, 9), turns), ("assistant", f"```bash\ncat {step}\n```")

    recorded = trace("anthropic", conversation(lambda text, _: text))
    real = trace("anthropic", conversation(keep_two))

    assert bodies(recorded, "keep-results=2") == sent(real) != sent(recorded)
    cost = predicted(recorded, "keep-results=2").cost_usd
    assert cost == approx(real.tally.total.cost_usd, rel=0.05)


def test_an_hour_pays_only_where_there_are_pauses():
    paused, quick = (trace("anthropic", asks(), ms) for ms in (600_000, 2000))

    hour = predicted(paused, "ttl=1h")
    assert hour.usage.cache_read_tokens == quick.tally.total.usage.cache_read_tokens
    assert hour.usage.cache_write_1h_tokens == quick.tally.total.usage.cache_write_tokens
    assert quick.tally.total.cost_usd < hour.cost_usd < paused.tally.total.cost_usd
    assert predicted(quick, "ttl=1h").cost_usd == approx(hour.cost_usd)
    assert bodies(paused, "ttl=1h")[0]["system"][0]["cache_control"]["ttl"] == "1h"
    assert predicted(trace("anthropic", asks(), 4_000_000), "ttl=1h").usage.cache_read_tokens == 0


def test_a_log_without_requests_is_priced_from_its_messages():
    recorded, real = trace("anthropic", asks()), trace("anthropic", asks(result=keep_two))
    calls = [
        replace(call.record, request=None, new_messages=call.new_messages)
        for call in recorded.model_calls
    ]

    [row] = replaykit.estimate(
        replace(recorded.run, calls=calls), what_if="keep-results=2"
    ).estimates

    assert row.cost_usd == approx(real.tally.total.cost_usd, rel=0.05)


def test_the_command_says_when_trimming_costs_more(tmp_path):
    write_runs(path := tmp_path / "run.jsonl", [trace("anthropic", asks()).run])

    text = " ".join(cli("estimate", path, "--what-if", "Keep_Results=4").stdout.split())
    [row] = cli_json("estimate", path, "--what-if", "keep-results=4")["estimates"]

    assert "more: the cache hits that it loses" in text and "might have acted" in text
    assert row["model"] == WIRES["anthropic"].models[0]
    assert row["effect"]["saving_usd"] == approx(row["effect"]["unchanged_usd"] - row["cost_usd"])
    assert row["effect"]["saving_usd"] < 0


def test_another_model_starts_from_its_own_unchanged_estimate():
    run = trace("openai_chat", asks(clock=True)).run

    [plain] = replaykit.estimate(run, "claude-sonnet-4-6").estimates
    [row] = replaykit.estimate(run, "claude-sonnet-4-6", what_if="stable-prefix").estimates

    assert row.effect.unchanged_usd == approx(plain.cost_usd)
    assert row.cost_usd == approx(plain.best_cache_usd, rel=0.03)


def test_a_tool_that_another_run_calls_is_not_dropped():
    runs = [trace("openai_chat", asks(steps)).run for steps in (1, 3)]

    [row] = replaykit.estimate(iter(runs), what_if="drop-unused-tools").estimates

    assert "Tools left out: erase." in row.assumptions
    real = [trace("openai_chat", asks(steps, **CHANGES["drop-unused-tools"])) for steps in (1, 3)]
    tokens = sum(each.tally.total.usage.input_tokens for each in real)
    assert row.effect.usage.input_tokens == approx(tokens, rel=0.04)


@pytest.mark.parametrize(
    "text", ["keep-results", "cap-results=0", "ttl=5m", "stable", "keep-results=-1"]
)
def test_an_unknown_change_is_refused_with_the_known_ones(text):
    with pytest.raises(replaykit.ReplaykitError, match="takes stable-prefix, drop-unused-tools"):
        WhatIf.parse([text])


@pytest.mark.parametrize("models", [[], ["claude-sonnet-4-6"]])
def test_a_run_without_calls_does_not_lower_the_month(models):
    run = trace("anthropic", asks(3)).run
    runs = [run, replace(run, calls=[])]

    (row,) = replaykit.estimate(runs, models, what_if="cap-results=500", per_day=1).estimates

    assert row.monthly.cost_usd == approx(30 * row.cost_usd)


def test_writes_for_twelve_hours_follow_the_size_of_the_changed_prompt():
    run = trace("anthropic", asks()).run
    for call in run.calls:
        call.model = call.response_model = "gpt-6.2-sol"
        call.usage = replace(call.usage, cache_write_12h_tokens=call.usage.cache_write_tokens)

    effect = replaykit.estimate(run, what_if="keep-results=2").effect

    assert effect.usage.cache_write_tokens != effect.unchanged_usage.cache_write_tokens
    assert effect.usage.cache_write_12h_tokens == effect.usage.cache_write_tokens


@pytest.mark.parametrize(
    ("flags", "line"),
    [
        ("--what-if ttl=1h", "The cost stays the same. (no price for code_executions)"),
        (
            "--what-if ttl=1h --model gpt-4.1",
            "The cost stays the same. (no price for code_executions)",
        ),
        ("--model gpt-4.1", "these calls cost $0.00100 (no price for code_executions)."),
    ],
)
def test_a_fee_without_a_price_is_named_beside_the_costs(tmp_path, flags, line):
    answer = chat_response("Done.", prompt=400, output=0, cached=0, model="gpt-4o")
    run = make_run([(chat_request("Plot it.") | {"model": "gpt-4o"}, answer)])
    run.calls[0].billed_items = {"code_executions": 1}
    write_runs(tmp_path / "run.jsonl", [run])

    assert line in in_process("estimate", tmp_path, *flags.split()).stdout
