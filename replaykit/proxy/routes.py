"""Which upstream a path leads to, and the variables that point an agent at the proxy."""

import ipaddress
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from replaykit.errors import ReplaykitError
from replaykit.transcript.records import EVERY_ROUTE, Run

DUMMY_KEY = "replaykit-dummy-key-for-replay"
NO_CALLS_ADVICE = (
    "No call came through the proxy. Let the client take its base URL from OPENAI_BASE_URL,"
    " ANTHROPIC_BASE_URL or the like, or build it on REPLAYKIT_URL; a URL fixed in code wins."
)


class Provider(NamedTuple):
    url: str | None  # None where each customer has a host of their own
    #: Each base-URL variable, with the path that it carries where the upstream's URL has none.
    variables: dict[str, str]
    keys: tuple[str, ...] = ()


PROVIDERS = {
    "openai": Provider(
        "https://api.openai.com/v1",
        {"OPENAI_API_BASE": "/v1", "OPENAI_BASE_URL": "/v1"},
        ("OPENAI_API_KEY",),
    ),
    "anthropic": Provider(
        "https://api.anthropic.com",
        {"ANTHROPIC_API_BASE": "", "ANTHROPIC_API_URL": "", "ANTHROPIC_BASE_URL": ""},
        ("ANTHROPIC_API_KEY",),
    ),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com",
        {"GEMINI_API_BASE": "/v1beta", "GOOGLE_GEMINI_BASE_URL": ""},
        ("GEMINI_API_KEY",),
    ),
    "vertex": Provider("https://aiplatform.googleapis.com", {"GOOGLE_VERTEX_BASE_URL": ""}),
    "bedrock": Provider(
        "https://bedrock-runtime.us-east-1.amazonaws.com",
        {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "", "AWS_BEDROCK_RUNTIME_ENDPOINT": ""},
    ),
    "azure": Provider(None, {"AZURE_OPENAI_ENDPOINT": ""}, ("AZURE_OPENAI_API_KEY",)),
    "deepseek": Provider(
        "https://api.deepseek.com",
        {"DEEPSEEK_API_BASE": "", "DEEPSEEK_BASE_URL": ""},
        ("DEEPSEEK_API_KEY",),
    ),
    "openrouter": Provider(
        "https://openrouter.ai/api/v1",
        {"OPENROUTER_API_BASE": "/v1", "OPENROUTER_BASE_URL": "/v1"},
        ("OPENROUTER_API_KEY",),
    ),
    "groq": Provider("https://api.groq.com", {"GROQ_BASE_URL": ""}, ("GROQ_API_KEY",)),
    "mistral": Provider(
        "https://api.mistral.ai/v1", {"MISTRAL_API_BASE": "/v1"}, ("MISTRAL_API_KEY",)
    ),
}

_NAMED = re.compile(r"([A-Za-z][\w-]*)=(.*)")
_SCHEME_AND_USER = re.compile(r"^\w+://(?:[^/]*@)?")
_VERSION = re.compile(r"/v1(?:beta)?$")
_ENDPOINTS = {
    "azure": re.compile(r"/openai/deployments/"),
    "anthropic": re.compile(r"/v1/messages"),
    "openai": re.compile(r"/(?:chat/completions|responses|embeddings)"),
}


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class _Base(NamedTuple):
    origin: str
    path: str
    query: str


