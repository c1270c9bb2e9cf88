"""A scriptable upstream on loopback, the command line as users run it, and small runs."""

import json
import os
import subprocess
import sys
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import httpx

from replaykit import dialects
from replaykit.transcript.records import Call, Request, Response, Run, RunEnd, RunStart

ROOT = Path(__file__).parents[1]
REPLAYKIT = [sys.executable, "-m", "replaykit"]
CUT = object()  # in a list of chunks: drop the connection here


def cli(*arguments, env=None, **options):
    return subprocess.run(
        [*REPLAYKIT, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        timeout=120,
        env={**os.environ, **(env or {})},
        **options,
    )


def cli_json(*arguments, **options):
    result = cli(*arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


class Received(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class Upstream:
    """Gives the queued answers in order, then what `respond(received)` returns.

    An answer is (status, headers, body). A body is bytes, a JSON value, or an iterator of chunks.
    """

    def __init__(self):
        self.received = []
        self.answers = []
        self.respond = lambda received: (200, {}, chat_response("hello"))
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.upstream = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def queue(self, body, status=200, headers=None):
        self.answers.append((status, headers or {}, body))

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        upstream = self.server.upstream
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        received = Received(self.command, self.path, headers, sent)
        upstream.received.append(received)
        status, headers, body = (
            upstream.answers.pop(0) if upstream.answers else upstream.respond(received)
        )
        if isinstance(body, dict | list):
            body = json.dumps(body).encode()
        whole = isinstance(body, bytes)
        framing = {"content-length": len(body)} if whole else {"transfer-encoding": "chunked"}
        content_type = "application/json" if whole else "text/event-stream"
        self.send_response(status)
        for name, value in {"content-type": content_type, **framing, **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if whole:
            self.wfile.write(body)
            return
        for chunk in body:
            if chunk is CUT:
                self.close_connection = True
                return
            if chunk:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    do_HEAD = do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


def chat_response(text=None, tools=(), prompt=100, cached=0, output=10, model="gpt-4o-mini"):
    """An OpenAI chat completion. `tools` holds (id, name, arguments)."""
    message = {"role": "assistant", "content": text}
    if tools:
        message["tool_calls"] = [
            {
                "id": id_,
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(args)},
            }
            for id_, name, args in tools
        ]
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [
            {"index": 0, "message": message, "finish_reason": "tool_calls" if tools else "stop"}
        ],
        "usage": {
            "prompt_tokens": prompt,
            "completion_tokens": output,
            "total_tokens": prompt + output,
            "prompt_tokens_details": {"cached_tokens": cached},
        },
    }


def make_run(exchanges, url="https://api.openai.com/v1/chat/completions", **labels):
    """A run of (request body, response body) pairs, a second apart."""
    calls = [
        dialects.summarize(
            Call(
                "run1",
                seq,
                status=200,
                start_ms=seq * 1000,
                first_byte_ms=seq * 1000 + 100,
                end_ms=seq * 1000 + 500,
                request=Request(url=url, json=request),
                response=Response({"content-type": "application/json"}, json.dumps(response)),
            )
        )
        for seq, (request, response) in enumerate(exchanges, 1)
    ]
    start = RunStart(1, "run1", datetime(2026, 3, 2, 10, tzinfo=UTC), labels)
    return Run(start, calls, RunEnd("run1", exit_code=0), source="run.jsonl")


def sse(*payloads):
    """Server-sent events, one for each JSON value or text."""
    texts = [each if isinstance(each, str) else json.dumps(each) for each in payloads]
    return [f"data: {text}\n\n".encode() for text in texts]


def chat_stream(*pieces):
    """A streamed OpenAI chat completion that says the pieces."""
    deltas = [{"model": "gpt-4o-mini", "choices": [{"delta": {"content": p}}]} for p in pieces]
    usage = {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": len(pieces)}}
    return sse(*deltas, usage, "[DONE]")


def chat_request(*texts, **fields):
    """A request whose messages are the user's and the assistant's in turn."""
    roles = ("user", "assistant")
    messages = [{"role": roles[i % 2], "content": text} for i, text in enumerate(texts)]
    return {"model": "gpt-4o-mini", "messages": messages, **fields}


# Each request has a client of its own, since a shared pool may close another thread's connection.
_CLIENT_OPTIONS = {"trust_env": False, "timeout": 60, "verify": httpx.create_ssl_context()}


def post(proxy, body=None, path="/v1/chat/completions", **options):
    return httpx.post(proxy.url + path, json=body, **_CLIENT_OPTIONS | options)


def stream(proxy, body, path="/v1/chat/completions"):
    return httpx.stream("POST", proxy.url + path, json=body, **_CLIENT_OPTIONS)


def asking_agent(*prompts):
    """A command that sends each prompt through OPENAI_BASE_URL, and swallows every error."""
    script = """
import json, os, sys, urllib.error, urllib.request
for prompt in sys.argv[1:]:
    body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": prompt}]}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    try:
        answer = json.load(urllib.request.urlopen(url, json.dumps(body).encode()))
        print(answer["choices"][0]["message"]["content"])
    except urllib.error.HTTPError as error:
        print("HTTP", error.code)
"""
    return [sys.executable, "-c", script, *prompts]
