import random

from msgspec.structs import replace

import replaykit
from replaykit.analysis.diff.content import UNMASKED
from replaykit.analysis.diff.outline import outline
from replaykit.analysis.diff.report import NamedDiff
from replaykit.analysis.diff.runs import DiffSide, diff_runs, total_diffs
from replaykit.pricing.prices import Prices
from replaykit.render.diff.folders import folder_blocks
from replaykit.render.diff.outline import outline_text
from replaykit.render.diff.runs import diff_blocks
from replaykit.render.markdown import to_markdown
from replaykit.render.text import STAND_IN_NOTICE
from replaykit.trace.builder import build_trace
from replaykit.transcript.records import STAND_IN
from tests.analysis.diff.agents import ASK, LOOKUP, SCRIPT, agent, conversation, interleaved
from tests.formats.logs import read, tau_bench, write
from tests.render.samples import troubled

GITHUB_COMMENT = 65_536


def markdown(a, b):
    return to_markdown(
        diff_blocks(
            diff_runs(DiffSide.of(build_trace(a, Prices())), DiffSide.of(build_trace(b, Prices())))
        )
    )


def text(run):
    return outline_text(outline(build_trace(run), UNMASKED))


def test_long_runs_and_large_folders_fit_in_a_pull_request_comment():
    def run(sign):
        noise = f"{sign * 2000} is the same"
        return agent(ASK, *(("lookup", {"n": n, "q": noise}, noise) for n in range(60)))

    diff = diff_runs(
        DiffSide.of(build_trace(run("<"), Prices())), DiffSide.of(build_trace(run(">"), Prices()))
    )
    folders = total_diffs(("a", "b"), [NamedDiff(f"{n}.jsonl", diff) for n in range(100)], [], [])

    for blocks in (diff_blocks(diff), folder_blocks(folders)):
        page = to_markdown(blocks)
        assert 10_000 < len(page) < GITHUB_COMMENT and "--json has" in page


def test_a_reply_never_becomes_markup_or_a_mention():
    page = markdown(agent(ASK, "fine"), agent(ASK, "<img src=x> | @team \x1b[2J"))

    assert "&lt;img" in page
    assert not any(raw in page for raw in ("<img", "@team", "\x1b"))


def test_the_stand_in_is_named_in_both_forms():
    scripted = agent(*SCRIPT)
    scripted.calls = [replace(call, provider=STAND_IN) for call in scripted.calls]

    assert f"B: {STAND_IN_NOTICE}" in markdown(agent(*SCRIPT), scripted)
    assert STAND_IN_NOTICE in text(scripted)


def test_an_unknown_cost_gives_no_change_in_cost():
    page = markdown(agent(*SCRIPT), agent(*SCRIPT, model="unlisted-model"))

    assert "| unknown |  |" in next(line for line in page.splitlines() if "Cost" in line)


def test_the_text_form_holds_what_was_said_and_no_ids():
    assert text(agent(ASK, LOOKUP, "Open.", tools=[], temperature=0)) == (
        "run\n"
        "conversation\n"
        "  model: gpt-4o-mini\n"
        "  parameter temperature: 0\n"
        "  system: Be brief.\n"
        "  input: Cancel order A17.\n"
        '  call lookup: {"order": "A17"}\n'
        "  result: status: open\n"
        "  reply: Open.\n"
        "end\n"
        "  exit code: 0\n"
    )


def test_the_text_form_ignores_the_order_of_arrival():
    def run(seed):
        talks = [conversation(f"> Task {n % 5}", LOOKUP, f"Done {n}") for n in range(10)]
        return interleaved(talks, random.Random(seed))

    assert text(run(1)) == text(run(2))


def test_a_timestamp_on_every_call_changes_one_line_of_the_text_form():
    old, new = (text(agent(*SCRIPT, system=f"Now: {hour}:00:{{:02}}".format)) for hour in (10, 11))

    assert set(new.splitlines()) - set(old.splitlines()) == {"  system: Now: 11:00:01"}


def row(page, title):
    return next(line for line in page.splitlines() if line.startswith(f"| {title} |"))


def test_a_call_that_missed_for_two_causes_is_one_miss():
    assert row(markdown(agent(*SCRIPT), troubled()), "Cache misses").endswith("| 0 | 4 | +4 |")


def test_what_a_log_lacks_is_unknown_and_an_estimate_is_marked(tmp_path):
    (log,) = read(write(tmp_path / "log.json", tau_bench()))

    page = markdown(log, troubled())

    assert row(page, "Prefix hashes").endswith("| – | 5 |  |")
    assert row(page, "Cache misses").endswith("| – | 4 |  |")
    assert row(page, "Input tokens").count("~") == 2


def test_a_step_is_paired_with_the_one_that_answers_the_same_message():
    a = agent(ASK, "Who are you?", "> Bo.", LOOKUP, "Done.")
    b = agent(ASK, "Who are you?", "Your name, please.", "> Bo.", ("find_user", {}, ""), "Done.")

    steps = diff_runs(
        DiffSide.of(build_trace(a, Prices())), DiffSide.of(build_trace(b, Prices()))
    ).steps

    assert [(step.call_a, step.call_b) for step in steps] == [(1, 1), (None, 2), (2, 3), (3, 4)]


def test_an_input_that_both_runs_got_is_not_shown_as_added():
    a = agent(ASK, "Who are you?", "> Bo.", LOOKUP)
    b = agent(ASK, ("who", {}, "?"), "Who are you?", "> Bo.", LOOKUP)

    first, second, _ = replaykit.diff(a, b).steps

    assert (first.op, first.b.input_also_in, second.a.input_also_in) == ("only_b", 1, 1)
    assert "the same as in call 1 of A" in markdown(a, b) and ASK[2:] not in markdown(a, b)


def test_an_input_that_only_comes_later_is_still_a_difference():
    a, b = (
        agent(ASK, "One.", "> Go.", "Two.", "Three."),
        agent(ASK, "One.", "Two.", "> Go.", "Three."),
    )

    assert replaykit.diff(a, b).first_divergence.kind == "input"
