import json
import random
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

import replaykit
from replaykit.transcript.capture import RequestCapture
from replaykit.transcript.packing import Packer
from replaykit.transcript.records import Call, Request, Run, RunStart
from replaykit.transcript.redaction.redactor import Redactor
from replaykit.transcript.values import dumps, loads
from replaykit.transcript.writer import encode_run

WORDS = [f"word{number}" for number in range(3000)]
KEYS = st.sampled_from(
    ["a", "b", "messages", "$copy", "$$copy", "$text", "$same", "$json", "$ref", "\ud800", ""]
)
PHRASES = st.sampled_from(
    ["x" * 40, "The rules of the shop are these, in order. ", "é😀" * 20, "\ud83d", "\n", "7"]
)
SCALARS = (
    st.sampled_from([None, True, False, 0, 1, 1.0, -0.0, 10**30, float("nan"), float("inf")])
    | st.lists(PHRASES, max_size=6).map("".join)
    | st.text(max_size=5)
)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=3)
)


def written(bodies, **options):
    calls = [Call("r", seq, request=Request(json=body)) for seq, body in enumerate(bodies, 1)]
    return b"".join(encode_run(Run(RunStart(1, "r"), calls), **options))


def rebuilt(data, folder):
    (folder / "run.jsonl").write_bytes(data)
    return [call.request.json for call in replaykit.read(folder / "run.jsonl")[0].calls]


def refuse_constant(name):
    raise AssertionError(f"{name} is no strict JSON")


@st.composite
def related_requests(draw):
    pool = st.sampled_from(draw(st.lists(VALUES, min_size=1, max_size=6)))
    members = pool | st.lists(pool, max_size=8) | st.dictionaries(KEYS, pool, max_size=3)
    body = st.dictionaries(KEYS, members, max_size=4) | st.lists(pool, max_size=6)
    return draw(st.lists(body, max_size=8))


@pytest.mark.filterwarnings("error")
@given(related_requests(), st.booleans())
def test_any_sequence_of_requests_is_rebuilt_exactly(tmp_path, bodies, expanded):
    sent = [json.dumps(body) for body in bodies]

    data = written([loads(text) for text in sent], expanded=expanded)

    assert [json.dumps(body) for body in rebuilt(data, tmp_path)] == [
        json.dumps(json.loads(text)) for text in sent
    ]
    for line in data.splitlines():
        json.dumps(json.loads(line, parse_constant=refuse_constant), ensure_ascii=False).encode()


@given(st.randoms(use_true_random=False))
def test_any_edit_of_a_long_text_is_rebuilt_exactly(tmp_path, rng):
    texts = [" ".join(rng.choices([*WORDS[:20], "😀", "\n"], k=60))]
    for _ in range(4):
        text = texts[-1]
        start, end = sorted(rng.randrange(len(text) + 1) for _ in "ab")
        moved = text[start:end] if rng.random() < 0.5 else "new"
        texts.append(moved + text[:start] + rng.choice(WORDS) + text[end:])
    bodies = [{"prompt": text} for text in texts]

    assert rebuilt(written(bodies), tmp_path) == bodies


def conversation(calls, style):
    rng = random.Random(1)

    def prose(words):
        return " ".join(rng.choices(WORDS, k=words))

    lines = [prose(12) for _ in range(80)]
    tools = [{"name": f"tool{n}", "description": prose(40)} for n in range(20)]
    histories = [[] for _ in range(4 if style == "sub-agents" else 1)]
    for number in range(calls):
        history = histories[number % len(histories)]
        history += [{"role": role, "content": prose(60)} for role in ("assistant", "user")]
        system, messages, now = "\n".join(lines), list(history), f"Now: 10:{number:04}"
        if style == "timestamp":
            system, tools = f"{now}\n{system}", rng.sample(tools, len(tools))
        elif style == "one-line":
            system = " ".join([now, *lines[:40], now, *lines[40:], now])
        elif style == "marker":
            messages[-1] = {**messages[-1], "cache_control": {"type": "ephemeral"}}
        elif style == "one-string":
            messages = [{"role": "user", "content": " ".join(m["content"] for m in history)}]
        elif style == "window":
            messages = messages[-120:]
        yield {"tools": tools, "messages": [{"role": "system", "content": system}, *messages]}


@pytest.mark.parametrize(
    "style", ["stable", "timestamp", "one-line", "marker", "sub-agents", "one-string", "window"]
)
def test_a_conversation_takes_room_in_proportion_to_its_calls(style, tmp_path):
    bodies = list(conversation(200, style))

    data = written(bodies)

    assert sum(len(json.dumps(body)) for body in bodies) > 30 * len(data)
    assert 1.8 < len(data) / len(written(bodies[:100])) < 2.1
    assert rebuilt(data, tmp_path) == bodies


def test_a_secret_that_is_learned_later_is_removed_from_a_long_history():
    capture, secret = RequestCapture(Redactor()), "Zq8Xw3Lm7Rt2Vb9Nc4Kd"
    body = dumps({"messages": [secret, *range(200)]})

    sent = [capture("POST", "/", headers, body) for headers in ({}, {"x-api-key": secret})]

    assert [request.json["messages"][0] for request in sent] == [secret, "[REDACTED]"]


def test_requests_share_their_history_in_memory(tmp_path):
    first, _, third = rebuilt(written(conversation(3, "stable")), tmp_path)

    assert third["messages"][1] is first["messages"][1]
    assert third["tools"][5] is first["tools"][5]


def test_many_long_conversations_at_once_each_keep_their_base():
    """Together they are larger than any one cache of a few dozen MB."""
    capture, packer = RequestCapture(Redactor()), Packer()
    histories = [[{"content": f"{lane} {n} " * 20_000} for n in range(4)] for lane in range(100)]
    bases = []
    for seq, history in enumerate(histories * 2, 1):
        history.append({"content": f"turn {seq}"})
        sent = dumps({"messages": history})
        body = capture("POST", "/", {}, sent).json
        packed = packer.pack(body)
        packer.remember(seq, packed, len(sent))
        bases.append(packed.base)

    assert bases[100:] == list(range(1, 101))


@pytest.mark.parametrize("secret_is_learned", [False, True])
def test_a_forgotten_message_is_reused_until_a_new_secret_is_known(monkeypatch, secret_is_learned):
    monkeypatch.setattr("replaykit.transcript.capture._GENERATION_BYTES", 1)
    capture, secret = RequestCapture(Redactor()), "Zq8Xw3Lm7Rt2Vb9Nc4Kd"

    def first_message(text, headers):
        body = dumps({"messages": [{"content": text}]})
        return capture("POST", "http://localhost/", headers, body).json["messages"].item(0)

    first = first_message(secret, {})
    for other in "abc":
        first_message(other, {})
    again = first_message(secret, {"x-api-key": secret} if secret_is_learned else {})

    assert (again is first, secret in again.value["content"]) == (not secret_is_learned,) * 2


@given(st.randoms(use_true_random=True), st.sampled_from([1, 30_000, 10**9]))
def test_a_long_history_is_captured_exactly_however_it_is_edited(rng, generation_bytes):
    capture, history = RequestCapture(Redactor()), list(range(rng.choice([63, 128, 200])))
    with patch("replaykit.transcript.capture._GENERATION_BYTES", generation_bytes):
        for turn in range(8):
            at = rng.choice([0, 64, len(history), rng.randrange(len(history))])
            history[at : at + rng.randrange(2)] = [f"turn {turn}"] * rng.choice([0, 1, 64])
            body = {"messages": history, "tools": history[:70]}

            assert dumps(capture("POST", "/", {}, dumps(body)).json) == dumps(body)
