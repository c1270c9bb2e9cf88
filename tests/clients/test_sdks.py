"""Tool-calling agents on the official SDKs, which know nothing of replaykit."""

import io
import runpy
import shutil
from pathlib import Path

import pytest

import replaykit
from tests.clients import model
from tests.support import cli

HERE = Path(__file__).parent
KEY = "dummy-key-0123456789abcdef"
KEY_NAMES = [
    *("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"),
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
]


@pytest.fixture(autouse=True)
def scripted_provider(upstream, monkeypatch):
    upstream.respond = model.respond
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")


def assert_two_tool_rounds(path, upstream):
    (run,) = replaykit.analyze(path).runs
    assert len(upstream.received) == 4
    assert (run.model_calls, run.tools) == (4, {"lookup_order": 2})
    assert (run.usage.input_tokens, run.usage.cache_read_tokens) == (480, 400)
    assert KEY not in path.read_text(encoding="utf-8")


@pytest.mark.parametrize("agent", sorted(HERE.glob("agents/*.py")), ids=lambda path: path.stem)
def test_an_agent_is_recorded_and_then_replayed_without_keys(agent, upstream, path, capsys):
    with pytest.MonkeyPatch.context() as environment:
        for name in KEY_NAMES:
            environment.setenv(name, KEY)
        with replaykit.record(path, upstream=upstream.url):
            runpy.run_path(str(agent))
    with replaykit.replay(path):
        runpy.run_path(str(agent))

    assert capsys.readouterr().out == f"{model.FINAL}\n" * 4
    assert_two_tool_rounds(path, upstream)


@pytest.mark.skipif(
    not (shutil.which("node") and (HERE / "node" / "node_modules").is_dir()),
    reason="needs Node.js and `npm ci --prefix tests/clients/node`",
)
def test_a_node_agent_is_recorded_and_replayed(upstream, path):
    agent = ["--", "node", HERE / "node" / "agent.js"]
    route = f"openai={upstream.url}"

    recorded = cli(
        "record", "--out", path, "--upstream", route, *agent, env={"OPENAI_API_KEY": KEY}
    )
    replayed = cli("replay", path, *agent)

    assert (recorded.returncode, recorded.stdout) == (0, f"{model.FINAL}\n" * 2), recorded.stderr
    assert (replayed.returncode, replayed.stdout) == (0, recorded.stdout), replayed.stderr
    assert_two_tool_rounds(path, upstream)


def test_vertex_keeps_a_project_that_came_from_the_environment(upstream, path, monkeypatch):
    from google import genai
    from google.oauth2.credentials import Credentials

    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "shop")
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "europe-west4")

    with (
        replaykit.record(path, upstream=f"vertex={upstream.url}"),
        genai.Client(vertexai=True, credentials=Credentials(KEY)) as client,
    ):
        client.models.generate_content(model="gemini-2.5-flash", contents="Hello?")

    assert upstream.received[0].path == (
        "/v1beta1/projects/shop/locations/europe-west4"
        "/publishers/google/models/gemini-2.5-flash:generateContent"
    )


@pytest.mark.parametrize("cloud", ["bedrock", "vertex"])
def test_claude_is_recorded_through_other_clouds(cloud, upstream, path):
    from anthropic import AnthropicBedrock, AnthropicVertex

    def ask():
        client = (
            AnthropicBedrock(api_key=KEY)
            if cloud == "bedrock"
            else AnthropicVertex(project_id="shop", region="us-east5", access_token=KEY)
        )
        messages = [{"role": "user", "content": "Hello?"}]
        with client.messages.stream(model="claude-x", max_tokens=9, messages=messages) as events:
            return events.get_final_text()

    with replaykit.record(path, upstream=f"{cloud}={upstream.url}"):
        recorded = ask()
    with replaykit.replay(path):
        assert ask() == recorded == "Let me look."

    ((call,),) = (run.calls for run in replaykit.read(path))
    assert (call.dialect, call.model, call.usage.input_tokens) == ("anthropic", "claude-x", 120)


def test_azure_is_found_through_its_endpoint_variable(upstream, path, monkeypatch):
    from openai import AzureOpenAI

    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", upstream.url)

    with replaykit.record(path, upstream=f"openai={upstream.url}/unused") as proxy:
        client = AzureOpenAI(api_key=KEY, api_version="2024-10-21")
        client.chat.completions.create(model="mine", messages=[])

    assert upstream.received[0].path == (
        "/openai/deployments/mine/chat/completions?api-version=2024-10-21"
    )
    assert proxy.summary.model_calls == 1


def test_an_upload_to_gemini_is_recorded_and_replayed(upstream, path):
    from google import genai

    upstream.queue({}, headers={"x-goog-upload-url": f"{upstream.url}/upload/v1beta/files?id=7"})
    upstream.queue({"file": {"name": "files/a"}}, headers={"x-goog-upload-status": "final"})

    def upload():
        with genai.Client(api_key=KEY) as client:
            return client.files.upload(file=io.BytesIO(b"\xff\0"), config={"mime_type": "a/b"})

    with replaykit.record(path, upstream=f"gemini={upstream.url}"):
        upload()
    with replaykit.replay(path):
        assert upload().name == "files/a"

    assert [received.body for received in upstream.received[1:]] == [b"\xff\0"]


def test_retries_are_replayed_in_order_at_once_and_are_no_turns(upstream, path):
    from openai import OpenAI

    for status in 429, 503:
        upstream.queue({"error": {"message": "Later"}}, status, {"retry-after-ms": "20"})

    def ask():
        client = OpenAI(api_key=KEY)
        answers = []
        client._client.event_hooks["response"] = [answers.append]
        client.chat.completions.create(model="gpt-4o-mini", messages=[])
        return [(answer.status_code, answer.headers.get("retry-after-ms")) for answer in answers]

    with replaykit.record(path, upstream=upstream.url):
        assert ask() == [(429, "20"), (503, "20"), (200, None)]
    with replaykit.replay(path) as proxy:
        assert ask() == [(429, "1"), (503, "1"), (200, None)]

    summary = proxy.summary
    assert (summary.model_calls, summary.failed_calls, summary.cache_hit) == (1, 2, 100 / 120)
