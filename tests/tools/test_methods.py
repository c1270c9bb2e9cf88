"""A method's object is part of its call, as far as its settings go."""

import asyncio
import time
from dataclasses import dataclass
from decimal import Decimal
from types import SimpleNamespace
from unittest.mock import MagicMock

import httpx
import pydantic
import pytest

import replaykit
from replaykit.api.tools import execution

KEY = "q9fK2mQ7xW4pL8vB3nZ5"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


class Shop:
    def __init__(self, **settings):
        self.calls = 0
        vars(self).update(settings)

    @replaykit.tool
    def price(self):
        self.calls += 1
        self.latest = "tent"
        return getattr(self, "region", None)

    @replaykit.tool
    async def stock(self, item):
        self.calls += 1
        await asyncio.sleep(0.01)
        return item

    @replaykit.tool(ignore="self")
    def name(self):
        return "shop"


class Outlet(Shop):
    pass


@dataclass(slots=True)
class Limits:
    most: int


class Options(pydantic.BaseModel):
    currency: str


def test_each_instance_gets_its_own_results_in_any_order(path):
    with replaykit.record(path):
        Shop(region="eu").price(), Shop(region="us").price()

    with replaykit.replay(path):
        assert [Shop(region="us").price(), Shop(region="eu").price()] == ["us", "eu"]


@pytest.mark.parametrize(
    ("name", "recorded", "received"),
    [
        ("dry_run", True, False),
        ("_base_url", "https://test.shop.example", "https://shop.example"),
        ("tenant", None, "acme"),
        ("host", "staging.db", "live.db"),
        ("config", {"origin": "LHR"}, {"origin": "JFK"}),
        ("priority", 1, 5),
        ("most_refund", Decimal(10), Decimal(900)),
        ("config", {"db": "a"}, {"db": "b"}),
        ("config", SimpleNamespace(hosts=("a",)), SimpleNamespace(hosts=("a", "b"))),
        ("limits", Limits(1), Limits(2)),
        ("options", Options(currency="EUR"), Options(currency="USD")),
    ],
)
def test_a_changed_setting_fails_unless_it_is_ignored(path, name, recorded, received):
    with replaykit.record(path):
        Shop(**{name: recorded}).price()

    with pytest.raises(replaykit.ReplayError, match=f"self.{name}"), replaykit.replay(path):
        Shop(**{name: received}).price()
    with replaykit.replay(path, ignore=f"self.{name}"):
        Shop(**{name: received}).price()


def test_a_subclass_and_a_setting_that_changes_between_calls_are_noticed(path):
    def agent(shop, dry_run):
        shop.price()
        shop.dry_run = dry_run
        shop.price()

    with replaykit.record(path):
        agent(Shop(), True)

    for shop, dry_run in [(Shop(), False), (Outlet(), True)]:
        with pytest.raises(replaykit.ReplayError, match="self"), replaykit.replay(path):
            agent(shop, dry_run)


def test_state_noise_and_credentials_do_not_fail_an_unchanged_run(path, monkeypatch):
    async def agent(proxy, key):
        monkeypatch.setenv("SHOP_TOKEN", key)
        with httpx.Client(verify=False) as client:
            shop = Shop(client=client, url=proxy.url, started=time.time(), log=[key], cache={})
            vars(shop).update(key=key, auth=("ann", key), shop=key, db=f"pg://ann:{key}@db/a")
            shop.price(), shop.price()
            await asyncio.gather(*map(shop.stock, "abc"))
            shop.price()

    with replaykit.record(path) as proxy:
        asyncio.run(agent(proxy, KEY))
    with replaykit.replay(path) as proxy:
        asyncio.run(agent(proxy, "dummy"))


def test_a_tool_and_the_agent_may_both_change_one_group(path):
    class Counting:
        def __init__(self):
            self.counts = {"turns": 0, "searches": 0}

        @replaykit.tool
        def search(self):
            self.counts["searches"] += 1

    for block in (replaykit.record, replaykit.replay):
        with block(path):
            agent = Counting()
            for _ in range(3):
                agent.counts["turns"] += 1
                agent.search()

    stored = [call.request.json["self"]["counts"] for call in replaykit.read(path)[0].calls]
    assert stored == [{"turns": turns, "searches": 0} for turns in (1, 2, 3)]


