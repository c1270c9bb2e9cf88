"""Exchanges that other projects recorded with real providers, as a run for each cassette."""

import json
from base64 import b64decode
from datetime import UTC, datetime
from functools import cache

from replaykit import dialects
from replaykit.transcript.bodies import store_response
from replaykit.transcript.records import Call, Request, Run, RunStart

PRICED_AT = datetime(2026, 12, 1, 12, tzinfo=UTC)  # the cassettes have no times


@cache
def wire_runs(folder):
    return [
        Run(
            RunStart(1, "r", PRICED_AT),
            [_call(seq, **exchange) for seq, exchange in enumerate(cassette["exchanges"], 1)],
            source=cassette["id"],
        )
        for file in sorted(folder.glob("wire/*/*.jsonl"))
        for cassette in map(json.loads, file.read_bytes().splitlines())
    ]


def _call(seq, request, response, expect):
    try:
        sent = json.loads(request.get("body") or "")
    except ValueError:
        sent = None
    body = b64decode(response.get("body_base64", "")) or (response.get("body") or "").encode()
    call = Call(
        "r",
        seq,
        status=response["status"],
        request=Request(method=request["method"], url=request["url"], json=sent),
        response=store_response({"content-type": response["content_type"] or ""}, body),
    )
    return dialects.summarize(call)
