"""Predicts each call's usage and cost with the changes made, on the recorded model or another."""

from collections.abc import Container
from functools import cache

from msgspec.structs import replace

from replaykit.analysis.cache.simulation import Simulator, with_recorded_share
from replaykit.analysis.context.paid_rates import charged_rates
from replaykit.analysis.context.prompts import Prompts
from replaykit.analysis.what_if.changes import WhatIf, unused_tools
from replaykit.analysis.what_if.stable_prefix import stable_trace
from replaykit.analysis.what_if.usage import Rules, Usages, with_long_lifetime, with_shorter_prompts
from replaykit.pricing.cache_rules import CacheRules, rules_for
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
        self,
        trace: Trace,
        prompts: Prompts,
        model: str | None = None,
        sent: Container[int] | None = None,
    ) -> None:
        self._trace, self._prompts, self._model, self._sent = trace, prompts, model, sent
        self._price = trace.prices.look_up(model) if model else None

    def calls(self, what_if: WhatIf) -> list[PricedCall]:
        """Return the model calls whose input tokens are known."""
        trace = stable_trace(self._trace) if what_if.stable_prefix else self._trace
        prompts = self._prompts if trace is self._trace else Prompts(trace)
        rules = self._rules(prompts)
        usages: Usages = {call: call.usage or Usage() for call in rules}
        if self._model or self._sent is not None:
            # A host that never stated a cache is taken to have none.
            if self._model or any(map(self._states_cache, self._prompts.of)):
                usages = _simulated(prompts, rules, add_markers=what_if.stable_prefix)
        else:
            unmarked = (rules[call].markers == "required" for call in prompts.unmarked)
            if what_if.stable_prefix and (trace is not self._trace or any(unmarked)):
                usages = self._with_gains(usages, _simulated(prompts, rules, add_markers=True))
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
        other = self._price.cache_rules if self._price else rules_for(None, self._model)
        rules = {call: other if self._model else prompts.rules[call] for call in prompts.of}
        if self._sent is None:
            return rules
        lasting = cache(lambda own: replace(own, lifetime=None))
        return {call: lasting(own) for call, own in rules.items() if call.seq in self._sent}

    def _states_cache(self, call: ModelCall) -> bool:
        stated = call.usage is not None and call.usage.cache_read_tokens is not None
        return stated or self._prompts.rules[call].omits_zero

    def _with_gains(self, recorded: Usages, after: Usages) -> Usages:
        """Take the simulated usage only where the change makes a difference to it."""
        before = _simulated(self._prompts, self._rules(self._prompts), add_markers=False)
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


def _simulated(prompts: Prompts, rules: Rules, *, add_markers: bool) -> Usages:
    simulators: dict[tuple[CacheRules, str | None], Simulator] = {}
    usages = {}
    for call, own in rules.items():
        recorded, usage = prompts.rules[call], call.usage or Usage()
        # A request that could have carried markers is taken as it is.
        add = own.markers not in ("none", recorded.markers)
        add = add or (add_markers and own.markers == "required" and call in prompts.unmarked)
        if (key := (own, call.record.model)) not in simulators:
            simulators[key] = Simulator(own)
        outcome = simulators[key].send(call, usage, add_markers=add)
        if outcome:
            usages[call] = outcome.as_sent
        else:
            known = usage.cache_read_tokens is not None
            usages[call] = with_recorded_share(usage, own) if known else usage
    return usages
