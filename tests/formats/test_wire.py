"""HAR files and VCR cassettes hold the traffic itself, so they replay."""

import base64
import gzip
import json
import sys
import zlib

import brotli
import pytest

from replaykit.errors import ReplaykitError
from replaykit.formats import read_runs
from replaykit.transcript.compression import zstd
from replaykit.transcript.writer import encode_run
from tests.formats import logs
from tests.formats.logs import har_entry, read, write, write_cassette
from tests.support import cli

AGENT = """
import json, sys, openai
client = openai.OpenAI(max_retries=0)
for body in sys.argv[1:]:
    print(client.chat.completions.create(**json.loads(body)).choices[0].message.content)
"""


def har_of(*entries):
    return [{"log": {"entries": list(entries)}}]


def test_an_imported_cassette_replays_to_the_sdk(tmp_path):
    cli("import", write_cassette(tmp_path / "cassette.yaml"), "--out", tmp_path / "run.jsonl")
    bodies = [sent for sent, _ in logs.exchanges()]

    result = cli("replay", tmp_path / "run.jsonl", "--", sys.executable, "-c", AGENT, *bodies)

    assert (result.returncode, result.stdout) == (0, "None\nOn its way.\n"), result.stderr


@pytest.mark.parametrize(
    ("encoding", "pack"),
    [
        ("gzip", gzip.compress),
        ("identity", gzip.compress),
        ("gzip", bytes),
        ("br", brotli.compress),
        ("br", bytes),
        ("deflate", zlib.compress),
        ("zstd", zstd.compress),
    ],
)
def test_a_body_is_stored_plain_whatever_its_header_claims(tmp_path, encoding, pack):
    cassette = write_cassette(tmp_path / "c.yaml", lambda text: pack(text.encode()), encoding)

    response = read(cassette)[0].calls[1].response

    assert response.text == logs.exchanges()[1][1]
    assert response.headers == {"content-type": "application/json"}


def test_pollys_chunks_are_one_stream(tmp_path):
    sent, received = logs.exchanges()[1]
    entry, packed = har_entry(0, sent, ""), gzip.compress(received.encode())
    chunks = [base64.b64encode(part).decode() for part in (packed[:20], packed[20:])]
    entry["response"]["content"]["text"] = json.dumps(chunks)

    assert read(write(tmp_path / "log", har_of(entry)))[0].calls[0].text == "On its way."


def test_entries_are_sorted_and_keep_their_times(tmp_path):
    [run] = read(write(tmp_path / "log", logs.har()))

    times = [(call.start_ms, call.first_byte_ms, call.end_ms) for call in run.calls]
    assert times == [(0, 100, 500), (1000, 1100, 1500)]


def test_cumulative_gemini_counts_are_not_added_up(tmp_path):
    chunks = [
        {"usageMetadata": {"promptTokenCount": 3, "candidatesTokenCount": count}}
        for count in (5, 12, 20)
    ]
    url = "https://generativelanguage.googleapis.com/v1beta/models/gemini:streamGenerateContent"
    entry = har_entry(0, "{}", json.dumps(chunks), url)

    assert read(write(tmp_path / "log", har_of(entry)))[0].calls[0].usage.output_tokens == 20


def test_credentials_and_other_traffic_are_left_behind(tmp_path):
    secret, url = "plain-words-of-no-known-shape", "http://shop.test/v1/chat/completions"
    headers = [("Authorization", f"Bearer {secret}"), ("Cookie", "id=hunter2")]
    entries = [
        har_entry(0, '{"password": "hunter2"}', "{}", "http://shop.test/login"),
        har_entry(1, json.dumps({"user": secret}), json.dumps({"echo": secret}), url),
        har_entry(2, "{}", "{}", f"{url}?key=hunter2", headers),
    ]
    problems = []

    [run] = read_runs(write(tmp_path / "log", har_of(*entries)), problems.append)

    stored = b"".join(encode_run(run)).decode()
    assert (len(run.calls), secret in stored, "hunter2" in stored) == (2, False, False)
    assert "left out 1 of 3 requests" in problems[0].message


def test_traffic_without_a_model_says_so(tmp_path):
    with pytest.raises(ReplaykitError, match="none of its 1 requests goes to a model"):
        read(write(tmp_path / "log", har_of(har_entry(0, "", "", "http://shop.test/"))))


def test_python_tags_are_data_and_never_run(tmp_path):
    sent, received = logs.exchanges()[1]
    (tmp_path / "c.yaml").write_text(f"""\
interactions:
- request:
    method: POST
    uri: !!python/unicode {logs.URL}
    body: !!python/object/new:_io.BytesIO
      state: !!python/tuple [!!binary {base64.b64encode(sent.encode()).decode()}, 0, null]
    note: !!python/object/apply:os.mkdir ['{tmp_path / "ran"}']
  response:
    status_code: 200
    content: '{received}'
""")

    [call] = read(tmp_path / "c.yaml")[0].calls

    assert (call.request.json, call.text) == (json.loads(sent), "On its way.")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "text",
    [
        "interactions: " + "[" * 100_000,
        "interactions: &a [*a]",
        "interactions: &a0 [x]\n" + "".join(f"k{n}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
    ],
    ids=["deep", "circular", "multiplied"],
)
def test_yaml_past_the_limits_is_refused(tmp_path, text):
    (tmp_path / "c.yaml").write_text(text)

    with pytest.raises(ReplaykitError, match=r"c\.yaml.*(nest|aliases)"):
        read(tmp_path / "c.yaml")


def test_a_key_that_a_stream_splits_is_blanked(tmp_path):
    pieces = ["sk-pr", "oj-", *["a1b2c3d4"] * 5]
    events = [json.dumps({"choices": [{"delta": {"content": piece}}]}) for piece in pieces]
    entry = har_entry(0, "{}", "".join(f"data: {event}\n\n" for event in events))
    entry["response"]["content"]["mimeType"] = "text/event-stream"

    [run] = read(write(tmp_path / "log", har_of(entry)))

    assert run.calls[0].text == "[REDACTED]"
    assert b"a1b2" not in b"".join(encode_run(run))
