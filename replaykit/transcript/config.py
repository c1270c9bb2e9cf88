"""Reads a settings file of the user's, TOML or JSON, with errors that name the place."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from replaykit.errors import ReplaykitError
from replaykit.transcript.files import open_input

T = TypeVar("T")


def read_config(path: str | Path) -> Any:
    with open_input(path) as file:
        if file.head.lstrip().startswith("{"):
            return file.document()
        text = file.text()
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ReplaykitError(f"{path}: not valid TOML: {error}") from None
    except RecursionError:
        raise ReplaykitError(f"{path}: the TOML is nested too deeply") from None


def convert_config(value: Any, kind: type[T], where: str) -> T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise ReplaykitError(f"{where}: {str(error).replace('`$.', '`')}") from None