class Routes:
    def __init__(self, upstreams: Mapping[str, str]) -> None:
        """`upstreams` maps a route's name, or EVERY_ROUTE, to a URL other than the usual one."""
        self.upstreams = dict(upstreams)
        usual = {name: provider.url for name, provider in PROVIDERS.items() if provider.url}
        urls = self.upstreams if EVERY_ROUTE in upstreams else usual | self.upstreams
        self._bases = {name: _split(url) for name, url in urls.items()}
        prefixes = (_SCHEME_AND_USER.sub("", b.origin) + b.path for b in self._bases.values())
        self._prefixes = sorted(prefixes, key=len, reverse=True)

    @classmethod
    def from_options(cls, options: Iterable[str], environment: Mapping[str, str]) -> "Routes":
        """Read `--upstream URL` and `--upstream NAME=URL`, over the environment's base URLs."""
        given = {}
        for option in options:
            named = _NAMED.fullmatch(option)
            name, url = (named[1].lower(), named[2]) if named else (EVERY_ROUTE, option)
            if name in given:
                raise ReplaykitError("give each further --upstream a name: --upstream NAME=URL")
            given[name] = url
        if EVERY_ROUTE in given:
            return cls(given)
        inherited = {
            name: url
            for name, provider in PROVIDERS.items()
            for variable in reversed(provider.variables)
            if (url := environment.get(variable))
        }
        return cls(inherited | given)

    @classmethod
    def of_run(cls, run: Run) -> "Routes":
        """The routes that a run was recorded with; for an imported one, those that fit its URLs."""
        if run.start.upstreams or not run.start.imported_from:
            return cls(run.start.upstreams)
        found: dict[str, str] = {}
        for url in {call.request.url: None for call in run.calls if call.request}:
            for name, endpoint in _ENDPOINTS.items():
                if url.startswith("http") and (match := endpoint.search(url)):
                    found.setdefault(name, url[: match.start()])
                    break
        return cls(found)

    def resolve(self, target: str, headers: Mapping[str, str]) -> str | None:
        """Return the upstream URL for a path and query, or None if no route leads there."""
        name = re.split(r"[/?]", target[1:], maxsplit=1)[0]
        if name in self._bases and name != EVERY_ROUTE:
            base = self._bases[name]
            # The path may repeat all, some or none of the upstream's own.
            stem = _VERSION.sub("", base.path)
            rest = target[len(name) + 1 :]
            rest = rest.removeprefix(stem) if rest.startswith(stem + "/") else rest
            target = (stem if re.match(r"/v\d", rest) else base.path) + rest
        elif EVERY_ROUTE in self._bases:
            base = self._bases[EVERY_ROUTE]
        else:
            return None
        if "anthropic-version" in headers:  # clients differ on who adds /v1
            target = re.sub(r"(?<!/v1)/messages(?=$|[/?])", "/v1/messages", target, count=1)
        if base.query:
            target += ("&" if "?" in target else "?") + base.query
        return base.origin + (target if target.startswith("/") else "/" + target)

    def relative(self, url: str) -> str:
        """Return the part of a URL that stays the same whichever host serves the API."""
        rest = _SCHEME_AND_USER.sub("", url)
        prefix = next((p for p in self._prefixes if rest.startswith(p + "/")), None)
        path = rest[len(prefix) :] if prefix else "/" + rest.partition("/")[2]
        return path[3:] if path.startswith("/v1/") else path

    def variables(self, root: str, environment: Mapping[str, str]) -> dict[str, str]:
        """Return what must be set for an agent to call the proxy at `root`."""
        variables = {"REPLAYKIT_URL": root}
        for name in [*PROVIDERS, *self._bases]:
            base = self._bases.get(name) or self._bases.get(EVERY_ROUTE)
            own = Provider(None, {f"{name.upper().replace('-', '_')}_BASE_URL": ""})
            provider = PROVIDERS.get(name, own)
            in_use = provider.url or name in self._bases or provider.variables.keys() & environment
            if base is None or name == EVERY_ROUTE or not in_use:
                continue
            prefix = f"{root}/{name}" if name in self._bases else root
            for variable, version in provider.variables.items():
                if provider is own:
                    variables[variable] = prefix + base.path
                elif version:
                    variables[variable] = prefix + (base.path or version)
                else:
                    variables[variable] = prefix + _VERSION.sub("", base.path)
        skipped = environment.get("no_proxy") or environment.get("NO_PROXY")
        if skipped != "*":
            hosts = ",".join(filter(None, [skipped, "127.0.0.1", "localhost"]))
            variables |= {"NO_PROXY": hosts, "no_proxy": hosts}
        return variables


def dummy_keys(environment: Mapping[str, str]) -> dict[str, str]:
    """Keys with which a client that ignores its base URL cannot spend money."""
    only_if_set = ("ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY", "AWS_BEARER_TOKEN_BEDROCK")
    names = [key for provider in PROVIDERS.values() for key in provider.keys]
    return dict.fromkeys([*names, *(key for key in only_if_set if key in environment)], DUMMY_KEY)


def _split(url: str) -> _Base:
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        shown = url.rpartition("@")[2].partition("?")[0]
        raise ReplaykitError(
            f"the upstream {shown!r} is no URL. Give one like http://localhost:8080"
        )
    return _Base(f"{parts.scheme}://{parts.netloc}", parts.path.rstrip("/"), parts.query)
