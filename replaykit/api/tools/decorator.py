"""`@replaykit.tool`. Outside a recording or a replay, it only calls the function."""

import functools
import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast, overload

from replaykit.errors import ReplaykitError

F = TypeVar("F", bound=Callable[..., Any])


@overload
def tool(function: F, /, *, name: str | None = None, ignore: str | Sequence[str] = ()) -> F: ...
@overload
def tool(*, name: str | None = None, ignore: str | Sequence[str] = ()) -> Callable[[F], F]: ...
def tool(
    function: F | None = None, /, *, name: str | None = None, ignore: str | Sequence[str] = ()
) -> F | Callable[[F], F]:
    """Record what a function returns or raises, and in a replay give that back without running it.

    `name` is its name in the transcript. `ignore` names parameters that are neither stored nor
    compared, such as a database connection, or `self` with its settings.
    """
    if function is None:
        return lambda function: tool(function, name=name, ignore=ignore)
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        raise ReplaykitError(
            f"@replaykit.tool takes a function, not a {type(function).__name__}."
            " Put it directly above the `def`, below any other decorator."
        )
    title = name or function.__qualname__.rpartition("<locals>.")[2]
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ReplaykitError(f"the tool {title} is a generator, which cannot be recorded.")
    signature = inspect.signature(function, follow_wrapped=True)
    ignored = {ignore} if isinstance(ignore, str) else set(ignore)
    # A method that is bound already has its object, like one that is called on it.
    bound_to = {"self": function.__self__} if inspect.ismethod(function) else {}
    if unknown := ignored - signature.parameters.keys() - bound_to.keys():
        raise ReplaykitError(f"the tool {title} has no parameter {min(unknown)!r} to ignore.")

    # A changed default changes what the tool does. Texts are left out, since one may be a key.
    defaults = {
        key: parameter.default
        for key, parameter in signature.parameters.items()
        if type(parameter.default) in (bool, int, float)
    }

    def begin(args: Any, kwargs: Any) -> Any:
        if not (proxy := os.environ.get("REPLAYKIT_URL")):
            return None
        from replaykit.api.tools.execution import FunctionRun

        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError:
            return None  # the call fails by itself, in Python's own words
        arguments = (
            bound_to
            | bound.arguments
            | {k: v for k, v in defaults.items() if k not in bound.arguments}
        )
        return FunctionRun(proxy, title, arguments, ignored)

    @functools.wraps(function)
    def plain(*args: Any, **kwargs: Any) -> Any:
        if run := begin(args, kwargs):
            return run.call(lambda: function(*args, **kwargs))
        return function(*args, **kwargs)

    @functools.wraps(function)
    async def awaited(*args: Any, **kwargs: Any) -> Any:
        if run := begin(args, kwargs):
            return await run.call_async(lambda: function(*args, **kwargs))
        return await function(*args, **kwargs)

    return cast(F, awaited if inspect.iscoroutinefunction(function) else plain)
