import json

import litellm

litellm.suppress_debug_info = True

MODELS = [
    "openai/gpt-4o-mini",
    "anthropic/claude-haiku-4-5",
    "gemini/gemini-2.5-flash",
    "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0",
    "groq/llama-3.3-70b-versatile",
    "deepseek/deepseek-chat",
    "openrouter/openai/gpt-4o-mini",
    "mistral/mistral-small-latest",
]
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "lookup_order", "parameters": SCHEMA}}]


def ask(model, messages, stream):
    answer = litellm.completion(model, messages, tools=TOOLS, stream=stream)
    return (litellm.stream_chunk_builder(list(answer)) if stream else answer).choices[0].message


for model in MODELS:
    for stream in False, True:
        messages = [{"role": "user", "content": "Where is order A17?"}]
        messages.append(reply := ask(model, messages, stream))
        for call in reply.tool_calls:
            result = f"{json.loads(call.function.arguments)['order']} shipped"
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        print(ask(model, messages, stream).content)
