"""Runs priced on other models. Sonnet 4.6 costs $3 in, $15 out, $0.30 to read, $3.75 to write."""

import pytest
from msgspec.structs import replace
from pytest import approx

import replaykit
from replaykit.errors import ReplaykitError
from tests.analysis.chats import clocked_chat, stable_chat
from tests.support import ROOT, cli

SONNET = "claude-sonnet-4-6"
INPUT, OUTPUT_USD = 2048 + 2176 + 2304, 30 * 15e-6
STABLE_USD = (2048 + 2176) * 0.3e-6 + 2304 * 3.75e-6 + OUTPUT_USD
ALL_WRITTEN_USD = INPUT * 3.75e-6 + OUTPUT_USD


def on(model, runs, **options):
    [estimate] = replaykit.estimate(runs, model, **options).estimates
    return estimate


def test_a_stable_prefix_is_written_once_and_then_read():
    estimate = on(SONNET, stable_chat())

    assert estimate.no_cache_usd == approx(INPUT * 3e-6 + OUTPUT_USD)
    assert (estimate.cost_usd, estimate.best_cache_usd) == approx((STABLE_USD, STABLE_USD))


def test_a_changing_prefix_pays_the_write_premium_for_nothing():
    estimate = on(SONNET, clocked_chat())

    assert (estimate.cost_usd, estimate.best_cache_usd) == approx((ALL_WRITTEN_USD, STABLE_USD))


def test_pauses_outlast_the_cache_and_the_best_case_buys_the_hour():
    run = stable_chat()
    for call in run.calls:
        call.start_ms = call.seq * 600_000

    estimate = on(SONNET, run)

    assert estimate.cost_usd == approx(ALL_WRITTEN_USD)
    assert estimate.best_cache_usd == approx((2048 + 2176) * 0.3e-6 + 2304 * 6e-6 + OUTPUT_USD)


def test_each_model_has_its_own_minimum_and_blocks():
    run = stable_chat()
    run.calls[0].usage = replace(run.calls[0].usage, input_tokens=2100)

    haiku, gpt = replaykit.estimate(run, ["claude-haiku-4-5", "gpt-4o"]).estimates

    assert (haiku.cache_hit, haiku.cost_usd) == (0, haiku.no_cache_usd)
    assert (haiku.below_minimum, gpt.below_minimum) == (True, False)
    assert gpt.cache_hit == approx((2048 + 2176) / (INPUT + 52))


def test_a_month_is_thirty_days_of_the_mean_run():
    estimate = on(SONNET, [stable_chat(), clocked_chat()], per_day=100)

    assert estimate.monthly.cost_usd == approx((STABLE_USD + ALL_WRITTEN_USD) / 2 * 3000)


def test_without_prompts_the_recorded_share_is_kept_and_the_best_case_is_unknown():
    run = stable_chat()
    for call in run.calls:
        call.request = None

    estimate = on(SONNET, run)

    assert (estimate.cost_usd, estimate.best_cache_usd) == (approx(STABLE_USD), None)
    stated = " ".join(estimate.assumptions)
    assert all(words in stated for words in ("respond differently", "Tokenizers", "not kept (3)"))


def test_a_misspelt_model_is_refused_with_the_nearest():
    with pytest.raises(ReplaykitError, match=f"(?s)Did you mean {SONNET}.*--prices FILE"):
        on("claude-sonet-4-6", stable_chat())


def test_the_command_shows_several_models_in_one_table():
    models = ["--model", SONNET, "--model", "deepseek-chat"]

    result = cli("estimate", ROOT / "transcripts/agents/openai-*", *models, "--per-day", 500)

    assert result.returncode == 0, result.stderr
    assert all(
        words in result.stdout
        for words in ("Best cache", "below its minimum", "500 runs a day", *models[1::2])
    )


@pytest.mark.parametrize(
    ("arm", "flat", "with_cache"),
    [("baseline", 0.031198, 0.029952), ("reasonix", 0.039998, 0.019302)],
)
def test_counting_the_cache_reverses_the_published_ranking(shared_data, arm, flat, with_cache):
    estimate = on(SONNET, shared_data / f"reasonix/*.{arm}.*", run="last")

    per_task = estimate.no_cache_usd / 24, estimate.cost_usd / 24
    assert per_task == approx((flat, with_cache), abs=5e-7)


def test_calls_of_several_models_share_the_cache_of_the_one_they_move_to():
    run = stable_chat()
    run.calls[1].model = "gpt-4o-mini"

    assert on(SONNET, run).cost_usd == approx(STABLE_USD)
    assert on(SONNET, run, what_if="ttl=1h").effect.unchanged_usd == approx(STABLE_USD)
