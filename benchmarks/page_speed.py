"""Times writing the page of one long conversation, and opening it in Chromium.

Usage: python benchmarks/page_speed.py [CALLS...]
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from diff_speed import generate, timed
from playwright.sync_api import Browser, sync_playwright

from replaykit.transcript.writer import write_runs

PAINTED = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
TRIES = 5


def opened(browser: Browser, url: str) -> tuple[float, float]:
    """Return the seconds until the page is drawn, by the clock and on its main thread."""
    with browser.new_page() as page:
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})
        start = time.perf_counter()
        page.goto(url)
        page.evaluate(PAINTED)
        seconds = time.perf_counter() - start
        metrics = {m["name"]: m["value"] for m in tools.send("Performance.getMetrics")["metrics"]}
        return seconds, metrics["TaskDuration"]


def main() -> None:
    print("calls | MB | to write | of processor time | to open | of processor time")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        run, page = Path(folder, "run.jsonl"), Path(folder, "run.html")
        for size in map(int, sys.argv[1:] or ["500", "1000", "2000", "4000"]):
            write_runs(run, [generate(list(range(size)), size)], overwrite=True)
            writing = timed("view", run, "--out", page)
            tries = [opened(browser, page.as_uri()) for _ in range(TRIES)]
            figures = page.stat().st_size / 1e6, *writing, *map(median, zip(*tries, strict=True))
            print(size, *(f"{figure:.2f}" for figure in figures), sep=" | ")


if __name__ == "__main__":
    main()
