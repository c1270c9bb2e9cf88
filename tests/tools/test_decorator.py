import asyncio
import dataclasses
import enum
import inspect
import io
import json
import subprocess
import sys
import traceback
import urllib.error
from collections import Counter, OrderedDict
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import httpx
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

import replaykit
from replaykit.api.tools.values import decode, encode
from tests.support import chat_request, cli, post

ran = []


@pytest.fixture
def path(tmp_path):
    ran.clear()
    return tmp_path / "run.jsonl"


@replaykit.tool
def refund(order: str, amount: int = 5) -> dict:
    """Refund an order."""
    ran.append(order)
    return {"order": order, "receipt": len(ran)}


class Size(enum.Enum):
    LARGE = "L"


class Point(NamedTuple):
    x: int


@dataclasses.dataclass(frozen=True, slots=True)
class Parcel:
    size: Size
    at: Point


class Order(pydantic.BaseModel):
    parcel: Parcel
    note: str = ""
    _seen: int = 3


class DeclinedError(ValueError):
    def __init__(self, order, *, code):
        super().__init__(f"{order} declined")
        self.code = code


def test_a_replay_gives_the_results_back_by_content_and_runs_nothing(path):
    with replaykit.record(path):
        recorded = [refund("A"), refund("A"), refund("B", 7)]
    with replaykit.replay(path):
        other = refund(amount=7, order="B")
        assert [refund("A"), refund(order="A"), other] == recorded

    assert ran == ["A", "A", "B"]
    assert cli("validate", path).returncode == 0


def test_outside_a_recording_the_function_is_itself(path):
    assert refund("A") == {"order": "A", "receipt": 1}
    assert str(inspect.signature(refund)) == "(order: str, amount: int = 5) -> dict"
    assert (refund.__name__, refund.__doc__) == ("refund", "Refund an order.")


def test_changed_arguments_fail_the_replay_even_if_the_agent_swallows_the_error(path):
    with replaykit.record(path):
        refund("A", 5)

    with (
        pytest.raises(replaykit.ReplayError, match="amount"),
        replaykit.replay(path),
        pytest.raises(replaykit.ReplayError, match="refund was not run"),
    ):
        refund("A", 500)
    assert ran == ["A"]


def test_a_fork_runs_only_what_is_new(path):
    new = path.with_name("new.jsonl")
    with replaykit.record(path):
        refund("A")
    with replaykit.replay(path, on_miss="record", out=new):
        forked = [refund("A"), refund("B")]
    with replaykit.replay(new):
        assert [refund("A"), refund("B")] == forked

    assert ran == ["A", "B"]


def test_a_tool_that_always_runs_does_not_take_those_that_it_calls_along(path):
    @replaykit.tool
    def close_case(order):
        ran.append("close")
        return refund(order)

    with replaykit.record(path):
        recorded = close_case("A")
    with replaykit.replay(path):
        assert close_case("A") == recorded
    with replaykit.replay(path, run_tool="close_*"):
        assert close_case("A") == recorded

    assert ran == ["close", "A", "close"]


def test_a_model_call_inside_a_tool_is_skipped_with_it_and_named(path, upstream):
    @replaykit.tool
    def research():
        return post(proxy, chat_request("hi")).json()["id"]

    with replaykit.record(path, upstream=upstream.url) as proxy:
        research()
    with pytest.warns(match="call 2 .* made by the tool research"), replaykit.replay(path):
        assert research() == "chatcmpl-1"


def test_a_tool_whose_process_died_excuses_no_later_call(path, upstream):
    with replaykit.record(path, upstream=upstream.url) as proxy:
        post(proxy, {}, "/_tool/python/crash")
        post(proxy, chat_request("hi"))

    with (
        pytest.raises(replaykit.ReplayError, match="unused"),
        replaykit.replay(path),
        pytest.raises(replaykit.ReplayError, match="cut off"),
    ):
        replaykit.tool(lambda: 1, name="crash")()


