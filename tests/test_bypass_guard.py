"""A model call that does not go through the proxy fails the block. All servers are on loopback."""

import asyncio
import http.client
import os
import socket
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

import aiohttp
import httpx
import openai
import pytest
import requests
import trustme

import replaykit
from tests.support import Upstream, chat_request, post

HI = chat_request("hi")
pytestmark = pytest.mark.filterwarnings("ignore:empty recording")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.fixture(autouse=True)
def lookups(monkeypatch):
    """A resolver that knows only this machine, so that nothing leaves it if the guard fails."""
    resolve, asked = socket.getaddrinfo, []

    def local_only(host, port, *arguments, **options):
        if host in ("127.0.0.1", "localhost", b"127.0.0.1", b"localhost"):
            return resolve(host, port, *arguments, **options)
        sys.audit("socket.getaddrinfo", host, port, 0, 0, 0)  # as the real one does first
        asked.append(host)
        raise socket.gaierror("not on this machine")

    monkeypatch.setattr(socket, "getaddrinfo", local_only)
    return asked


@pytest.fixture(params=["http", "https"])
def server(request):
    """An upstream, plain or with TLS. Its `trust` is the context that a client needs."""
    authority, context, server = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Upstream()
    server.trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(server.trust)
    if request.param == "https":
        authority.issue_cert("127.0.0.1").configure_cert(context)
        server._server.socket = context.wrap_socket(server._server.socket, server_side=True)
        server.url = server.url.replace("http", "https")
    with server:
        yield server


@contextmanager
def fails_though_swallowed(block, match="without going through the proxy"):
    with pytest.raises(replaykit.ReplayError, match=match) as caught, block, suppress(Exception):
        yield
    assert caught.value.__cause__ is None


def client_for(url=None, **options):
    return openai.OpenAI(base_url=url, api_key="none", max_retries=0, **options)


@pytest.mark.parametrize("mode", ["record", "replay", "fork"])
def test_a_client_built_before_the_block_is_refused(mode, upstream, path, monkeypatch):
    with replaykit.record(path, upstream="stand-in") as proxy:
        post(proxy, HI)
    good = path.read_bytes()
    monkeypatch.setenv("OPENAI_BASE_URL", upstream.url.replace("127.0.0.1", "localhost"))
    client = client_for()
    block = {
        "record": replaykit.record(path, upstream="stand-in", overwrite=True),
        "replay": replaykit.replay(path, allow_unused=True),
        "fork": replaykit.replay(path, on_miss="record", out=path, overwrite=True),
    }[mode]

    with fails_though_swallowed(block, r"allow_host='localhost:\d+'"):
        client.chat.completions.create(**HI)

    assert (upstream.received, path.read_bytes()) == ([], good)
    assert client.chat.completions.create(**HI).choices[0].message.content == "hello"


def test_the_given_and_the_recorded_upstream_are_refused_even_when_off(path):
    with (
        Upstream() as upstream,
        fails_though_swallowed(replaykit.record(path, upstream=upstream.url)),
    ):
        ThreadPoolExecutor().submit(post, upstream, HI).result()
    with fails_though_swallowed(replaykit.replay(path)):
        post(upstream, HI)

    assert upstream.received == []
    assert replaykit.read(path)[0].end.error == "ReplayError"


@pytest.mark.parametrize("library", ["httpx", "http.client"])
def test_a_connection_that_is_already_open_is_refused(library, server, path):
    if library == "httpx":
        client = httpx.Client(verify=server.trust)
        ask = partial(client.post, server.url, json=HI)
    else:
        scheme, _, host = server.url.partition("://")
        secure = partial(http.client.HTTPSConnection, context=server.trust)
        client = (secure if scheme == "https" else http.client.HTTPConnection)(host)

        def ask():
            client.request("POST", "/", b"{}")
            client.getresponse().read()

    ask()
    with fails_though_swallowed(replaykit.record(path, upstream=server.url)):
        ask()

    client.close()
    assert len(server.received) == 1


