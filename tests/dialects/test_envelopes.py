"""A stream says the same with and without the members that all its events repeat."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from replaykit.dialects.envelopes import EnvelopedStream
from replaykit.dialects.openai_chat import DIALECT
from replaykit.dialects.redaction.screening import may_need_redaction
from replaykit.transcript.redaction.redactor import Redactor
from replaykit.transcript.values import to_json_safe

NAMES = st.sampled_from(["id", "model", "service_tier", "error", "created"])
ENVELOPES = st.dictionaries(NAMES, st.sampled_from(["", "a", "flex", 7, None]), min_size=1)
EVENTS = st.fixed_dictionaries(
    {"choices": st.lists(st.builds(lambda t: {"delta": {"content": t}}, st.text('ab"{')))},
    optional={"usage": st.just({"prompt_tokens": 3}), "model": st.just("late")},
)


@given(ENVELOPES, st.lists(EVENTS, min_size=1, max_size=5), st.integers(0, 30), st.booleans())
def test_the_reply_is_that_of_the_whole_stream(envelope, events, cut, done):
    lines = [f"data: {json.dumps(envelope | event | envelope)}\n\n" for event in events]
    whole = "".join([*lines, "data: [DONE]\n\n" * done]).encode()
    body = whole[: len(whole) - cut]

    assert DIALECT.reply(EnvelopedStream.of(body), "") == DIALECT.reply(body, "")


def test_the_envelope_is_taken_off_every_event():
    stream = EnvelopedStream.of(b'data: {"id":"c","a":[1]}\n\ndata: {"id":"c","a":[2]}\n\n')

    assert (stream.envelope, stream.events) == (b'data: {"id":"c",', [{"a": [1]}, {"a": [2]}])


def chat_stream(deltas, *, compact=True, index=lambda _: 0):
    rest = {"usage": None, "obfuscation": "aB3"} if compact else {}
    events = [
        {"id": "c", "choices": [{"index": index(n), "delta": delta, "finish_reason": None}]} | rest
        for n, delta in enumerate(deltas)
    ]
    separators = (",", ":") if compact else None
    return "".join(f"data: {json.dumps(e, separators=separators)}\n\n" for e in events).encode()


PIECES = st.lists(st.sampled_from(["a", '"', "\\", "\n", "é", "\ud83d", "\ude00", "%b"])).map(
    "".join
)
DELTAS = st.one_of(
    st.fixed_dictionaries({"content": PIECES}, optional={"reasoning": st.none() | PIECES}),
    st.fixed_dictionaries({"role": st.just("assistant"), "content": PIECES}),
    st.fixed_dictionaries({"reasoning": PIECES}),
)


@given(st.lists(DELTAS, min_size=1), st.booleans(), st.integers(1, 2), st.integers(0, 30))
def test_joining_pieces_of_text_leaves_the_reply_as_it_is(deltas, compact, choices, cut):
    whole = chat_stream(deltas, compact=compact, index=lambda n: n % choices)
    body = whole[: len(whole) - cut]

    joined, plain = DIALECT.reply(EnvelopedStream.of(body), ""), DIALECT.reply(body, "")

    assert to_json_safe(joined) == to_json_safe(plain)


def test_a_series_of_text_events_is_parsed_as_two():
    events = EnvelopedStream.of(chat_stream([{"content": letter} for letter in "abcd"])).events

    assert [event["choices"][0]["delta"]["content"] for event in events] == ["a", "bcd"]


@pytest.mark.parametrize("size", [1, 3, 10, 30])
@pytest.mark.parametrize("before", [[], ["Here: "], ["The", "key"]])
def test_a_key_that_is_spelled_in_pieces_is_still_found(before, size):
    key = "sk-proj-" + "Zq8Xw3Lm7Rt2Vb9Nc4Kd6Hf1Gs5Jy0Pa"
    pieces = [key[start : start + size] for start in range(0, len(key), size)]

    def is_found(texts):
        body = chat_stream([{"content": text} for text in texts])
        return may_need_redaction(body, "text/event-stream", Redactor())

    assert (is_found(before + pieces), is_found([*before, "no ", "more"])) == (True, False)
