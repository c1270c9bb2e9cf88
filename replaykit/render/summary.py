"""Renders the report of `analyze`: one run in full, or many at a glance."""

from collections.abc import Sequence
from pathlib import PurePath

from msgspec.structs import asdict

from replaykit.analysis.summary import Analysis, CallSummary, LeftOut, RunSummary, Tokens
from replaykit.render.cache import cache_blocks, cache_headline
from replaykit.render.common import numeric_columns, stand_in_blocks
from replaykit.render.context import money_blocks
from replaykit.render.document import Block, Column, Facts, Heading, Inline, Paragraph, Span, Table
from replaykit.render.loops import loop_blocks
from replaykit.render.spreadsheet import to_csv
from replaykit.render.text import count, duration, excerpt, name_list, percent, plural, usd
from replaykit.transcript.records import Usage

_MOST_CALLS = 40
_FILES_NAMED = 3
RUNS_IN_FULL = 3


def analysis_blocks(analysis: Analysis, *, every_call: bool = False) -> list[Block]:
    runs = analysis.runs
    blocks: list[Block] = []
    if every_call or len(runs) <= RUNS_IN_FULL:
        for run in runs:
            blocks += run_blocks(run, every_call=every_call)
    if len(runs) > 1:
        blocks += _overview(analysis)
    return [*blocks, *(Paragraph(Span(note, "dim")) for note in left_out_notes(analysis.left_out))]


def left_out_notes(left_out: LeftOut) -> list[str]:
    notes = []
    for reason in dict.fromkeys(file.reason for file in left_out.files):
        paths = [file.path for file in left_out.files if file.reason == reason]
        names = name_list(paths, _FILES_NAMED)
        notes.append(f"Skipped {plural(len(paths), 'file')} ({reason}): {names}")
    if copies := left_out.repeated_calls:
        notes.append(f"Left out {plural(copies, 'copy', 'copies')} of calls that count elsewhere.")
    return notes


def run_name(run: RunSummary) -> str:
    return run.source if run.index == 1 else f"{run.source}, run {run.index}"


def run_blocks(run: RunSummary, *, every_call: bool = False) -> list[Block]:
    blocks: list[Block] = [Heading(run_name(run)), *stand_in_blocks(run.stand_in), run_facts(run)]
    if run.calls:
        shown = run.calls if every_call else run.calls[:_MOST_CALLS]
        blocks += [Heading("Calls", 3), _call_table(shown)]
        if more := len(run.calls) - len(shown):
            blocks.append(Paragraph(Span(f"{more:,} more; --calls shows them all.", "dim")))
    return [*blocks, *cache_blocks(run), *loop_blocks(run), *money_blocks(run.money, level=3)]


def run_facts(run: RunSummary) -> Facts:
    calls = [plural(run.model_calls, "model call"), plural(run.user_turns, "user turn")]
    calls.append(plural(run.tool_calls, "tool call"))
    calls += [plural(run.tool_executions, "tool execution")] * bool(run.tool_executions)
    calls += [plural(run.conversations, "conversation")] * (run.conversations > 1)
    calls += [plural(run.failed_calls, "failed call")] * bool(run.failed_calls)
    calls += [plural(run.other_calls, "other request")] * bool(run.other_calls)
    prefixes = plural(run.prefix_hashes, "prefix hash", "prefix hashes")
    rows: list[tuple[str, Inline | None]] = [
        ("Title", run.title),
        ("Project", run.project),
        ("Labels", ", ".join(f"{name}={value}" for name, value in run.labels.items())),
        ("Result", _result(run)),
        ("Model", ", ".join(run.models)),
        ("Calls", ", ".join(calls)),
        ("Tokens", tokens_text(run.usage)),
        ("Cache hit", percent(run.cache_hit) + (f", {prefixes}" if run.prefix_hashes else "")),
        (
            "Cost",
            cost_text(
                run.cost_usd, run.usage, run.unpriced_calls, run.unpriced_models, run.unpriced_items
            ),
        ),
        ("Cache", cache_headline(run)),
        ("Model time", duration(run.model_ms) if run.model_ms is not None else None),
        ("Tool time", duration(run.tool_ms) if run.tool_ms is not None else None),
    ]
    return Facts([(name, value) for name, value in rows if value])


def _result(run: RunSummary) -> Inline | None:
    if run.error:
        return Span(f"error: {excerpt(run.error)}", "warning")
    if run.passed is None:
        return None
    return Span("passed", "good") if run.passed else Span("failed", "bad")


def tokens_text(usage: Usage) -> str:
    if usage.input_tokens is None and usage.output_tokens is None:
        return "not reported"
    cache = [(usage.cache_read_tokens, "cached"), (usage.cache_write_tokens or None, "written")]
    parts = ", ".join(f"{count(tokens)} {what}" for tokens, what in cache if tokens is not None)
    text = f"{count(usage.input_tokens, estimated=usage.estimated)} in"
    text += f" ({parts})" if parts else ""
    text += f", {count(usage.output_tokens, estimated=usage.estimated)} out"
    text += f" ({count(usage.reasoning_tokens)} reasoning)" if usage.reasoning_tokens else ""
    return text + ("; estimated where the provider gave no count" if usage.estimated else "")


def unpriced_note(items: Sequence[str]) -> list[Span]:
    return [Span(f" (no price for {', '.join(items[:5])})", "warning")] if items else []


def cost_text(
    cost: float | None,
    usage: Usage,
    unpriced: int,
    models: Sequence[str],
    items: Sequence[str] = (),
) -> Inline:
    shown = [Span(usd(cost, estimated=usage.estimated), "strong")]
    note = unpriced_note(items)
    if not unpriced:
        return [*shown, *note]
    omitted = "" if cost is None else f" leaves out {plural(unpriced, 'call')}"
    if usage.input_tokens is None and usage.output_tokens is None and not items:
        cause = "no usage was reported"
    elif models:
        cause = f"no price for {', '.join(models[:3])}. Add one with --prices FILE"
    else:
        cause = "the model is not named"
    return [*shown, Span(f"{omitted}: {cause}", "warning"), *note]


