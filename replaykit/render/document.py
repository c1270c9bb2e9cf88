"""A report as plain blocks, written once and shown in the terminal or as Markdown.

No string in a block is markup: each output escapes all of it.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

Style = Literal["strong", "dim", "code", "good", "bad", "warning", "removed", "added"]


class Span(Struct, frozen=True):
    text: str
    style: Style


Inline = str | Span | Sequence[str | Span]


class Heading(Struct, frozen=True):
    text: Inline
    level: int = 2


class Paragraph(Struct, frozen=True):
    text: Inline


class Facts(Struct, frozen=True):
    """Names and their values, aligned, under an optional headline."""

    rows: Sequence[tuple[str, Inline]]
    title: Inline = ""


class Column(NamedTuple):
    title: str
    numeric: bool = False
    optional: bool = False  # the last such column is the first to go in a narrow terminal
    clipped: bool = False  # cut short in a narrow terminal, instead of wrapped


class Table(Struct, frozen=True):
    columns: Sequence[Column]
    rows: Sequence[Sequence[Inline]]


class Details(Struct, frozen=True):
    """Blocks that Markdown folds away."""

    title: str
    blocks: Sequence["Block"]


Block = Heading | Paragraph | Facts | Table | Details


def spans(text: Inline) -> Sequence[str | Span]:
    return [text] if isinstance(text, str | Span) else text
