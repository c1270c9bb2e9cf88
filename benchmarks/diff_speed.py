"""Times `replaykit diff` from start to exit on generated runs.

Usage: python benchmarks/diff_speed.py [--length N] [CALLS...]
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from replaykit import dialects
from replaykit.transcript.records import Call, Request, Response, Run, RunEnd, RunStart
from replaykit.transcript.writer import write_runs

URL = "https://api.openai.com/v1/chat/completions"
WORDS = [f"word{chr(97 + i % 26)}{chr(97 + i // 26)}" for i in range(500)]
SYSTEM = " ".join(random.Random(0).choices(WORDS, k=400))
TOOLS = [
    {"type": "function", "function": {"name": f"tool{i}", "parameters": {"type": "object"}}}
    for i in range(20)
]


def text(seed: object) -> str:
    return " ".join(random.Random(str(seed)).choices(WORDS, k=30))


def generate(seeds: list[object], length: int, clock: bool = False) -> Run:
    """One call for each seed, in conversations of `length` calls."""
    calls, history = [], []
    for seq, seed in enumerate(seeds, 1):
        if (seq - 1) % length == 0:
            now = f"Now: {seq}. " if clock else ""
            history = [
                {"role": "system", "content": now + SYSTEM},
                {"role": "user", "content": text(("task", seq))},
            ]
        elif clock:
            history = [{"role": "system", "content": f"Now: {seq}. {SYSTEM}"}, *history[1:]]
        function = {"name": "tool1", "arguments": json.dumps({"query": str(seed)})}
        asked = [{"id": f"c{seq}", "type": "function", "function": function}]
        reply = {"role": "assistant", "content": text(seed), "tool_calls": asked}
        usage = {"prompt_tokens": 900 + 45 * len(history), "completion_tokens": 50}
        body = {"model": "gpt-4o-mini", "choices": [{"message": reply}], "usage": usage}
        request = Request(
            url=URL, json={"model": "gpt-4o-mini", "tools": TOOLS, "messages": history}
        )
        response = Response({"content-type": "application/json"}, json.dumps(body))
        calls.append(
            dialects.summarize(Call("r", seq, status=200, request=request, response=response))
        )
        result = {"role": "tool", "tool_call_id": f"c{seq}", "content": text(("result", seed))}
        history = [*history, reply, result]
    return Run(RunStart(1, "r", datetime(2026, 3, 2, tzinfo=UTC)), calls, RunEnd("r", 0))


def cases(size: int) -> dict[str, tuple[list[object], list[object], bool]]:
    plain: list[object] = list(range(size))
    rng = random.Random(1)
    return {
        "one step replaced": (plain, [*plain[: size // 2], "new", *plain[size // 2 + 1 :]], False),
        "a timestamp in every prompt": (plain, plain, True),
        "wholly different": (plain, [f"other {i}" for i in plain], False),
        "repetitive": (
            [rng.random() < 0.5 for _ in plain],
            [i % 2 == 0 for i in range(size)],
            False,
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("calls", type=int, nargs="*", default=[1000, 10000])
    parser.add_argument("--length", type=int, default=1000, help="calls in one conversation")
    options = parser.parse_args()
    print("case | calls | seconds | of processor time")
    with tempfile.TemporaryDirectory() as folder:
        a, b = Path(folder, "a.jsonl"), Path(folder, "b.jsonl")
        for size in options.calls:
            written = None
            for name, (seeds_a, seeds_b, clock) in cases(size).items():
                if seeds_a is not written:
                    write_runs(a, [generate(written := seeds_a, options.length)], overwrite=True)
                write_runs(b, [generate(seeds_b, options.length, clock)], overwrite=True)
                print(name, size, *(f"{seconds:.2f}" for seconds in timed("diff", a, b)), sep=" | ")


def timed(*arguments: object) -> tuple[float, float]:
    """Return the seconds that a command took, by the clock and on the processor."""
    before, start = os.times(), time.perf_counter()
    command = [sys.executable, "-m", "replaykit", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])


if __name__ == "__main__":
    main()
