"""Runs the server on a thread of its own, so that sync and async callers can both use it."""

import asyncio
import errno
import logging
import signal
import socket
import ssl
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from aiohttp import web

from replaykit.errors import ReplaykitError
from replaykit.proxy.connections import LONGEST_HEADER
from replaykit.proxy.exchange import Addon
from replaykit.proxy.file_limit import OUT_OF_FILES, is_out_of_files
from replaykit.proxy.server import Handler

#: Starts the name of each thread of the proxy, which tells its connections from an agent's.
THREAD_NAME = "replaykit"

_READ_BUFFER = 1024 * 1024
_SECONDS_AFTER_SIGNAL = 2


def bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise ReplaykitError(
                f"port {port} is in use. Choose another --port, or leave it out to get a free one."
            ) from None
        raise ReplaykitError(f"cannot listen on {host} port {port}: {error}") from None


def root_url(listening: socket.socket) -> str:
    host, port = listening.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _OwnErrorsOnly(logging.Filter):
    """Drops aiohttp's log of a malformed request, whose text may hold a key."""

    def filter(self, record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        return not type(error).__module__.startswith("aiohttp")


_log = logging.getLogger("replaykit.proxy")
_log.addFilter(_OwnErrorsOnly())


Respond = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
Serve = Callable[[socket.socket], Awaitable[None]]


class Servers:
    """The HTTP servers on the proxy's loop, and the sockets that are read before one gets them."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._runners: dict[Respond, web.ServerRunner] = {}
        self._tasks: set[asyncio.Future[None]] = set()

    async def runner(self, respond: Respond) -> web.ServerRunner:
        if respond not in self._runners:
            server = web.Server(
                respond,
                handler_cancellation=True,  # an agent that hangs up cancels its upstream call
                auto_decompress=False,
                access_log=None,
                logger=_log,
                max_line_size=LONGEST_HEADER,
                max_field_size=LONGEST_HEADER,
                read_bufsize=_READ_BUFFER,
            )
            runner = web.ServerRunner(server, shutdown_timeout=0.1)
            await runner.setup()
            self._runners[respond] = runner
        return self._runners[respond]

    async def hand_over(
        self, client: socket.socket, respond: Respond, tls: ssl.SSLContext | None = None
    ) -> None:
        """Serve HTTP on an open connection. Returns, or raises, once TLS is set up."""
        server = (await self.runner(respond)).server
        assert server
        owned = socket.socket(fileno=client.detach())
        await self.loop.connect_accepted_socket(server, owned, ssl=tls)

    def accept(self, listening: socket.socket, serve: Serve) -> None:
        """Pass each new connection to `serve`, and close it afterwards unless that detached it."""

        async def serve_one(client: socket.socket) -> None:
            with client, suppress(OSError):
                await serve(client)

        async def accept_all() -> None:
            while True:
                try:
                    self.spawn(serve_one((await self.loop.sock_accept(listening))[0]))
                except OSError:  # out of files, or a client that has already left
                    await asyncio.sleep(0.1)

        listening.setblocking(False)
        self.spawn(accept_all())

    def spawn(self, work: Awaitable[None]) -> None:
        """Run something until it ends or the proxy does."""
        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.gather(*(runner.cleanup() for runner in self._runners.values()))


@cache  # a second block would come from the heap, and take milliseconds to fill with zeros
def _keep_read_buffers_on_the_heap() -> None:
    """asyncio takes 256 kB for each read, which glibc maps anew until a larger block is freed."""
    bytes(30 * 1024 * 1024)


@contextmanager
def serving(
    listening: socket.socket,
    handler: Handler,
    addons: Sequence[Addon],
    on_error: Callable[[str], object],
    stop_signal: Callable[[], int | None],
    on_start: Callable[[Servers], object] | None = None,
) -> Iterator[None]:
    """Serve until the block ends. After a `stop_signal`, exit if the server stays busy.

    `on_start` runs on the proxy's thread, and may serve further sockets.
    """
    stopping = threading.Event()
    started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()
    _keep_read_buffers_on_the_heap()

    def report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if is_out_of_files(context.get("exception")):
            on_error(OUT_OF_FILES)  # asyncio accepts the waiting connections a second later
        elif not stopping.is_set():
            loop.default_exception_handler(context)

    async def serve() -> None:
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(thread_name_prefix=THREAD_NAME))
        loop.set_exception_handler(report)
        servers, stop = Servers(), asyncio.Event()
        try:
            await web.SockSite(await servers.runner(handler), listening, backlog=1024).start()
            if on_start:
                on_start(servers)
        except BaseException as error:
            started.set_exception(error)
            return
        started.set_result((loop, stop))
        await stop.wait()
        stopping.set()
        await servers.close()
        for addon in addons:
            await addon.close()

    def run() -> None:
        # Windows' usual loop cannot wait for a socket without reading from it.
        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop if on_start else None) as runner:
            runner.run(serve())

    thread = threading.Thread(target=run, name=THREAD_NAME, daemon=True)
    thread.start()
    loop, stop = started.result()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(stop.set)
        # The search for the call nearest to a miss can be long, and until it ends the miss is
        # not counted. So there must be no verdict.
        if (number := stop_signal()) and not stopping.wait(_SECONDS_AFTER_SIGNAL):
            raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
        thread.join()
