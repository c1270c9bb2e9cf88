"""Sends a hostile recording's requests again with a stable prefix: python transcripts/mend.py FILE

A model answers a changed prompt differently, so two free runs drift apart. Holding the
conversation fixed shows what the fix alone saves.
"""

import os
import re
import sys
from urllib.parse import urlsplit

import httpx

import replaykit


def mended(body):
    tools = sorted(body["tools"], key=lambda tool: tool.get("function", tool)["name"])
    return without_clock({**body, "tools": tools})


def without_clock(value):
    if isinstance(value, dict):
        return {name: without_clock(item) for name, item in value.items()}
    if isinstance(value, list):
        return [without_clock(item) for item in value]
    return re.sub(r"^Now: .*\n", "", value) if isinstance(value, str) else value


if __name__ == "__main__":
    for call in replaykit.read(sys.argv[1])[0].calls:
        url = os.environ["REPLAYKIT_URL"] + urlsplit(call.request.url).path
        headers = call.request.headers | {"user-agent": "mend.py"}
        httpx.post(url, json=mended(call.request.json), headers=headers, timeout=None)
