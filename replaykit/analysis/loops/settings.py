"""A detector's thresholds and tool classes, from a preset, a file or keywords."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from replaykit.errors import ReplaykitError

FORMAT = 1
DEFAULT = "default"
_PRESETS = Path(__file__).with_name("presets")

Times = Annotated[int, Meta(ge=0, le=1_000_000)]
ToolClass = Literal["think", "fetch", "search", "write", "shell", "wait", "ignore", "other"]
Excuse = Literal["progress", "waiting", "retries", "user"]
Scope = Literal["conversation", "turn", "reply"]
Results = Literal["masked", "exact", "ignored"]
_CHOICES = {"tools": ToolClass, "excuses": Excuse, "scope": Scope, "results": Results}


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    """The counts at which a rule warns and stops. 0 is never."""

    warn: Times = 0
    stop: Times = 0


class DetectorSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A loop detector. A file states only what differs from its `base`; see docs/loops.md."""

    format: Annotated[int, Meta(ge=1, le=FORMAT)] = FORMAT
    base: str = DEFAULT

    same_failure: Limits = Limits(stop=3)
    repeat: Limits = Limits(3, 4)
    cycle: Limits = Limits(3, 4)
    scattered_repeat: Limits = Limits(4, 6)
    failing_tool: Limits = Limits(5, 8)
    empty_searches: Limits = Limits(7, 12)
    no_progress: Limits = Limits(8, 12)
    endless_polling: Limits = Limits(stop=60)
    waiting: Limits = Limits(warn=3)
    repeated_reply: Limits = Limits(3, 5)
    repeated_text: Limits = Limits(10, 20)

    gate: bool = True
    gate_share: Annotated[float, Meta(gt=0, le=1)] = 0.6
    window: Annotated[int, Meta(ge=2, le=1000)] = 40
    longest_cycle: Annotated[int, Meta(ge=2, le=100)] = 10
    waiting_seconds: Annotated[float, Meta(gt=0)] = 30
    warnings_to_stop: Times = 0
    scope: Scope = "conversation"
    results: Results = "masked"
    sort_keys: bool = True
    ignore_arguments: tuple[str, ...] = ()
    excuses: tuple[Excuse, ...] = ("progress", "waiting", "retries", "user")
    tools: dict[str, ToolClass] = {}


def preset_names() -> list[str]:
    return [DEFAULT, *sorted(path.stem for path in _PRESETS.glob("*.toml"))]


def load_detector(name_or_path: str | os.PathLike[str] = DEFAULT) -> DetectorSettings:
    """Return a preset, or the settings in a TOML or JSON file."""
    name = os.fspath(name_or_path)
    if isinstance(name_or_path, str) and name.lower() in preset_names():
        return _preset(name.lower())
    if name != "-" and "://" not in name and not Path(name).exists():
        raise ReplaykitError(
            f"{name}: no such detector. Give a settings file or one of: {_known_presets()}."
        )
    return _from_file(name)


def with_changes(
    settings: DetectorSettings, changes: Mapping[str, Any], source: str
) -> DetectorSettings:
    """Lay the changes over the settings, key by key. `source` is named in errors."""
    merged = msgspec.to_builtins(settings)
    for key, value in changes.items():
        if key not in merged:
            raise ReplaykitError(f"{source}: {_unknown_setting(key)}")
        if isinstance(merged[key], dict) and isinstance(value, Mapping):
            # The new keys come first, since the first pattern in `tools` that matches wins.
            value = {**value, **{k: v for k, v in merged[key].items() if k not in value}}
        merged[key] = _lowered(value) if key in (*_CHOICES, "base") else value
    try:
        changed = msgspec.convert(merged, DetectorSettings, strict=False)
    except msgspec.ValidationError as error:
        raise ReplaykitError(f"{source}: {_explained(error)}") from None
    for rule in ("same_failure", "scattered_repeat"):
        limits = getattr(changed, rule)
        if (needed := max(limits.warn, limits.stop)) > changed.window:
            raise ReplaykitError(
                f"{source}: {rule}: {needed} calls never fit in a window of {changed.window}. "
                "Raise `window`, or lower the limit."
            )
    return changed


def _lowered(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _lowered(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_lowered(item) for item in value]
    return value.lower() if isinstance(value, str) else value


def _preset(name: str) -> DetectorSettings:
    return DetectorSettings() if name == DEFAULT else _from_file(str(_PRESETS / f"{name}.toml"))


def _from_file(name: str) -> DetectorSettings:
    from replaykit.transcript.config import read_config  # the default detector reads no file

    changes = read_config(name)
    if not changes:
        raise ReplaykitError(f"{name}: holds no setting. docs/loops.md shows a settings file.")
    base = str(changes.get("base", DEFAULT)).lower()
    if base not in preset_names():
        raise ReplaykitError(f"{name}: base: no preset {base!r}. Use one of: {_known_presets()}.")
    return with_changes(_preset(base), changes, name)


def _known_presets() -> str:
    return ", ".join(preset_names())


def _unknown_setting(key: str) -> str:
    from difflib import get_close_matches

    known = DetectorSettings.__struct_fields__
    if near := get_close_matches(key.lower(), known, 1):
        return f"no setting {key!r}. Did you mean {near[0]!r}?"
    return f"no setting {key!r}. The settings are: {', '.join(known)}."


def _explained(error: msgspec.ValidationError) -> str:
    cause, _, place = str(error).rpartition(" - at `$.")
    place = place.rstrip("`")
    key = re.split(r"[.\[]", place)[0]
    if key == "format":
        return f"format: this replaykit reads format {FORMAT}. Upgrade it to read a later one."
    if not cause:
        return f"{error}. docs/loops.md lists the settings."
    if isinstance(getattr(DetectorSettings(), key), Limits):
        advice = f"Write it as {key} = {{warn = 3, stop = 5}}, with 0 for never"
    elif key in _CHOICES:
        advice = f"Use one of: {', '.join(get_args(_CHOICES[key]))}"
    else:
        advice = "docs/loops.md lists its values"
    return f"{place.removesuffix('[...]')}: {cause}. {advice}."
