"""Writes a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from replaykit.errors import ReplaykitError

_OPEN_STREAMS = ("/dev/stdout", "/dev/stderr", "/dev/fd/")  # the shell may point these at a file


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Yield a new file that replaces `path` if the block ends without an error.

    A symbolic link is followed and missing folders are made. A pipe or a device is written to
    directly. An OSError, also one from the block, becomes a ReplaykitError that names the path.
    """
    try:
        if str(path).startswith(_OPEN_STREAMS) or (path.exists() and not path.is_file()):
            with path.open("ab") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        draft = create_draft(target)
        try:
            with draft.open("wb") as file:
                yield file
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ReplaykitError(f"cannot write {path}: {error.strerror or error}") from None


def create_draft(target: Path) -> Path:
    """Create an empty `.partial` file beside `target`, with the same permissions."""
    draft = target.with_name(f"{target.name[:48]}.{os.urandom(4).hex()}.partial")
    try:
        os.close(os.open(target, os.O_WRONLY))  # a rename would replace even a read-only file
    except FileNotFoundError:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.touch(exist_ok=False)
    else:
        draft.touch(0o600, exist_ok=False)
        shutil.copymode(target, draft)
    return draft
