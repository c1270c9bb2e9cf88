"""Reads any supported file as runs, telling its format by content."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from replaykit.errors import ReplaykitError
from replaykit.transcript.files import InputFile, open_input
from replaykit.transcript.reader import Report, read_transcript
from replaykit.transcript.records import Run


class Format(NamedTuple):
    name: str
    recognises: Callable[[str], object]  # given the start of the text
    read: Callable[[InputFile, Report], Iterator[Run]]


FORMATS = [
    Format("replaykit", re.compile(r'"type":\s*"(?:run|call)"').search, read_transcript),
]


class UnknownFormatError(ReplaykitError):
    """The file is readable, but holds no runs in any format that replaykit knows."""


def read_runs(path: str | Path, report: Report) -> Iterator[Run]:
    with open_input(path) as file:
        found = next((format for format in FORMATS if format.recognises(file.head)), None)
        if found is None:
            cause = "is no transcript" if file.head.strip() else "is empty"
            raise UnknownFormatError(
                f"{file.name} {cause}. Record one with `replaykit record`, or give a log in one"
                f" of these formats: {', '.join(format.name for format in FORMATS)}."
            )
        yield from found.read(file, report)
