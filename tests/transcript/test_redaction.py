import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from replaykit.transcript.redaction import Redactor

BODY = "a1B2" * 12
KEYS = [
    f"sk-{BODY}",
    f"sk-proj-{BODY}",
    f"sk-ant-api03-{BODY}",
    f"AIza{BODY[:35]}",
    f"gsk_{BODY}",
    f"hf_{BODY}",
    f"ghp_{BODY}",
    f"xai-{BODY}",
    f"ya29.{BODY}",
    "AKIA" + "A1B2" * 4,
    f"eyJ{BODY}.eyJ{BODY}.{BODY}",
]


@pytest.mark.parametrize("key", KEYS, ids=lambda key: key[:6])
def test_known_key_shapes_are_blanked_in_text_and_in_raw_json(key):
    raw = json.dumps({"text": f"use\n{key} now"}).encode()

    assert Redactor().text(f"KEY={key}.\n".replace(".\n", " ")) == "KEY=[REDACTED] "
    assert json.loads(Redactor().data(raw)) == {"text": "use\n[REDACTED] now"}


@pytest.mark.parametrize(
    "text",
    [
        "risk-assessment-for-the-year-2026-final",
        "sk-learn-is-a-library-for-machine-learning",
        "Bearer tokens are described in the standard",
        f"gAAAA_sk-{BODY}",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert Redactor().text(text) == text


def test_a_short_key_does_not_blank_ordinary_words():
    redactor = Redactor()
    redactor.learn_request("http://h/", {"Authorization": "Bearer test"})

    assert redactor.text("this is a test of some length") == "this is a test of some length"


def test_credentials_leave_urls_and_commands():
    redactor = Redactor()
    command = ["agent", "--api-key", "abc", "--token=def", "MY_SECRET=x", "--max-tokens", "5"]

    assert (
        redactor.url("https://me:pw@h/v1?key=abc&alt=sse") == "https://h/v1?key=[REDACTED]&alt=sse"
    )
    assert redactor.command([*command, "https://me:pw@h"]) == [
        *["agent", "--api-key", "[REDACTED]", "--token=[REDACTED]", "MY_SECRET=[REDACTED]"],
        *["--max-tokens", "5", "https://[REDACTED]@h"],
    ]


@pytest.mark.parametrize("name", ["api_key", "API_KEY", "Authorization", "REFRESH_TOKEN"])
def test_a_member_named_like_a_credential_is_blanked_in_any_letter_case(name):
    raw = '{"%s": "%s"}'

    clean = Redactor().data((raw % (name, "plain-words-without-shape")).encode())

    assert clean.decode() == raw % (name, "[REDACTED]")


def test_a_users_pattern_leaves_json_valid():
    raw = b'{"created": 17000000, "text": "card 12345678"}'

    assert Redactor([r"\d{8}"]).data(raw) == b'{"created": 17000000, "text": "card [REDACTED]"}'


@given(st.lists(st.sampled_from([*KEYS, " ", "RED", "[REDACTED]", "x@y.z", "\n"])).map(" ".join))
def test_redacting_twice_changes_nothing_more(text):
    redactor = Redactor([r"[A-Z]{3}", r"\w+@\w+\.\w+", "q*"])
    once = redactor.text(text)

    assert redactor.text(once) == once
    assert BODY[:20] not in once
