"""Prints the messages and results of commands, and writes their report files."""

import sys
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import IO

from replaykit.errors import ReplaykitError
from replaykit.render.document import Block, Inline, Span
from replaykit.render.terminal import console, show, styled
from replaykit.transcript.atomic import atomic_write
from replaykit.transcript.values import json_text


def eprint(text: Inline) -> None:
    """Print to standard error, unwrapped, so that a command in it can be copied."""
    console(stderr=True).print(styled(text), soft_wrap=True)


def warn(message: object) -> None:
    eprint([Span("warning: ", "warning"), str(message)])


def error(message: object) -> None:
    eprint([Span("error: ", "bad"), str(message)])


def print_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(json_text(value))
    sys.stdout.buffer.flush()


class SpooledList:
    """Keeps a long list of a JSON result on disk until the rest of the result is known."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def append(self, item: object) -> None:
        text = b"\n" + json_text(item).rstrip()
        self._file.write(b"," * bool(self._file.tell()) + text.replace(b"\n", b"\n    "))

    def print_in(self, result: object) -> None:
        """Print the result, with these items in place of its first empty list."""
        head, _, tail = json_text(result).partition(b"[]")
        self._file.seek(0)
        sys.stdout.flush()
        sys.stdout.buffer.writelines(chain([head, b"["], self._file, [b"\n  ]", tail]))
        sys.stdout.buffer.flush()


def check_not_transcript(path: Path) -> None:
    """Refuse to replace a file that holds runs: unlike a report, they cannot be made again."""
    if not path.is_file():
        return
    from replaykit.bench.trials import read_results
    from replaykit.formats import holds_runs

    if holds_runs(path) or read_results(path):
        raise ReplaykitError(f"{path} holds runs, which would be lost. Name another file.")


def write_file(path: Path, content: str | bytes | Iterable[bytes]) -> None:
    check_not_transcript(path)
    content = content.encode(errors="replace") if isinstance(content, str) else content
    with atomic_write(path) as file:
        file.writelines([content] if isinstance(content, bytes) else content)
    eprint(Span(f"Wrote {path}", "dim"))


def report(
    value: object,
    blocks: Iterable[Block],
    *,
    as_json: bool,
    md: Path | None,
    print_json: Callable[[object], None] = print_json,
) -> None:
    """Print a result as JSON or for people, and write its Markdown if asked."""
    blocks = list(blocks) if md or not as_json else []
    try:
        if as_json:
            print_json(value)
        else:
            show(blocks)
    finally:  # also when a reader such as `head` has closed the pipe
        if md:
            from replaykit.render.markdown import to_markdown

            write_file(md, to_markdown(blocks))
