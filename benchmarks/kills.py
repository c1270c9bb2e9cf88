"""Kills a recorder at random moments under load: python -m benchmarks.kills [KILLS]

Every recorder appends to one file. Each call that a client saw finish must be in it.
"""

import http.client
import json
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from pathlib import Path

import replaykit
from replaykit.proxy.session import open_proxy

CLIENTS = 8


def converse(port, name, finished):
    """Talk until the proxy dies. A stream counts as finished at [DONE], as SDKs take it."""
    connection, messages = http.client.HTTPConnection("127.0.0.1", port, timeout=60), []
    try:
        while True:
            mark = f"{name}-{len(messages)}"
            messages.append({"role": "user", "content": f"{mark} " + "words " * 300})
            streamed = len(messages) % 2
            body = {"model": "m", "messages": messages, "stream": bool(streamed)}
            connection.request("POST", "/v1/chat/completions", json.dumps(body))
            response = connection.getresponse()
            if streamed:
                next(line for line in response if line.startswith(b"data: [DONE]"))
            else:
                json.load(response)
            finished.append(mark)
            response.read()
    except (OSError, http.client.HTTPException, StopIteration):
        connection.close()


def kill_trial(path, kills, seed):
    rng, finished = random.Random(seed), []
    with open_proxy(stand_in=True) as provider:
        for kill in range(kills):
            flags = ["--quiet", "--upstream", provider.url, "--out", str(path)]
            command = [sys.executable, "-m", "replaykit", "record", *flags]
            with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as recorder:
                announced = next(line for line in recorder.stderr if "listening on" in line)
                port, before = int(re.search(r":(\d+) ", announced)[1]), len(finished)
                clients = [
                    threading.Thread(target=converse, args=(port, f"{kill}-{n}", finished))
                    for n in range(CLIENTS)
                ]
                for client in clients:
                    client.start()
                while len(finished) == before and clients[0].is_alive():
                    time.sleep(0.005)
                time.sleep(rng.uniform(0, 0.2))
                recorder.kill()
                for client in clients:
                    client.join()
    with warnings.catch_warnings(record=True) as torn:
        warnings.simplefilter("always")
        runs = replaykit.read(path)
    calls = [call for run in runs for call in run.calls if not call.failed]
    stored = {call.request.json["messages"][-1]["content"].split()[0] for call in calls}
    lost = len(set(finished) - stored)
    return {"runs": len(runs), "finished": len(finished), "lost": lost, "torn_lines": len(torn)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        result = kill_trial(Path(folder, "run.jsonl"), int((sys.argv[1:] or [200])[0]), seed=1)
    print(json.dumps(result))
    sys.exit(bool(result["lost"]))
