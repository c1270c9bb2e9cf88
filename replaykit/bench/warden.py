"""Runs one command on POSIX, and ends all that it started. It is a script, run by `processes`.

Arguments: a pipe's descriptor, a limit in bytes (0 for none), and the command. The pipe closes
when replaykit wants the command ended, and also when replaykit itself is killed.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

_CANNOT_START = 127
_GRACE_SECONDS = 2
_PR_SET_CHILD_SUBREAPER = 36


def main(lifeline: int, limit: int, command: list[str]) -> int:
    if sys.platform == "linux":
        with suppress(ImportError):
            import ctypes

            # Daemons that leave the process group then become children of this process.
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        child = subprocess.Popen(command, process_group=0, preexec_fn=lambda: _restrict(limit))
    except OSError as error:
        print(f"cannot start {command[0]}: {error.strerror}", file=sys.stderr)
        return _CANNOT_START
    threading.Thread(target=_end_on_close, args=(lifeline, child.pid), daemon=True).start()
    status = child.wait()
    _signal_group(child.pid, signal.SIGKILL)
    _end_orphans()
    return status if status >= 0 else 128 - status


def _restrict(limit: int) -> None:
    import resource

    # Not RLIMIT_AS: Node, Go and Java reserve far more addresses than they use.
    for kind in (resource.RLIMIT_DATA, resource.RLIMIT_FSIZE) if limit else ():
        with suppress(ValueError, OSError):
            resource.setrlimit(kind, (limit, limit))


def _end_on_close(lifeline: int, group: int) -> None:
    os.read(lifeline, 1)
    _signal_group(group, signal.SIGTERM)
    time.sleep(_GRACE_SECONDS)
    _signal_group(group, signal.SIGKILL)


def _signal_group(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def _end_orphans() -> None:
    with suppress(ChildProcessError, PermissionError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for pid in _children():
                    os.kill(pid, signal.SIGKILL)
                time.sleep(0.002)


def _children() -> list[int]:
    children = []
    for name in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208  (pathlib is slow to import)
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:  # noqa: PTH123
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(name))
    return children


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]))
