from langchain.agents import create_agent
from langchain.chat_models import init_chat_model

MODELS = [
    init_chat_model("openai:gpt-4o-mini"),
    init_chat_model("openai:gpt-4o-mini", use_responses_api=True),
    init_chat_model("anthropic:claude-haiku-4-5"),
    init_chat_model("google_genai:gemini-2.5-flash"),
    init_chat_model("bedrock_converse:us.anthropic.claude-haiku-4-5-20251001-v1:0"),
    init_chat_model("groq:llama-3.3-70b-versatile"),
    init_chat_model("deepseek:deepseek-chat"),
    init_chat_model("mistralai:mistral-small-latest"),
]


def lookup_order(order: str) -> str:
    """Say where an order is."""
    return f"{order} shipped"


for model in MODELS:
    agent = create_agent(model, [lookup_order])
    question = {"messages": [{"role": "user", "content": "Where is order A17?"}]}
    print(agent.invoke(question)["messages"][-1].text)
    print("".join(piece.text for piece, _ in agent.stream(question, stream_mode="messages")))
