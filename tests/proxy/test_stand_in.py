import anthropic
import openai
import pytest

import replaykit
from replaykit.proxy.session import Recording, open_proxy

SYSTEM = "Follow the rules of the shop. " * 100
ASK = [{"role": "user", "content": "Please cancel order A17"}]
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
NAMES = ("lookup", "cancel")


def ask_openai(url, system, streamed):
    tools = [{"type": "function", "function": {"name": n, "parameters": SCHEMA}} for n in NAMES]
    request = {
        "model": "m",
        "messages": [{"role": "system", "content": system}, *ASK],
        "tools": tools,
    }
    completions = openai.OpenAI(base_url=url + "/v1", api_key="none").chat.completions
    if streamed:
        with completions.stream(**request, stream_options={"include_usage": True}) as events:
            reply = events.get_final_completion()
    else:
        reply = completions.create(**request)
    return reply.choices[0].message.tool_calls[0].function.name


def ask_anthropic(url, system, streamed):
    request = {
        "model": "m",
        "max_tokens": 9,
        "system": [{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}],
        "messages": ASK,
        "tools": [{"name": name, "input_schema": SCHEMA} for name in NAMES],
    }
    messages = anthropic.Anthropic(base_url=url, api_key="none").messages
    if streamed:
        with messages.stream(**request) as events:
            return events.get_final_message().content[0].name
    return messages.create(**request).content[0].name


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("ask", [ask_openai, ask_anthropic])
def test_it_calls_tools_and_caches_only_a_shared_prefix(ask, streamed, tmp_path):
    with open_proxy(record=Recording(path=tmp_path / "run.jsonl"), stand_in=True) as session:
        names = [ask(session.url, text, streamed) for text in (SYSTEM, SYSTEM, "Now! " + SYSTEM)]

    [run] = replaykit.analyze(tmp_path / "run.jsonl").runs
    cold, repeated, changed = (call.cache_hit for call in run.calls)
    assert (names, run.stand_in) == (["cancel"] * 3, True)
    assert cold == 0 and repeated > 0.95 and changed < 0.15
    assert replaykit.read(tmp_path / "run.jsonl")[0].calls[0].tool_calls[0].arguments == {
        "order": "A17"
    }
