"""What users, models and tools wrote never acts on a terminal, a spreadsheet or a pull request."""

import csv
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.render.command import cli
from tests.render.samples import save, saying

REPORTS = {
    "analyze one": ["analyze", "A"],
    "analyze many": ["analyze", "a", "b"],
    "diff": ["diff", "A", "B"],
    "diff folders": ["diff", "a", "b"],
    "check": ["check", "A", "--against", "B", "--valid-arguments", "--no-loops", "--max-cost", "1"],
    "bench report": ["bench", "report", "a", "b"],
}
PRINTED = {
    **REPORTS,
    "replay": ["replay", "A"],
    "textconv": ["diff", "--text", "A"],
}
OUR_TAGS = r"</?(b|del|ins|br|code|details|summary)>"


@pytest.fixture
def run_on(tmp_path, monkeypatch):
    """Run a command on two transcripts that are full of the text, and are named by it."""
    monkeypatch.chdir(tmp_path)

    def run(text, *command, **options):
        name = text.replace("/", "")
        files = {side.upper(): save(f"{side}/{name}.jsonl", saying(text, side)) for side in "ab"}
        result = cli(*(files.get(word, word) for word in command), **options)
        assert result.returncode == (command[0] == "check"), result.stderr
        return result

    return run


@pytest.mark.parametrize("command", PRINTED.values(), ids=PRINTED)
def test_a_terminal_shows_markup_and_escape_codes(run_on, command):
    result = run_on("[red]:cat:[/x]\x1b[2J\x9b\r\u202e", *command, env={"COLUMNS": "400"})

    shown = result.stdout + result.stderr
    assert re.search(r"\[red\]:cat:\[/?x\]\\x1b\[2J", shown)
    assert not re.search("[\x1b\x9b\r\u202e🐱]", shown)


@pytest.mark.parametrize(
    "text",
    [
        "</script><img src=x>[a](javascript:b)",
        "` *a* ~~b~~ | @team #1 \\",
        "x\n\n###### a\n> b\n\n---\n![c](d)",
    ],
)
@pytest.mark.parametrize("command", REPORTS.values(), ids=REPORTS)
def test_markdown_renders_only_our_own_markup(run_on, command, text):
    run_on(text, *command, "--md", "report.md")

    parser = MarkdownIt().enable(["table", "strikethrough"])
    blocks = parser.parse(Path("report.md").read_text("utf-8"))
    tokens = [token for block in blocks for token in block.children or [block]]
    assert not {token.tag for token in tokens} & {"a", "img", "em", "s", "h6", "hr", "blockquote"}
    for token in tokens:
        assert not (token.type.startswith("html") and "<" in re.sub(OUR_TAGS, "", token.content))
        assert token.type == "code_inline" or not re.search("@team|#1", token.content)
    assert any(re.search(r"\[a\]\(java|\*a\* ~~b|!\[c\]", token.content) for token in tokens)


def test_an_address_in_markdown_is_no_link(run_on):
    run_on("https://a.test www.b.test", *REPORTS["diff"], "--md", "report.md")

    prose = re.sub("`.*?`", "", Path("report.md").read_text("utf-8"))
    assert r"https\://a.test www\.b.test" in prose and not re.search(r"s://|www\.", prose)


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", '\t=A1,"\r\n=B1'])
@pytest.mark.parametrize("command", ["analyze many", "bench report"])
def test_no_cell_of_a_spreadsheet_is_a_formula(run_on, command, text):
    run_on(text, *REPORTS[command], "--csv", "report.csv")

    with Path("report.csv").open(encoding="utf-8", newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert any(cell.startswith(f"'{text[:3]}") for cell in cells)
    assert not [cell for cell in cells if re.match(r"\s*([=+@]|-[^\d.])", cell)]


def test_junit_stays_well_formed(run_on):
    text = ']]><x a="&amp;\x01\uffff'
    run_on(text, *REPORTS["check"], "--junit", "report.xml")

    root = ElementTree.parse("report.xml").getroot()
    assert root.find(".//x") is None
    assert ']]><x a="&amp;\\x01' in root.find(".//testcase/failure").text
    assert ']]><x a="&amp;\\x01' in root[0].get("name")
