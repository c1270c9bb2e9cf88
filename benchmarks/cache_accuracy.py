"""Counts how often an injected cause of a cache miss is named, with its place and culprit.

Usage, from the repository's root: python -m benchmarks.cache_accuracy [SEEDS]
"""

import sys

from tests.analysis.cache_provider import WIRES
from tests.analysis.cache_scenarios import Scenario, mixes

HEALTHY_PER_SEED = 10


def is_right(dialect, causes, seed):
    scenario = Scenario(dialect, causes, seed)
    found, blamed_in_vain = scenario.judged()
    right = found == scenario.expected and not blamed_in_vain
    if not right:
        print(f"wrong: {dialect}, {causes}, seed {seed}: found {list(found)}", file=sys.stderr)
    return right


def main(seeds):
    print("dialect | one cause right | two causes right | healthy runs without a finding")
    for dialect in WIRES:
        cases = [(causes, seed) for causes in mixes(dialect) for seed in range(seeds)]
        cases += [((), seed) for seed in range(seeds * HEALTHY_PER_SEED)]
        results = {1: [], 2: [], 0: []}
        for causes, seed in cases:
            results[len(causes)].append(is_right(dialect, causes, seed))
        print(dialect, *(f"{sum(row)} of {len(row)}" for row in results.values()), sep=" | ")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10)
