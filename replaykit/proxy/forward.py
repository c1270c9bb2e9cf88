"""Passes a request to its upstream, and the answer back, byte for byte."""

import asyncio
import os
import ssl
from base64 import b64encode
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
import certifi
from aiohttp.abc import AbstractStreamWriter
from multidict import CIMultiDict
from yarl import URL

from replaykit.dialects.hosts import provider_of
from replaykit.errors import ReplaykitError
from replaykit.proxy.exchange import ACTOR_HEADER, Answer, BrokenError, Incoming, error_answer
from replaykit.proxy.routes import is_loopback
from replaykit.proxy.signing import Signer, scope_of, withheld_token
from replaykit.transcript.compression import ENCODINGS

_HOP_BY_HOP = ("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade")
_NOT_FORWARDED = (
    *_HOP_BY_HOP,
    *("host", "content-length", "expect", "proxy-authorization", "proxy-connection", ACTOR_HEADER),
)
_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_CONNECT_SECONDS = 30
_IDLE_SECONDS = 4  # common servers drop a connection after 5, and a POST cannot be sent again
_LONGEST_HEADER = 64 * 1024


class Forwarder:
    def __init__(self, *, signs_in: bool = True) -> None:
        """Without `signs_in`, no request borrows this process's AWS credentials."""
        self._signs_in = signs_in
        self._session: aiohttp.ClientSession | None = None
        self._proxy_for = cache(_corporate_proxy)
        self._tls = cache(_tls_context)
        self._signer = Signer()

    def _client(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
                # A model may think in silence for as long as the agent cares to wait.
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
                auto_decompress=False,
                skip_auto_headers=("accept", "accept-encoding", "content-type", "user-agent"),
                max_field_size=_LONGEST_HEADER,
            )
        return self._session

    async def answer(self, incoming: Incoming) -> Answer:
        url = URL(incoming.url, encoded=True)
        headers = _without(incoming.headers, _NOT_FORWARDED)
        if accepted := headers.get("accept-encoding"):
            headers["accept-encoding"] = _readable_encodings(accepted)
        if url.user:
            pair = b64encode(f"{url.user}:{url.password or ''}".encode()).decode()
            headers.setdefault("authorization", f"Basic {pair}")
            url = url.with_user(None)
        if self._signs_in and (token := withheld_token(headers)):
            headers["authorization"] = f"Bearer {token}"
        elif self._signs_in and (scope := scope_of(headers)):
            request = (scope, incoming.method, str(url), headers, incoming.body)
            try:
                headers = CIMultiDict(await asyncio.to_thread(self._signer.sign, *request))
            except ReplaykitError as error:
                if provider_of(url.host or "", "") == "aws":  # a gateway may not check at all
                    return error_answer(incoming.method, incoming.url, 403, str(error))
        try:
            response = await self._client().request(
                incoming.method,
                url,
                headers=headers,
                data=WholeBody(incoming.body, incoming.on_sent) if incoming.body else None,
                allow_redirects=False,  # the key would go along
                proxy=self._proxy_for(url.scheme, url.host or ""),
                ssl=self._tls() if url.scheme == "https" else True,
            )
        except (aiohttp.ClientError, OSError) as error:
            raise _failure(url, error) from None
        answer = Answer(response.status, _without(response.headers, _HOP_BY_HOP))
        if response.content.is_eof() and not response.content.exception():
            answer.body = response.content.read_nowait()
            response.release()
        else:
            answer.read, answer.close = lambda: _next_chunk(response.content), response.close
        return answer

    async def close(self) -> None:
        if self._session:
            await self._session.close()


class WholeBody(aiohttp.BytesPayload):
    def __init__(self, body: bytes, on_sent: Callable[[], object] | None = None) -> None:
        super().__init__(b"")  # aiohttp warns of a large body, which is in memory anyway
        self._value, self._size = body, len(body)
        self._on_sent = on_sent

    async def write_with_length(self, writer: AbstractStreamWriter, content_length: Any) -> None:
        await super().write_with_length(writer, content_length)
        if self._on_sent:
            asyncio.get_running_loop().call_soon(self._on_sent)


async def _next_chunk(content: aiohttp.StreamReader) -> bytes:
    try:
        return await content.readany()
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
        # aiohttp raises ahead of what it still holds, and has no public way to get at that.
        held: Any = getattr(content, "_buffer", None)
        if held:
            return bytes(held.popleft())
        raise BrokenError("upstream_closed") from None


def _without(headers: Mapping[str, str], names: tuple[str, ...]) -> CIMultiDict[str]:
    kept = CIMultiDict(headers)
    for name in names:
        kept.popall(name, None)
    return kept


@cache
def _readable_encodings(accepted: str) -> str:
    offers = accepted.split(",")
    known = [o for o in offers if o.partition(";")[0].strip().lower() in (*ENCODINGS, "identity")]
    return ",".join(known).strip() or "identity"


def _corporate_proxy(scheme: str, host: str) -> str | None:
    if is_loopback(host) or proxy_bypass(host):
        return None
    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if proxy and proxy.lower().startswith("socks"):
        raise BrokenError(
            "connect", "a SOCKS proxy is not supported. Set HTTPS_PROXY to an HTTP one."
        )
    return proxy if proxy is None or "://" in proxy else f"http://{proxy}"


def _tls_context() -> ssl.SSLContext:
    context = ssl.create_default_context()  # reads SSL_CERT_FILE and SSL_CERT_DIR
    for bundle in {certifi.where(), *filter(None, map(os.environ.get, _CA_VARIABLES))}:
        if os.access(bundle, os.R_OK):
            context.load_verify_locations(bundle)
    return context


def _failure(url: URL, error: Exception) -> BrokenError:
    host = url.origin()
    if isinstance(error, TimeoutError):
        return BrokenError("timeout", f"{host} took over {_CONNECT_SECONDS} s to connect.")
    if isinstance(error, aiohttp.ClientSSLError | ssl.SSLError):
        advice = "Behind a corporate proxy, set SSL_CERT_FILE to its CA bundle."
        return BrokenError("connect", f"no trusted TLS connection to {host}. {advice}")
    if isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp.ClientHttpProxyError):
        return BrokenError("connect", f"the proxy does not lead to {host}. Check HTTPS_PROXY.")
    if isinstance(error, aiohttp.ClientConnectorError):
        known = not isinstance(error, aiohttp.ClientConnectorDNSError)
        cause = os.strerror(error.errno).lower() if known and error.errno else "host not found"
        advice = "Check --upstream, and that the server is running."
        return BrokenError("connect", f"cannot reach {host} ({cause}). {advice}")
    return BrokenError("upstream_closed", f"{host} closed the connection without an HTTP answer.")
