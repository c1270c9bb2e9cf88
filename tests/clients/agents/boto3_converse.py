import json

import boto3

client = boto3.Session().client("bedrock-runtime")
schema = {"type": "object", "properties": {"order": {"type": "string"}}}
messages = [{"role": "user", "content": [{"text": "Where is order A17?"}]}]
request = {
    "modelId": "us.anthropic.claude-haiku-4-5-20251001-v1:0",
    "messages": messages,
    "toolConfig": {
        "tools": [{"toolSpec": {"name": "lookup_order", "inputSchema": {"json": schema}}}]
    },
}


def ask(stream):
    if not stream:
        return client.converse(**request)["output"]["message"]["content"]
    text, use, arguments = "", None, ""
    for event in client.converse_stream(**request)["stream"]:
        use = event.get("contentBlockStart", {}).get("start", {}).get("toolUse", use)
        delta = event.get("contentBlockDelta", {}).get("delta", {})
        text += delta.get("text", "")
        arguments += delta.get("toolUse", {}).get("input", "")
    return [{"text": text}] + ([{"toolUse": use | {"input": json.loads(arguments)}}] if use else [])


for stream in False, True:
    del messages[1:]
    while use := (content := ask(stream))[-1].get("toolUse"):
        text = f"{use['input']['order']} shipped"
        result = {"toolUseId": use["toolUseId"], "content": [{"text": text}]}
        messages.append({"role": "assistant", "content": content})
        messages.append({"role": "user", "content": [{"toolResult": result}]})
    print(content[0]["text"])
