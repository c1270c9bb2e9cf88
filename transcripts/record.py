"""Records the example agents afresh: python transcripts/record.py URL MODEL

The server must speak OpenAI chat completions and Anthropic messages.
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
RECORDINGS = [
    ("openai", "stable", []),
    ("openai", "hostile", ["--stream"]),
    ("anthropic", "stable", ["--stream"]),
    ("anthropic", "hostile", []),
]


def main(url, model):
    environment = {"OPENAI_API_KEY": "none", "ANTHROPIC_API_KEY": "none", **os.environ}
    # A plain `python` keeps this machine's paths out of the recorded command.
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    for sdk, prefix, flags in RECORDINGS:
        record = ["record", "--overwrite", "--upstream", url, "--label", f"arm={prefix}"]
        record += ["--out", f"transcripts/agents/{sdk}-{prefix}.jsonl"]
        agent = ["python", f"fixtures/agents/{sdk}_agent.py", "--model", model, "--prefix", prefix]
        command = [sys.executable, "-m", "replaykit", *record, "--", *agent, *flags]
        subprocess.run(command, cwd=ROOT, env=environment, check=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: make transcripts URL=http://localhost:8080 MODEL=name")
    main(*sys.argv[1:])
