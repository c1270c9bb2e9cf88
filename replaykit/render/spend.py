"""Renders the report of `spend`: the total, then the groups with a bar each."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from msgspec.structs import asdict

from replaykit.analysis.spend.report import TIME_KEYS, Spend, SpendRow
from replaykit.analysis.summary import Tokens
from replaykit.render.common import numeric_columns, stand_in_blocks
from replaykit.render.context import money_blocks
from replaykit.render.document import Block, Column, Facts, Inline, Paragraph, Span, Table
from replaykit.render.spreadsheet import to_csv
from replaykit.render.summary import cost_text, left_out_notes, tokens_text
from replaykit.render.text import count, excerpt, percent, plural, usd
from replaykit.transcript.records import sum_known

MOST_ROWS = 15
_LEADERS = 3
_BAR = 12  # characters
_EIGHTHS = " ▏▎▍▌▋▊▉"


def spend_blocks(
    spend: Spend, beside: Sequence[Spend] = (), most_rows: int | None = None
) -> Iterator[Block]:
    """`beside` are other groupings of the same calls, of which only the largest rows are named."""
    yield from stand_in_blocks(spend.stand_in)
    yield spend_facts(spend, beside)
    if spend.rows:
        yield _table(spend, spend.rows[:most_rows])
    if rest := spend.rows[most_rows or len(spend.rows) :]:
        cost = usd(
            sum_known(r.cost_usd for r in rest), estimated=any(r.usage.estimated for r in rest)
        )
        yield Paragraph(
            Span(f"And {plural(len(rest), 'more row')}: {cost}. --all shows them.", "dim")
        )
    yield from money_blocks(spend.money)
    yield from (Paragraph(Span(note, "dim")) for note in spend_notes(spend))


def spend_facts(spend: Spend, beside: Sequence[Spend] = ()) -> Facts:
    total, first, last = spend.total, spend.since or spend.first_day, spend.until or spend.last_day
    days = " to ".join(dict.fromkeys(str(day or "…") for day in (first, last)))
    dates = [("Dates", f"{days}, time zone {spend.timezone}")] if first or last else []
    if not spend.rows:
        return Facts([("Calls", "none"), *dates])
    cost = cost_text(
        total.cost_usd,
        total.usage,
        total.unpriced_calls,
        spend.unpriced_models,
        total.unpriced_items,
    )
    calls = f"{plural(total.model_calls, 'model call')} in {plural(total.runs, 'run')}"
    rows: list[tuple[str, Inline]] = [("Cost", cost), ("Calls", calls), *dates]
    rows.append(("Tokens", tokens_text(total.usage)))
    return Facts([*rows, *filter(None, map(_leaders, beside))])


def spend_notes(spend: Spend) -> list[str]:
    notes = []
    if number := spend.estimated_calls:
        notes.append(f"~ Tokens are estimated for {plural(number, 'call')} with no true count.")
    if number := spend.undated_calls:
        verb = "Left out" if spend.since or spend.until else "Counted"
        notes.append(f"{verb} {plural(number, 'call')} without a date.")
    if number := spend.possible_copies:
        why = "their run equals another, and has no ids or times to tell"
        notes.append(f"Counted {plural(number, 'call')} that may be copies: {why}.")
    if number := spend.replayed_calls:
        notes.append(f"Counted {plural(number, 'call')} that a fork replayed at no new cost.")
    if any(row.unpriced_calls and row.cost_usd is not None for row in spend.rows):
        notes.append("+ The cost leaves out calls that have no price.")
    if number := spend.warnings:
        notes.append(f"Calls may be missing: {plural(number, 'warning')} about the files.")
    if number := spend.unreadable_paths:
        notes.append(f"Left out {plural(number, 'path')} that could not be read.")
    return [*notes, *left_out_notes(spend.left_out)]


def _leaders(spend: Spend) -> tuple[str, Inline] | None:
    [key], whole = spend.by, spend.total.cost_usd
    names = short_names(key, spend.rows)
    rows = [row for row in spend.rows if row.cost_usd]
    if not whole or not any(row.key[key] for row in rows):
        return None
    shares = [
        f"{excerpt(names[row.key[key]], 40)} {(row.cost_usd or 0) / whole:.0%}"
        for row in rows[:_LEADERS]
    ]
    more = f" and {len(spend.rows) - len(shares):,} more" * (len(spend.rows) > len(shares))
    return f"{key.capitalize()}s", ", ".join(shares) + more


def _table(spend: Spend, rows: Sequence[SpendRow]) -> Table:
    priced = any(row.cost_usd for row in rows)
    sizes = [(row.cost_usd if priced else row.usage.input_tokens) or 0 for row in rows]
    largest = max(sizes, default=0) or 1
    names = {key: short_names(key, rows) for key in spend.by}
    titled = any(row.title for row in rows)
    columns = [Column(key.removeprefix("label:").capitalize()) for key in spend.by]
    columns += [Column("Title", clipped=True)] * titled
    columns += [Column("Cost", numeric=True), Column("", optional=True)]
    columns += numeric_columns("Calls", "Input", "Cached", "Output", optional=True)
    cells: list[list[Inline]] = [
        [
            *(names[key][value] for key, value in row.key.items()),
            *[row.title or ""] * titled,
            row_cost(row),
            Span(_bar(size / largest), "code"),
            count(row.model_calls),
            count(row.usage.input_tokens, estimated=row.usage.estimated),
            percent(row.cache_hit),
            count(row.usage.output_tokens, estimated=row.usage.estimated),
        ]
        for row, size in zip(rows, sizes, strict=True)
    ]
    return Table(columns, cells)


def row_cost(row: SpendRow) -> Inline:
    text = usd(row.cost_usd, estimated=row.usage.estimated)
    if row.unpriced_calls:
        return Span(text + "+" * (row.cost_usd is not None), "warning")
    return text


def _bar(share: float) -> str:
    whole, part = divmod(max(round(share * _BAR * 8), share > 0), 8)
    return ("█" * whole + _EIGHTHS[part]).rstrip()


def short_names(key: str, rows: Sequence[SpendRow]) -> dict[str | None, str]:
    """Shorten paths and ids, where that leaves them distinct."""
    values = {value for row in rows if (value := row.key[key]) is not None}
    short = {value: value for value in values}
    if key in ("project", "session"):
        short = {value: PurePath(value.replace("\\", "/")).name or value for value in values}
    if key == "session":
        short = {
            v: name[:8] if len(v) == 36 and v.count("-") == 4 else name for v, name in short.items()
        }
    uses = Counter(short.values())
    names: dict[str | None, str] = {v: v if uses[n] > 1 else n for v, n in short.items()}
    return names | {None: "(no date)" if key in TIME_KEYS else "(none)"}


def spend_csv(spend: Spend) -> str:
    keys = [key.replace(":", "_") for key in spend.by]
    rows = (
        asdict(row)
        | asdict(row.usage)
        | dict(zip(keys, row.key.values(), strict=True))
        | {"unpriced_items": ", ".join(row.unpriced_items)}
        for row in spend.rows
    )
    columns = [*keys, *("title", "source") * ("session" in keys), "model_calls"]
    columns += [*Tokens.__struct_fields__, "cache_hit", "cost_usd", "unpriced_calls"]
    return to_csv([*columns, "unpriced_items"], rows)
