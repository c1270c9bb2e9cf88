"""Formats an experiment's figures as text."""

from replaykit.bench.report import Figure, Unit
from replaykit.render.document import Inline, Span
from replaykit.render.text import count, duration, percent, usd

MISSING = "–"


def value_text(value: float | None, unit: Unit, estimated: bool = False) -> str:
    if value is None:
        return MISSING
    if estimated:
        return f"~{value_text(value, unit)}"
    match unit:
        case "share":
            return percent(value)
        case "usd":
            return usd(value)
        case "tokens":
            return count(value)
        case "seconds":
            return duration(value * 1000)
        case "ratio":
            return f"{value:.2f}×"
        case "change":
            return f"{value:+,.1%}"
        case "number":
            if 0 < abs(value) < 0.01:
                return f"{value:.2g}"
            return count(value) if abs(value) >= 100 else f"{value:.2f}"


def difference_text(value: float | None, unit: Unit) -> str:
    """A difference of shares is in percentage points."""
    if value is None:
        return MISSING
    size = f"{abs(value) * 100:.1f} pt" if unit == "share" else value_text(abs(value), unit)
    return f"{'-' if value < 0 else '+'}{size}"


def figure_text(figure: Figure | None, *, difference: bool = False) -> str:
    """Such as `75.0% (40.9%–92.9%)`."""
    if figure is None:
        return MISSING
    text = difference_text if difference else value_text
    value, low, high = (text(part, figure.unit) for part in (figure.value, figure.low, figure.high))
    between = " to " if low[0] in "+-" else "–"  # a dash beside a sign would read as another
    value = "~" * (figure.estimated and figure.value is not None) + value
    return value if figure.low is None else f"{value} ({low}{between}{high})"


def p_text(p_value: float | None) -> str:
    if p_value is None:
        return MISSING
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def yes_or_no(holds: bool | None) -> Inline:
    if holds is None:
        return MISSING
    return Span("yes", "good") if holds else Span("no", "bad")
