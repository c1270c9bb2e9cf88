"""Records the example agents afresh: python transcripts/record.py URL MODEL

The server must speak OpenAI chat completions and Anthropic messages. For cache figures
from a cold start, restart it before each recording and name that one: ... URL MODEL openai-stable
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
RECORDINGS = {
    "openai-hostile": "fixtures/agents/openai_agent.py --prefix hostile --stream",
    "openai-stable": "fixtures/agents/openai_agent.py",
    "openai-mended": "transcripts/mend.py transcripts/agents/openai-hostile.jsonl",
    "anthropic-hostile": "fixtures/agents/anthropic_agent.py --prefix hostile",
    "anthropic-stable": "fixtures/agents/anthropic_agent.py --stream",
    "anthropic-mended": "transcripts/mend.py transcripts/agents/anthropic-hostile.jsonl",
}


def main(url, model, *names):
    environment = {"OPENAI_API_KEY": "none", "ANTHROPIC_API_KEY": "none", **os.environ}
    # A plain `python` keeps this machine's paths out of the recorded command.
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    for name in names or RECORDINGS:
        arm = name.partition("-")[2]
        record = ["record", "--overwrite", "--upstream", url, "--label", f"arm={arm}"]
        record += ["--out", f"transcripts/agents/{name}.jsonl"]
        agent = ["python", *RECORDINGS[name].split(), *["--model", model] * (arm != "mended")]
        command = [sys.executable, "-m", "replaykit", *record, "--", *agent]
        subprocess.run(command, cwd=ROOT, env=environment, check=True)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit("usage: make transcripts URL=http://localhost:8080 MODEL=name")
    main(*sys.argv[1:])
