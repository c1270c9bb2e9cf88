"""Small scripted agents, as the runs that they would record."""

from itertools import count

from tests.support import chat_response, make_run

_ids = count(1)


def tool(name, description="", **properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": function}


TOOLS = [tool("lookup", "Find an order.", order={"type": "string"}), tool("cancel")]


def conversation(*script, system="Be brief.", tools=TOOLS, model="gpt-4o-mini", **params):
    """In a script "> text" is the user, other text a reply, and a tuple (tool, arguments, result).

    `system` and `tools` may be functions of the call's number. Every id is new.
    """
    history, exchanges = [], []
    for item in script:
        if isinstance(item, str) and item.startswith("> "):
            history.append({"role": "user", "content": item[2:]})
            continue
        number, call_id = len(exchanges) + 1, f"call_{next(_ids)}"
        head = {"role": "system", "content": system(number) if callable(system) else system}
        offered = tools(number) if callable(tools) else tools
        request = {"model": model, "tools": offered, "messages": [head, *history], **params}
        if isinstance(item, str):
            response = chat_response(item, model=model)
        else:
            response = chat_response(tools=[(call_id, *item[:2])], model=model)
        response["id"] = f"chatcmpl-{next(_ids)}"
        exchanges.append((request, response))
        history.append(response["choices"][0]["message"])
        if not isinstance(item, str):
            history.append({"role": "tool", "tool_call_id": call_id, "content": item[2]})
    return exchanges


def agent(*script, **options):
    return make_run(conversation(*script, **options))


def interleaved(conversations, rng):
    waiting, exchanges = [list(calls) for calls in conversations], []
    while waiting := [calls for calls in waiting if calls]:
        exchanges.append(rng.choice(waiting).pop(0))
    return make_run(exchanges)


ASK = "> Cancel order A17."
LOOKUP = ("lookup", {"order": "A17"}, "status: open")
CANCEL = ("cancel", {"order": "A17"}, "cancelled")
DONE = "Order A17 is cancelled."
SCRIPT = (ASK, LOOKUP, CANCEL, DONE)
