"""An experiment from 0.1.0, which left the agent's crash and timeout out as errors."""

import json
import shutil
from pathlib import Path

import pytest

from tests.bench.command import bench

SAMPLE = Path(__file__).parent / "1" / "faults"


def rounded(text):
    return json.loads(text, parse_float=lambda number: float(f"{float(number):.9g}"))


@pytest.mark.parametrize(
    "command",
    [
        ["report", "results.json"],
        ["report", "results"],
        ["run", ".", "--replay", "results"],
        ["run", ".", "--dry", "--resume", "--out", "results.json"],
    ],
)
def test_only_the_wrong_verdicts_change(command, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLE, tmp_path / "faults"))
    then = rounded(Path("report.json").read_bytes())

    now = rounded(json.dumps(bench(*command)))

    (steady, shaky), (steady_then, shaky_then) = now["arms"], then["arms"]
    del steady_then["figures"]["pass_rate_with_errors"]  # shown only where there are errors
    for figure in steady_then["figures"].values():
        figure["estimated"] = False  # a later field
    assert steady == steady_then
    assert (shaky_then["pass_rate"], shaky["pass_rate"]) == (1, 0.333333333)
    assert (shaky["usage"], shaky["cost_usd"]) == (shaky_then["usage"], shaky_then["cost_usd"])
    assert (now["failures"], now["errors"]) == (then["errors"], [])
