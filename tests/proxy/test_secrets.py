import json
import struct
from zlib import crc32

import pytest
from botocore.eventstream import EventStreamBuffer

import replaykit
from replaykit.transcript.bodies import response_body
from tests.support import asking_agent, chat_request, chat_response, chat_stream, cli, post

KEY = "my-own-key-without-known-shape"
SHAPED = "sk-proj-" + "a1B2" * 10
AUTHORIZED = {"authorization": f"Bearer {KEY}"}


def everything_in(path):
    """The file, and what its references and events expand to."""
    calls = [call for run in replaykit.read(path) for call in run.calls]
    bodies = [response_body(call.response).decode(errors="replace") for call in calls]
    return path.read_text() + "".join(bodies) + "".join(map(repr, calls))


@pytest.mark.parametrize("header", ["authorization", "x-api-key", "api-key", "x-goog-api-key"])
def test_a_key_reaches_the_upstream_and_no_file(header, upstream, tmp_path):
    upstream.queue({"error": {"message": f"Bad key {KEY}"}}, 401, {"set-cookie": f"id={KEY}"})
    request = chat_request(f"My keys are {KEY} and {SHAPED}.", api_key="another-secret-of-mine")
    path = "/v1/chat/completions?key=short"

    with replaykit.record(tmp_path / "run.jsonl", upstream=upstream.url) as proxy:
        live = post(proxy, request, path, headers={header: KEY})
    with replaykit.replay(tmp_path / "run.jsonl") as proxy:
        replayed = post(proxy, request, "/v1/chat/completions?key=other", headers={header: "none"})

    stored = everything_in(tmp_path / "run.jsonl")
    assert not any(secret in stored for secret in (KEY, SHAPED, "another-secret", "short"))
    assert (upstream.received[0].headers[header], json.loads(upstream.received[0].body)) == (
        KEY,
        request,
    )
    assert live.json()["error"]["message"] == f"Bad key {KEY}"
    assert replayed.json()["error"]["message"] == "Bad key [REDACTED]"


def test_a_redaction_does_not_hide_a_changed_prompt(upstream, tmp_path):
    with replaykit.record(tmp_path / "run.jsonl", upstream=upstream.url) as proxy:
        post(proxy, chat_request(f"Use {KEY} now."), headers=AUTHORIZED)

    with pytest.raises(replaykit.ReplayError), replaykit.replay(tmp_path / "run.jsonl") as proxy:
        post(proxy, chat_request(f"Use {KEY} and be rude now."))


def test_a_key_that_a_stream_spells_in_pieces_is_blanked(upstream, tmp_path):
    upstream.queue(iter(chat_stream("It is my-own-", "key-without", "-known-shape.", " Bye")))

    with replaykit.record(tmp_path / "run.jsonl", upstream=upstream.url) as proxy:
        post(proxy, chat_request("hi"), headers=AUTHORIZED)

    assert "key-without" not in everything_in(tmp_path / "run.jsonl")
    assert replaykit.read(tmp_path / "run.jsonl")[0].calls[0].text == "It is [REDACTED]. Bye"


def bedrock_delta(text):
    headers = b"\x0b:event-type\x07\x00\x11contentBlockDelta"
    payload = json.dumps({"contentBlockIndex": 0, "delta": {"text": text}}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + crc32(prelude).to_bytes(4) + headers + payload
    return frame + crc32(frame).to_bytes(4)


def test_a_key_in_binary_frames_is_blanked_and_their_checksums_hold(upstream, tmp_path):
    frames = [bedrock_delta(KEY[:9]), bedrock_delta(KEY[9:] + "!")]
    upstream.queue(iter(frames), headers={"content-type": "application/vnd.amazon.eventstream"})

    with replaykit.record(tmp_path / "run.jsonl", upstream=upstream.url) as proxy:
        post(proxy, {"messages": []}, "/model/m/converse-stream", headers=AUTHORIZED)

    parser = EventStreamBuffer()
    parser.add_data(response_body(replaykit.read(tmp_path / "run.jsonl")[0].calls[0].response))
    assert [json.loads(event.payload)["delta"]["text"] for event in parser] == ["[REDACTED]", "!"]


def test_keys_in_the_command_the_labels_and_the_upstream_url_stay_out(upstream, tmp_path):
    url = upstream.url.replace("//", "//me:hunter2@")
    flags = ["--out", tmp_path / "run.jsonl", "--upstream", url, "--label", f"note={SHAPED}"]

    result = cli("record", *flags, "--", *asking_agent(KEY), env={"MY_API_KEY": KEY})

    shown = everything_in(tmp_path / "run.jsonl") + result.stderr
    assert result.stdout == "hello\n"
    assert not any(secret in shown for secret in (KEY, SHAPED, "hunter2"))


def test_redact_cleans_a_file_that_then_validates_and_replays(upstream, tmp_path):
    path = tmp_path / "run.jsonl"
    upstream.queue(chat_response("Noted, buyer@shop.example"))
    with replaykit.record(path, upstream=upstream.url) as proxy:
        post(proxy, chat_request("I am buyer@shop.example"))
    path.write_text(path.read_text().replace("Noted", SHAPED))
    assert "run.jsonl:2: call 1 holds what looks like a key" in cli("validate", path).stderr

    assert cli("redact", path, "--redact", r"\w+@[\w.]+").returncode == 0

    assert not any(secret in everything_in(path) for secret in (SHAPED, "buyer"))
    checked = cli("validate", path)
    assert (checked.returncode, checked.stderr) == (0, "")
    with replaykit.replay(path) as proxy:
        assert post(proxy, chat_request("I am buyer@shop.example")).status_code == 200


def test_redact_does_not_rewrite_a_file_with_a_damaged_line(tmp_path):
    content = '{"type":"run","format":1,"id":"r"}\n{"type":"call","run":\n'
    (path := tmp_path / "run.jsonl").write_text(content)

    assert (cli("redact", path).returncode, path.read_text()) == (2, content)
