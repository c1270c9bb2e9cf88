"""Hands out the records of a foreign log, however its JSON is laid out."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from replaykit.dialects.fields import Json, obj
from replaykit.errors import LimitError, Problem, ReplaykitError
from replaykit.transcript.files import InputFile, open_input, why_not_json
from replaykit.transcript.reader import Report
from replaykit.transcript.values import lenient_decoder, loads, too_deep

# A first line that is only cut short is followed by another record, at the margin.
_SPREAD_OVER_LINES = re.compile(
    r'\s*+(?:[\[{][ \t\r\[{]*+\n|\[[^\n]*[\[{,]\s*\n|\{[^\n]*[\[{,][ \t\r]*\n[ \t"])'
)
_CASSETTE = re.compile(r"^(?:http_)?interactions:", re.MULTILINE)
_GAP = re.compile(r"[\s\ufeff]*")


class Log:
    """The JSON objects of a file, read once and in order. Arrays are opened up."""

    def __init__(self, file: InputFile, report: Report) -> None:
        self.name = file.name
        self.report = report
        self._records = chain.from_iterable(map(_records_in, self._values(file)))
        self._peeked: list[Json] = []

    def peek(self) -> Iterator[Json]:
        """Yield records that iteration will yield again."""
        for record in self._records:
            self._peeked.append(record)
            yield record

    def __iter__(self) -> Iterator[Json]:
        peeked, self._peeked = self._peeked, []
        return chain(peeked, self._records)

    def warn(self, message: str) -> None:
        self.report(Problem(self.name, None, message))

    def _values(self, file: InputFile) -> Iterator[Any]:
        if _CASSETTE.search(file.head) and file.head.lstrip()[:1] not in "{[":
            from replaykit.formats.safe_yaml import load_yaml

            yield load_yaml(file.name, file.text())
            return
        if _SPREAD_OVER_LINES.match(file.head):
            yield from self._documents(file.text())
            return
        for number, text in file.lines():
            try:
                yield loads(text)
            except (ValueError, LimitError) as error:
                self.report(Problem(self.name, number, f"line skipped: {_cause(text, error)}"))

    def _documents(self, text: str) -> Iterator[Any]:
        end = 0
        while (gap := _GAP.match(text, end)) and (start := gap.end()) < len(text):
            try:
                value, end = lenient_decoder.raw_decode(text, start)
            except json.JSONDecodeError as error:
                cause = why_not_json(text[error.pos : error.pos + 7], error.msg)
                raise ReplaykitError(
                    f"{self.name}:{error.lineno}: {cause}. Mend the file, or save it again."
                ) from None
            except ValueError as error:
                raise ReplaykitError(f"{self.name}: not valid JSON ({error})") from None
            except RecursionError:
                raise LimitError(f"{self.name}: {too_deep()}") from None
            yield value


def records_beside(path: Path) -> Iterator[Json]:
    """Yield what can be read of a related file. Its flaws are told when it is read itself."""
    with suppress(ReplaykitError), open_input(path) as file:
        yield from Log(file, lambda problem: None)


def _cause(text: bytes, error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return "not UTF-8. Save the file as UTF-8."
    return why_not_json(text[:7].decode(errors="replace"), getattr(error, "msg", str(error)))


def _records_in(value: Any) -> Iterator[Json]:
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            yield value
        elif isinstance(value, list) and value:
            first = obj(value[0])
            if "role" in first and "content" in first and "turn" not in first:
                yield {"messages": value}  # the brackets say where a conversation ends
            else:
                waiting += reversed(value)
