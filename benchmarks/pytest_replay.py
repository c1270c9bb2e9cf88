"""The same replayed tests under replaykit and under pytest-recording, which matches bodies.

python -m benchmarks.pytest_replay [ROUNDS]

Each test makes its client and sends a conversation of six calls. Only one plugin is loaded.
vcrpy imports every HTTP client that is installed, so `pytest-recording alone` hides the others.
`no plugin` sends the calls to an upstream that costs next to nothing: no proxy can be faster.
"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.commands import in_turns, once
from benchmarks.proxies import fixed_upstream
from replaykit.load.conversations import conversation

COUNTS = (1, 100)
TESTS = """
import json, os, pathlib, pytest, {client}

CONVERSATIONS = json.loads(pathlib.Path("conversations.json").read_text())

@pytest.mark.{marker}
@pytest.mark.parametrize("number", range({count}))
def test_agent(number):
    url = os.environ.get("OPENAI_BASE_URL", "{url}/v1")
    with {opened} as client:
        for body in CONVERSATIONS[number]:
            assert {answer}
"""
CLIENTS = {
    "openai": {
        "opened": "openai.OpenAI(base_url=url, api_key='none')",
        "answer": "client.chat.completions.create(**body).choices[0].message.content",
    },
    "requests": {
        "opened": "requests.Session()",
        "answer": "client.post(url + '/chat/completions', json=body).json()['choices']",
    },
}
PLUGINS = {
    "replaykit": ("replaykit.pytest_plugin", "replaykit"),
    "pytest-recording": ("pytest_recording.plugin", "vcr(match_on=['method', 'uri', 'body'])"),
}
PYTEST = ["env", "-u", "OPENAI_BASE_URL", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"]
PYTEST += [sys.executable, "-m", "pytest", "-q"]


def recorded(folder, client, count, url):
    """Write and record the tests, and return each tool's command that replays them."""
    recording = {
        "replaykit": ["--replaykit=record", f"--replaykit-upstream={url}"],
        "pytest-recording": ["--record-mode=once"],
    }
    commands = {}
    for number, (tool, (plugin, marker)) in enumerate(PLUGINS.items()):
        file = folder / f"test_{client}_{count}_{number}.py"
        texts = CLIENTS[client] | {"client": client, "marker": marker, "count": count, "url": url}
        file.write_text(TESTS.format(**texts))
        commands[tool] = [*PYTEST, "-p", plugin, file.name]
        once([*commands[tool], *recording[tool]], folder)
    unused = ["aiohttp", "httpx", "tornado", *["httpx2", "httpcore2"] * (client != "openai")]
    hiding = f"import sys\nsys.modules.update(dict.fromkeys({unused}))"
    (folder / f"only_{client}.py").write_text(hiding)
    commands["pytest-recording alone"] = [*commands["pytest-recording"], "-p", f"only_{client}"]
    return commands


def without_plugin(folder, client, count, url):
    file, marker = folder / f"test_{client}_{count}.py", "skipif(False, reason='')"
    texts = CLIENTS[client] | {"client": client, "marker": marker, "count": count, "url": url}
    file.write_text(TESTS.format(**texts))
    return {"no plugin": [*PYTEST, file.name]}


def compare(rounds=3):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        conversations = [conversation(1, number, 6) for number in range(max(COUNTS))]
        (folder / "conversations.json").write_text(json.dumps(conversations))
        with fixed_upstream() as upstream:  # which is gone when they replay
            cases = {(c, n): recorded(folder, c, n, upstream.url) for c in CLIENTS for n in COUNTS}
        with fixed_upstream() as upstream:
            return {
                f"{client}, {count}": in_turns(
                    commands | without_plugin(folder, client, count, upstream.url),
                    rounds + 2 * (count == 1),
                    folder,
                )
                for (client, count), commands in cases.items()
            }


if __name__ == "__main__":
    print(json.dumps(compare(*map(int, sys.argv[1:])), indent=1))
