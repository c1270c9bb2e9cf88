"""One call of a decorated function, while a proxy records or replays."""

import asyncio
import json
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from replaykit.api.tools import exceptions
from replaykit.api.tools.classes import UnstorableError
from replaykit.api.tools.instances import ToolInstance
from replaykit.api.tools.scope import ToolScope, current_scopes, entering
from replaykit.api.tools.values import decode, encode
from replaykit.errors import ReplayError, ReplaykitError
from replaykit.proxy.tools.client import (
    PATIENCE_HEADER,
    Ticket,
    ask,
    error_message,
    name_secrets,
    secrets_among,
    ticket_in,
    write_ports,
)

# What frameworks hand to a tool beside its arguments: their package, and the class.
_CONTEXTS = {
    ("pydantic_ai", "RunContext"),
    ("agents", "RunContextWrapper"),
    ("langgraph", "ToolRuntime"),
    ("langchain_core", "BaseRunManager"),
    ("langchain_core", "BaseCallbackManager"),
}
_STORABLE = "Use JSON's types, bytes, dates, enums, dataclasses or pydantic models"


class FunctionRun:
    def __init__(self, proxy: str, name: str, arguments: dict[str, Any], ignored: set[str]) -> None:
        self._proxy, self._name = proxy, name
        # These are not stored, but one may be a key that shows elsewhere.
        self._ignored = {key: text for key in ignored if type(text := arguments.get(key)) is str}
        self._secrets: dict[str, str] = {}
        self._arguments = {
            key: value
            for key, value in arguments.items()
            if key not in ignored and not _is_context(value)
        }
        first, value = next(iter(arguments.items()), ("", None))
        is_method = first == "self" or (first == "cls" and isinstance(value, type))
        self._owner = value if is_method else None
        self._sends_owner = is_method and self._arguments.pop(first, None) is not None
        self._sent: dict[str, Any] = {}
        self._ticket: Ticket | None = None
        self._recorded: bytes | None = None
        self._patience = 0.0
        self._scope = ToolScope(name)

    def call(self, function: Callable[[], Any]) -> Any:
        self._ask()
        if self._recorded is not None:
            return self._replay(self._recorded)
        with self._running() as keep:
            return keep(function())

    async def call_async(self, function: Callable[[], Awaitable[Any]]) -> Any:
        await asyncio.to_thread(self._ask)  # with --speed, the answer takes the recorded time
        if self._recorded is not None:
            await asyncio.sleep(self._patience)  # for the timeout that once cancelled it
            return self._replay(self._recorded)
        with self._running() as keep:
            return keep(await function())

    def _name_secrets(self) -> None:
        if (secrets := secrets_among({**os.environ, **self._ignored})) != self._secrets:
            self._secrets = secrets
            name_secrets(self._proxy, secrets)

    def _ask(self) -> None:
        self._name_secrets()
        if self._owner is not None:
            # Even if it is ignored here, its other tools must know what this one changes.
            settings = ToolInstance.of(self._owner).settings(self._owner)
            if self._sends_owner:
                self._sent["self"] = settings
        for key, value in self._arguments.items():
            try:
                self._sent[key] = _encoded(value)
            except UnstorableError as what:
                advice = f"{_STORABLE}, or @replaykit.tool(ignore={key!r})."
                self._refuse(f"its argument `{key}` holds {what}. {advice}")
                return
        inside = f"?inside={quote(outer[-1].name, safe='')}" if (outer := current_scopes()) else ""
        path = f"python/{quote(self._name, safe='')}{inside}"
        if not (response := ask(self._proxy, path, _json(self._sent))):
            return
        if ticket := ticket_in(response, self._proxy):
            self._ticket = ticket
            return
        with response:
            self._recorded = response.read()
        self._patience = float(response.headers.get(PATIENCE_HEADER, 0))
        if response.status != HTTPStatus.OK and not self._patience:
            message = error_message(self._recorded).removeprefix("replaykit: ")
            raise ReplayError(f"the tool {self._name} was not run: {message}")

    def _replay(self, body: bytes) -> Any:
        if self._patience:
            raise ReplayError(f"the tool {self._name} has no result: it was cut off when recorded.")
        try:
            stored = json.loads(body)
            if "return" in stored:
                return decode(stored["return"])
            error = exceptions.rebuild(stored["raise"], decode)
        except (UnstorableError, AttributeError, LookupError, TypeError, ValueError) as cause:
            what = cause if isinstance(cause, UnstorableError) else "what no tool could have given"
            message = f"the recorded result of the tool {self._name} holds {what}."
            raise ReplayError(message) from None
        raise error

    @contextmanager
    def _running(self) -> Iterator[Callable[[Any], Any]]:
        """Record what the block raises, or hands to the function that this yields."""
        returned: list[Any] = []

        def keep(value: Any) -> Any:
            returned.append(value)
            return value

        owner = self._owner
        try:
            with (
                entering(self._scope),
                nullcontext() if owner is None else ToolInstance.of(owner).running(owner),
            ):
                yield keep
        except Exception as error:
            self._finish("raise", error)
            raise
        except BaseException:
            if self._ticket:
                self._ticket.finish(b"", "client_closed")
            raise
        self._finish("return", returned[0])

    def _finish(self, how: str, value: Any) -> None:
        if not self._ticket:
            return
        with suppress(ReplaykitError):  # the proxy has ended, and the result is the agent's
            self._name_secrets()  # the tool may have loaded its key just now
        try:
            stored = _encoded(value)
            decode(stored)
            cause = self._changed_argument()
        except UnstorableError as what:
            advice = _STORABLE if how == "return" else "Catch it, and raise another exception"
            cause = f"what it {how}s holds {what}. {advice}."
        if cause:
            self._ticket.finish(b"", "client_closed")
            self._refuse(cause)
        else:
            outcome = _json({how: stored["value"] if how == "raise" else stored})
            self._ticket.finish(outcome, ports=write_ports(self._scope.own, self._scope.others))

    def _changed_argument(self) -> str | None:
        for key, value in self._arguments.items():
            if _encoded(value) != self._sent[key]:
                return (
                    f"it changes its argument `{key}`, which a replay would not."
                    f" Work on a copy, or use @replaykit.tool(ignore={key!r})."
                )
        return None

    def _refuse(self, cause: str) -> None:
        """Tell the proxy as well, since frameworks swallow the errors of tools."""
        report = f"the tool {self._name}\n{cause}".encode(errors="replace")
        if response := ask(self._proxy, "refused/", report):
            response.close()
            raise ReplaykitError(f"the tool {self._name} cannot be recorded: {cause}")


def _encoded(value: Any) -> Any:
    try:
        return encode(value)
    except RecursionError:
        raise UnstorableError("a cycle, or too many levels") from None


def _json(value: Any) -> bytes:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")  # which spells a lone surrogate as JSON does


def _is_context(value: object) -> bool:
    names = ((cls.__module__.partition(".")[0], cls.__name__) for cls in type(value).__mro__)
    # LangChain's RunnableConfig is a plain dict.
    is_config = type(value) is dict and {"callbacks", "configurable"} <= value.keys()
    return is_config or not _CONTEXTS.isdisjoint(names)
