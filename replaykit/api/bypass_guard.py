"""Refuses this process's model calls that bypass the proxy, before they are sent.

An audit hook sees new connections. It sees neither one that is already open nor where an HTTP
proxy is asked to go, so writes to sockets are watched too. Both are installed at
first use and stay, since an audit hook cannot be removed. Outside a block they do nothing.
uvloop connects without Python's sockets, so its own methods are watched as well.
"""

import re
import socket
import ssl
import sys
import threading
from contextlib import suppress
from functools import cache, wraps
from importlib import import_module
from typing import Any, Self

from replaykit.api.model_hosts import ModelHosts
from replaykit.api.socket_writes import watch_writes
from replaykit.errors import ReplayError
from replaykit.proxy.hosts import Address
from replaykit.proxy.intercept import AUTHORITY_NAME
from replaykit.proxy.listener import THREAD_NAME

_REQUEST_HEAD = re.compile(
    rb"CONNECT (\S+) HTTP/1|[A-Z]+ \S+ HTTP/1\.[01]\r\n(?:(?:.+\n)*?(?i:host): *(\S+))?"
)
_LONGEST_HEAD = 16 * 1024
_CREATE_INSIDE = (
    "Create and use the client inside the block, the test or a function-scoped fixture,"
    " and let it take its base URL from the environment.\n  For a client that is made at import or"
    ' cached, set proxy-scope = "session" in [tool.replaykit].'
)

_lock = threading.RLock()
_active: list["BypassGuard"] = []
_closed_proxies: set[Address] = set()


class BypassGuard:
    """Watches every thread while it is entered, and remembers what it refused."""

    def __init__(self, hosts: ModelHosts, proxy_url: str = "") -> None:
        self.hosts, self.proxy = hosts, Address.parse(proxy_url)
        self.refused: list[Address] = []
        self.stale: set[Address] = set()  # closed proxies that a client tried to reach

    def __enter__(self) -> Self:
        with _lock:
            _install()
            _active.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        with _lock:
            _active.remove(self)
            if self.proxy:
                _closed_proxies.add(self.proxy)

    def failure(self) -> str | None:
        """Describe the first call that bypassed the proxy, if there was one."""
        if self.refused:
            return _refusal(self.refused[0])
        if self.stale:
            return (
                f"a client tried to reach {min(self.stale)}, the proxy of an earlier test or block"
                f"\n  {_CREATE_INSIDE}"
            )
        return None


def _refusal(address: Address) -> str:
    return (
        f"a client tried to reach {address} without going through the proxy\n  {_CREATE_INSIDE}\n"
        f"  If this is not a model call, give the marker or block allow_host='{address}'"
    )


def _check(*addresses: Address | None) -> None:
    if not threading.current_thread().name.startswith(THREAD_NAME):
        check_destination(*addresses)


def check_destination(*addresses: Address | None) -> None:
    """Raise ReplayError if a connection, known by these addresses, leads to a model."""
    with _lock:
        known = [address for address in addresses if address]
        for guard in _active:
            if guard.proxy in known or any(map(guard.hosts.allows, known)):
                return
        for address in known:
            if _active and address in _closed_proxies:
                _check_closed_proxy(address)
            elif blamed := next((g for g in reversed(_active) if address in g.hosts), None):
                blamed.refused.append(address)
                raise ReplayError(_refusal(address))


def _check_closed_proxy(address: Address) -> None:
    """Note a client that is left from an earlier block, unless another server has that port now.

    Nothing is raised, since a test may be waiting for its own server to start there.
    """
    try:
        socket.create_server(("127.0.0.1", address.port or 0)).close()
    except OSError:
        _closed_proxies.discard(address)
        _active[-1].stale.discard(address)
        _check(address)
    else:
        _active[-1].stale.add(address)


def _socket_address(address: object) -> Address | None:
    match address:
        case (bytes(host), port, *_):
            return _socket_address((host.decode("latin-1"), port))
        case (str(host), port, *_):
            return Address.normalized(host, int(str(port)) if str(port).isdecimal() else None)
    return None


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if _active and event == "socket.getaddrinfo":
        address = _socket_address(arguments)
        if address and address.host != "localhost":  # a server looks up its own address too
            _check(address)
    elif _active and event == "socket.connect" and arguments[0].type == socket.SOCK_STREAM:
        if sys._getframe(1).f_code.co_name.endswith("socketpair"):
            return  # on Windows each event loop connects to itself
        try:
            _check(_socket_address(arguments[1]))
        except ReplayError:
            arguments[0].close()  # callers do so only after an OSError
            raise


def _check_write(connection: Any, data: Any) -> None:
    """Check the destination of `data` if it starts an HTTP request, or is part of HTTP/2."""
    if not _active:
        return
    tls = isinstance(connection, ssl.SSLSocket | ssl.SSLObject)
    if tls and connection.server_hostname and _is_intercepted(connection):
        return
    if tls and connection.selected_alpn_protocol() == "h2" and connection.server_hostname:
        _check(Address.normalized(connection.server_hostname, 443), _peer(connection))
    elif isinstance(data, bytes | bytearray | memoryview) and (
        head := _REQUEST_HEAD.match(bytes(data[:_LONGEST_HEAD]))
    ):
        named = (head[1] or head[2] or b"").decode("latin-1")
        _check(Address.parse(named, 443 if tls else 80), _peer(connection))


def _is_intercepted(connection: ssl.SSLSocket | ssl.SSLObject) -> bool:
    try:
        return AUTHORITY_NAME.encode() in (connection.getpeercert(binary_form=True) or b"")
    except (ValueError, OSError):  # before the handshake, or after the close
        return False


def _peer(connection: Any) -> Address | None:
    try:
        return _socket_address(connection.getpeername())
    except (AttributeError, OSError):  # an SSLObject has no socket
        return None


def _watch_uvloop(loop: Any) -> None:
    connect, resolve = loop.create_connection, loop.getaddrinfo

    @wraps(connect)
    async def create_connection(
        self: Any, protocol_factory: Any, host: Any = None, port: Any = None, **options: Any
    ) -> Any:
        if _active:
            _check(_socket_address((host, port)))
        return await connect(self, protocol_factory, host, port, **options)

    @wraps(resolve)
    async def getaddrinfo(self: Any, host: Any, port: Any, **options: Any) -> Any:
        _on_audit_event("socket.getaddrinfo", (host, port))
        return await resolve(self, host, port, **options)

    loop.create_connection, loop.getaddrinfo = create_connection, getaddrinfo


@cache
def _install() -> None:
    sys.addaudithook(_on_audit_event)
    watch_writes(_check_write)
    with suppress(ImportError):
        _watch_uvloop(import_module("uvloop").Loop)
