"""Rewrites the command line's advice for people who call replaykit from Python."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from replaykit.errors import ReplaykitError
from replaykit.proxy.replayer import FORK_ADVICE, Replayer

FORK_ARGUMENTS = "on_miss='record', out='new.jsonl'"

_FLAG = re.compile(
    r"\breplaykit [a-z]+ [^`\n]*"  # a whole command stays as it is
    r"|(?<!\S)--(?P<name>allow-host|intercept|offline|prices|max-cost|max-calls|stop-on-loop|inject"
    r"|allow-unused|ignore|mask|out|overwrite|redact|run-tool|run|split-by|upstream)(?![\w-])"
    r"(?: (?P<value>'[^'\n]*'|NAME=URL|URL|HOST|providers|stand-in|[\w.-]+:\d+|(?<=run-tool ).+))?"
)
_FIXED = {
    "allow-unused": "allow_unused=True",
    "overwrite": "overwrite=True",
    "out": "path",
    "allow-host": "allow_host",
}


def flags_as_arguments(message: str) -> str:
    """Return the message with each flag spelt as an argument of `record` or `replay`."""

    def argument(flag: re.Match[str]) -> str:
        name, value = flag["name"], flag["value"]
        if name is None:
            return flag[0]
        if value:
            return name.replace("-", "_") + "=" + (value if value.startswith("'") else repr(value))
        return _FIXED.get(name, f"`{name.replace('-', '_')}`")

    return _FLAG.sub(argument, message.replace(FORK_ADVICE, FORK_ARGUMENTS))


@contextmanager
def errors_with_arguments() -> Iterator[None]:
    """Apply `flags_as_arguments` to a ReplaykitError that is raised meanwhile."""
    try:
        yield
    except ReplaykitError as error:
        error.args = (flags_as_arguments(str(error)),)
        raise


def replay_failure(replayer: Replayer, *, allow_unused: bool, if_changed: str) -> str | None:
    """Return the replayer's failure, with the arguments that would accept the run."""
    failure = replayer.failure(allow_unused=allow_unused, if_changed=if_changed)
    if failure is None:
        return None
    if not replayer.misses:
        return re.sub(r"--allow-unused$", _FIXED["allow-unused"], failure, flags=re.MULTILINE)
    # A miss quotes the user's own text, so it is added to and not rewritten.
    values: dict[str, list[str]] = {}
    for name, value in replayer.misses[0].accept_with:
        values.setdefault(name, []).append(value)
    arguments = ", ".join(f"{k}={v[0] if len(v) == 1 else v!r}" for k, v in values.items())
    if not replayer.run.calls:
        arguments = "run=N"
    return f"{failure}\n  The flag, in Python:   {arguments}" if arguments else failure
