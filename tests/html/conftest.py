import shutil

import pytest

from tests.render.command import cli


# While it lives, Playwright holds this thread's event loop, which other modules' tests need.
@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is absent")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program).new_context()


@pytest.fixture
def opened(browser, tmp_path, monkeypatch):
    """Run a command that ends in the flag for its page, and open that page.

    The test fails on any console message, script error, dialog or request.
    """
    monkeypatch.chdir(tmp_path)
    path, page, trouble = tmp_path / "page.html", browser.new_page(), []
    for event in ("console", "pageerror", "dialog", "popup"):
        page.on(event, lambda what: trouble.append(what))
    page.on("request", lambda sent: sent.url.startswith(path.as_uri()) or trouble.append(sent))

    def open_page(*command, at=""):
        result = cli(*command, path)
        assert result.returncode == 0, result.stderr
        page.goto(path.as_uri() + at)
        return page

    yield open_page
    page.close()
    assert trouble == []