@pytest.mark.parametrize("way", ["httpx", "streams"])
def test_a_client_on_uvloop_is_refused_and_reaches_the_proxy(way, upstream, path):
    run = pytest.importorskip("uvloop").run

    async def reach(url):
        address = "127.0.0.1", httpx.URL(url).port
        if way == "httpx":
            async with httpx.AsyncClient(verify=False) as client:
                await client.post(f"{url}/v1/chat/completions", json=HI)
        else:
            (await asyncio.open_connection(*address))[1].close()

    with fails_though_swallowed(replaykit.record(path, upstream=upstream.url)):
        run(reach(upstream.url))
    assert upstream.received == []
    with replaykit.record(path, upstream=upstream.url) as proxy:
        run(reach(proxy.url))
    assert len(upstream.received) == (way == "httpx")


def test_a_model_hosts_name_is_refused_on_uvloop(path):
    run = pytest.importorskip("uvloop").run

    async def look_up():  # with this flag, no resolver is asked even if the guard fails
        loop = asyncio.get_running_loop()
        await loop.getaddrinfo("model.invalid", 80, flags=socket.AI_NUMERICHOST)

    with fails_though_swallowed(replaykit.record(path, upstream="http://model.invalid")):
        run(look_up())


@pytest.mark.parametrize("earlier_calls", [0, 1])
@pytest.mark.parametrize("library", ["httpx", "aiohttp"])
def test_an_async_client_is_refused(library, earlier_calls, server, path):
    async def main():
        if library == "httpx":
            client = httpx.AsyncClient(verify=server.trust)
        else:
            client = aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=server.trust))

        async def ask():
            response = await client.post(server.url, json=chat_request("long " * 2000))
            await (response.aread() if library == "httpx" else response.read())

        async with client:
            for _ in range(earlier_calls):
                await ask()
            with fails_though_swallowed(replaykit.record(path, upstream=server.url)):
                await asyncio.create_task(ask())

    asyncio.run(main())

    assert len(server.received) == earlier_calls


@pytest.mark.parametrize(
    "host",
    [
        "api.openai.com",
        "API.Anthropic.com.",
        "eu.api.openai.com",
        "api.together.xyz",
        "generativelanguage.googleapis.com",
        "europe-west4-aiplatform.googleapis.com",
        "bedrock-runtime.eu-west-1.amazonaws.com",
        "mine.openai.azure.com",
    ],
)
def test_a_provider_is_refused_before_it_is_looked_up(host, lookups, path):
    with fails_though_swallowed(replaykit.record(path, upstream="stand-in")):
        http.client.HTTPConnection(host, 443).connect()

    assert lookups == []


@pytest.mark.parametrize(
    "host", ["storage.googleapis.com", "db.postgres.database.azure.com", "api.github.com"]
)
def test_other_services_are_left_alone(host, lookups, path):
    with replaykit.record(path, upstream="stand-in"), pytest.raises(socket.gaierror):
        http.client.HTTPConnection(host, 443).connect()

    assert lookups == [host]


