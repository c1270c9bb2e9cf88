import json
import os
import sys
from urllib.request import urlopen

messages = [{"role": "user", "content": f"{sys.stdin.read()} {os.environ['WORD']}"}]
body = json.dumps({"model": os.environ["REPLAYKIT_MODEL"], "messages": messages}).encode()
reply = json.load(urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))
print(reply["choices"][0]["message"]["content"])
