"""Users' text stays text in a page, and credentials stay out of it."""

import base64
import gzip
import json
import re
from pathlib import Path

import pytest

from tests.analysis.diff.agents import ASK, agent
from tests.formats.logs import SAMPLES, URL, har_entry, write
from tests.render.command import cli
from tests.render.samples import save, saying
from tests.support import chat_request, chat_response

MARKUP = "</script>\"'><a id=in href=javascript:alert(1)><img src=x>"
FILE = "<img id=in src=x>'\".jsonl"
FOREIGN = "#in, img, main script, [href]:not([href^='#'], link)"
KEY = "sk-proj-" + "a1B2" * 10


@pytest.mark.parametrize(
    "command",
    [
        ["view", f"a/{FILE}", "--out"],
        ["view", "a", "b", "--out"],
        ["diff", f"a/{FILE}", f"b/{FILE}", "--html"],
        ["diff", "a", "b", "--html"],
        ["bench", "report", "a", "b", "--html"],
    ],
    ids=["run", "runs", "diff", "folders", "experiment"],
)
def test_markup_stays_text_in_every_view(opened, command):
    for side in "ab":
        save(f"{side}/{FILE}", saying(MARKUP, side))
    page = opened(*command)

    for name in ["", *page.evaluate("[...document.scripts].flatMap(s => s.dataset.view ?? [])")]:
        page.evaluate("name => location.hash = name && `/${name}`", name)
        page.wait_for_selector(f"#up{':not([hidden])' if name else '[hidden]'}", state="attached")
        if page.locator("[data-raw]").count():
            page.locator("[data-raw]").last.click()
            assert "</script>" in page.locator("pre.request").text_content()
        text = page.locator("main").text_content()
        assert MARKUP in text or FILE in text
        assert page.locator(FOREIGN).count() == 0
        page.evaluate("location.hash = ''")
        page.wait_for_selector("#up[hidden]", state="attached")


def unpacked(text):
    """A page with all that is compressed inside it."""
    parts = re.findall(r"H4sI[\w+/=]+", text)
    return text + "".join(unpacked(gzip.decompress(base64.b64decode(p)).decode()) for p in parts)


def page_of(path):
    result = cli("view", path, "--out", f"{path}.html")
    assert result.returncode == 0, result.stderr
    return unpacked(Path(f"{path}.html").read_text("utf-8"))


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_key_in_a_foreign_log_does_not_reach_the_page(tmp_path, kind):
    page = page_of(write(tmp_path / "log.jsonl", SAMPLES[kind](f"key {KEY}")))

    assert "key [REDACTED]" in page and KEY not in page


def test_credentials_in_headers_and_urls_do_not_reach_the_raw_view(tmp_path):
    token, cookie, query = "plain-words-of-no-known-shape", "id=hunter2", "open-sesame"
    bodies = json.dumps(chat_request(f"I use {token}")), json.dumps(chat_response(token))
    headers = [("Authorization", f"Bearer {token}"), ("Cookie", cookie)]
    entry = har_entry(1, *bodies, f"{URL}?key={query}", headers)

    page = page_of(write(tmp_path / "log.har", [{"log": {"entries": [entry]}}]))

    assert f"{URL}?key=[REDACTED]" in page
    assert not any(secret in page for secret in (token, cookie, query))


def test_the_page_grows_with_the_calls_and_not_with_their_histories(tmp_path):
    def size(calls):
        steps = [("lookup", {"order": n}, f"result {n} " * 30) for n in range(calls)]
        return len(page_of(save(tmp_path / "run.jsonl", agent(ASK, *steps))))

    small, middle, large = map(size, (20, 40, 80))

    assert large - middle < 2.2 * (middle - small)
