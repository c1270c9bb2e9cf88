"""An agent whose history fills with tool results, run against an independent provider cache."""

import random

from replaykit.analysis.what_if.changes import WhatIf
from replaykit.analysis.what_if.prediction import Predictor
from replaykit.pricing.prices import Prices
from replaykit.trace.builder import build_trace
from replaykit.trace.costs import add_up_calls
from tests.analysis.cache_provider import Ask, Provider

WORDS = ["parcel", "order", "refund", "the", "of", "warehouse", "carrier", "is", "late", "a"]
TOOLS = [(name, f"Does {name}. " * 60, ["id"]) for name in ("search", "erase", "read")]


def prose(words, seed):
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def asks(steps=8, *, clock=False, tools=TOOLS, result=lambda text, age: text, markers=True):
    """Yield each request with its reply. `result` gets a result and how many came after it."""
    for step in range(steps):
        turns = [("user", "Find my parcel.")]
        for n in range(step):
            text = result(prose(900 if n == 1 else 300, n), step - 1 - n)
            turns += [("call", f"c{n}", "search" if n % 2 else "read"), ("result", f"c{n}", text)]
        system = f"It is 09:{10 + step * clock}. {prose(2600, 'system')}"
        order = random.Random(step).sample(tools, len(tools)) if clock else tools
        reply = ("call", f"c{step}", "search" if step % 2 else "read")
        yield Ask(system, turns, order, markers=markers), reply


def trace(dialect, sent, pause_ms=2000):
    provider = Provider(dialect)
    for ask, reply in sent:
        provider.send(ask, reply, pause_ms)
    return build_trace(provider.run, Prices())


def predicted(recorded, *changes, model=None):
    return add_up_calls(Predictor(recorded, model).calls(WhatIf.parse(changes)))


def fresh(usage):
    return usage.input_tokens - usage.cache_read_tokens
