from google import genai


def lookup_order(order: str) -> str:
    """Find an order."""
    return f"{order} shipped"


client = genai.Client()
request = {
    "model": "gemini-2.5-flash",
    "contents": "Where is order A17?",
    "config": {"tools": [lookup_order]},
}

print(client.models.generate_content(**request).text)
chunks = client.models.generate_content_stream(**request)
print("".join(chunk.text for chunk in chunks if chunk.response_id == "second"))