def test_a_text_that_may_be_a_secret_is_not_stored(path):
    with replaykit.record(path):
        Shop(magic="swordfish", other=KEY, pin=48151623).price()
        Shop(
            **dict.fromkeys(["minIOPassword", "password_stage", "max_api_key"], "swordfish")
        ).price()

    assert [each for each in ("swordfish", KEY, "48151623") if each in path.read_text()] == []


def test_a_bound_method_is_compared_and_self_can_be_ignored(path):
    def find(region, **options):
        return replaykit.tool(Limits(region).__repr__, name="find", **options)()

    with replaykit.record(path):
        Shop(region="eu").name(), find(1, ignore="self"), find(1)

    with replaykit.replay(path):
        Shop(region="us").name(), find(2, ignore="self"), find(1)
    with pytest.raises(replaykit.ReplayError, match="most"), replaykit.replay(path):
        find(2)


def test_a_run_that_stored_no_settings_replays_as_before(path, monkeypatch):
    with monkeypatch.context() as patch, replaykit.record(path):
        patch.setattr(execution, "_is_context", lambda value: isinstance(value, Shop))
        Shop(region="eu").price()

    with replaykit.replay(path):
        assert Shop(region="us").price() == "eu"


def test_a_mock_is_not_taken_for_a_path(path):
    clients = [MagicMock(), MagicMock()]

    for block, client in zip((replaykit.record, replaykit.replay), clients, strict=True):
        with block(path):
            Shop(client=client).price()


@pytest.mark.parametrize("is_first", [False, True])
def test_what_a_tool_that_ignores_self_changes_is_left_out_for_the_others(path, is_first):
    class Counting(Shop):
        @replaykit.tool(ignore="self")
        def count(self):
            self.calls += 1

    for block in (replaykit.record, replaykit.replay):
        with block(path):
            shop = Counting()
            if not is_first:
                shop.price()
            shop.count(), shop.price()


def test_a_functions_parameter_named_cls_is_compared(path):
    @replaykit.tool
    def book(cls):
        return cls

    with replaykit.record(path):
        book("economy")

    with pytest.raises(replaykit.ReplayError, match="economy"), replaykit.replay(path):
        book("first")


@pytest.mark.parametrize(
    ("variable", "secret", "text"),
    [
        ("SHOP_TOKEN", KEY, "https://test.example/?key={}&v=1"),
        ("SHOP_TOKEN", KEY, "test Bearer {}"),
        ("PGPASSWORD", "swordfish", "host=test password={}"),
    ],
)
def test_a_text_is_compared_without_the_credential_in_it(path, monkeypatch, variable, secret, text):
    monkeypatch.setenv(variable, secret)
    with replaykit.record(path):
        Shop(target=text.format(secret)).price()

    monkeypatch.setenv(variable, "test")
    with replaykit.replay(path):
        Shop(target=text.format("test")).price()
    with pytest.raises(replaykit.ReplayError, match="target"), replaykit.replay(path):
        Shop(target=text.replace("test", "live").format("test")).price()


def test_a_key_that_names_a_member_is_compared_but_not_stored(path):
    with replaykit.record(path):
        Shop(accounts={KEY: "ann"}).price()

    assert KEY not in path.read_text()
    with replaykit.replay(path):
        Shop(accounts={KEY: "ann"}).price()
    with pytest.raises(replaykit.ReplayError, match="accounts"), replaykit.replay(path):
        Shop(accounts={KEY[::-1]: "ann"}).price()


def test_a_dummy_key_may_equal_a_setting(path, monkeypatch):
    for block, key in ((replaykit.record, KEY), (replaykit.replay, "test")):
        monkeypatch.setenv("SHOP_TOKEN", key)
        with block(path):
            Shop(env="test", magic=key, limits={"test": 1, "live": 2}).price()


def test_a_known_key_that_names_a_member_is_redacted(path, monkeypatch):
    for block, key in ((replaykit.record, KEY), (replaykit.replay, KEY[::-1])):
        monkeypatch.setenv("SHOP_TOKEN", key)
        with block(path):
            Shop(accounts={key: "ann"}).price()

    assert KEY not in path.read_text()
