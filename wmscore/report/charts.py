"""The geometry of the report's line charts. The template turns it into SVG, which costs next to nothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

WIDTH, HEIGHT = 360, 220
LEFT, RIGHT, TOP, BOTTOM = 52, WIDTH - 14, 10, HEIGHT - 38
_LABEL_LETTERS = 48

Tick = tuple[float, str]


@dataclass(frozen=True)
class Series:
    """`style` holds CSS classes. `low` and `high` are intervals, NaN where unknown."""

    label: str
    style: str
    x: Sequence[float]
    y: Sequence[float]
    low: Sequence[float] = ()
    high: Sequence[float] = ()
    # A dot for each point: its tooltip and its CSS class.
    dots: Sequence[tuple[str, str]] = ()
    joined: bool = True


@dataclass(frozen=True)
class Trace:
    """A series in pixels."""

    label: str
    style: str
    line: str
    whiskers: str
    dots: Sequence[tuple[float, float, str, str]]


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    x_ticks: Sequence[Tick]
    y_ticks: Sequence[Tick]
    traces: Sequence[Trace]
    remarks: Sequence[str]


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        return round(self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start), 1)

    def ticks(self, whole: bool = False) -> list[Tick]:
        """About five, at round values."""
        rough = (self.high - self.low) / 5
        power = 10.0 ** math.floor(math.log10(rough))
        step = max(next(k * power for k in (1, 2, 5, 10) if k * power >= 0.8 * rough), whole)
        values = step * np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        thousands = step >= 1000
        return [(self(v), f"{v / 1000:g}k" if thousands and v else f"{v:z.7g}") for v in values]


def _range(values: Sequence[float]) -> tuple[float, float]:
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    pad = max(0.05 * (high - low), 1e-4 * abs(high)) if high > low else 0.1 * abs(high) or 1
    return low - pad, high + pad


def chart(
    title: str,
    x_label: str,
    series: Sequence[Series],
    *,
    categories: Sequence[str] = (),
    same_scale: bool = False,
    remarks: Sequence[str] = (),
) -> Chart:
    """With `categories`, x counts them from 0. `same_scale` keeps the shape of a path."""
    xs, ys = [x for s in series for x in s.x], [y for s in series for y in (*s.y, *s.low, *s.high)]
    x_range, y_range = (-0.5, len(categories) - 0.5) if categories else _range(xs), _range(ys)
    if same_scale:
        pixels = np.array([RIGHT - LEFT, BOTTOM - TOP])
        reach = 0.55 * pixels * (np.array([np.ptp(xs), np.ptp(ys)]) / pixels).max()
        x_range, y_range = (
            (m - r, m + r) for m, r in zip(np.mean([x_range, y_range], 1), reach, strict=True)
        )
    x, y = _Axis(*x_range, LEFT, RIGHT), _Axis(*y_range, BOTTOM, TOP)
    x_ticks = _category_ticks(categories, x) if categories else x.ticks(whole=not same_scale)
    return Chart(title, x_label, x_ticks, y.ticks(), [_trace(s, x, y) for s in series], remarks)


def _category_ticks(names: Sequence[str], axis: _Axis) -> list[Tick]:
    """Numbers where the names would not fit."""
    if max(map(len, names)) * len(names) <= _LABEL_LETTERS:
        return [(axis(i), name) for i, name in enumerate(names)]
    return [(axis(i), f"#{i + 1}") for i in range(0, len(names), math.ceil(len(names) / 10))]


def _trace(series: Series, x: _Axis, y: _Axis) -> Trace:
    points = [(x(a), y(b)) for a, b in zip(series.x, series.y, strict=True)]
    intervals = zip(points, series.low, series.high, strict=False)
    return Trace(
        series.label,
        series.style,
        line=" ".join(f"{a},{b}" for a, b in points) if series.joined else "",
        whiskers="".join(
            f"M{a} {y(low)}V{y(high)}" for (a, _), low, high in intervals if not math.isnan(low)
        ),
        dots=[(*point, *dot) for point, dot in zip(points, series.dots, strict=False)],
    )
