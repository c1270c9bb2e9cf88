"""Ready-made rules for what commonly varies between two runs of one agent."""

from typing import NamedTuple

TOOL_ORDER = "tool-order"


class Mask(NamedTuple):
    patterns: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()


_CODEX_METADATA = "input[*].internal_chat_message_metadata_passthrough"
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\.?"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm]\b)?(?:Z| ?[+-]\d\d:?\d\d| UTC| GMT)?"

MASKS = {
    "timestamp": Mask(
        (
            rf"{_WEEKDAY}(?<!\d)\d{{4}}[-/]\d\d[-/]\d\d(?:[T ]{_TIME})?",
            rf"{_WEEKDAY}\b\d\d?[/.]\d\d?[/.]\d{{4}}\b",
            rf"{_WEEKDAY}\b{_MONTH} +\d\d?(?:st|nd|rd|th)?,? "
            rf"(?:{_TIME} (?:[A-Z]{{3,4}} )?)?\d{{4}}",
            rf"{_WEEKDAY}\b\d\d? {_MONTH} \d{{4}}",
            rf"\b{_TIME}",
            r"\b1[6-9]\d{8}(?:\d{3}|\.\d+)?\b",  # Unix time, in seconds or milliseconds
        )
    ),
    "uuid": Mask((r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}", r"\b[0-9a-f]{32}\b")),
    "tmp-path": Mask(
        (
            # The folder that is new on each run; what lies inside it still counts.
            r"(?:(?:/private)?(?:/var/folders/[^/\s]+/[^/\s]+/T|(?:/var)?/tmp)"
            r"|[A-Za-z]:\\+Users\\+[^\\]+\\+AppData\\+Local\\+Temp)[/\\]+"
            r"(?:pytest-of-[\w.-]+[/\\]+pytest-\d+[/\\]+(?:popen-gw\d+[/\\]+)?)?[\w.-]+",
        )
    ),
    "nonce": Mask(
        (
            r"(?<=cc_version=)[\w.]+",  # Claude Code
            r"(?<=OS Version: ).*",
            r"(?<=Chunk ID: )[0-9a-f]+",  # Codex, in the output of each command
            r"(?<=Wall time: )[\d.]+",
            r"<current_date>[^<]*",
            r"<timezone>[^<]*",
            r"Today's date is [^\n]{0,40}?\d{4}(?:-\d\d-\d\d)?",  # Claude Code, Gemini CLI
            # Gemini CLI lists its skills in whichever order their files were read.
            r"(?s)<available_skills>\n  <skill>.*?(?:</available_skills>|\Z)",
            r"(?<=pyd_ai_)[0-9a-f]{32}",  # ids that clients invent where Gemini gives none
            r"[_-]1\d{12}[_-][0-9a-f]+\b",
        ),
        ("metadata.user_id", "prompt_cache_key", "client_metadata", "input[*].id", _CODEX_METADATA),
    ),
    TOOL_ORDER: Mask(),
}

# Claude Code changes this on every request, and it means nothing to the model.
ALWAYS_MASKED = r"(?<=\bcch=)[0-9a-f]+"
# No two runs of these clients match without the `nonce` mask, so their recordings get it unasked.
NONCE_CLIENTS = ("claude-cli/", "codex_", "GeminiCLI")


def mask_named(text: str) -> str | None:
    name = text.lower().replace("_", "-").removesuffix("s")
    return name if name in MASKS else None
