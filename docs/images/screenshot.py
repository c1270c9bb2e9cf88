"""Takes run.png: the top of the page of the demo's second run. Needs Chromium."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

WIDTH = 1180


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        for command in (["demo", "--out", "."], ["view", "hostile.jsonl"]):
            words = [sys.executable, "-m", "replaykit", *command]
            subprocess.run(words, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 1400})
        page.goto(Path(folder, "hostile.html").as_uri())
        end = page.locator(".findings").evaluate("list => list.getBoundingClientRect().bottom")
        top = {"x": 0, "y": 0, "width": WIDTH, "height": end + 8}
        page.screenshot(path=Path(__file__).with_name("run.png"), clip=top)


if __name__ == "__main__":
    main()
