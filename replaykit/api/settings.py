"""`[tool.replaykit]` in the nearest pyproject.toml."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from msgspec import Struct

from replaykit.transcript.config import convert_config, read_config

T = TypeVar("T")
Texts = str | Sequence[str]


class Settings(Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    ignore: str | list[str] = []
    mask: str | list[str] = []
    redact: str | list[str] = []
    match: Literal["content", "order"] = "content"
    allow_unused: bool = False
    check: dict[str, Any] = {}


def listed(*groups: Texts | None) -> list[str]:
    lists = ([group] if isinstance(group, str) else group or () for group in groups)
    return [text for texts in lists for text in texts]


def load_settings() -> Settings:
    path, table = _find(Path.cwd())
    if isinstance(table, dict) and isinstance(match := table.get("match"), str):
        table["match"] = match.strip().lower()
    return convert_config(table, Settings, f"{path}: [tool.replaykit]")


def load_section(name: str, kind: type[T]) -> T:
    """Read `[tool.replaykit.<name>]`. Its keys may be spelt with `-` or `_`."""
    path, table = _find(Path.cwd())
    section = table.get(name, {}) if isinstance(table, dict) else table
    if isinstance(section, dict):
        fields = getattr(kind, "__struct_encode_fields__", ())
        spelling = {field.replace("_", "-"): field for field in fields}
        section = {spelling.get(key, key): value for key, value in _kebab(section).items()}
    return convert_config(section, kind, f"{path}: [tool.replaykit.{name}]")


def _find(folder: Path) -> tuple[Path | None, Any]:
    for parent in [folder, *folder.parents]:
        if (path := parent / "pyproject.toml").is_file():
            tools = read_config(path).get("tool")
            table = tools.get("replaykit", {}) if isinstance(tools, dict) else {}
            return path, _kebab(table) if isinstance(table, dict) else table
    return None, {}


def _kebab(table: dict[str, Any]) -> dict[str, Any]:
    return {key.lower().replace("_", "-"): value for key, value in table.items()}
