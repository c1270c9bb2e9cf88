"""Size, reading speed, growth and memory: python -m benchmarks.scale [PART...]"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from statistics import median

import psutil

import replaykit
from benchmarks.proxies import fixed_upstream
from replaykit import dialects
from replaykit.load import servers
from replaykit.load.conversations import PATH, answered, conversation, prose, requests_from
from replaykit.load.sending import Operation, measure
from replaykit.transcript.values import dumps
from replaykit.transcript.writer import encode_line, write_runs

REPLAYKIT = [sys.executable, "-m", "replaykit"]
PLAIN_READER = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"
ROUNDS = 5


def long_run(calls, hostile=False):
    """One conversation, which grows by 900 bytes a call, with the usage that its cache gives."""
    requests, rng = conversation(1, 0, calls, 400), random.Random(1)
    for seq, body in enumerate(requests if hostile else ()):
        system = body["messages"][0]
        clock = f"It is {seq // 3600:02}:{seq // 60 % 60:02}:{seq % 60:02}. "
        body["messages"][0] = system | {"content": clock + system["content"]}
        body["tools"] = rng.sample(body["tools"], len(body["tools"]))
    run = answered(requests)
    for call, following in zip(run.calls, [*requests[1:], None], strict=True):
        answer, tokens = json.loads(call.response.text), 2000 + 220 * call.seq
        if following:
            answer["choices"][0]["message"] = following["messages"][-2]
        cached = 0 if hostile or call.seq == 1 else (tokens - 220) // 128 * 128
        answer["usage"] = {"prompt_tokens": tokens, "completion_tokens": 100}
        answer["usage"]["prompt_tokens_details"] = {"cached_tokens": cached}
        call.response.text = dumps(answer).decode()
    run.calls = [dialects.summarize(call) for call in run.calls]
    return run


def process(command):
    began = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def peak_mb(command, folder=None):
    """A small parent starts it, since a child's peak begins at its parent's."""
    parent = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    return round(
        float(subprocess.check_output([sys.executable, "-c", parent, *command], cwd=folder))
    )


def interleaved(rounds=ROUNDS, **commands):
    times = [[process(command) for command in commands.values()] for _ in range(rounds)]
    return dict(zip(commands, map(median, zip(*times, strict=True)), strict=True))


def analyze(path, *flags):
    return [*REPLAYKIT, "analyze", str(path), "--json", *flags]


def size(folder):
    found = {}
    for hostile in (False, True):
        for calls in (200, 400):
            run = long_run(calls, hostile)
            write_runs(folder / "run.jsonl", [run], overwrite=True)
            found[f"{calls} calls, {'hostile' if hostile else 'stable'}"] = {
                "bytes": (folder / "run.jsonl").stat().st_size,
                "plain_bytes": sum(len(encode_line(call)) for call in run.calls),
            }
    return found


def reading(folder):
    found = {}
    for hostile in (False, True):
        run, packed, plain = long_run(2000, hostile), folder / "run.jsonl", folder / "plain.jsonl"
        write_runs(packed, [run], overwrite=True)
        with plain.open("wb") as file:
            file.writelines(map(encode_line, run.calls))
        times = interleaved(
            3, analyze_s=analyze(packed), json_loads_s=[sys.executable, "-c", PLAIN_READER, plain]
        )
        found["hostile" if hostile else "stable"] = times | {"plain_bytes": plain.stat().st_size}
        plain.unlink()
    return found


def growth(folder):
    """`seconds` is the work alone, since start-up flatters the whole command's ratio."""
    inputs = {}
    for calls in (200, 2000):
        for hostile in (False, True):
            name = f"{calls} calls, {'hostile' if hostile else 'stable'}"
            inputs[name] = folder / f"{name}.jsonl"
            write_runs(inputs[name], [long_run(calls, hostile)])
    short = folder / "short.jsonl"
    write_runs(short, [long_run(20)])
    for files in (200, 2000):
        inputs[f"{files} files"] = target = folder / f"{files}"
        target.mkdir()
        for number in range(files):
            os.link(short, target / f"{number}.jsonl")
    replaykit.analyze(short)
    found = {}
    for name, path in inputs.items():
        times = []
        for _ in range(3):
            began = time.perf_counter()
            replaykit.analyze(path)
            times.append(time.perf_counter() - began)
        found[name] = {"seconds": median(times), "peak_mb": peak_mb(analyze(path))}
        found[name] |= interleaved(3, command_s=analyze(path))
    found[name] |= interleaved(3, two_jobs_s=analyze(path, "--jobs", "2"))
    return found


def memory(folder, calls=100_000, lanes=10):
    with fixed_upstream() as upstream, servers.recorder(folder / "run", upstream.url) as proxy:

        def lane(number):
            for body in islice(requests_from(1, number * calls), calls // lanes):
                yield Operation(proxy.url + PATH, dumps(body))

        result = measure([lane(number) for number in range(lanes)])
        resident = psutil.Process(proxy.pid).memory_info().rss
    return {"calls": result.operations, "errors": result.errors, "mb": round(resident / 1e6)}


def large_calls(folder, calls=300):
    """The recorder's peak memory, on Linux, as calls come that share more or less."""
    text = prose(random.Random(1), 2_000_000)
    shapes = {
        "2 MB, shared": lambda n: [text, str(n)],
        "2 MB, all new": lambda n: [f"{n} {text}"],
        "2 MB, all new, with a key": lambda n: [f"{n} {text} sk-proj-{'aB3dE9fGh1' * 5}"],
        "3,000 new messages": lambda n: [f"{n} {i} {text[i : i + 100]}" for i in range(3000)],
    }
    found = {}
    for name, texts in shapes.items():
        bodies = ([{"role": "user", "content": each} for each in texts(n)] for n in range(calls))
        with fixed_upstream() as upstream, servers.recorder(folder / name, upstream.url) as proxy:
            sent = (Operation(proxy.url + PATH, dumps({"messages": each})) for each in bodies)
            assert not measure([sent]).errors
            status = Path(f"/proc/{proxy.pid}/status").read_text()
        found[name] = round(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024)
    return found


PARTS = {part.__name__: part for part in (size, reading, growth, memory, large_calls)}


def measure_all(names=PARTS):
    found = {}
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            found[name] = PARTS[name](Path(folder))
    return found


if __name__ == "__main__":
    print(json.dumps(measure_all(sys.argv[1:] or PARTS), indent=1))
