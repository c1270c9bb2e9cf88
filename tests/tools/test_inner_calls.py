"""A replay skips the calls that a tool made, and still wants those that were made beside it."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.request import build_opener

import httpx
import pytest

import replaykit
from tests.support import chat_request, cli, post

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


def get(url):
    build_opener().open(url).close()


@pytest.mark.parametrize("beside", ["a thread", "a pool's worker", "a task"])
def test_a_dropped_parallel_call_fails_and_the_tools_own_are_skipped(path, upstream, beside):
    own, audit = f"{upstream.url}/own", f"{upstream.url}/audit"

    async def fetch(url):
        async with httpx.AsyncClient(verify=False) as client:
            await client.get(url)

    async def agent(*, audits):
        loop, began, audited = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()

        @replaykit.tool
        async def refund():
            await fetch(own)
            await loop.run_in_executor(pool, get, own)
            (thread := threading.Thread(target=get, args=[own])).start()
            thread.join()
            began.set()
            await audited.wait()

        with ThreadPoolExecutor(1) as pool:
            (tool := asyncio.create_task(refund())).add_done_callback(lambda _: began.set())
            await began.wait()
            if audits and beside == "a thread":
                (thread := threading.Thread(target=get, args=[audit])).start()
                thread.join()
            elif audits:
                await (
                    fetch(audit) if beside == "a task" else loop.run_in_executor(pool, get, audit)
                )
            audited.set()
            await tool

    with replaykit.record(path, intercept=upstream.url):
        asyncio.run(agent(audits=True))
    with replaykit.replay(path):
        asyncio.run(agent(audits=True))
    with (
        pytest.raises(replaykit.ReplayError, match=r"1 of the 5 (.|\n)*GET /audit"),
        replaykit.replay(path),
    ):
        asyncio.run(agent(audits=False))

    tool = replaykit.read(path)[0].calls[0]
    assert (tool.own_calls, tool.parallel_calls) == ((2, 3, 4), (5,))


def test_a_call_of_another_process_is_known_by_its_time_and_named(path, upstream):
    @replaykit.tool
    def shell():
        fetch = f"import urllib.request as r; r.urlopen('{upstream.url}/own')"
        subprocess.run([sys.executable, "-c", fetch], check=True)

    with replaykit.record(path, intercept=upstream.url):
        shell()
    with pytest.warns(match="call 2 .* while the tool shell ran"), replaykit.replay(path):
        shell()


def test_a_tool_that_a_tool_runs_in_a_thread_is_skipped_with_it(path):
    inner = replaykit.tool(lambda number: number * 2, name="double")

    @replaykit.tool
    def total():
        with ThreadPoolExecutor() as pool:
            return sum(pool.map(inner, [1, 2]))

    with replaykit.record(path):
        total()
    with replaykit.replay(path):
        assert total() == 6


def test_no_fault_is_aimed_at_a_model_call_inside_a_replayed_tool(path):
    agent = (
        "import json, os, replaykit, urllib.request as r\n"
        "def ask(text):\n"
        "    body = {'model': 'm', 'messages': [{'role': 'user', 'content': text}]}\n"
        "    url = os.environ['OPENAI_BASE_URL'] + '/chat/completions'\n"
        "    r.urlopen(url, json.dumps(body).encode()).read()\n"
        "replaykit.tool(ask)('inner')\n"
        "ask('outer')"
    )
    command = ["--", sys.executable, "-c", agent]
    cli("record", "-o", path, "--upstream", "stand-in", *command)

    swept = cli("replay", path, "--inject", "503@each", *command)

    assert swept.stdout.count("crashed") and "503@2" not in swept.stdout + swept.stderr


def test_a_skipped_call_does_not_answer_the_agents_own(path, upstream):
    answers = iter(["the tool's", "the agent's"])
    upstream.respond = lambda _: (200, {}, {"is": next(answers)})

    def status():
        return httpx.get(f"{upstream.url}/status", verify=False).json()

    tool = replaykit.tool(status)

    with replaykit.record(path, intercept=upstream.url):
        recorded = [tool(), status()]
    with replaykit.replay(path):
        assert [tool(), status()] == recorded
    with pytest.raises(replaykit.ReplayError, match="used up"), replaykit.replay(path):
        tool(), status(), status()


@pytest.mark.filterwarnings("ignore:call . was not checked")
def test_a_fork_keeps_what_a_replayed_tool_did(path, upstream):
    new = path.with_name("new.jsonl")
    pay = replaykit.tool(lambda: get(f"{upstream.url}/pay"), name="pay")

    @replaykit.tool
    def close_case():
        pay()
        post(proxy, chat_request("hi"))

    with replaykit.record(path, intercept=upstream.url, upstream=upstream.url) as proxy:
        close_case()
    upstream.respond = None  # any request would now fail
    with replaykit.replay(path, on_miss="record", out=new):
        close_case()
    with replaykit.replay(new, run_tool="close_case") as proxy:
        close_case()

    calls = replaykit.read(new)[0].calls
    assert [(c.own_calls, c.replayed) for c in calls] == [
        ((2, 4), True),
        ((3,), True),
        ((), True),
        ((), True),
    ]
    assert not replaykit.diff(path, new).has_differences


def test_a_host_that_was_named_after_the_recording_is_not_reached(path, upstream):
    with replaykit.record(path):
        replaykit.tool(lambda: None, name="nothing")()

    with (
        pytest.raises(replaykit.ReplayError, match="/refund"),
        replaykit.replay(path, intercept=upstream.url),
    ):
        httpx.post(f"{upstream.url}/refund", verify=False)
    assert not upstream.received


def test_the_warning_of_a_skipped_model_call_names_the_argument(path):
    @replaykit.tool(name="Shop.ask")
    def ask():
        httpx.post(f"{proxy.url}/v1/chat/completions", json=chat_request("hi"))

    with replaykit.record(path, upstream="stand-in") as proxy:
        ask()
    with (
        pytest.warns(UserWarning, match=r"check it: run_tool='Shop\.ask'$"),
        replaykit.replay(path),
    ):
        ask()
