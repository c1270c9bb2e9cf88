"""The providers that have a route of their own: their hosts, variables and keys."""

import configparser
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from replaykit.proxy.signing import scope_of
from replaykit.transcript.records import Run

DUMMY_KEY = "replaykit-dummy-key-for-replay"
CHATGPT_URL = "https://chatgpt.com/backend-api/codex"


class Provider(NamedTuple):
    url: str | None  # None where each customer has a host of their own
    #: Each base-URL variable, with the path that it carries where the upstream's URL has none.
    #: The official SDK's comes first.
    variables: dict[str, str]
    keys: tuple[str, ...] = ()


PROVIDERS = {
    "openai": Provider(
        "https://api.openai.com/v1",
        {"OPENAI_BASE_URL": "/v1", "OPENAI_API_BASE": "/v1"},
        ("OPENAI_API_KEY",),
    ),
    "anthropic": Provider(
        "https://api.anthropic.com",
        {"ANTHROPIC_BASE_URL": "", "ANTHROPIC_API_URL": "", "ANTHROPIC_API_BASE": ""},
        ("ANTHROPIC_API_KEY",),
    ),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com",
        {"GOOGLE_GEMINI_BASE_URL": "", "GEMINI_API_BASE": "/v1beta"},
        ("GEMINI_API_KEY",),
    ),
    "vertex": Provider(
        "https://aiplatform.googleapis.com",
        {"GOOGLE_VERTEX_BASE_URL": "", "ANTHROPIC_VERTEX_BASE_URL": "/v1"},
    ),
    "bedrock": Provider(
        "https://bedrock-runtime.us-east-1.amazonaws.com",
        {
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "",
            "AWS_BEDROCK_RUNTIME_ENDPOINT": "",
            "ANTHROPIC_BEDROCK_BASE_URL": "",
        },
    ),
    "azure": Provider(
        None, {"AZURE_OPENAI_ENDPOINT": "", "AZURE_API_BASE": ""}, ("AZURE_OPENAI_API_KEY",)
    ),
    "deepseek": Provider(
        "https://api.deepseek.com",
        {"DEEPSEEK_BASE_URL": "", "DEEPSEEK_API_BASE": ""},
        ("DEEPSEEK_API_KEY",),
    ),
    "openrouter": Provider(
        "https://openrouter.ai/api/v1",
        {"OPENROUTER_BASE_URL": "/v1", "OPENROUTER_API_BASE": "/v1"},
        ("OPENROUTER_API_KEY",),
    ),
    "groq": Provider(
        "https://api.groq.com",
        {"GROQ_BASE_URL": "", "GROQ_API_BASE": "/openai/v1"},
        ("GROQ_API_KEY",),
    ),
    "mistral": Provider(
        "https://api.mistral.ai/v1",
        # LiteLLM's chat calls read only the last, wherever the model runs.
        {"MISTRAL_BASE_URL": "/v1", "MISTRAL_API_BASE": "/v1", "MISTRAL_AZURE_API_BASE": "/v1"},
        ("MISTRAL_API_KEY",),
    ),
    "ollama": Provider(None, {"OLLAMA_BASE_URL": "/v1", "OLLAMA_API_BASE": ""}),
    "vllm": Provider(None, {"VLLM_BASE_URL": "/v1", "HOSTED_VLLM_API_BASE": "/v1"}),
}

# Setting one of these where it was unset would change how a client signs in.
_REPLACED_IF_SET = (
    *("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "CODEX_API_KEY", "GOOGLE_API_KEY"),
    *("AWS_BEARER_TOKEN_BEDROCK", "AZURE_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
    "MISTRAL_AZURE_API_KEY",
)
_VERTEX_LOCATION = re.compile(r"/locations/([a-z0-9-]+)/")


def usual_url(
    name: str, target: str, headers: Mapping[str, str], aws_region: str | None
) -> str | None:
    """Return where a request would have gone unaided, if that depends on the request."""
    if name == "bedrock":
        region = scope.region if (scope := scope_of(headers)) else aws_region
        domain = "amazonaws.com.cn" if region and region.startswith("cn-") else "amazonaws.com"
        return region and f"https://bedrock-runtime.{region}.{domain}"
    if name == "vertex" and (match := _VERTEX_LOCATION.search(target)) and match[1] != "global":
        if match[1] in ("us", "eu"):
            return f"https://aiplatform.{match[1]}.rep.googleapis.com"
        return f"https://{match[1]}-aiplatform.googleapis.com"
    if name == "openai" and "chatgpt-account-id" in headers:  # Codex, signed in with ChatGPT
        return CHATGPT_URL
    return None


def configured_aws_region(environment: Mapping[str, str]) -> str | None:
    """A bearer token, unlike a signature, does not say which region the agent meant."""
    names = ("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_REGION_NAME")
    region = next(filter(None, map(environment.get, names)), None)
    if region is None:
        profile = environment.get("AWS_PROFILE", "default")
        section = profile if profile == "default" else f"profile {profile}"
        config = configparser.RawConfigParser(strict=False)
        try:
            path = Path(environment.get("AWS_CONFIG_FILE", "~/.aws/config")).expanduser()
            config.read(path, encoding="utf-8")
        except (configparser.Error, ValueError, RuntimeError):
            return None
        region = config.get(section, "region", fallback="")
    return region if re.fullmatch(r"[a-z0-9-]+", region) else None


def dummy_keys(environment: Mapping[str, str], run: Run | None = None) -> dict[str, str]:
    """Keys with which a client that ignores its base URL cannot spend money.

    AWS's open more than Bedrock, and an agent's tools may need them, so they are replaced only
    for a `run` that called Bedrock.
    """
    names = [key for provider in PROVIDERS.values() for key in provider.keys]
    names += [key for key in _REPLACED_IF_SET if key in environment]
    if run and any(call.request and "/model/" in call.request.url for call in run.calls):
        names += ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
    # OpenAI's Agents SDK sends its traces past any base URL.
    return dict.fromkeys(names, DUMMY_KEY) | {"OPENAI_AGENTS_DISABLE_TRACING": "1"}
