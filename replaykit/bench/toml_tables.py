"""Reads one TOML file of a suite, and names the line and field of whatever is wrong in it."""

import difflib
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path, PurePosixPath, PureWindowsPath
from types import UnionType
from typing import Any, Union, get_args, get_origin

import msgspec

from replaykit.bench.commands import split_command
from replaykit.bench.suite import FORMAT, Name, Table, Worktree, listed
from replaykit.errors import ReplaykitError
from replaykit.proxy.providers import PROVIDERS
from replaykit.transcript.config import read_config
from replaykit.transcript.files import open_input

Place = tuple[str | int, ...]

_KEY = r"""(?:[\w-]+|"[^"]*"|'[^']*')"""
_DOTTED = rf"{_KEY}(?:\s*\.\s*{_KEY})*"
_HEADER = re.compile(rf"\s*\[\[?\s*({_DOTTED})\s*\]")
_ASSIGNMENT = re.compile(rf"\s*({_DOTTED})\s*=")
_TOML_WORDS = {"object": "table", "str": "string", "int": "whole number", "float": "number"}


class TomlFile:
    """The tables of a file, checked against `kind`, with the paths in them made absolute."""

    def __init__(self, path: Path, kind: type[Table]) -> None:
        self.path = path
        self.tables: dict[str, Any] = read_config(path)
        version = self.tables.get("format")
        if isinstance(version, int) and version > FORMAT:
            raise self.fault(("format",), f"this replaykit reads up to {FORMAT}. Upgrade it.")
        self._check(self.tables, kind, ())

    def fault(self, place: Place, message: str) -> ReplaykitError:
        field = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in place)
        with open_input(self.path) as file:
            line = _line_of(file.text(), place)
        return ReplaykitError(f"{self.path}{f':{line}' if line else ''}: {field[1:]}: {message}")

    def _check(self, value: Any, kind: Any, place: Place) -> None:
        for option in get_args(kind) if get_origin(kind) in (Union, UnionType) else [kind]:
            origin, parts = get_origin(option), get_args(option)
            if isinstance(value, dict) and isinstance(option, type) and issubclass(option, Table):
                return self._check_table(value, option, place)
            if isinstance(value, dict) and origin is dict and parts[1] is not Any:
                for key, member in value.items():
                    self._check_value(key, parts[0], (*place, key))
                    self._check(member, parts[1], (*place, key))
                return None
            if isinstance(value, list) and origin is list:
                for index, item in enumerate(value):
                    self._check(item, parts[0], (*place, index))
                return None
        return self._check_value(value, kind, place)

    def _check_table(self, table: dict[str, Any], kind: type[Table], place: Place) -> None:
        fields = _fields(kind)
        if kind is Worktree:
            table.setdefault("repo", ".")
        for key, value in table.items():
            if key not in fields:
                raise self.fault((*place, key), f"no such field. {suggestion(key, fields)}")
            self._check(value, fields[key], (*place, key))
            try:
                table[key] = None if value is None else self._usable(key, value)
            except (ValueError, RuntimeError, OSError) as error:
                raise self.fault((*place, key), str(error)) from None

    def _check_value(self, value: Any, kind: Any, place: Place) -> None:
        try:
            msgspec.convert(value, kind)
        except msgspec.ValidationError as error:
            raise self.fault(place, _explained(error, value, kind, place)) from None

    def _usable(self, key: str, value: Any) -> Any:
        """Check what a type cannot say."""
        if key in ("folder", "state", "repo"):
            folder = (self.path.parent / Path(value).expanduser()).resolve()
            if not folder.is_dir():
                raise ValueError(f"{folder} is no folder. Give a path from {self.path.name}.")
            return str(folder)
        if key == "command":
            return split_command(value)
        if key in ("matches", "never_matches", "mask"):
            for pattern in listed(value):
                try:
                    re.compile(pattern)
                except re.error as error:
                    raise ValueError(f"{pattern!r} is no regular expression: {error}") from None
        if key in ("files", "file", "exists", "absent", "unchanged"):
            for name in list(value) if key == "files" else listed(value):
                path = PureWindowsPath(name)  # which knows both separators
                if path.anchor or ".." in path.parts or not PurePosixPath(name).parts:
                    raise ValueError(f"{name!r} must be a path inside the work folder.")
        if key == "env":
            _check_variables(value)
        return value


def _check_variables(env: dict[str, str]) -> None:
    if any(not name or "=" in name for name in env):
        raise ValueError("a variable needs a name, without `=`.")
    # The proxy's own value would win, and send the key meant for this host to the usual one.
    for route, provider in PROVIDERS.items():
        for name in provider.variables.keys() & env.keys():
            raise ValueError(
                f"{name} must lead to the recording proxy, so a suite cannot set it."
                f" Give `bench run` the option --upstream {route}=URL."
            )


def suggestion(wrong: str, names: Iterable[str]) -> str:
    by_lower_case = {name.lower(): name for name in names}
    if close := difflib.get_close_matches(wrong.lower(), by_lower_case, n=1):
        return f"Did you mean `{by_lower_case[close[0]]}`?"
    return f"There are: {', '.join(by_lower_case.values())}."


@cache
def _fields(kind: type[Table]) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(kind)}


def _explained(error: Exception, value: Any, kind: Any, place: Place) -> str:
    if kind is Name:
        return "a name has up to 80 letters, digits, `_`, `+` and `-`."
    if isinstance(value, list) and place in (("arms",), ("tasks",), ("groups",)):
        return f"write [{place[0]}.NAME] for each, not [[{place[0]}]]."
    if str(error).startswith("Invalid enum"):
        return f"{value!r} is no choice here. There are: {', '.join(_choices(kind))}."
    message = str(error).replace(" | null", "").replace("`", "").replace(" | ", " or ")
    message = re.sub(r"\w+", lambda word: _TOML_WORDS.get(word[0], word[0]), message)
    return f"{message[0].lower()}{message[1:]}.{' Put it in quotes.' if kind is str else ''}"


def _choices(kind: Any) -> Iterator[str]:
    for part in get_args(kind):
        yield from [part] if isinstance(part, str) else _choices(part)


def _line_of(text: str, place: Place) -> int | None:
    """Find the line that spells out the most of a field's path."""
    wanted = [key for key in place if isinstance(key, str)]
    table: list[str] = []
    best, found, quotes = 0, None, ""
    for number, line in enumerate(text.split("\n"), 1):
        if not quotes and (match := _HEADER.match(line) or _ASSIGNMENT.match(line)):
            keys = [key.strip("\"'") for key in re.findall(_KEY, match[1])]
            if match.re is _HEADER:
                table = keys
            else:
                keys = table + keys
            shared = min(len(keys), len(wanted))
            if shared > best and keys[:shared] == wanted[:shared]:
                best, found = shared, number
        for mark in re.findall("\"\"\"|'''", line):
            quotes = "" if mark == quotes else quotes or mark
    return found
