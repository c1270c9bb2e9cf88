"""Runs a command within limits, from any thread, and leaves no process of it behind."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from replaykit.bench import warden
from replaykit.errors import ReplaykitError
from replaykit.transcript.limits import MB

MAX_OUTPUT_BYTES = 16 * MB
_STDERR_KEPT_BYTES = 8192
_LAST_WORDS = 300  # characters
_POLL_SECONDS = 0.02


class StoppedError(Exception):
    """The experiment was interrupted, or reached its budget, while the command ran."""


class Finished(NamedTuple):
    status: int | None  # None after a timeout
    stdout: str  # its last MAX_OUTPUT_BYTES
    stderr: str
    elapsed_ms: int

    def failure(self, timeout: float) -> str | None:
        """Say in one line how the command failed, if it did."""
        if self.status is None:
            return f"timed out after {timeout:g} s"
        if self.status == 0:
            return None
        last_words = (self.stderr.strip() or self.stdout.strip()).rpartition("\n")[2]
        if len(last_words) > _LAST_WORDS:
            # Half a key would get past the redaction, so the word that is cut goes whole.
            last_words = re.sub(r"^[\w+/=.-]*", "…", last_words[-_LAST_WORDS:])
        return f"exited with {self.status}{': ' if last_words else ''}{last_words.strip()}"


def run_command(
    words: Sequence[str],
    *,
    folder: Path,
    env: Mapping[str, str],
    stdin: str,
    timeout: float,
    memory_mb: int = 0,
    stop: threading.Event | None = None,
) -> Finished:
    program = _program(words[0], folder, env)
    # Files, not pipes: a command that floods one or never reads the other cannot block.
    with (
        tempfile.TemporaryFile() as given,
        tempfile.TemporaryFile() as stdout,
        tempfile.TemporaryFile() as stderr,
    ):
        given.write(stdin.encode(errors="replace"))
        given.seek(0)
        options = {"cwd": folder, "env": env, "stdin": given, "stdout": stdout, "stderr": stderr}
        started = time.monotonic()
        with _guarded([program, *words[1:]], memory_mb * MB, options) as process:
            status = None
            while status is None and time.monotonic() - started < timeout:
                if stop and stop.is_set():
                    raise StoppedError
                with suppress(subprocess.TimeoutExpired):
                    status = process.wait(_POLL_SECONDS)
            elapsed_ms = round((time.monotonic() - started) * 1000)
        answer, complaints = _tail(stdout, MAX_OUTPUT_BYTES), _tail(stderr, _STDERR_KEPT_BYTES)
    return Finished(status, answer, complaints, elapsed_ms)


def _program(name: str, folder: Path, env: Mapping[str, str]) -> str:
    is_path = "/" in name or os.sep in name
    found = shutil.which(str(folder / name) if is_path else name, path=env.get("PATH"))
    if found is None:
        raise ReplaykitError(
            f"cannot start {name}: no such program. A command starts in a throwaway folder;"
            " write {suite}/NAME for a file beside the suite, and {python} for Python."
        )
    return found


@contextmanager
def _guarded(
    words: list[str], limit: int, options: dict[str, Any]
) -> Iterator["subprocess.Popen[bytes]"]:
    if sys.platform == "win32":
        process = _start(words, options | {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP})
        try:
            yield process
        finally:
            if process.poll() is None:
                end = ["taskkill", "/F", "/T", "/PID", str(process.pid)]
                subprocess.run(end, capture_output=True, check=False)
            process.wait()
        return
    watched, held = os.pipe()
    with os.fdopen(watched, "rb"), os.fdopen(held, "wb") as lifeline:
        guard = [sys.executable, "-I", "-S", warden.__file__, str(watched), str(limit)]
        process = _start(
            guard + words, options | {"pass_fds": [watched], "start_new_session": True}
        )
        try:
            yield process
        finally:
            lifeline.close()
            process.wait()


def _start(words: list[str], options: dict[str, Any]) -> "subprocess.Popen[bytes]":
    try:
        return subprocess.Popen(words, **options)
    except (OSError, ValueError) as error:
        raise ReplaykitError(f"cannot start the command: {error}") from None


def _tail(file: Any, most: int) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - most))
    data: bytes = file.read()
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
