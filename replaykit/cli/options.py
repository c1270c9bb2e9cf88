"""Arguments and flags that several commands share."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from replaykit.errors import ReplaykitError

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

Command = Annotated[
    list[str] | None,
    Argument(metavar="[-- CMD...]", help="The agent to run.", show_default=False),
]
Upstreams = Annotated[
    list[str] | None,
    Option(
        "--upstream",
        metavar="[NAME=]URL",
        help="Send all traffic to URL, or only the route NAME; `stand-in` is a scripted provider."
        " Default: each provider's own host.",
    ),
]
Port = Annotated[
    int | None, Option("--port", min=0, max=65535, metavar="N", help="Default: a free port.")
]
Host = Annotated[
    str, Option("--host", metavar="ADDRESS", help="Listen here. Beyond loopback, anyone may call.")
]
Redact = Annotated[
    list[str] | None,
    Option("--redact", metavar="REGEX", help="Redact this text as well as credentials."),
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace the file instead of adding a run to it.")
]
WhatIf = Annotated[
    list[str] | None,
    Option(
        "--what-if",
        metavar="CHANGE",
        help="Change the prompts: stable-prefix, drop-unused-tools, keep-results=N,"
        " cap-results=TOKENS or ttl=1h. Repeat for more.",
    ),
]
MaxCost = Annotated[
    float | None,
    Option(
        "--max-cost", metavar="USD", help="Refuse model calls once live ones have cost this much."
    ),
]
MaxCalls = Annotated[
    int | None,
    Option("--max-calls", min=0, metavar="N", help="Refuse a run's model calls after N live ones."),
]
StopOnLoop = Annotated[
    bool, Option("--stop-on-loop", help="Refuse a run's model calls once the agent is stuck.")
]
Inject = Annotated[
    list[str] | None,
    Option(
        "--inject",
        metavar="FAULT@N",
        help="Answer model call N with an HTTP status, cut, stall or bad-json, once."
        " A replay also takes FAULT@each.",
    ),
]
AllowHost = Annotated[
    list[str] | None,
    Option(
        "--allow-host",
        metavar="HOST[:PORT]",
        help="Let an offline agent reach this host for real. What is recorded still replays.",
    ),
]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print no line for each call.")]


def next_step(command: str, *files: object, prices: Path | None) -> str:
    """Suggest a command. Without the same prices it would show other costs."""
    words = [command, *files, *(["--prices", prices] if prices else [])]
    return f"next: replaykit {shlex.join(map(str, words))}"


def refuse_bare_dashes() -> None:
    if sys.argv[-1] == "--":
        raise ReplaykitError("no command follows `--`. Name the agent, as in: -- python agent.py")
