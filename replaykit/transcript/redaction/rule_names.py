"""Puts the rules that made a `[REDACTED]` into words for the user."""

from replaykit.transcript.redaction.user_patterns import TIMED_OUT

EDITED = "edited"  # the rule of a marker in a part that was changed by hand

_SET_VARIABLE = "; set {} to the value that the agent uses"

# By the kind of rule: what it redacted, and what a replay needs to match that.
_WORDING = {
    "env": ("the value of {}", _SET_VARIABLE),
    "part": ("a part of the value of {}", _SET_VARIABLE),
    "header": ("the credential in the {} header", ""),
    "url": ("a credential in a URL", ""),
    "field": ("the value of the field {}", ""),
    "value": ("a password that the file holds in full", ", so it must stay the same"),
    "shape": ("text shaped like a key ({})", ""),
    "pattern": ("text that matches --redact '{}'", ""),
    "private": ("text that matches a --redact pattern", "; give the same --redact to replay"),
    EDITED: ("text that is not known, since the request was edited", ""),
    TIMED_OUT: (
        "text on which a --redact pattern took too long",
        "; record again with a faster pattern",
    ),
}


def describe_rule(rule: str) -> str | None:
    """Say what a rule redacted. A fingerprint only accompanies other rules, and gives None."""
    kind, _, name = rule.partition(":")
    return _WORDING[kind][0].format(name) if kind in _WORDING else None


def replay_advice(rule: str) -> str | None:
    kind, _, name = rule.partition(":")
    what = describe_rule(rule)
    return (
        what and f"[REDACTED] in the recording stands for {what}{_WORDING[kind][1].format(name)}."
    )
