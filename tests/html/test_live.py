"""Pages that follow a growing file."""

import re
import subprocess
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

import replaykit
from replaykit.api.following import FollowedPage, FollowedRuns
from replaykit.api.page_server import serving_page
from replaykit.api.viewing import view_run
from replaykit.pricing.prices import Prices
from replaykit.render.html.images import Images
from replaykit.transcript.writer import encode_run
from tests.analysis.diff.agents import ASK, DONE, SCRIPT, agent, conversation
from tests.html.browsing import height_in_window, press
from tests.html.test_conversation import with_images
from tests.render.command import cli
from tests.render.samples import LOOP, save
from tests.support import REPLAYKIT, asking_agent, chat_request, make_run, post


@contextmanager
def following(path):
    images, warnings = Images(), []
    runs = FollowedRuns(partial(view_run, Prices(), images, live=True), None, warnings.append)
    followed = FollowedPage([path], runs, warnings.append)
    with serving_page(followed, images, 0, warnings.append) as url:
        yield url


@contextmanager
def running(*arguments):
    """Start a command, and yield it with the URL that it prints first."""
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*REPLAYKIT, *arguments], **pipes) as process:
        try:
            yield process, re.search(r"http://\S+", process.stderr.readline())[0]
        finally:
            process.terminate()


def append(path, lines):
    with Path(path).open("ab") as file:
        file.writelines(lines)


def test_the_page_follows_the_file_and_keeps_the_readers_place(page):
    steps = [("lookup", {"order": n}, f"line {n}\n" * 20) for n in range(8)]
    lines = list(encode_run(agent(ASK, *steps, *LOOP, DONE)))
    with following("run.jsonl") as url:
        page.goto(url)
        expect(page.locator("h1")).to_have_text("Waiting for a run")
        append("run.jsonl", lines[:8])
        page.locator("#call-3 > header > a").click()
        expect(page.locator(".findings")).to_have_count(0)  # it has not "ended" in a tool call
        page.fill("#search", "line 2")
        expect(page.locator("#matches")).to_have_text("1 of 20")
        press(page, "Escape r")
        expect(page.locator("#call-3 .raw")).to_be_visible()
        height = height_in_window(page.locator("#call-3"))

        append("run.jsonl", [*lines[8:13], lines[13][:50]])  # a loop's finding comes in above
        expect(page.locator(".findings li")).to_contain_text("Loop")
        expect(page.locator("#call-3")).to_be_focused()
        expect(page.locator("#call-3 :is(.raw, details[open])")).to_have_count(2)
        expect(page.locator("#matches")).to_have_text("1 of 20")
        assert height_in_window(page.locator("#call-3")) == pytest.approx(height, abs=1)

        page.evaluate("scrollTo(0, 1e6)")
        append("run.jsonl", [lines[13][50:], *lines[14:]])
        expect(page.locator("#call-13")).to_be_in_viewport(ratio=1)
        page.locator("#call-13 [data-raw]").click()
        expect(page.locator("#call-13 pre.response")).to_contain_text(DONE)

        save("run.jsonl", agent(ASK, *steps, *LOOP, DONE), with_images())
        expect(page.locator("#up")).to_be_visible()
        expect(page.locator("#call-13")).to_be_in_viewport()
        press(page, "u")
        page.get_by_role("link", name="Run 2").click()
        page.locator(".user-message img").scroll_into_view_if_needed()
    expect(page.locator(".user-message img")).to_have_js_property("naturalWidth", 30)
    expect(page.locator("#live")).to_have_text("no longer live")


def test_a_call_keeps_its_folds_when_a_sub_agent_comes_in_above_it(page):
    main = conversation(ASK, ("Task", {"prompt": "Read the policy."}, "started"), "Wait.\n" * 60)
    save("run.jsonl", make_run(main))
    with following("run.jsonl") as url:
        page.goto(url)
        page.locator("#call-2 summary").click()
        height = height_in_window(page.locator("#call-2"))
        save("run.jsonl", make_run(main + conversation("> Read the policy.", "Read.", system="")))

        expect(page.locator(".call > header > a")).to_have_text(["Call 1", "Call 3", "Call 2"])
        expect(page.locator("#call-2 details[open] summary")).to_be_focused()
        assert height_in_window(page.locator("#call-2")) == pytest.approx(height, abs=1)


def test_a_sorted_table_gains_runs_and_each_keeps_its_link(page):
    save("runs/b.jsonl", agent(*SCRIPT), agent(ASK, DONE))
    with following("runs") as url:
        page.goto(url)
        page.get_by_role("button", name="Calls", exact=True).click()
        save("runs/a.jsonl", agent(ASK, *LOOP[:1], DONE))

        links = page.locator("tbody a")
        expect(links).to_have_text(["b.jsonl, run 1", "a.jsonl", "b.jsonl, run 2"])
        expect(links.first).to_have_attribute("href", "#/run-1")


def test_view_live_serves_only_its_page_and_only_to_this_machine(tmp_path):
    path = save(tmp_path / "run.jsonl", agent(*SCRIPT))
    with running("view", path, "--live") as (process, url), httpx.Client(trust_env=False) as client:
        assert url.startswith("http://127.0.0.1:")
        assert DONE in client.get(url).text
        assert client.get(f"{url}run.jsonl").status_code == 404
        assert client.get(url, headers={"host": "site.example"}).status_code == 403
        assert client.get(url, headers={"origin": "https://site.example"}).status_code == 403
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("run.jsonl --live --out a.html", "Leave out --out"),
        ("run.jsonl --port 1", "Add --live"),
        ("- --live", "local files"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(arguments, advice):
    result = cli("view", *arguments.split())

    assert result.returncode == 2 and advice in result.stderr


def test_record_view_shows_the_run_to_its_end(page, upstream):
    save("run.jsonl", agent(*SCRIPT))
    python, flag, script, *prompts = asking_agent("first", "second")
    agent_ = [python, flag, script.replace("    try:", "    input()\n    try:"), *prompts]
    options = ["--view", "--overwrite", "--out", "run.jsonl", "--upstream", upstream.url]
    with running("record", *options, "--", *agent_) as (process, url):
        page.goto(url)
        print(file=process.stdin, flush=True)
        expect(page.locator(".user-message")).to_have_text(["first"])
        process.communicate("\n")

    assert process.returncode == 0
    expect(page.locator("#live")).to_have_text("no longer live")
    expect(page.locator(".user-message")).to_have_text(["first", "second"])
    expect(page.locator("h1")).to_have_text("run.jsonl")
    expect(page.locator(".about")).not_to_contain_text("not ended")


def test_a_block_of_python_serves_its_page_until_it_ends(tmp_path, upstream, capsys):
    (prices := tmp_path / "prices.toml").write_text('[models."*"]\ninput = 7e5\noutput = 0')
    options = {"upstream": upstream.url, "view": True, "prices": prices}
    with httpx.Client(trust_env=False) as client:
        with replaykit.record(tmp_path / "run.jsonl", **options) as proxy:
            url = re.search(r"http://\S+", capsys.readouterr().err)[0]
            post(proxy, chat_request("Where is A17?"))
            text = client.get(url, timeout=60).text
            assert "Where is A17?" in text and f"${proxy.summary.cost_usd:.2f}" in text
            assert proxy.summary.cost_usd > 1
        with pytest.raises(httpx.ConnectError):
            client.get(url)
