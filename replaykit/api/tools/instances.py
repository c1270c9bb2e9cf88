"""Reads the settings of the object whose method is a tool, so that a replay can compare them."""

import dataclasses
import os
import re
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

from replaykit.proxy.tools.client import secrets_among
from replaykit.transcript.redaction.key_shapes import SHORTEST_SECRET
from replaykit.transcript.redaction.sources import in_variable, is_credential_option, is_path
from replaykit.transcript.redaction.tool_context import (
    is_compared,
    is_setting,
    stored_name,
    stored_text,
)

_MOST_LEVELS = 3
_MOST_MEMBERS = 100  # more are data, and not settings
# A local server, such as the proxy, has another port in each run.
_LOGIN_OR_LOCAL_PORT = re.compile(r"(?<=://)[^/@]*@|(?:(?<=localhost)|(?<=127\.0\.0\.1)):\d+")
_NAMED_VALUE = re.compile(r"(?<![\w.-])(?:([\w.-]++)=|Bearer )([^\s&;#]+)")

_lock = threading.RLock()
_instances: dict[int, "ToolInstance"] = {}


class ToolInstance:
    """Leaves out what the object's tools change in it, such as a counter: a replay runs none."""

    def __init__(self, owner: object) -> None:
        self._settings: dict[str, Any] = {}
        self._last_seen: dict[str, Any] = {}
        self._running = 0
        try:
            weakref.finalize(owner, _instances.pop, id(owner))
        except TypeError:
            self._owner = owner  # so that no other object gets its id

    @staticmethod
    def of(owner: object) -> "ToolInstance":
        with _lock:
            if id(owner) not in _instances:
                _instances[id(owner)] = ToolInstance(owner)
            return _instances[id(owner)]

    def settings(self, owner: object) -> dict[str, Any]:
        with _lock:
            if not self._running:
                before, self._last_seen = self._last_seen, _settings(owner)
                self._settings = _updated(self._settings, before, self._last_seen)
            return self._settings

    @contextmanager
    def running(self, owner: object) -> Iterator[None]:
        with _lock:
            self._running += 1
        try:
            yield
        finally:
            with _lock:
                self._running -= 1
                self._last_seen = _settings(owner)


def _updated(kept: Any, before: Any, now: Any) -> Any:
    """Return `kept` with the changes that lead from `before` to `now`."""
    if before == now:
        return kept
    if not (isinstance(before, dict) and isinstance(now, dict)):
        return now
    kept = kept if isinstance(kept, dict) else {}
    members = {k: _updated(kept.get(k), before.get(k), now.get(k)) for k in kept | before | now}
    return {name: value for name, value in members.items() if value not in (None, {})}


def _settings(owner: object) -> dict[str, Any]:
    cls = owner if isinstance(owner, type) else type(owner)
    reader = _SettingsReader(cls.__module__.partition(".")[0])
    return {"__class__": cls.__name__} | reader.members(_attributes(owner), 1)


def _attributes(value: object) -> dict[str, Any]:
    """Return an object's own attributes. No property is run."""
    attributes = dict(getattr(value, "__dict__", {}))
    for cls in type(value).__mro__:
        for name, slot in vars(cls).items() if "__slots__" in vars(cls) else ():
            if type(slot).__name__ == "member_descriptor":
                with suppress(AttributeError):
                    attributes[name] = slot.__get__(value)
    return attributes


class _SettingsReader:
    """Takes plain values, and what groups them. Lists and other packages' objects hold state."""

    def __init__(self, package: str) -> None:
        self._package = package
        variables = secrets_among(os.environ)
        self._secrets = set(variables.values())
        self._keys = {key for each in variables.items() for key, _ in in_variable(*each)}
        # A shorter key may be an ordinary word where no name stands before it.
        long_keys = (key for key in self._keys if len(key) >= SHORTEST_SECRET)
        self._long_keys = sorted(long_keys, key=len, reverse=True)

    def members(self, members: Mapping[Any, Any], level: int) -> dict[str, Any]:
        read = {
            self._name(name): self._value(name, value, level)
            for name, value in members.items()
            if type(name) is str and not name.startswith("__") and is_compared(name)
        }
        return {name: value for name, value in read.items() if value not in (None, {})}

    def _name(self, name: str) -> str:
        return name if name in self._keys else stored_name(name)  # a known key gets redacted

    def _value(self, name: str, value: Any, level: int) -> Any:
        if isinstance(value, Enum):
            return value.name
        if type(value) is bool or (type(value) in (int, float) and abs(value) < 2**63):
            return value
        if isinstance(value, str | Decimal | PurePath):
            return self._text(name, str(value))
        if level >= _MOST_LEVELS:
            return None
        if isinstance(value, tuple):
            fields = getattr(value, "_fields", None)
            if not fields:
                return [self._value(name, item, level + 1) for item in value[:_MOST_MEMBERS]]
            value = dict(zip(fields, value, strict=True))
        elif self._groups_settings(type(value)):
            value = _attributes(value)
        is_small = isinstance(value, dict) and len(value) <= _MOST_MEMBERS
        return self.members(dict(value), level + 1) if is_small else None

    def _text(self, name: str, text: str) -> str | None:
        if text in self._secrets:  # a dummy key such as "test" may also be a setting
            return text if len(text) < SHORTEST_SECRET and is_setting(name, text) else None
        # A path stays readable, so that it can move with the working folder or be masked.
        if is_path(text):
            return text
        return stored_text(name, self._without_keys(_LOGIN_OR_LOCAL_PORT.sub("", text)))

    def _without_keys(self, text: str) -> str:
        """A checksum would help to guess a password, and would change with a replay's dummy."""

        def emptied(match: re.Match[str]) -> str:
            is_key = match[2] in self._keys and (not match[1] or is_credential_option(match[1]))
            return match[0].removesuffix(match[2]) if is_key else match[0]

        text = _NAMED_VALUE.sub(emptied, text)
        for key in self._long_keys:
            text = text.replace(key, "")
        return text

    def _groups_settings(self, cls: type) -> bool:
        is_record = dataclasses.is_dataclass(cls) or hasattr(cls, "model_fields")
        return (
            is_record or cls is SimpleNamespace or cls.__module__.partition(".")[0] == self._package
        )
