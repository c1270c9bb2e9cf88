"""Tells what an agent's message after a reply is: an action's result, or a refusal of the reply."""

import re

_START = 300  # characters
_RESULT = re.compile(
    r"[\s<\[(*#`]*(?:returncode|exception>|observation|call id:|exit (?:code|status)|std(?:out|err)"
    r"|(?:(?:tool|function|command|execution|action)[ _])?(?:results?|outputs?|response)"
    r"(?: (?:of|from|for) \S+)?[*\s]*[:>\]])",
    re.IGNORECASE,
)
_REJECTION = re.compile(
    r"format error|invalid (?:or incomplete )?(?:format|response|json|output|reply)"
    r"|provide exactly one action|not formatted correctly|error in code parsing"
    r"|(?:could not|couldn't|failed to|unable to) (?:be )?parsed?\b|error while parsing"
    r"|(?:not|isn't) valid json|validation (?:errors? (?:for|found)|feedback)|\d validation error"
    r"|did not (?:use|call) (?:a|any) tool|no (?:tool calls?|bash code blocks?) (?:were |was )?"
    r"(?:found|detected)|right number of bash code blocks|did not conform to the edit format"
    r"|previous response reached the output token limit"
)


def is_result(text: str) -> bool:
    """Whether a message is labelled as what an action gave."""
    return _RESULT.match(text[:_START]) is not None


def is_rejection(text: str) -> bool:
    """Whether a message complains about the form of the reply before it."""
    return _REJECTION.search(text[:_START].lower()) is not None  # far faster than IGNORECASE
