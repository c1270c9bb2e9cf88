"""Records the example agents afresh: python transcripts/record.py URL MODEL

The server must speak OpenAI chat completions and Anthropic messages.
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
VARIANTS = {
    "stable": ["--prefix", "stable"],
    "stable-stream": ["--prefix", "stable", "--stream"],
    "hostile": ["--prefix", "hostile"],
    "hostile-stream": ["--prefix", "hostile", "--stream"],
}


def main(url, model):
    environment = {"OPENAI_API_KEY": "none", "ANTHROPIC_API_KEY": "none", **os.environ}
    # A plain `python` keeps this machine's paths out of the recorded command.
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    for sdk in ("openai", "anthropic"):
        for variant, flags in VARIANTS.items():
            record = ["record", "--overwrite", "--upstream", url, "--label", f"arm={variant}"]
            record += ["--out", f"transcripts/agents/{sdk}-{variant}.jsonl"]
            agent = ["python", f"fixtures/agents/{sdk}_agent.py", "--model", model, *flags]
            command = [sys.executable, "-m", "replaykit", *record, "--", *agent]
            subprocess.run(command, cwd=ROOT, env=environment, check=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: make transcripts URL=http://localhost:8080 MODEL=name")
    main(*sys.argv[1:])