def _metric_cells(usage: Usage, hit: float | None, cost: float | None) -> list[Inline]:
    return [
        count(usage.input_tokens, estimated=usage.estimated),
        percent(hit),
        count(usage.output_tokens, estimated=usage.estimated),
        "–" if cost is None else usd(cost, estimated=usage.estimated),
    ]


_METRIC_COLUMNS = numeric_columns("Input", "Cached", "Output", "Cost")


def _call_table(calls: Sequence[CallSummary]) -> Table:
    columns = [*numeric_columns("Call", "Turn"), *_METRIC_COLUMNS]
    columns += [Column("Prefix", optional=True), Column("Time", numeric=True, optional=True)]
    rows = [
        [
            str(call.call),
            count(call.turn),
            *_metric_cells(call.usage, call.cache_hit, call.cost_usd),
            (call.prefix_hash or "–")[:8],
            duration(call.latency_ms),
            _outcome(call),
        ]
        for call in calls
    ]
    return _without_empty_columns([*columns, Column("Response")], rows)


def _outcome(call: CallSummary) -> Inline:
    if call.failure:
        return Span(excerpt(call.failure, 50), "bad")
    if call.tools:
        return Span(excerpt(", ".join(call.tools), 50), "code")
    return Span("text" if call.model_call else "not a model call", "dim")


def _overview(analysis: Analysis) -> list[Block]:
    runs, total = analysis.runs, analysis.total
    names = _short_names(runs)
    columns = [Column("Run"), Column("Calls", numeric=True), Column("Tools", True, optional=True)]
    rows = [
        [
            name,
            count(run.model_calls),
            count(run.tool_calls),
            *_metric_cells(run.usage, run.cache_hit, run.cost_usd),
            _findings(run),
        ]
        for name, run in zip(names, runs, strict=True)
    ]
    models = list(dict.fromkeys(model for run in runs for model in run.unpriced_models))
    calls = f"{plural(total.model_calls, 'model call')}, {plural(total.tool_calls, 'tool call')}"
    reporting = sum(run.cache_hit is not None for run in runs)
    among = f", in the {plural(reporting, 'run')} with cache usage" * (0 < reporting < len(runs))
    facts: list[tuple[str, Inline]] = [
        ("Calls", calls),
        ("Tokens", tokens_text(total.usage)),
        ("Cache hit", percent(total.cache_hit) + among),
        (
            "Cost",
            cost_text(
                total.cost_usd, total.usage, total.unpriced_calls, models, total.unpriced_items
            ),
        ),
    ]
    blocks = [Heading(plural(len(runs), "run")), *stand_in_blocks(any(r.stand_in for r in runs))]
    table = _without_empty_columns([*columns, *_METRIC_COLUMNS, Column("Findings")], rows)
    blocks += [table, Facts(facts, "In all")]
    if len(runs) > RUNS_IN_FULL:
        blocks.append(Paragraph(Span("For one in full: replaykit analyze FILE --run N", "dim")))
    return blocks


def _without_empty_columns(columns: Sequence[Column], rows: Sequence[Sequence[Inline]]) -> Table:
    kept = [index for index in range(len(columns)) if any(row[index] != "–" for row in rows)]
    return Table([columns[i] for i in kept], [[row[i] for i in kept] for row in rows])


def _short_names(runs: Sequence[RunSummary]) -> list[str]:
    sources = {run.source for run in runs}
    files = {source: PurePath(source).name.removesuffix(".jsonl") for source in sources}
    distinct = len(set(files.values())) == len(sources)
    several = {run.source for run in runs if run.index > 1}
    if len(sources) == 1:
        labels = {label for run in runs for label in run.labels.items()}
        varying = sorted({name for name, _ in labels - runs[0].labels.items()})
        return [
            " ".join([f"run {run.index}", *(f"{n}={run.labels.get(n, '')}" for n in varying)])
            for run in runs
        ]
    return [
        (files[run.source] if distinct else run.source)
        + (f" run {run.index}" if run.source in several else "")
        for run in runs
    ]


def _findings(run: RunSummary) -> Inline:
    found = ["stand-in"] * run.stand_in + ["error"] * bool(run.error)
    found += ["task failed"] * (run.passed is False)
    if run.activity.verdict:
        found.append("loop" if run.activity.verdict == "stop" else "loop warning")
    if run.cache_misses:
        found.append(plural(run.missed_calls, "cache miss", "cache misses"))
    return Span(", ".join(found), "warning")


def analysis_csv(analysis: Analysis) -> str:
    """Return CSV with a row for each run."""
    rows = [
        asdict(run)
        | asdict(run.usage)
        | {f"label_{name}": value for name, value in run.labels.items()}
        | {"models": " ".join(run.models), "loops": len(run.loops)}
        | {"cache_misses": run.missed_calls, "avoidable_usd": run.cache.avoidable_usd}
        for run in analysis.runs
    ]
    labels = sorted({f"label_{name}" for run in analysis.runs for name in run.labels})
    columns = [
        *("source", "index", *labels, "passed", "stand_in", "models", "model_calls"),
        *("failed_calls", "user_turns", "conversations", "tool_calls", "tool_errors"),
        *Tokens.__struct_fields__,
        *("cache_hit", "cost_usd", "unpriced_calls", "avoidable_usd", "prefix_hashes"),
        *("cache_misses", "loops"),
    ]
    return to_csv(columns, rows)
