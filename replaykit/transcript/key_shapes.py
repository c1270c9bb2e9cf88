"""Finds credentials by how they look."""

import re

_HAS_DIGIT = r"(?=[\w-]{0,80}\d)"


def _word(start: str) -> str:
    """Match `start` where a word begins. Inside raw JSON that may be after an escape like \\n."""
    return rf"{start}(?:(?<![\w-]{start})|(?<=\\[nrt]{start}))"


# Each begins with a literal, which `re` finds many times faster than a look-behind.
# Where one has a group, only that is the secret.
_KEY_SHAPES = [
    (trigger, re.compile(pattern, re.ASCII))
    for trigger, pattern in [
        ("-", _word("sk-") + rf"(?:(?=ant-|proj-|or-|svcacct-)|{_HAS_DIGIT})[\w-]{{20,}}"),
        ("-", _word("csk-") + rf"{_HAS_DIGIT}[\w-]{{20,}}"),
        ("-", _word("xai-") + r"[A-Za-z0-9]{40,}"),
        ("-", _word("xox[abprs]-") + r"[\w-]{20,}"),
        ("-", r"PRIVATE KEY-----((?:[\sA-Za-z0-9+/=]|\\+[nr]){64,})(?=-----END)"),
        ("_", _word("gsk_") + r"[A-Za-z0-9]{20,}"),
        ("_", _word("hf_") + r"[A-Za-z0-9]{30,}"),
        ("_", _word("gh[pousr]_") + r"[A-Za-z0-9]{36,}"),
        ("_", _word("github_pat_") + r"\w{40,}"),
        ("A", _word("AIza") + r"[\w-]{35}(?![\w+/-])"),
        ("A", _word("AKIA") + r"[A-Z0-9]{16}\b"),
        ("A", _word("ASIA") + r"(?=[A-Z]*\d)[A-Z0-9]{16}\b"),
        ("A", r"ABSK(?<![\w+/]ABSK)QmVkcm9j[A-Za-z0-9+/]{40,}=*"),
        (".", _word(r"ya29\.") + r"[\w.-]{20,}"),
        (".", _word("eyJ") + r"[\w-]{10,2000}\.eyJ[\w-]{10,}\.[\w-]{10,}"),
        ("B", rf"Bearer {_HAS_DIGIT}([\w.~+/-]{{20,}}=*)"),
    ]
]
# One scan for a rare character stands in for the scans of all the shapes that hold it.
_TRIGGERS = {
    trigger: re.compile(pattern).search
    for trigger, pattern in [
        ("-", r"-(?:(?<=sk-)|(?<=xai-)|(?<=xox.-)|(?<=KEY-))"),
        ("_", r"_(?:(?<=sk_)|(?<=hf_)|(?<=gh._)|(?<=pat_))"),
        ("A", r"A(?:Iza|KIA|SIA|BSK)"),
        (".", r"\.(?:eyJ|(?<=ya29\.))"),
        ("B", r"Bearer "),
    ]
}
# Every shape holds a word this long, and prose holds none.
_LONG_WORD = b"w" * 20
_AS_WORDS = bytes(b"w "[not re.match(rb"[\w.~+/-]", bytes([byte]))] for byte in range(256))


def key_spans(text: str) -> list[tuple[int, int]]:
    if _LONG_WORD not in text.encode("ascii", "replace").translate(_AS_WORDS):
        return []
    met = [trigger for trigger, search in _TRIGGERS.items() if search(text)]
    shapes = [shape for trigger, shape in _KEY_SHAPES if trigger in met] if met else []
    return [match.span(match.lastindex or 0) for shape in shapes for match in shape.finditer(text)]
