import asyncio

from agents import Agent, Runner, function_tool, set_default_openai_api


@function_tool
def lookup_order(order: str) -> str:
    return f"{order} shipped"


async def main():
    for api in "responses", "chat_completions":
        set_default_openai_api(api)
        agent = Agent("shop", model="gpt-4o-mini", tools=[lookup_order])
        print((await Runner.run(agent, "Where is order A17?")).final_output)
        streamed = Runner.run_streamed(agent, "Where is order A17?")
        async for _ in streamed.stream_events():
            pass
        print(streamed.final_output)


asyncio.run(main())
