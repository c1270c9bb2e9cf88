"""Installs outside the checkout, and runs the demo and the built-in suites there.

Usage: python -m benchmarks.installs PYTHON... (needs git and uv; the git URL gives the last commit)
"""

import json
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert not done.returncode, f"{command}\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}"
    return done.stdout


def install_trial(python, installer, source, folder):
    run(python, "-m", "venv", *["--without-pip"] * (installer == "uv"), "env", cwd=folder)
    scripts = Path(folder, "env", "Scripts" if sys.platform == "win32" else "bin")
    if installer == "uv":
        run("uv", "pip", "install", "--python", "env", source, cwd=folder)
    else:
        run(scripts / "python", "-m", "pip", "install", source, cwd=folder)
    replaykit = scripts / "replaykit"
    run(replaykit, "demo", cwd=folder)
    run(replaykit, "view", "replaykit-demo", cwd=folder)
    for suite in json.loads(run(replaykit, "bench", "list", "--json", cwd=folder))["suites"]:
        dry = ["--dry", "--repeats", "1", "--task", suite["tasks"][0]]
        report = run(replaykit, "bench", "run", suite["name"], *dry, "--json", cwd=folder)
        assert all(arm["runs"] for arm in json.loads(report)["arms"]), report


def main(pythons):
    with tempfile.TemporaryDirectory() as built:
        run("uv", "build", "--wheel", "--out-dir", built, cwd=ROOT)
        sources = {"wheel": next(Path(built).glob("*.whl")), "git": f"git+{ROOT.as_uri()}"}
        for python, installer, kind in product(pythons, ["pip", "uv"], sources):
            with tempfile.TemporaryDirectory(prefix="with space ") as folder:
                install_trial(python, installer, sources[kind], folder)
            print(run(python, "-V", cwd=built).strip(), installer, kind, "works", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or [sys.executable])
