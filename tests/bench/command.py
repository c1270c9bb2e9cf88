"""Runs `replaykit bench` in the test's own process, which saves its start-up."""

import json

from typer.testing import CliRunner

from replaykit.cli.main import build_app


def bench(*arguments, status=0):
    """Return the parsed JSON."""
    words = ["bench", *map(str, arguments), "--json"]
    result = CliRunner().invoke(build_app("bench"), words, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout)


def findings(report):
    """A report, less the circumstances of the run."""
    return {key: value for key, value in report.items() if key not in ("settings", "environment")}
