"""Predicts each call's usage and cost with the changes made, on the recorded model or another."""

from collections.abc import Iterable
from functools import cache

from msgspec.structs import replace

from replaykit.analysis.cache.simulation import simulate
from replaykit.analysis.context.paid_rates import charged_rates
from replaykit.analysis.context.prompts import Prompts
from replaykit.analysis.what_if.changes import WhatIf, unused_tools
from replaykit.analysis.what_if.stable_prefix import stable_trace
from replaykit.analysis.what_if.usage import Rules, Usages, with_long_lifetime, with_shorter_prompts
from replaykit.pricing.cache_rules import rules_for
from replaykit.pricing.prices import unpriced_in
from replaykit.trace.costs import PricedCall
from replaykit.trace.model import ModelCall, Trace
from replaykit.transcript.records import Usage


class Predictor:
    """On the recorded model it starts from the recorded usage, so only the change is estimated.

    With a `model` it starts from an empty cache. With `sent` it does too, and those calls alone
    go out, one straight after another.
    """

    def __init__(
        self, trace: Trace, model: str | None = None, sent: Iterable[int] | None = None
    ) -> None:
        self._trace, self._prompts, self._model = trace, trace.once(Prompts), model
        self._sent = None if sent is None else frozenset(sent)
        self._price = price = trace.prices.look_up(model) if model else None
        self._other = price.cache_rules if price else rules_for(None, model) if model else None

    def calls(self, what_if: WhatIf) -> list[PricedCall]:
        """Return the model calls whose input tokens are known."""
        trace = stable_trace(self._trace) if what_if.stable_prefix else self._trace
        prompts = trace.once(Prompts)
        rules = self._rules(prompts)
        usages: Usages = {call: call.usage or Usage() for call in rules}
        if self._model or self._sent is not None:
            # A host that never stated a cache is taken to have none.
            if self._model or any(map(self._states_cache, self._prompts.of)):
                usages = self._simulated(trace, rules, add_markers=what_if.stable_prefix)
        else:
            unmarked = (rules[call].markers == "required" for call in prompts.unmarked)
            if what_if.stable_prefix and (trace is not self._trace or any(unmarked)):
                usages = self._with_gains(usages, self._simulated(trace, rules, add_markers=True))
        if what_if.ttl:
            usages = with_long_lifetime(usages, prompts, rules)
        unused = unused_tools(trace, what_if.used_tools) if what_if.drop_unused_tools else set()
        if unused or what_if.cap_results or what_if.keep_results is not None:
            usages = with_shorter_prompts(usages, prompts, rules, what_if, unused)
        return [
            PricedCall(call.record, new, self._cost(call, new), self._unpriced(call, new))
            for call, new in usages.items()
        ]

    def _rules(self, prompts: Prompts) -> Rules:
        rules = {call: self._other or prompts.rules[call] for call in prompts.of}
        if self._sent is None:
            return rules
        lasting = cache(lambda own: replace(own, lifetime=None))
        return {call: lasting(own) for call, own in rules.items() if call.seq in self._sent}

    def _simulated(self, trace: Trace, calls: Iterable[ModelCall], *, add_markers: bool) -> Usages:
        unmarked = frozenset(trace.once(Prompts).unmarked if add_markers else ())
        outcomes = trace.once(simulate, self._other, unmarked, self._sent)
        return {call: outcomes[call].as_sent for call in calls}

    def _states_cache(self, call: ModelCall) -> bool:
        stated = call.usage is not None and call.usage.cache_read_tokens is not None
        return stated or self._prompts.rules[call].omits_zero

    def _with_gains(self, recorded: Usages, after: Usages) -> Usages:
        """Take the simulated usage only where the change makes a difference to it."""
        before = self._simulated(self._trace, self._rules(self._prompts), add_markers=False)
        usages = dict(recorded)
        for (call, new), (original, old) in zip(after.items(), before.items(), strict=True):
            read = recorded[call].cache_read_tokens
            if (
                self._states_cache(original)
                and new != old
                and (read or 0) <= (new.cache_read_tokens or 0)
            ):
                usages[call] = new
        return usages

    def _unpriced(self, call: ModelCall, usage: Usage) -> tuple[str, ...]:
        if not self._price:
            return call.unpriced_items
        return (*unpriced_in(self._price, usage), *call.record.billed_items)

    def _cost(self, call: ModelCall, usage: Usage) -> float | None:
        if self._model:
            return self._price.rates.cost(usage) if self._price else None
        if usage == call.usage or not call.cost_usd:
            return call.cost_usd
        if (charged := charged_rates(self._trace, call)) is None:
            return None
        rates, factor = charged
        change = (rates.cost(usage) or 0) - (rates.cost(call.usage or usage) or 0)
        return call.cost_usd + change * factor
