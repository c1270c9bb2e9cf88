"""Token counts without usage, and without a network."""

import socket

from replaykit.pricing import tokens


def test_counting_needs_neither_a_network_nor_a_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    monkeypatch.delattr(socket, "socket")
    monkeypatch.delattr(socket, "getaddrinfo")

    assert tokens._encoding.__wrapped__().encode_ordinary("hello world") == [24912, 2375]


def test_text_that_spells_a_special_token_is_text():
    assert tokens.count_text("<|endoftext|>") == 7


def test_a_lone_surrogate_is_counted():
    assert tokens.count_text("\ud800") == 1
