"""Axes that end at round numbers."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from replaykit.bench.report import Unit


class Axis(NamedTuple):
    ticks: list[float]
    unit: Unit

    def at(self, value: float) -> float:
        """Return the value's place, from 0 to 1."""
        low, high = self.ticks[0], self.ticks[-1]
        return min(1.0, max(0.0, (value - low) / (high - low)))

    def label(self, tick: float) -> str:
        if self.unit == "share":
            return f"{tick:.0%}"
        if self.unit == "usd" and tick:
            return f"${tick:,.2f}" if round(tick, 2) == tick else f"${tick:.10f}".rstrip("0")
        size, suffix = next((s for s in ((1e6, "M"), (1e3, "k")) if abs(tick) >= s[0]), (1, ""))
        number = f"{tick / size:g}{suffix}"
        return {"usd": f"${number}", "seconds": f"{number} s"}.get(self.unit, number)


def axis_for(values: Iterable[float | None], unit: Unit, steps: int = 4) -> Axis:
    """Cover zero and the values in about `steps` steps."""
    if unit == "share":
        return Axis([step / steps for step in range(steps + 1)], unit)
    known = [0.0, *(value for value in values if value is not None and math.isfinite(value))]
    low, high = min(known), max(known)
    high = high if high - low > 1e-9 else 1
    step = round_step((high - low) / steps)
    places = range(math.floor(low / step), math.ceil(high / step) + 1)
    return Axis([round(place * step, 12) for place in places], unit)


def round_step(least: float) -> float:
    """Return the smallest of 1, 2, 5, 10, 20, … or 0.5, 0.2, … that is at least `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
