"""Serves the page of a run that is being recorded.

A process of its own does so, since rendering in the proxy's would hold up the agent's calls.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from replaykit.transcript.writer import TranscriptFile

if TYPE_CHECKING:
    from replaykit.api.viewing import RunView
    from replaykit.transcript.records import Run


def _print(message: str) -> None:
    print(f"replaykit: {message}", file=sys.stderr)


@contextmanager
def recording_view(
    file: TranscriptFile, prices: Path | None, announce: Callable[[str], object] = _print
) -> Iterator[None]:
    """Follow the file, which must be closed by the end of the block."""
    arguments = [str(file.path), str(file.written_path), *([str(prices)] if prices else [])]
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,  # Ctrl-C must leave it time for the last update
    ) as server:
        assert server.stdout
        url = server.stdout.readline().decode().strip()
        announce(f"watch the run at {url}" if url else "the run's page could not be served.")
        try:
            yield
        finally:
            with suppress(OSError):
                server.communicate(json.dumps(str(file.written_path)).encode())


def _serve(name: str, path: str, prices: str | None = None) -> None:
    """Serve until standard input ends. It may say where the file has moved."""
    from replaykit.api.following import FollowedPage, FollowedRuns
    from replaykit.api.page_server import serving_page
    from replaykit.api.viewing import view_run
    from replaykit.pricing.prices import Prices
    from replaykit.render.html.images import Images

    table, images = Prices.load(prices), Images()

    def view(run: "Run") -> "RunView":
        run.source = name
        return view_run(table, images, run, live=True)

    def ignore(_: str) -> None:
        """The terminal is the agent's, and the recorder reports what goes wrong with its file."""

    page = FollowedPage([path], FollowedRuns(view, "last", ignore), ignore)
    with serving_page(page, images, 0, ignore) as url:
        print(url, flush=True)
        page.paths = [json.loads(sys.stdin.read() or json.dumps(path))]


if __name__ == "__main__":
    _serve(*sys.argv[1:])
