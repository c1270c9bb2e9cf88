"""Two runs, or two folders of runs, side by side."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import PurePath

from replaykit.analysis.diff.report import (
    CallExcerpt,
    Change,
    Diff,
    DiffStep,
    Divergence,
    FolderDiff,
    PromptChange,
)
from replaykit.analysis.summary import RunSummary, Total
from replaykit.render.comments import COMMENT_ROOM, size_of, within
from replaykit.render.document import (
    Block,
    Column,
    Details,
    Facts,
    Heading,
    Inline,
    Paragraph,
    Span,
    Table,
)
from replaykit.render.text import (
    STAND_IN_NOTICE,
    call_list,
    count,
    duration,
    excerpt,
    percent,
    plural,
    usd,
)
from replaykit.render.words import word_spans

_MOST_ROWS = 40
_MOST_CHANGES = 8  # of one step
_LONG_PASSAGE = 60
_NAMES = {
    "model": "model",
    "system": "system prompt",
    "tools": "tool definition",
    "tool_order": "tool order",
    "params": "parameter",
    "history": "earlier messages",
    "input": "input",
    "reply": "reply",
    "tool_call": "tool call",
    "tool_result": "tool result",
    "only_a": "a call only in A",
    "only_b": "a call only in B",
}
_OPS = {
    "same": Span("same", "dim"),
    "changed": Span("changed", "warning"),
    "only_a": Span("only A", "warning"),
    "only_b": Span("only B", "warning"),
}


def diff_blocks(diff: Diff) -> list[Block]:
    head: list[Block] = [
        Heading(verdict(diff)),
        Facts(
            [
                ("A", source_text(diff.a, diff.b)),
                ("B", source_text(diff.b, diff.a)),
                *finding_rows(diff),
            ]
        ),
        *_stand_in_notice([diff]),
        figures_table(diff.a, diff.b),
    ]
    return head + within(COMMENT_ROOM - size_of(head), _body(diff, turns=True))


def folder_blocks(folders: FolderDiff) -> list[Block]:
    differing = [pair for pair in folders.pairs if pair.diff.differs]
    differing.sort(key=lambda pair: pair.diff.same_behaviour)
    tally = {
        "with other behaviour": sum(not pair.diff.same_behaviour for pair in differing),
        "with other inputs only": sum(pair.diff.same_behaviour for pair in differing),
        "only in A": len(folders.only_a),
        "only in B": len(folders.only_b),
        "the same": len(folders.pairs) - len(differing),
    }
    said = ", ".join(f"{number:,} {what}" for what, number in tally.items() if number)
    facts: list[tuple[str, Inline]] = [
        ("A", Span(folders.folder_a, "code")),
        ("B", Span(folders.folder_b, "code")),
    ]
    for side, names in (("A", folders.only_a), ("B", folders.only_b)):
        if names:
            more = f" and {len(names) - 10:,} more" if len(names) > 10 else ""
            facts.append((f"Only in {side}", ", ".join(names[:10]) + more))
    head: list[Block] = [
        Heading(f"{plural(sum(tally.values()), 'transcript')}: {said}"),
        Facts(facts),
        *_stand_in_notice([pair.diff for pair in folders.pairs]),
    ]
    if folders.pairs:
        head.append(figures_table(folders.total_a, folders.total_b))
    if differing:
        rows = [_pair_row(pair.name, pair.diff) for pair in differing[:_MOST_ROWS]]
        numbers = [Column(title, numeric=True, optional=True) for title in ("Calls", "Cost")]
        head.append(Table([Column("Transcript"), Column("First divergence"), *numbers], rows))
        head += _left_out(len(differing) - len(rows), "transcript")
    share = max(COMMENT_ROOM // max(len(differing), 1), 4000)
    bodies = (
        Details(f"{pair.name}: {verdict(pair.diff)}", within(share, _body(pair.diff)))
        for pair in differing[:_MOST_ROWS]
    )
    return head + within(COMMENT_ROOM - size_of(head), bodies)


def verdict(diff: Diff) -> str:
    if not diff.steps:
        return "Neither run has a model call"
    if not diff.differs:
        return f"No differences in {plural(len(diff.steps), 'step')}"
    if diff.same_behaviour:
        return "Same behaviour, from different inputs"
    ops = Counter(step.op for step in diff.steps)
    changed = sum(bool(step.changes) for step in diff.steps)
    tally = {"changed": changed, "only in A": ops["only_a"], "only in B": ops["only_b"]}
    said = ", ".join(f"{number:,} {what}" for what, number in tally.items() if number)
    return f"Behaviour differs: of {plural(len(diff.steps), 'step')}, {said}"


def change_name(change: Change | Divergence) -> str:
    return f"{_NAMES[change.kind]} {excerpt(change.subject, 40)}".strip()


def _left_out(number: int, noun: str) -> list[Block]:
    note = f"And {plural(number, f'more {noun}')}; --json has them all."
    return [Paragraph(Span(note, "dim"))] if number > 0 else []


def _stand_in_notice(diffs: Sequence[Diff]) -> list[Block]:
    in_a, in_b = any(d.a.stand_in for d in diffs), any(d.b.stand_in for d in diffs)
    side = "" if in_a == in_b else "A: " if in_a else "B: "
    return [Paragraph(Span(side + STAND_IN_NOTICE, "warning"))] if in_a or in_b else []


def source_text(run: RunSummary, other: RunSummary) -> Inline:
    notes = [f"run {run.index}"] if max(run.index, other.index) > 1 else []
    notes += run.models[:3]
    notes += [
        f"{key}={value}" for key, value in run.labels.items() if other.labels.get(key) != value
    ]
    return [Span(run.source, "code"), f" ({excerpt(', '.join(notes), 120)})" if notes else ""]


def finding_rows(diff: Diff) -> Iterator[tuple[str, Inline]]:
    first, behaviour = diff.first_divergence, diff.first_behaviour_change
    if first:
        yield "First divergence", _divergence(first)
    if behaviour and behaviour != first:
        yield "Behaviour from", _divergence(behaviour)
    if diff.a.prefix_hashes or diff.b.prefix_hashes:
        yield "Prefix", f"A {_stability(diff.a)}; B {_stability(diff.b)}"
    if diff.masks:
        yield "Masked", excerpt(", ".join(diff.masks), 200)
    if not diff.prompts_compared:
        yield "Not compared", "system prompts and tool definitions: the requests were not kept"


def _divergence(found: Divergence) -> Inline:
    turn = f"turn {found.turn}, " if found.turn else ""
    text = f"{turn}{_calls(found.call_a, found.call_b)}: {change_name(found)}"
    in_request = found.kind in ("system", "tools", "history", "input")
    if in_request and found.where != "new_messages":
        return [text, " at ", Span(excerpt(found.where, 120), "code")]
    return text


def _calls(a: int | None, b: int | None) -> str:
    return f"call {a or b}" if a == b or None in (a, b) else f"call {a} of A, {b} of B"


def _stability(run: RunSummary) -> str:
    if not run.prefix_hashes:
        return "not recorded"
    latest: dict[int | None, str] = {}
    changes = 0
    for call in run.calls:
        if call.model_call and call.prefix_hash:
            changes += latest.get(call.conversation, call.prefix_hash) != call.prefix_hash
            latest[call.conversation] = call.prefix_hash
    return f"changed {plural(changes, 'time')}" if changes else "stable"


def figures_table(a: RunSummary | Total, b: RunSummary | Total) -> Table:
    def tokens(title: str, field: str) -> list[Inline]:
        x, y = getattr(a.usage, field), getattr(b.usage, field)
        shown = count(x, estimated=a.usage.estimated), count(y, estimated=b.usage.estimated)
        return [title, *shown, _delta(x, y, count, relative=True)]

    def row(title: str, x: int | None, y: int | None) -> list[Inline]:
        return [title, count(x), count(y), _delta(x, y, count)]

    priced = not (a.unpriced_calls or b.unpriced_calls)
    rows: list[list[Inline]] = [
        row("Model calls", a.model_calls, b.model_calls),
        row("Tool calls", a.tool_calls, b.tool_calls),
        tokens("Input tokens", "input_tokens"),
        tokens("Cached tokens", "cache_read_tokens"),
        tokens("Output tokens", "output_tokens"),
        [
            "Cache hit",
            percent(a.cache_hit),
            percent(b.cache_hit),
            _delta(a.cache_hit, b.cache_hit, lambda share: f"{100 * share:.1f} points"),
        ],
        ["Cost", _cost(a), _cost(b), _delta(a.cost_usd, b.cost_usd, usd, True) if priced else ""],
    ]
    if isinstance(a, RunSummary) and isinstance(b, RunSummary):
        rows.insert(1, row("User turns", a.user_turns, b.user_turns))
        rare = [
            ("Prefix hashes", a.prefix_hashes, b.prefix_hashes),
            ("Cache misses", _missed(a), _missed(b)),
            ("Failed calls", a.failed_calls, b.failed_calls),
            ("Other requests", a.other_calls, b.other_calls),
            ("Tool errors", a.tool_errors, b.tool_errors),
            ("Loops", len(a.loops), len(b.loops)),
        ]
        rows += [row(title, x, y) for title, x, y in rare if x or y]
        if a.model_ms or b.model_ms:
            waited = _delta(a.model_ms, b.model_ms, duration)
            rows.append(["Model time", duration(a.model_ms), duration(b.model_ms), waited])
        if (a.passed, b.passed) != (None, None):
            outcomes = {True: "passed", False: "failed", None: "–"}
            rows.append(["Outcome", outcomes[a.passed], outcomes[b.passed], ""])
    known = [row for row in rows if row[1:3] != ["–", "–"]]
    return Table([Column(""), *(Column(t, numeric=True) for t in ("A", "B", "Change"))], known)


def _missed(run: RunSummary) -> int:
    return len({miss.call for miss in run.cache_misses})  # one call may have several causes


def _cost(run: RunSummary | Total) -> str:
    partial = run.unpriced_calls and run.cost_usd is not None
    return f"{'at least ' if partial else ''}{usd(run.cost_usd)}"


def _delta(
    a: float | None, b: float | None, shown: Callable[[float], str], relative: bool = False
) -> str:
    if a is None or b is None or abs(b - a) < 1e-12:
        return ""
    sign = "+" if b > a else "-"
    share = f" ({sign}{percent(abs(b - a) / a)})" if relative and a else ""
    return f"{sign}{shown(abs(b - a))}{share}"


def _pair_row(name: str, diff: Diff) -> list[Inline]:
    first = diff.first_divergence
    return [
        excerpt(PurePath(name).as_posix(), 100),
        f"{_calls(first.call_a, first.call_b)}: {change_name(first)}" if first else "",
        f"{diff.a.model_calls:,} → {diff.b.model_calls:,}",
        f"{_cost(diff.a)} → {_cost(diff.b)}",
    ]


def _body(diff: Diff, *, turns: bool = False) -> Iterator[Block]:
    if diff.prompt_changes:
        yield Heading("Prompt changes", 3)
        paired = sum(bool(step.a and step.b) for step in diff.steps)
        yield from (_prompt_change(change, paired) for change in diff.prompt_changes[:20])
        yield from _left_out(len(diff.prompt_changes) - 20, "prompt change")
    if turns and diff.steps:
        yield from _turns(diff)
    changed = [step for step in diff.steps if step.changes or not (step.a and step.b)]
    if changed:
        yield Heading("Changed steps", 3)
        most = _MOST_ROWS // 2 if turns else 3
        yield from map(_step, changed[:most])
        yield from _left_out(len(changed) - most, "changed step")


def _prompt_change(change: PromptChange, paired: int) -> Block:
    calls = call_list(change.calls_b) + ("" if change.calls_a == change.calls_b else " of B")
    if len(change.calls_b) == paired > 1:
        calls = f"all {paired:,} paired calls"
    varies = "; it varies, and this is the first" if change.varies else ""
    name = change_name(change)
    title: Inline = [Span(name[0].upper() + name[1:], "strong"), f", in {calls}{varies}"]
    return Facts([("", _words(change))], title)


def _words(change: Change) -> Inline:
    """A long passage and what replaced it each start a line."""
    shown: list[str | Span] = []
    for span in word_spans(change.words):
        last = shown[-1] if shown else ""
        if isinstance(span, Span) and isinstance(last, Span) and len(last.text) > _LONG_PASSAGE:
            shown.append("\n")
        shown.append(span)
    return shown


def _step(step: DiffStep) -> Block:
    rows: list[tuple[str, Inline]] = [
        (change_name(change), _words(change)) for change in step.changes[:_MOST_CHANGES]
    ]
    if len(step.changes) > _MOST_CHANGES:
        rows.append(("", Span(f"and {len(step.changes) - _MOST_CHANGES:,} more", "dim")))
    title = _calls(step.call_a, step.call_b).replace("call", "Call")
    if (call := step.a or step.b) and not (step.a and step.b):
        title += f", only in {'A' if step.a else 'B'}"
        texts = [("input", call.input), ("reply", call.reply)]
        for tool in call.tool_calls[: _MOST_CHANGES // 2]:
            texts += ("tool call", f"{tool.name}({tool.arguments})"), ("result", tool.result or "")
        rows = [
            (name, Span(excerpt(text, 200), "removed" if step.a else "added"))
            for name, text in texts
            if text
        ]
    return Facts(rows, Span(title, "strong"))


def _turns(diff: Diff) -> Iterator[Block]:
    """One row for each step; in a long run, a stretch without news is one row."""
    rows: list[list[Inline]] = []
    steps_shown = 0
    for quiet, group in groupby(diff.steps, lambda s: bool(s.a and s.b and not s.changes)):
        steps = list(group)
        room = _MOST_ROWS - len(rows)
        if room <= 0:
            break
        if quiet and len(steps) > 2 and len(diff.steps) > 12:
            calls = [s.call_a or 0 for s in steps], [s.call_b or 0 for s in steps]
            rows.append(["", _OPS["same"], *(Span(call_list(side, 2), "dim") for side in calls)])
            steps_shown += len(steps)
            continue
        for step in steps[:room]:
            turn = next((side.turn for side in (step.a, step.b) if side and side.turn), "")
            sides = _summary(step.call_a, step.a), _summary(step.call_b, step.b)
            rows.append([str(turn), _OPS["same" if quiet else step.op], *sides])
            steps_shown += 1
    yield Heading("Turns, apart from the prompt changes" if diff.prompt_changes else "Turns", 3)
    yield Table([Column("Turn", numeric=True), Column("Step"), Column("A"), Column("B")], rows)
    yield from _left_out(len(diff.steps) - steps_shown, "step")


def _summary(number: int | None, call: CallExcerpt | None) -> Inline:
    if call is None:
        return ""
    if not call.tool_calls:
        return [Span(f"{number}. ", "dim"), excerpt(call.reply, 44)]
    names = Counter(tool.name for tool in call.tool_calls)
    tools = ", ".join(name if times == 1 else f"{name} ×{times}" for name, times in names.items())
    return [Span(f"{number}. ", "dim"), Span(excerpt(tools, 44), "code")]
