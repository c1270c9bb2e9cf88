"""Lets `diff` overlook what replay's masks overlook."""

from collections.abc import Sequence
from functools import cache

from replaykit.analysis.diff.content import UNMASKED, Masking
from replaykit.proxy.masks import TOOL_ORDER, mask_named
from replaykit.proxy.matching import Matcher, MatchRules, rules_for
from replaykit.transcript.records import Request, Run
from replaykit.transcript.redaction import Redactor


def masking_for(masks: Sequence[str], *runs: Run) -> Masking:
    rules = MatchRules(mask=masks)
    for run in runs:
        rules = rules_for(run, rules)
    if not rules.mask:
        return UNMASKED
    matcher = Matcher(rules, Redactor())
    return Masking(
        names=list(dict.fromkeys(rules.mask)),
        text=cache(lambda text: str(matcher.normalized(Request(text=text))) if text else ""),
        tool_order=TOOL_ORDER in map(mask_named, rules.mask),
    )
