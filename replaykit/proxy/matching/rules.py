"""Compiles `--mask` and `--ignore`, which say what may vary between two requests."""

import json
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import PurePath
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from replaykit.errors import ReplaykitError
from replaykit.proxy.masks import (
    ALWAYS_MASKED,
    FOLDER_MASKS,
    MASKS,
    NONCE_CLIENTS,
    NONCE_PROGRAMS,
    TOOL_ORDER,
    mask_named,
)
from replaykit.transcript.jsonpath import JsonPath
from replaykit.transcript.records import Call, Run

MASKED = "<masked>"
ANY_STEP = "*"
TOOL_RESULTS = "tool-results"

#: The ignored paths below some value, each with the flag that names it. `()` is the value itself.
Ignored = Mapping[JsonPath, str]

_STEP = re.compile(r'\.?([^.\[\]\s]+)|\.?\[(\d+|\*|"(?:[^"\\]|\\.)*")?\]')
_RESULT_RULE = re.compile(r"\s*tool-results?\s*(?::\s*(.*?)\s*)?", re.IGNORECASE | re.DOTALL)
_LITERAL_MASKED = re.compile(r"<(?=\\*masked>)")
_ALWAYS_MASKED = re.compile(ALWAYS_MASKED)


class MatchRules(Struct, frozen=True, kw_only=True):
    ignore: Sequence[str] = ()
    mask: Sequence[str] = ()
    match: Literal["content", "order"] = "content"
    automatic: Sequence[str] = ()  # the masks that the user did not ask for


def rules_for(run: Run, rules: MatchRules) -> MatchRules:
    """Add the masks that the run's client always needs, and ignore what it did not store."""
    tools = [call for call in run.calls if call.tool and call.request]
    if any(map(_may_be_method, tools)) and not any(map(_has_self, tools)):
        rules = replace(rules, ignore=[*rules.ignore, "self"])
    agents = {call.request.headers.get("user-agent", "") for call in run.calls if call.request}
    # Earlier recordings, which store no folder, replay as strictly as they always did.
    command = (run.start.cwd and run.start.command) or ()
    programs = {PurePath(word).name.removesuffix(".exe") for word in command[:3]}
    if programs & NONCE_PROGRAMS or any(agent.startswith(NONCE_CLIENTS) for agent in agents):
        return replace(rules, mask=[*rules.mask, "nonce"], automatic=[*{"nonce"} - {*rules.mask}])
    return rules


def _may_be_method(call: Call) -> bool:
    return bool(call.tool and call.tool.kind == "python" and "." in call.tool.name)


def _has_self(call: Call) -> bool:
    return bool(
        call.request and isinstance(call.request.json, dict) and "self" in call.request.json
    )


class Masks:
    """The compiled form of the rules."""

    def __init__(self, rules: MatchRules) -> None:
        names = sorted({name for name in map(mask_named, rules.mask) if name})
        patterns = [(pattern, name) for name in names for pattern in MASKS[name].patterns]
        patterns += [(pattern, pattern) for pattern in rules.mask if not mask_named(pattern)]
        self._patterns = {_compile(pattern): f"--mask {name}" for pattern, name in patterns}
        paths = {path: f"--mask {name}" for name in names for path in MASKS[name].ignore}
        #: The tool, then the path of a field if there is one, for each `tool-results` flag.
        self.tool_results: dict[JsonPath, str] = {}
        for path in rules.ignore:
            if rule := _RESULT_RULE.fullmatch(path):
                self.tool_results[_parse_result_rule(rule)] = f"--ignore {path}"
            else:
                paths[path] = f"--ignore {path}"
        self.ignored: Ignored = {_parse_path(path): flag for path, flag in paths.items()}
        self.ignored_headers: Ignored = {
            (str(path[0]).lower(), *path[1:]): flag
            for path, flag in self.ignored.items()
            if path[0] != ANY_STEP
        }
        self.tools_unordered = TOOL_ORDER in names
        self.folders = [name for name in names if name in FOLDER_MASKS]
        self.apply = lru_cache(64)(self._apply)  # a text is masked to be hashed, then compared

    def _apply(self, text: str) -> str:
        """Replace what may vary with MASKED."""
        text = escape_masked(text)
        if "cch=" in text:  # many times faster than the pattern's look-behind
            text = _ALWAYS_MASKED.sub(MASKED, text)
        for pattern in self._patterns:
            text = pattern.sub(MASKED, text)
        return text

    def ignored_in_result(self, tool: str) -> Ignored:
        """Return the ignored paths in a tool's result. A tool's name may hold dots itself."""
        return {
            path[steps:]: flag
            for path, flag in self.tool_results.items()
            for steps in {1, tool.count(".") + 1}
            if fnmatchcase(tool, ".".join(map(str, path[:steps])))
        }

    def flag_at(self, text: str, start: int, end: int) -> str:
        """Name the mask that hides a part of the text."""
        for pattern, flag in self._patterns.items():
            if (match := pattern.match(text, start)) and match.end() >= end:
                return flag
        return "always masked" if _ALWAYS_MASKED.match(text, start) else "--mask"


def escape_masked(text: str) -> str:
    """Add a backslash to a literal MASKED, so that it cannot pass for masked text."""
    return _LITERAL_MASKED.sub(r"<\\", text) if "masked>" in text else text


def ignored_below(ignored: Ignored, step: str | int) -> Ignored:
    return ignored and {
        path[1:]: flag for path, flag in ignored.items() if path and path[0] in (step, ANY_STEP)
    }


def _parse_result_rule(rule: re.Match[str]) -> JsonPath:
    try:
        return (ANY_STEP,) if rule[1] is None else _parse_path(rule[1])
    except ReplaykitError:
        raise ReplaykitError(
            f"--ignore {rule[0]!r} is not valid. Give tool-results, tool-results:TOOL,"
            " or a field as in tool-results:search.hits[*].id"
        ) from None


def _parse_path(text: str) -> JsonPath:
    steps: list[str | int] = []
    rest = text.strip().removeprefix("$.")
    while match := _STEP.match(rest):
        name, index = match[1], match[2] or ANY_STEP
        try:
            steps.append(name or (index if index == ANY_STEP else json.loads(index)))
        except ValueError:
            break
        rest = rest[match.end() :]
    if rest or not steps:
        raise ReplaykitError(
            f"--ignore {text!r} is not a valid path."
            " Give one like metadata.user_id or messages[*].name"
        )
    return tuple(steps)


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise ReplaykitError(
            f"--mask {pattern!r} is not a valid regular expression ({error}),"
            f" nor one of the built-in masks: {', '.join(MASKS)}"
        ) from None
