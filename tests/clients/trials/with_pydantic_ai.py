import asyncio

from pydantic_ai import Agent

MODELS = [
    "openai-chat:gpt-4o-mini",
    "openai-responses:gpt-4o-mini",
    "anthropic:claude-haiku-4-5",
    "google:gemini-2.5-flash",
    "bedrock:us.anthropic.claude-haiku-4-5-20251001-v1:0",
    "groq:llama-3.3-70b-versatile",
]


def lookup_order(order: str) -> str:
    return f"{order} shipped"


async def main():
    for model in MODELS:
        agent = Agent(model, tools=[lookup_order])
        print((await agent.run("Where is order A17?")).output)
        async with agent.run_stream_events("Where is order A17?") as events:
            print([event async for event in events][-1].result.output)


asyncio.run(main())
