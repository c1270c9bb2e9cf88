"""Renders the prompt changes, turns and changed steps of a diff."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from replaykit.analysis.diff.report import CallExcerpt, Change, Diff, DiffStep, PromptChange
from replaykit.render.common import left_out, word_spans
from replaykit.render.diff.executions import execution_blocks
from replaykit.render.diff.phrases import OPS, call_pair, change_name, value_lines
from replaykit.render.document import Block, Column, Details, Facts, Heading, Inline, Span, Table
from replaykit.render.text import call_list, excerpt

_MOST_ROWS = 40
_MOST_CHANGES = 8  # of one step
_LONG_TEXT = 40
_SUMMARY = 60  # characters of a reply in the table of turns


def step_blocks(diff: Diff, *, turns: bool = False) -> Iterator[Block]:
    if diff.rerun:
        yield from _changed_steps(diff, turns)
    if diff.prompt_changes:
        yield Heading("Prompt changes", 3)
        paired = sum(bool(step.a and step.b) for step in diff.steps)
        yield from (_prompt_change(change, paired) for change in diff.prompt_changes[:20])
        yield from left_out(len(diff.prompt_changes) - 20, "prompt change")
    if turns and diff.steps and not diff.rerun:
        yield _turns(diff)
    if not diff.rerun:
        yield from _changed_steps(diff, turns)
    if turns or any(pair.op != "same" for pair in diff.executions):
        yield from execution_blocks(diff)


def _changed_steps(diff: Diff, turns: bool) -> Iterator[Block]:
    changed = [step for step in diff.steps if step.changes or not (step.a and step.b)]
    if changed:
        yield Heading("Changed steps", 3)
        most = _MOST_ROWS // 2 if turns else 3
        yield from map(_step, changed[:most])
        yield from left_out(len(changed) - most, "changed step")


def _prompt_change(change: PromptChange, paired: int) -> Block:
    calls = call_list(change.calls_b) + ("" if change.calls_a == change.calls_b else " of B")
    if len(change.calls_b) == paired > 1:
        calls = f"all {paired:,} paired calls"
    varies = "; it varies, and this is the first" if change.varies else ""
    name = change_name(change)
    title: Inline = [Span(name[0].upper() + name[1:], "strong"), f", in {calls}{varies}"]
    return Facts([("", _words(change))], title)


def _words(change: Change) -> Inline:
    """Show the changed values, or else the words. A long replacement starts a new line."""
    shown: list[str | Span] = []
    if change.values:
        return [part for line in value_lines(change) for part in ("\n", *line)][1:]
    for span in word_spans(change.words):
        last = shown[-1] if shown else ""
        if isinstance(span, Span) and isinstance(last, Span) and len(last.text) > _LONG_TEXT:
            shown.append("\n")
        shown.append(span)
    return shown


def _step(step: DiffStep) -> Block:
    rows: list[tuple[str, Inline]] = [
        (change_name(change), _words(change)) for change in step.changes[:_MOST_CHANGES]
    ]
    if len(step.changes) > _MOST_CHANGES:
        rows.append(("", Span(f"and {len(step.changes) - _MOST_CHANGES:,} more", "dim")))
    title = call_pair(step.call_a, step.call_b).replace("call", "Call")
    if (call := step.a or step.b) and not (step.a and step.b):
        title += f", only in {'A' if step.a else 'B'}"
        texts = [("input", "" if call.input_also_in else call.input), ("reply", call.reply)]
        for tool in call.tool_calls[: _MOST_CHANGES // 2]:
            texts += ("tool call", f"{tool.name}({tool.arguments})"), ("result", tool.result or "")
        rows = [
            (name, Span(excerpt(text, 200), "removed" if step.a else "added"))
            for name, text in texts
            if text
        ]
        if call.input_also_in:
            same = f"the same as in call {call.input_also_in} of {'B' if step.a else 'A'}"
            rows.insert(0, ("input", Span(same, "dim")))
    return Facts(rows, Span(title, "strong"))


def _turns(diff: Diff) -> Block:
    """Return the table of steps. In a long run, a stretch without changes is one row."""
    rows: list[list[Inline]] = []
    steps_shown = 0
    for quiet, group in groupby(diff.steps, lambda s: bool(s.a and s.b and not s.changes)):
        steps = list(group)
        room = _MOST_ROWS - len(rows)
        if room <= 0:
            break
        if quiet and len(steps) > 2 and len(diff.steps) > 12:
            calls = [s.call_a or 0 for s in steps], [s.call_b or 0 for s in steps]
            rows.append(["", OPS["same"], *(Span(call_list(side, 2), "dim") for side in calls)])
            steps_shown += len(steps)
            continue
        for step in steps[:room]:
            turn = next((side.turn for side in (step.a, step.b) if side and side.turn), "")
            sides = _summary(step.call_a, step.a), _summary(step.call_b, step.b)
            rows.append([str(turn), OPS["same" if quiet else step.op], *sides])
            steps_shown += 1
    columns = [Column("Turn", numeric=True), Column("Step")]
    columns += (Column(side, clipped=True) for side in "AB")
    return Details(
        "Turns, apart from the prompt changes" if diff.prompt_changes else "Turns",
        [Table(columns, rows), *left_out(len(diff.steps) - steps_shown, "step")],
    )


def _summary(number: int | None, call: CallExcerpt | None) -> Inline:
    if call is None:
        return ""
    if not call.tool_calls:
        return [Span(f"{number}. ", "dim"), excerpt(call.reply, _SUMMARY)]
    names = Counter(tool.name for tool in call.tool_calls)
    tools = ", ".join(name if times == 1 else f"{name} ×{times}" for name, times in names.items())
    return [Span(f"{number}. ", "dim"), Span(excerpt(tools, _SUMMARY), "code")]
