"""What the text of a tool's result says: failed, worth retrying, empty, or the same as before."""

import re

_ERROR = re.compile(
    r"""\s*(?:
        Error\b(?![./-]\w) | (?i:error|fatal)\s?[:\[] | \[(?i:error)\] | FAILED\b | Failed\ to\b
      | (?:[\w.]{1,60}Error|[\w.]{0,60}Exception): | Traceback\ \(most\ recent | <tool_use_error>
      | \{\s*["']error["']\s*:(?!\s*(?:null|None|[Ff]alse|""|''|0\b|\[\]|\{\}))
      | (?:HTTP(?:/[\d.]{1,3})?\ )[45]\d\d\b
      | (?:(?:Chunk\ ID|Wall\ time):.{0,40}\n){0,2}(?i:exit\ code:?|process\ exited\ with\ code)
        \ -?[1-9]
    )""",
    re.VERBOSE,
)
_TRANSIENT = re.compile(
    r"time[d ]{0,2}out|rate.?limit|too many requests|temporar|try again later|overloaded"
    r"|service unavailable|bad gateway|connection (?:reset|refused|error)"
    r"|(?:http|status|code|error)\W{1,3}(?:429|50[234])\b",
    re.IGNORECASE,
)
_EMPTY = re.compile(
    r"""\s*(?:
        (?:\[\s*\] | \{\s*\} | null | none | \(?no\ output\)? | \(?empty\)?)?\s*\Z
      | \{\s*"\w+"\s*:\s*\[\s*\]\s*(?:,\s*"\w+"\s*:\s*(?:0|null|false)\s*)*\}\s*\Z
      | \(?(?:found\ )?(?:no|0)\ (?:\w+\ )?(?:results?|match(?:es)?|hits|rows|found)\b.*\s*\Z
      | (?:nothing|not)\ found\b.*\s*\Z
    )""",
    re.VERBOSE | re.IGNORECASE,
)
# Clock times, durations, Unix times and addresses. Each starts with a digit, which scans fast.
_NOISE = re.compile(
    r"\d(?:\d?:\d\d:\d\d(?:[.,]\d{1,9})?"
    r"|(?<!\d\d)\d{0,8}(?:\.\d{1,9})? ?(?:[mµn]?s|secs?|seconds?)\b"
    r"|(?<=\b1)[6-9]\d{8}(?:\d{3}|\.\d{1,9})?\b"
    r"|(?<=0)x[0-9a-f]{8,16}\b)"
)
_CHUNK_ID = re.compile(r"\AChunk ID: \w+")  # Codex gives each shell result a random one
_SHORT = 300


def looks_like_error(result: str) -> bool:
    return _ERROR.match(result[:_SHORT]) is not None


def looks_transient(error: str) -> bool:
    """Whether the same call might well succeed later."""
    return len(error) <= _SHORT and _TRANSIENT.search(error) is not None


def looks_empty(result: str) -> bool:
    return len(result) <= _SHORT and _EMPTY.match(result.strip()) is not None


def without_noise(result: str) -> str:
    return _NOISE.sub("#", _CHUNK_ID.sub("", result))
