"""replaykit beside mitmproxy and going direct: python -m benchmarks.proxies [ROUNDS] [CASE...]"""

import json
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext
from itertools import chain, islice
from pathlib import Path
from statistics import median
from typing import NamedTuple

import msgspec
import psutil

from replaykit.load import servers
from replaykit.load.conversations import PATH, TURNS, conversation, requests_from
from replaykit.load.sending import Operation, measure
from replaykit.transcript.values import dumps

REPLAY_LANES = 10
STREAMING = ["--set", "stream_large_bodies=1", "--set", "store_streamed_bodies=true"]
OFFLINE = ["--set", "server_replay_extra=500", "--set", "connection_strategy=lazy"]
# The same server and client with nothing recorded: the floor that aiohttp sets.
RELAY = """
import gc, sys
from replaykit.proxy.session import open_proxy
gc.set_threshold(100_000)
with open_proxy(upstreams=sys.argv[1:]) as session:
    print(session.url, flush=True)
    sys.stdin.read()
"""


class Case(NamedTuple):
    large: bool
    lanes: int
    each: int  # timed requests of a lane
    streamed: bool = False
    replayed: bool = False
    kept: bool = True  # whether a lane keeps its connection


class Target(NamedTuple):
    url: str
    pid: int
    proxy: str | None = None
    tls: ssl.SSLContext | bool = True


CASES = {
    "4 kB, 1 at once": Case(False, 1, 500),
    "400 kB, 1 at once": Case(True, 1, 40),
    "4 kB, 100 at once": Case(False, 100, 30, replayed=True),
    "400 kB, 100 at once": Case(True, 100, 8, replayed=True),
    "streams, 100 at once": Case(False, 100, 6, streamed=True),
}


def bodies_of(case, lane):
    """A lane carries on its own conversations. No two requests are the same."""
    if case.large:  # 1 kB a message, around turn 186
        requests = conversation(1, lane, 187 + case.each // 2, 1000)[-case.each - 1 :]
    else:
        requests = islice(requests_from(1, lane * (1000 * TURNS + 1)), case.each + 1)
    return [dumps(body | {"stream": True} if case.streamed else body) for body in requests]


@contextmanager
def mitmdump(mode, settings, *flags):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("mitmdump"), "-q", "--set", f"confdir={settings}"]
    with subprocess.Popen([*command, "--mode", f"{mode}@127.0.0.1:{port}", *flags]) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.1)
            yield servers.Server(f"http://127.0.0.1:{port}", process.pid)
        finally:
            process.terminate()


def recorders(case, upstream, folder):
    return {
        "direct": lambda: nullcontext(upstream),
        "bare relay": lambda: servers.serve([sys.executable, "-c", RELAY, upstream.url], folder),
        "replaykit": lambda: servers.recorder(folder / "run.jsonl", upstream.url),
        "replaykit --quiet": lambda: servers.recorder(folder / "quiet.jsonl", upstream.url, "-q"),
        "mitmproxy": lambda: mitmdump(
            f"reverse:{upstream.url}", folder, "-w", folder / "run.mitm", *STREAMING * case.streamed
        ),
    }


def replayers(upstream, folder):
    return {
        "replaykit": lambda: servers.replayer(folder / "run.jsonl"),
        "mitmproxy": lambda: mitmdump(
            f"reverse:{upstream.url}", folder, "-S", folder / "run.mitm", *OFFLINE
        ),
    }


def timed(start, conversations, lanes, kept=True):
    """The first request of each conversation is a warm-up, since a real one grows from nothing."""
    headers = {"content-type": "application/json"} | ({} if kept else {"connection": "close"})
    with start() as started:
        server = Target(*started)
        sent = [
            [Operation(server.url + PATH, body, headers) for body in each] for each in conversations
        ]
        warm_up = [[each[0] for each in sent[lane::lanes]] for lane in range(lanes)]
        process, cpu = psutil.Process(server.pid), []

        def after_warm_up():
            cpu.append(sum(process.cpu_times()[:2]))
            yield from ()

        rest = [chain(*(each[1:] for each in sent[lane::lanes])) for lane in range(lanes)]
        result = measure([after_warm_up(), *rest], warm_up, proxy=server.proxy, tls=server.tls)
        cpu_ms = (sum(process.cpu_times()[:2]) - cpu[0]) * 1000 / result.operations
    assert not result.errors, result
    times = msgspec.to_builtins(result.latency_ms)
    return times | {"per_second": result.per_second, "cpu_ms": round(cpu_ms, 3)}


@contextmanager
def fixed_upstream(*arguments):
    root = Path(__file__).parents[1]
    with servers.serve([sys.executable, "-m", "benchmarks.upstream", *arguments], root) as upstream:
        yield upstream


def compare(rounds=5, names=CASES):
    with fixed_upstream() as upstream:
        return side_by_side(rounds, {n: CASES[n] for n in names}, upstream, recorders, replayers)


def side_by_side(rounds, cases, upstream, recorders, replayers):
    """Return {case: {tool: figures}}: the median of the rounds, and the rounds themselves."""
    found = {}
    for name, case in cases.items():
        conversations = [bodies_of(case, lane) for lane in range(case.lanes)]
        for turn in range(rounds):
            with tempfile.TemporaryDirectory() as folder:
                work = [(f"record {name}", recorders(case, upstream, Path(folder)), case.lanes)]
                if case.replayed:
                    title = f"replay {name.replace('100', str(REPLAY_LANES))}"
                    work.append((title, replayers(upstream, Path(folder)), REPLAY_LANES))
                for title, tools, lanes in work:
                    for tool in list(tools)[:: -1 if turn % 2 else 1]:
                        result = timed(tools[tool], conversations, lanes, case.kept)
                        print(title, tool, result, file=sys.stderr)
                        found.setdefault(title, {}).setdefault(tool, []).append(result)
    return {
        title: {
            tool: {key: median(each[key] for each in results) for key in results[0]}
            | {"rounds": results}
            for tool, results in tools.items()
        }
        for title, tools in found.items()
    }


if __name__ == "__main__":
    print(json.dumps(compare(int((sys.argv[1:] or [5])[0]), sys.argv[2:] or CASES)))
