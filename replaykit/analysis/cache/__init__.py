"""Why the prompt cache missed, and what that cost."""

from collections.abc import Iterator, Mapping, Sequence
from math import gcd

from msgspec.structs import replace

from replaykit.analysis.billing import Charge, total_cost
from replaykit.analysis.cache.diagnosis import Judge, Sent
from replaykit.analysis.cache.layout import Layouts
from replaykit.analysis.cache.losses import Loss, findings_of, losses_of
from replaykit.analysis.cache.report import CacheEconomics, CacheMiss, Finding
from replaykit.analysis.cache.timing import overlaps
from replaykit.analysis.threads import Step
from replaykit.pricing.cache_rules import STAND_IN_MARKED, STAND_IN_PLAIN, CacheRules, rules_for
from replaykit.pricing.prices import Offer, Prices
from replaykit.pricing.rates import Rates
from replaykit.transcript.records import STAND_IN, Call, Run, Usage

__all__ = ["CacheEconomics", "CacheMiss", "Finding", "explain_cache", "rules_of"]

_LARGEST_BLOCK = 1024
_READS_FOR_A_BLOCK = 3  # so many different reads with a common divisor show a block size


def explain_cache(
    run: Run, steps: Sequence[Step], charges: Mapping[int, Charge], prices: Prices
) -> tuple[list[CacheMiss], CacheEconomics]:
    offers = {step: prices.offer_for(step.call, run.time_of(step.call)) for step in steps}
    rules = {step: rules_of(step.call, offer) for step, offer in offers.items()}
    sent = _reported(steps, rules)
    rates = {step: _rates(offers[step], charges[step.call.seq]) for step in sent}
    losses = list(_losses(sent, rules, rates))
    avoidable_tokens = avoidable_usd = None
    if any(step.prompt for step in sent) or any(loss.avoidable_tokens for loss in losses):
        avoidable_tokens = sum(loss.avoidable_tokens for loss in losses)
        priced = [loss.avoidable_usd for loss in losses if loss.avoidable_tokens]
        avoidable_usd = total_cost(priced or [0.0] * any(rates.values()))
    saved = total_cost(_saved(rates[step], call.usage) for step, call in sent.items())
    economics = CacheEconomics(saved, avoidable_usd, avoidable_tokens, findings_of(losses))
    return [loss.miss for loss in losses], economics


def rules_of(call: Call, offer: Offer | None) -> CacheRules:
    if call.provider == STAND_IN:
        return STAND_IN_MARKED if call.dialect == "anthropic" else STAND_IN_PLAIN
    if offer is None:
        return rules_for(call.provider, call.response_model or call.model)
    return rules_for(offer.provider, offer.model, offer.cache_minimum)


def _reported(steps: Sequence[Step], rules: Mapping[Step, CacheRules]) -> dict[Step, Sent]:
    """Return the calls whose use of the cache is known. Some hosts state it only on a hit."""
    usages = [(step, step.call.usage) for step in steps if step.call.usage]
    stating = {(s.call.provider, s.call.model) for s, usage in usages if usage.cache_read_tokens}
    return {
        step: Sent(step, usage.input_tokens, usage.cache_read_tokens or 0, usage)
        for step, usage in usages
        if usage.input_tokens and not usage.estimated
        if usage.cache_read_tokens is not None
        or (rules[step].omits_zero and step.call.dialect == "gemini")
        or (step.call.provider, step.call.model) in stating
    }


def _rates(offer: Offer | None, charge: Charge) -> Rates | None:
    """Where the provider charged less than the table says, a miss cost less too."""
    if offer is None or charge.call.cost_source != "reported" or charge.usage is None:
        return offer.rates if offer else None
    listed, paid = offer.rates.cost(charge.usage), charge.cost_usd
    return offer.rates.scaled(min(paid / listed, 1)) if listed and paid is not None else offer.rates


def _saved(rates: Rates | None, usage: Usage) -> float | None:
    return (rates.cost_uncached(usage) or 0) - (rates.cost(usage) or 0) if rates else None


def _losses(
    sent: Mapping[Step, Sent], rules: Mapping[Step, CacheRules], rates: Mapping[Step, Rates | None]
) -> Iterator[Loss]:
    judges = {}
    for stated in {rules[step] for step in sent}:
        seen = _as_seen(stated, [call for step, call in sent.items() if rules[step] == stated])
        judges[stated] = Judge(seen, Layouts(seen))
    heads: set[tuple[str | None, str | None]] = set()
    latest: dict[int, Sent] = {}  # by conversation
    for step, call in sent.items():
        head = (step.call.model, step.call.prefix_hash)
        if step.parent in sent and step.parent and not step.aside:
            judge, parent = judges[rules[step]], step.parent
            returned = head in heads and head != (parent.call.model, parent.call.prefix_hash)
            miss = judge.miss(sent[parent], call, head_seen_before=returned)
            sibling = latest[step.conversation]
            if sibling.step is not parent and overlaps(sibling.step.call, step.call):
                miss = judge.with_overlap(miss, sibling, call)
            if miss:
                yield from losses_of(miss, call, judge.rules, rates[step])
        heads.add(head)
        latest[step.conversation] = call


def _as_seen(rules: CacheRules, calls: Sequence[Sent]) -> CacheRules:
    """Where the usage contradicts the table, as at a host that borrows a name, the usage wins."""
    reads = {call.read for call in calls if call.read}
    stored = {call.read + (call.usage.cache_write_tokens or 0) for call in calls} - {0}
    if min(stored, default=rules.minimum) < rules.minimum:
        rules = replace(rules, minimum=0)
    block = gcd(*reads)
    likely = len(reads) >= _READS_FOR_A_BLOCK and block % 16 == 0 and block <= _LARGEST_BLOCK
    # Prompts that grow by a fixed step have a common divisor too, and that is no block.
    if likely and any(call.tokens % block for call in calls):
        rules = replace(rules, block=max(rules.block, block))
    return rules