def test_async_tools_replay_with_their_timeouts_and_a_dropped_one_is_noticed(path):
    @replaykit.tool
    async def wait(seconds):
        ran.append(seconds)
        await asyncio.sleep(seconds)
        return seconds

    async def agent(*seconds):
        waits = [asyncio.wait_for(wait(each), 60 if each < 1 else 0.5) for each in seconds]
        return [repr(each) for each in await asyncio.gather(*waits, return_exceptions=True)]

    with replaykit.record(path):
        assert asyncio.run(agent(0.2, 0, 99)) == ["0.2", "0", "TimeoutError()"]
    with replaykit.replay(path):
        assert asyncio.run(agent(0.2, 0, 99)) == ["0.2", "0", "TimeoutError()"]
    with pytest.raises(replaykit.ReplayError, match="tool wait"), replaykit.replay(path):
        asyncio.run(agent(0.2, 99))

    assert inspect.iscoroutinefunction(wait) and len(ran) == 3


def test_values_come_back_with_their_types(path):
    class Local(NamedTuple):
        name: str

    values = [
        (1, 1.0, True, None, "é\ud800", b"\xff\0", 10**30, float("inf"), -0.0),
        {1: "a", "b": {2}, (1,): frozenset()},
        {"$type": "tuple", "value": []},
        [OrderedDict(b=1, a=2), Counter("aab"), Decimal("1.10"), UUID(int=1), Path("a/b")],
        [date(2026, 3, 2), time(1), timedelta(-1, 1), datetime(2026, 3, 2, tzinfo=UTC)],
        datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")),
        [Order(parcel=Parcel(Size.LARGE, Point(1))), Local("a")],
    ]
    echo = replaykit.tool(lambda value: ran.append(1) or value, name="echo")

    with replaykit.record(path):
        list(map(echo, values))
    with replaykit.replay(path):
        replayed = list(map(echo, values))

    assert (replayed, repr(replayed), len(ran)) == (values, repr(values), len(values))
    assert replayed[-1][0].model_fields_set == {"parcel"}


KEYS = st.text(max_size=2) | st.sampled_from(["$type", "value"]) | st.integers() | st.binary()
VALUES = st.recursive(
    KEYS | st.none() | st.floats() | st.decimals() | st.datetimes(),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)


@given(VALUES)
def test_any_nesting_of_plain_values_survives_json(value):
    stored = json.loads(json.dumps(encode(value), allow_nan=False))

    assert repr(decode(stored)) == repr(value).replace(", fold=1", "")


