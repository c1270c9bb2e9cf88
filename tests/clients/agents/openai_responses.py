import json

from openai import OpenAI

client = OpenAI()
schema = {"type": "object", "properties": {"order": {"type": "string"}}}
tools = [{"type": "function", "name": "lookup_order", "parameters": schema}]


def ask(stream, **request):
    if not stream:
        return client.responses.create(model="gpt-4o-mini", tools=tools, **request)
    with client.responses.stream(model="gpt-4o-mini", tools=tools, **request) as events:
        return events.get_final_response()


for stream in False, True:
    response = ask(stream, input="Where is order A17?")
    while calls := [item for item in response.output if item.type == "function_call"]:
        results = [
            {
                "type": "function_call_output",
                "call_id": call.call_id,
                "output": f"{json.loads(call.arguments)['order']} shipped",
            }
            for call in calls
        ]
        response = ask(stream, input=results, previous_response_id=response.id)
    print(response.output_text)
