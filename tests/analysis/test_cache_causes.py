"""Causes injected into healthy runs. benchmarks/cache_accuracy.py runs many more seeds."""

from itertools import cycle

import pytest

from tests.analysis.cache_provider import WIRES
from tests.analysis.cache_scenarios import Scenario, mixes

ALONE = [(dialect, mix) for dialect in WIRES for mix in mixes(dialect) if len(mix) == 1]
PAIRS = [
    (dialect if pair in mixes(dialect) else "anthropic", pair)
    for dialect, pair in zip(cycle(WIRES), mixes("anthropic"))
    if len(pair) == 2
]


@pytest.mark.parametrize(
    ("dialect", "causes"), ALONE + PAIRS, ids=lambda v: v if isinstance(v, str) else "+".join(v)
)
def test_an_injected_cause_is_named_with_its_place_and_culprit(dialect, causes):
    scenario = Scenario(dialect, causes, seed=0)

    assert scenario.judged() == (scenario.expected, [])


@pytest.mark.parametrize("dialect", WIRES)
def test_sub_agents_side_calls_retries_and_moving_markers_are_no_finding(dialect):
    for seed in range(3):
        assert Scenario(dialect, (), seed).judged() == ({}, [])
