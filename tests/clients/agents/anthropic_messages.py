from anthropic import Anthropic

client = Anthropic()
schema = {"type": "object", "properties": {"order": {"type": "string"}}}
tools = [{"name": "lookup_order", "input_schema": schema}]
messages = [{"role": "user", "content": "Where is order A17?"}]


def ask(stream):
    request = {"model": "claude-haiku-4-5", "max_tokens": 99, "messages": messages, "tools": tools}
    if not stream:
        return client.messages.create(**request)
    with client.messages.stream(**request) as events:
        return events.get_final_message()


for stream in False, True:
    del messages[1:]
    while (reply := ask(stream)).stop_reason == "tool_use":
        results = [
            {
                "type": "tool_result",
                "tool_use_id": use.id,
                "content": f"{use.input['order']} shipped",
            }
            for use in reply.content
            if use.type == "tool_use"
        ]
        messages.append({"role": "assistant", "content": reply.content})
        messages.append({"role": "user", "content": results})
    print(reply.content[0].text)
