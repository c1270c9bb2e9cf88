"""Times `analyze` and `estimate` on one long conversation, with and without cache misses.

Usage: python benchmarks/cache_speed.py [CALLS...]
"""

import gc
import random
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import replaykit
from replaykit import dialects
from replaykit.analysis.estimate import estimate_run
from replaykit.analysis.summary import summarize_run
from replaykit.pricing.prices import Prices
from replaykit.transcript.records import Call, Request, Run, RunStart, ToolCall, Usage
from replaykit.transcript.writer import write_runs

CASES = ("healthy", "clock and shuffled tools", "first message edited", "evicted", "no usage")
URL = "https://api.openai.com/v1/chat/completions"
TOOLS = [{"type": "function", "function": {"name": f"tool{n}"}} for n in range(20)]
POLICY = "Look the order up before you change it. " * 200


def generate(case: str, size: int) -> Run:
    system = {"role": "system", "content": POLICY}
    history = [{"role": "user", "content": "Check every order."}]
    calls, tools, shuffler = [], TOOLS, random.Random(0)
    for seq in range(1, size + 1):
        if case == "clock and shuffled tools":
            tools = shuffler.sample(TOOLS, len(TOOLS))
            system = {"role": "system", "content": f"It is {seq // 60}:{seq % 60:02}. {POLICY}"}
        elif case == "first message edited":
            history[0] = {"role": "user", "content": f"Check every order. {seq} are done."}
        body = {"model": "gpt-4o", "tools": tools, "messages": [system, *history]}
        call = dialects.summarize(Call("r", seq, status=200, request=Request(url=URL, json=body)))
        call.tool_calls = (ToolCall(f"c{seq}", "tool1", {"order": seq}),)
        tokens = 2300 + 60 * seq
        read = {"healthy": (tokens - 60) // 128 * 128, "first message edited": 2176}.get(case, 0)
        call.usage = None if case == "no usage" else Usage(tokens, read, output_tokens=15)
        calls.append(call)
        function = {"name": "tool1", "arguments": f'{{"order": {seq}}}'}
        history += [
            {"role": "assistant", "tool_calls": [{"id": f"c{seq}", "function": function}]},
            {"role": "tool", "tool_call_id": f"c{seq}", "content": f"Order {seq} is fine. " * 8},
        ]
    return Run(RunStart(1, "r", datetime(2026, 3, 2, tzinfo=UTC)), calls)


def cpu_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):  # the first also loads the prices and the vocabulary
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    print("case | calls | analyze, CPU s | estimate, CPU s")
    gc.set_threshold(100_000)  # as the command does
    prices = Prices()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.jsonl")
        for size in map(int, sys.argv[1:] or ["200", "2000"]):
            for case in CASES:
                write_runs(path, [generate(case, size)], overwrite=True)
                (run,) = replaykit.read(path)
                analyze = cpu_seconds(partial(summarize_run, run, prices))
                estimate = cpu_seconds(partial(estimate_run, run, ["claude-sonnet-4-6"], prices))
                print(f"{case} | {size} | {analyze:.3f} | {estimate:.3f}")


if __name__ == "__main__":
    main()
