"""A client that shows the bytes as they came, with no decoding, retries or proxies."""

from contextlib import closing
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlsplit

from tests.dialects.wire import encode

QUESTION = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Hello?"}]}


class Got(NamedTuple):
    status: int
    headers: object
    body: bytes


def send(url, body=QUESTION, headers=None, method="POST"):
    parts = urlsplit(url)
    with closing(HTTPConnection(parts.netloc, timeout=60)) as connection:
        target = parts._replace(scheme="", netloc="").geturl()
        connection.request(method, target, None if body is None else encode(body), headers or {})
        response = connection.getresponse()
        return Got(response.status, response.headers, response.read())
