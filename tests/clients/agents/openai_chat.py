import json

from openai import OpenAI

client = OpenAI()
schema = {"type": "object", "properties": {"order": {"type": "string"}}}
tools = [{"type": "function", "function": {"name": "lookup_order", "parameters": schema}}]
messages = [{"role": "user", "content": "Where is order A17?"}]


def ask(stream):
    request = {"model": "gpt-4o-mini", "messages": messages, "tools": tools}
    if not stream:
        return client.chat.completions.create(**request)
    with client.chat.completions.stream(**request) as events:
        return events.get_final_completion()


for stream in False, True:
    del messages[1:]
    while (message := ask(stream).choices[0].message).tool_calls:
        messages.append(message)
        for call in message.tool_calls:
            result = f"{json.loads(call.function.arguments)['order']} shipped"
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    print(message.content)
