"""The errors that a user can cause. Each message says what happened, where, and what to do."""

from typing import NamedTuple


class ReplaykitError(Exception):
    """Wrong usage or unreadable input. The command line prints it and exits with 2."""


class LimitError(ReplaykitError):
    """An input is past one of the stated limits."""


class ReplayError(ReplaykitError):
    """The agent did not make the recorded calls. The command line exits with 1."""


class Problem(NamedTuple):
    """A flaw in one place of a file whose rest can still be read."""

    source: str
    line: int | None
    message: str

    def __str__(self) -> str:
        place = self.source if self.line is None else f"{self.source}:{self.line}"
        return f"{place}: {self.message}"
