"""Chooses what is stored of a tool's context: its HTTP headers, and its object's attributes.

Any of these may change what the tool does, vary from run to run, or be a credential. The name rules
out the last two where it can. What is left is compared, mostly by a checksum in place of its text.
"""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache

from replaykit.transcript.headers import REQUEST_HEADERS
from replaykit.transcript.redaction.key_shapes import (
    SHORTEST_SECRET,
    is_data_key,
    plain_name,
    reads_as_words,
)
from replaykit.transcript.redaction.markers import REDACTED, checksum

# Names are matched as `plain_name` spells them.
_PROTOCOL_HEADER = re.compile(  # as attributes, `host` and `priority` are settings
    r"(?:host|connection|keep_alive|te|trailer|transfer_encoding|upgrade|expect|via|priority|dnt"
    r"|origin|referer|cache_control|pragma|accept_(?:encoding|charset)|content_(?:length|encoding))$"
    r"|(?:x_)?(?:sec|proxy|forwarded|mcp_(?:protocol|method|name|param))(?:_|$)"
)
_TELEMETRY = re.compile(
    r"(?:newrelic|baggage|content_md5|x_goog_user_project|x_ms_(?:return_)?client_request_id)$"
    r"|(?:x_)?(?:replaykit|stainless|fern|speakeasy|b3|datadog|ot|goog_api_client|goog_gcs"
    r"|amz_sdk|amz_decoded|amz_trailer)(?:_|$)"
    r"|(?:.*_)?(?:user_?agent|ua|sdk|telemetry|trace(?:parent|state)?|(?:client|lib|library)_"
    r"(?:version|info|name|meta))(?:_|$)"
)
_VARYING = re.compile(
    r"(?:request|req|correlation|span|invocation|transaction|activity|operation|run)_?(?:id|uuid)$"
    r"|idempoten|repeatability|nonce|timestamp|checksum|digest|sha\d|crc32|deadline|retry_count"
    r"|elapsed|latency"
    r"|(?:^|_)(?:ts|time|start|attempt|expires|hash|pid|(?:created|started|sent|updated)(?:_at)?)$"
    r"|^(?:x_)?(?:(?:amz|ms|goog|request)_)?date$"
)
_CREDENTIAL = re.compile(
    r"token|secret|passw|passphrase|passcode|credential|cookie|signature|session|[cx]srf|hmac|jwt"
    r"|bearer|assertion|licen[cs]e|auth(?!or(?:_|$))|(?:client|app|application)_?id$"
    r"|(?:keys?|(?:^|_)(?:pass|pwd?|pin|otp|totp|mfa|sig|sign|sid|pat|dpop|dsn|ticket))(?:_id)?$"
)
# Even beside a setting's word, as in `password_stage` or `minIOPassword`.
_SURE_CREDENTIAL = re.compile(r"(?:^|_)(?:secret|api_?key)(?:_|$)|pass(?:word|wd|phrase)(?:_|$)")
_SETTING = re.compile(
    r"(?:^|_)(?:mode|env|environment|stage|region|version|language|locale|format|type|method"
    r"|action|scope|zone|timezone|model|(?:max|min)_\w+)$"
)
_CAMEL_CASE = re.compile(r"_*[a-z]{2,14}(?:[A-Z][a-z]{1,14})+")
_PLAIN = re.compile(r"(?i)true|false|yes|no|on|off|\d{0,3}|(?-i:#[0-9a-f]{5}|\[REDACTED\])")


@lru_cache(maxsize=1024)
def is_compared(name: str) -> bool:
    """Whether a header or attribute of this name is neither noise nor a credential."""
    name = plain_name(name).strip("_")
    if _TELEMETRY.match(name) or _VARYING.search(name) or _SURE_CREDENTIAL.search(name):
        return False
    return bool(_SETTING.search(name) or is_data_key(name) or not _CREDENTIAL.search(name))


@lru_cache(maxsize=1024)
def _is_tools_own(header: str) -> bool:
    is_general = header in REQUEST_HEADERS or _PROTOCOL_HEADER.match(plain_name(header).strip("_"))
    return not is_general and is_compared(header)


def is_setting(name: str, value: str) -> bool:
    """Whether it is plainly one, as `region: eu-west`."""
    return bool(_SETTING.search(plain_name(name))) and reads_as_words(value)


def stored_name(name: str) -> str:
    """Return a member's name, or its checksum if it may be a key, as in a table of accounts."""
    is_name = len(name) < SHORTEST_SECRET or _CAMEL_CASE.fullmatch(name)
    return name if is_name or reads_as_words(name.strip("_")) else f"#{checksum(name)}"


def stored_text(name: str, value: str) -> str:
    """Return the value if it is plainly a setting, and else its checksum. Twice changes nothing."""
    return value if is_setting(name, value) or _PLAIN.fullmatch(value) else f"#{checksum(value)}"


def tool_headers(headers: Mapping[str, str], redact: Callable[[str], str]) -> dict[str, str]:
    """Return what is stored of a tool's headers, beside those that any request keeps."""
    values: dict[str, list[str]] = {}
    for name, value in headers.items():
        if _is_tools_own(name := name.lower()):
            values.setdefault(name, []).append(value)
    joined = {name: ", ".join(each) for name, each in values.items() if redact(name) == name}
    return {
        name: stored_text(name, value) if redact(value) == value else REDACTED
        for name, value in joined.items()
    }
