"""Arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Paths = Annotated[
    list[str],
    Argument(metavar="PATH...", help="Files, folders, globs or - for standard input."),
]
Json = Annotated[bool, Option("--json", help="Print one JSON document and nothing else.")]
RunChoice = Annotated[
    str | None,
    Option("--run", metavar="N|last", help="Take one run from each file, counting from 1."),
]
PricesFile = Annotated[
    Path | None,
    Option("--prices", metavar="FILE", help="Add to or override the price table."),
]
MarkdownFile = Annotated[
    Path | None, Option("--md", metavar="FILE", help="Also write the report as Markdown.")
]
CsvFile = Annotated[Path | None, Option("--csv", metavar="FILE", help="Also write a CSV file.")]
HtmlFile = Annotated[
    Path | None, Option("--html", metavar="FILE", help="Also write one HTML page.")
]
Jobs = Annotated[int, Option("--jobs", min=1, help="Read files in this many processes.")]
Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Read files on this Dask cluster.")
]
