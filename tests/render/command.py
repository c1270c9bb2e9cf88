"""The command line, run in this process: from `main` on, without the cost of starting Python."""

import gc
import json
import os
import sys
from subprocess import CompletedProcess
from unittest.mock import patch

from typer.testing import CliRunner

from replaykit.cli.main import main


def cli(*arguments, env=None):
    words, status, threshold = ["replaykit", *map(str, arguments)], 0, gc.get_threshold()
    with (
        patch.object(sys, "argv", words),
        patch.dict(os.environ, {"COLUMNS": "120", **(env or {})}),
        CliRunner().isolation() as streams,
    ):
        try:
            main()
        except SystemExit as end:
            status = end.code
        finally:
            gc.set_threshold(*threshold)
        sys.stdout.flush()
        sys.stderr.flush()
        return CompletedProcess(words, status, *(s.getvalue().decode() for s in streams[:2]))


def cli_json(*arguments):
    result = cli(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)
