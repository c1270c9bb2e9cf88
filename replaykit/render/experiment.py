"""Renders the report of an experiment, as blocks and as CSV."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import asdict

from replaykit.bench.report import (
    ArmReport,
    Comparison,
    CriterionRow,
    GroupReport,
    Report,
    RunError,
    SequenceReport,
    TaskRow,
    ToolCallCheck,
)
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
from replaykit.render.experiment_figures import (
    MISSING,
    difference_text,
    figure_text,
    p_text,
    value_text,
    yes_or_no,
)
from replaykit.render.spreadsheet import to_csv
from replaykit.render.text import STAND_IN_NOTICE, count, excerpt, percent, plural, usd

_METHOD = (
    "In brackets are 95% intervals over tasks; repeats of a task are not counted as independent."
    " Differences are paired by task, and d is Cohen's. A verdict goes by p, which Holm's method"
    " corrects for the number of comparisons, so it can be unclear where an interval leaves out"
    " zero."
)
_ARMS_PER_TABLE = 3
CURVE_FIGURES = ("pass_rate", "accuracy", "tokens", "latency_s")
_ERRORS_SHOWN = 20


def experiment_blocks(report: Report) -> Iterator[Block]:
    yield Heading(f"Experiment{f': {report.suite}' if report.suite else ''}", 1)
    if report.stand_in:
        notice = f"{STAND_IN_NOTICE} These figures prove the wiring, and nothing else."
        yield Paragraph(Span(notice, "warning"))
    if report.groups_stand_apart:
        yield Paragraph("The groups ran different arms, so each is reported on its own.")
        for group in report.groups:
            yield Heading(f"Group {group.group}")
            yield from _group(group, with_arms=True)
    else:
        yield from _arms(report.arms, report.comparisons, level=2)
        yield from _criteria(report.criteria, report.arms)
        only_a_part = len({row.group for row in report.tasks}) > 1
        for group in report.groups:
            if blocks := list(_group(group, with_arms=only_a_part)):
                yield Details(f"Group {group.group}", blocks)
    yield Details("Tasks", list(_tasks(report.tasks)))
    if report.tool_call_checks:
        yield Heading("Tasks that the arms should not affect")
        yield _tool_call_checks(report.tool_call_checks)
    if report.failures:
        yield Heading("Crashes and timeouts, counted as failures")
        yield from _errors(report.failures)
    if report.errors:
        yield Heading("Errors")
        yield from _errors(report.errors)
    yield Heading("Notes")
    yield from map(Paragraph, [*report.notes, _METHOD])
    if facts := [*report.settings.items(), *report.environment.items()]:
        yield Details("Settings and environment", [Facts(facts)])


def experiment_csv(report: Report) -> str:
    """One row for each task and arm."""
    metrics = list(dict.fromkeys(name for row in report.tasks for name in row.metrics))
    plain = [name for name in TaskRow.__struct_fields__ if name not in ("metrics", "estimated")]
    rows = (
        asdict(row)
        | {f"metric:{name}": value for name, value in row.metrics.items()}
        | {"stand_in": report.stand_in}
        for row in report.tasks
    )
    return to_csv([*plain, *(f"metric:{name}" for name in metrics), "stand_in", "estimated"], rows)


def _group(group: GroupReport, *, with_arms: bool) -> Iterator[Block]:
    if group.description:
        yield Paragraph(group.description)
    if with_arms:
        several_tasks = any(arm.tasks > 1 for arm in group.arms)  # one gives no verdict
        yield from _arms(group.arms, group.comparisons if several_tasks else [], level=4)
    yield from _criteria(group.criteria, group.arms)
    if group.sequences:
        yield from _sequences(
            group.sequences, {arm.arm for arm in group.arms if arm.usage.estimated}
        )


def _arms(
    arms: Sequence[ArmReport], comparisons: Sequence[Comparison], *, level: int
) -> Iterator[Block]:
    for start in range(0, len(arms), _ARMS_PER_TABLE):
        yield _arm_table(arms[start : start + _ARMS_PER_TABLE])
    if any(arm.curve for arm in arms):
        yield Heading("Learning curve", level)
        yield _curve(arms)
    for comparison in comparisons:
        yield Heading(f"{comparison.arm} against {comparison.baseline}", level)
        yield Paragraph(comparison.summary)
        yield _differences(comparison)
        if comparison.learning:
            yield Facts([(f.label, figure_text(f)) for f in comparison.learning.values()])


def _arm_table(arms: Sequence[ArmReport]) -> Table:
    rows: list[list[Inline]] = [
        ["Runs", *(f"{arm.runs:,} of {plural(arm.tasks, 'task')}" for arm in arms)],
        ["Passed, failed, errors", *(f"{a.passed:,}, {a.failed:,}, {a.errors:,}" for a in arms)],
    ]
    fullest_first = sorted(arms, key=lambda arm: -len(arm.figures))
    labels = {key: figure.label for arm in fullest_first for key, figure in arm.figures.items()}
    rows += [
        [label, *(figure_text(arm.figures.get(key)) for arm in arms)]
        for key, label in labels.items()
    ]
    rows += [
        ["Model calls in all", *(count(arm.model_calls) for arm in arms)],
        ["Input, cached, output tokens", *map(_token_totals, arms)],
        ["Cost in all", *(usd(arm.cost_usd, estimated=arm.usage.estimated) for arm in arms)],
    ]
    if any(arm.other_cost_usd for arm in arms):
        rows.append(["Cost of other actors", *(usd(arm.other_cost_usd) for arm in arms)])
    rows.append(["Models", *(", ".join(arm.models) or MISSING for arm in arms)])
    return Table([Column("Figure"), *(Column(arm.arm, numeric=True) for arm in arms)], rows)


def _token_totals(arm: ArmReport) -> str:
    usage = arm.usage
    parts = (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens)
    return "; ".join(count(part, estimated=usage.estimated) for part in parts)


def _differences(comparison: Comparison) -> Table:
    columns = [
        Column("Figure"),
        Column("Difference", numeric=True),
        Column("Change", numeric=True),
        Column("d", numeric=True),
        Column("p", numeric=True),
        Column(f"Verdict on {comparison.arm}"),
    ]
    rows: list[list[Inline]] = [
        [
            each.difference.label,
            figure_text(each.difference, difference=True),
            figure_text(each.change),
            MISSING if each.cohens_d is None else f"{each.cohens_d:+.2f}",
            p_text(each.p_adjusted),
            Span(each.verdict, "dim" if each.verdict == "unclear" else "strong"),
        ]
        for each in comparison.differences.values()
    ]
    return Table(columns, rows)


def _curve(arms: Sequence[ArmReport]) -> Table:
    points = [{point.iteration: point.figures for point in arm.curve} for arm in arms]
    rows = {
        (key, iteration): figure.label
        for curve in points
        for iteration, figures in curve.items()
        for key, figure in figures.items()
        if key in CURVE_FIGURES or key.startswith("metric:")
    }
    keys = list(dict.fromkeys(key for key, _ in rows))
    return Table(
        [Column("Figure"), Column("Iteration", True), *(Column(arm.arm, True) for arm in arms)],
        [
            [
                rows[key, iteration],
                str(iteration),
                *(figure_text(curve.get(iteration, {}).get(key)) for curve in points),
            ]
            for key, iteration in sorted(rows, key=lambda row: (keys.index(row[0]), row[1]))
        ],
    )


def _criteria(criteria: Sequence[CriterionRow], arms: Sequence[ArmReport]) -> Iterator[Block]:
    def cell(row: CriterionRow, arm: str) -> Inline:
        if not (tally := row.arms.get(arm)):
            return MISSING
        return Span(f"{tally.met}/{tally.runs}", "good" if tally.met == tally.runs else "warning")

    if criteria:
        yield Table(
            [Column("Criterion, runs that met it"), *(Column(a.arm, numeric=True) for a in arms)],
            [[row.criterion, *(cell(row, arm.arm) for arm in arms)] for row in criteria],
        )


def _sequences(sequences: Sequence[SequenceReport], estimated: set[str]) -> Iterator[Block]:
    steps = [
        {
            task: f"{count(tokens, estimated=s.arm in estimated)} ({count(so_far)})"
            for task, tokens, so_far in zip(s.tasks, s.tokens, s.cumulative_tokens, strict=True)
        }
        for s in sequences
    ]
    tasks = dict.fromkeys(task for step in steps for task in step)
    yield Table(
        [Column("Tokens (cumulative)"), *(Column(each.arm, numeric=True) for each in sequences)],
        [
            *([task, *(step.get(task, MISSING) for step in steps)] for task in tasks),
            ["First to last", *(value_text(each.first_to_last, "change") for each in sequences)],
            [
                "Per solved task",
                *(count(s.tokens_per_solved, estimated=s.arm in estimated) for s in sequences),
            ],
        ],
    )


def _tasks(tasks: Sequence[TaskRow]) -> Iterator[Block]:
    cells = {
        "Passed": [_passes(row) for row in tasks],
        "Errors": [count(row.errors or None) for row in tasks],
        "Tokens": [count(row.tokens, estimated=row.estimated) for row in tasks],
        "Cost": [value_text(row.cost_usd, "usd", row.estimated) for row in tasks],
        "Cache hit": [percent(row.cache_hit) for row in tasks],
        "Tool calls": [value_text(row.tool_calls, "number") for row in tasks],
        "Streak": [count(row.longest_streak if row.longest_streak > 1 else None) for row in tasks],
        "Loop warnings": [count(row.loop_warnings or None) for row in tasks],
        "Loop stops": [count(row.loop_stops or None) for row in tasks],
        "Latency": [value_text(row.latency_s, "seconds") for row in tasks],
    }
    for name in dict.fromkeys(name for row in tasks for name in row.metrics):
        cells[f"{name} "] = [value_text(row.metrics.get(name), "number") for row in tasks]
    cells = {title: column for title, column in cells.items() if set(column) != {MISSING}}
    columns = [Column(title.strip(), True, optional=n > 2) for n, title in enumerate(cells)]
    yield Table(
        [Column("Task"), Column("Arm"), *columns],
        [[row.task, row.arm, *rest] for row, *rest in zip(tasks, *cells.values(), strict=True)],
    )


def _passes(row: TaskRow) -> str:
    judged = row.passed + row.failed
    return f"{row.passed}/{judged}" if judged else MISSING


def _tool_call_checks(checks: Sequence[ToolCallCheck]) -> Table:
    return Table(
        [Column("Task"), Column("Arm"), Column("Tool calls", numeric=True), Column("Within limit")],
        [
            [
                check.task,
                f"{check.arm} against {check.baseline}",
                f"{difference_text(check.difference, 'number')} (limit ±{check.within})",
                yes_or_no(check.holds),
            ]
            for check in checks
        ],
    )


def _errors(errors: Sequence[RunError]) -> Iterator[Block]:
    alike = Counter((error.task, error.arm, error.error) for error in errors)
    yield Table(
        [Column("Task"), Column("Arm"), Column("Runs", numeric=True), Column("Error")],
        [
            [task, arm, count(runs), excerpt(error, 400)]
            for (task, arm, error), runs in alike.most_common(_ERRORS_SHOWN)
        ],
    )
    if len(alike) > _ERRORS_SHOWN:
        yield Paragraph(f"And {len(alike) - _ERRORS_SHOWN:,} more; --json lists them all.")