@pytest.mark.parametrize("library", ["openai", "async openai", "requests"])
def test_a_client_behind_https_proxy_is_refused(library, path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as corporate:
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{corporate.getsockname()[1]}")
        options = {"api_key": "none", "max_retries": 0, "timeout": 5}
        plain, awaited = openai.OpenAI(**options), openai.AsyncOpenAI(**options)
        block = replaykit.record(path, upstream="stand-in")

        with fails_though_swallowed(block, "api.openai.com:443"):
            if library == "requests":
                requests.post("https://api.openai.com/v1/chat/completions", timeout=5)
            elif library == "openai":
                plain.chat.completions.create(**HI)
            else:
                asyncio.run(awaited.chat.completions.create(**HI))

        corporate.settimeout(5)
        with corporate.accept()[0] as connection:
            connection.setblocking(False)
            with suppress(BlockingIOError):
                assert connection.recv(100) == b""


def test_ollama_host_needs_no_scheme(upstream, path, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", upstream.url.replace("http://127.0.0.1", "0.0.0.0"))

    with fails_though_swallowed(replaykit.record(path, upstream="stand-in")):
        post(upstream, HI, "/api/chat")

    assert upstream.received == []


def test_a_client_left_from_an_earlier_block_fails_the_next(path):
    with replaykit.record(path, upstream="stand-in"):
        client = client_for()
        client.chat.completions.create(**HI)

    with fails_though_swallowed(replaykit.replay(path, allow_unused=True), "an earlier test"):
        client.chat.completions.create(**HI)


def test_a_server_may_start_on_the_port_of_an_earlier_proxy(path):
    with replaykit.record(path, upstream="stand-in") as earlier:
        address = "127.0.0.1", int(earlier.url.rpartition(":")[2])

    with replaykit.replay(path):
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(address)
        with socket.create_server(address), socket.create_connection(address) as connection:
            assert connection.getpeername() == address


def test_the_proxy_and_the_tests_own_servers_are_left_alone(upstream, path, monkeypatch):
    with Upstream() as own:
        monkeypatch.setenv("AWS_ENDPOINT_URL", own.url)
        monkeypatch.setenv("OPENAI_BASE_URL", upstream.url.replace("127.0.0.1", "localhost"))
        monkeypatch.setenv("OLLAMA_HOST", "0.0.0.0")
        with replaykit.record(path):
            client_for().chat.completions.create(**HI)
            post(own, {}, "/bucket")

    assert (len(upstream.received), len(own.received)) == (1, 1)


@pytest.mark.parametrize("allowed", ["localhost", "127.0.0.1:{port}", "http://localhost:{port}/v1"])
def test_allow_host_lets_a_host_be_reached(allowed, upstream, path):
    allowed = allowed.format(port=upstream.url.rpartition(":")[2])

    with replaykit.record(path, upstream=upstream.url, allow_host=allowed):
        assert post(upstream, {}, "/health").status_code == 200
    with fails_though_swallowed(replaykit.replay(path, allow_host="localhost:1")):
        post(upstream, {}, "/health")


def test_pyproject_may_allow_a_host(upstream, path, monkeypatch):
    path.with_name("pyproject.toml").write_text('[tool.replaykit]\nallow-host = "localhost"')
    monkeypatch.chdir(path.parent)

    with replaykit.record(path, upstream=upstream.url):
        assert post(upstream, {}, "/health").status_code == 200


@pytest.mark.parametrize(("allowed", "disabled"), [((), "1"), ("*.openai.com", None)])
def test_traces_that_would_be_refused_are_turned_off(allowed, disabled, upstream, path):
    with replaykit.record(path, upstream=upstream.url, allow_host=allowed):
        assert os.environ.get("OPENAI_AGENTS_DISABLE_TRACING") == disabled


def test_an_open_http2_connection_is_refused(path):
    authority = trustme.CA()
    serving, trust = (
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    )
    authority.issue_cert("api.openai.com").configure_cert(serving)
    authority.configure_trust(trust)
    for context in serving, trust:
        context.set_alpn_protocols(["h2"])
    near, far = socket.socketpair()
    accepted = ThreadPoolExecutor().submit(serving.wrap_socket, far, server_side=True)

    with (
        trust.wrap_socket(near, server_hostname="api.openai.com") as client,
        accepted.result(),
        fails_though_swallowed(replaykit.record(path, upstream="stand-in")),
    ):
        client.sendall(b"a frame")


def test_a_wrong_allow_host_is_refused_and_costs_no_recording(path):
    with replaykit.record(path, upstream="stand-in") as proxy:
        post(proxy, HI)
    good = path.read_bytes()

    with pytest.raises(replaykit.ReplaykitError, match="allow_host takes HOST or HOST:PORT"):
        replaykit.record(path, upstream="stand-in", overwrite=True, allow_host="a:b").__enter__()

    assert [file.read_bytes() for file in path.parent.iterdir()] == [good]