@pytest.mark.parametrize(
    ("error", "attribute"),
    [
        (KeyError("A"), "args"),
        (DeclinedError("A", code=402), "code"),
        (FileNotFoundError(2, "No such file", "a.txt"), "filename"),
        (ModuleNotFoundError("none", name="shop"), "name"),
        (json.JSONDecodeError("bad", "{", 1), "pos"),
        (UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"), "object"),
        (urllib.error.URLError(ConnectionRefusedError(111, "refused")), "reason"),
        (subprocess.CalledProcessError(3, ["ls"], b"out"), "returncode"),
        (ExceptionGroup("two", [KeyError(1), OSError()]), "exceptions"),
    ],
)
def test_an_exception_is_raised_again_as_it_was(path, error, attribute):
    @replaykit.tool
    def fail():
        ran.append(1)
        raise error

    with replaykit.record(path), pytest.raises(type(error)) as recorded:
        fail()
    with replaykit.replay(path), pytest.raises(type(error)) as replayed:
        fail()

    def facts(e):
        return type(e), str(e), repr(e), repr(getattr(e, attribute))

    assert recorded.value is error and ran == [1]
    assert facts(replayed.value) == facts(error)


def test_what_an_exception_lost_says_so_when_it_is_read(path):
    @replaykit.tool
    def fetch():
        httpx.Response(404, request=httpx.Request("GET", "http://shop.test")).raise_for_status()

    with replaykit.record(path), pytest.raises(httpx.HTTPStatusError) as recorded:
        fetch()
    with replaykit.replay(path), pytest.raises(httpx.HTTPStatusError) as replayed:
        fetch()

    assert repr(replayed.value) == repr(recorded.value)
    with pytest.raises(replaykit.ReplayError, match=r"`response` .* could not be recorded"):
        replayed.value.response  # noqa: B018


def test_an_exception_that_wraps_a_file_or_holds_itself_can_be_printed(path):
    @replaykit.tool
    def fetch():
        error = urllib.error.HTTPError("http://shop.test", 404, "gone", {}, io.BytesIO(b"why"))
        error.first = error.last = error
        raise error

    for block in (replaykit.record, replaykit.replay):
        with block(path), pytest.raises(urllib.error.HTTPError) as raised:
            fetch()

    assert traceback.format_exception(raised.value)[-1].endswith("HTTP Error 404: gone\n")
    with pytest.raises(replaykit.ReplayError, match="`read`"):
        raised.value.read()


CYCLE = []
CYCLE.append(CYCLE)


@pytest.mark.parametrize(
    ("function", "argument", "cause"),
    [
        (lambda given: object(), 1, "what it returns holds a value of type object"),
        (lambda given: CYCLE, 1, "a cycle"),
        (lambda given: 1, iter([]), "argument `given` holds a value of type list_iterator"),
        (lambda given: given.append(1), [], "it changes its argument `given`"),
    ],
)
def test_what_cannot_be_given_back_fails_the_recording(path, function, argument, cause):
    with (
        pytest.raises(replaykit.ReplaykitError, match=f"NOT RECORDED.*{cause}"),
        replaykit.record(path),
        pytest.raises(replaykit.ReplaykitError, match=cause),
    ):
        replaykit.tool(function)(argument)


def test_ignored_parameters_are_not_compared(path):
    class Shop:
        @replaykit.tool(ignore="database")
        def stock(self, database, item):
            return ran.append(item) or 3

    for block in (replaykit.record, replaykit.replay):
        with block(path):
            assert Shop().stock(object(), "tent") == 3

    assert ran == ["tent"]


def test_a_transcript_cannot_make_the_replay_import_or_call_anything(path):
    with replaykit.record(path):
        refund("A")
    lines = path.read_text().splitlines()
    for name in ("subprocess:Popen", "this:Class"):
        call = json.loads(lines[1])
        call["response"]["text"] = json.dumps({"return": {"$type": name, "value": ["true"]}})
        path.write_text("\n".join([lines[0], json.dumps(call), lines[2], ""]))
        with replaykit.replay(path), pytest.raises(replaykit.ReplayError, match=name):
            refund("A")

    assert "this" not in sys.modules


def test_keys_in_arguments_and_results_are_redacted(path, monkeypatch):
    key = "sk-proj-" + "a1B2c3D4" * 5
    monkeypatch.setenv("SHOP_API_KEY", key)
    login = replaykit.tool(lambda secret: (secret.encode(), 1), name="login")

    with pytest.warns(match="redaction changed"), replaykit.record(path):
        assert login(key) == (key.encode(), 1)
    with replaykit.replay(path):
        assert login(key) == (b"[REDACTED]", 1)

    assert key not in path.read_text()


@pytest.mark.filterwarnings("ignore:redaction changed")
def test_a_redacted_result_still_matches_in_the_next_prompt(path, upstream):
    account = replaykit.tool(lambda: {"user": "ann", "api_key": "sk-proj-" + "a1B2c3D4" * 5})

    with replaykit.record(path, upstream=upstream.url) as proxy:
        post(proxy, chat_request(json.dumps(account())))
    with replaykit.replay(path) as proxy:
        assert post(proxy, chat_request(json.dumps(account()))).status_code == 200


def test_a_child_process_is_recorded_and_replayed(path):
    script = "import os, replaykit; print(replaykit.tool(lambda: os.getpid(), name='pid')())"
    agent = ["--", sys.executable, "-c", script]

    recorded, replayed = cli("record", "--out", path, *agent), cli("replay", path, *agent)

    assert (replayed.returncode, replayed.stdout) == (0, recorded.stdout)
    assert "recorded 1 tool execution in" in recorded.stderr
    assert "replayed 1 tool execution from" in replayed.stderr


def test_a_changed_default_is_a_changed_argument(path):
    with replaykit.record(path):
        refund("A")
    with replaykit.replay(path):
        refund("A", amount=5)

    with pytest.raises(replaykit.ReplayError, match="amount"), replaykit.replay(path):
        replaykit.tool(lambda order, amount=500: None, name="refund")("A")


class SlottedError(Exception):
    __slots__ = "code"


def test_an_exception_keeps_a_slot_that_is_declared_as_one_string():
    error = SlottedError("no")
    error.code = 7

    assert decode(encode(error)).code == 7
