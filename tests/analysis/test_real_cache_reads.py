"""Cache reads that the providers' rules predict, against those that real providers reported."""

from collections import defaultdict
from statistics import median

from replaykit.analysis.cache import cache_rules_for
from replaykit.analysis.cache.simulation import Simulator
from replaykit.pricing.prices import Prices
from replaykit.trace.builder import build_trace
from tests.analysis.corpus import PRICED_AT, wire_runs


def predictions(run, prices):
    simulators = {}
    for step in build_trace(run).model_calls:
        call = step.record
        if call.usage and call.usage.input_tokens:
            rules = cache_rules_for(run, call, prices.price_for(call, PRICED_AT))
            simulator = simulators.setdefault((call.provider, call.model), Simulator(rules))
            outcome = simulator.send(step, call.usage, add_markers=False)
            if step.request and step.parent and call.usage.cache_read_tokens is not None:
                yield call, outcome.as_sent.cache_read_tokens


def test_predicted_reads_are_near_the_reported_ones(shared_data):
    """`pytest -s` prints the figures in docs/accuracy.md."""
    prices, errors, false_hits = Prices(), defaultdict(list), defaultdict(list)
    for run in wire_runs(shared_data):
        for call, predicted in predictions(run, prices):
            if reported := call.usage.cache_read_tokens:
                errors[call.provider].append(abs(predicted - reported) / reported)
            else:
                false_hits[call.provider].append(predicted > 0)
    for table in (errors, false_hits):
        table["all"] = [value for values in table.values() for value in values]

    for provider in sorted({*errors, *false_hits}):
        hits, zeros = errors[provider], false_hits[provider]
        error = f"{median(hits):.1%}" if hits else "–"
        print(provider, len(hits), error, f"{zeros.count(False)} of {len(zeros)}", sep=" | ")
    assert all(median(errors[name]) < 0.05 for name in ("all", "anthropic", "aws", "deepseek"))
    assert sum(false_hits["all"]) < 0.05 * len(false_hits["all"])
