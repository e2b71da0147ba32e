"""Figures of the library's results."""

import math
from collections.abc import Mapping

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from wmscore.errors import Refused, unknown
from wmscore.metrics.rates import Rate

BASELINE_GREY = "#a0a0a0"
INK = "#333333"

Value = float | Rate | None


def bars(
    groups: Mapping[str, Mapping[str, Value]],
    xlabel: str = "accuracy",
    baseline: str | None = None,
    size: tuple[float, float] | None = None,
) -> Figure:
    """Horizontal bars from row → series → number or `Rate`, grouped by row.

    A rate gets whiskers and reads as a percentage. The `baseline` series is grey. A value that is None or
    left out leaves a gap. `size` is the width and height in inches.

    >>> figure = bars({"push": {"planner": Rate(0.5, 0.28, 0.72, 16), "random": None}}, "success", "random")
    >>> [text.get_text() for text in figure.axes[0].texts]
    ['50%']
    """
    known = _known_values(groups)
    series = list(dict.fromkeys(name for row in groups.values() for name in row))
    if baseline is not None and baseline not in series:
        raise unknown("baseline", baseline, map(str, series))
    # Not made through pyplot, which would pick a backend and hold on to the figure.
    figure = Figure(figsize=size or (6, 1.1 + 0.3 * len(groups) * len(series)), layout="constrained")
    axes = figure.subplots()
    thickness = 0.8 / len(series)
    handles = {}
    for place, (name, colour) in enumerate(zip(series, _colours(series, baseline), strict=True)):
        by_height = {
            line - 0.4 + (place + 0.5) * thickness: value
            for line, row in enumerate(groups.values())
            if (value := row.get(name)) is not None
        }
        if by_height:
            lengths = [float(value) for value in by_height.values()]
            handles[_text(name)] = axes.barh(list(by_height), lengths, 0.9 * thickness, color=colour)
        for y, value in by_height.items():
            _mark(axes, value, y)
    axes.set_yticks(range(len(groups)), map(_text, groups))
    axes.set_ylim(len(groups) - 0.5, -0.5)
    axes.set_xlabel(_text(xlabel))
    axes.margins(x=0.15)
    if all(isinstance(value, Rate) for value in known):
        axes.set(xlim=(0, 1.12), xticks=[0, 0.25, 0.5, 0.75, 1])
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(left=False)
    legend = axes.legend(
        handles.values(), [""] * len(handles), loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False
    )
    # Set afterwards, because a legend would drop a name that starts with an underscore.
    for text, name in zip(legend.texts, handles, strict=True):
        text.set_text(name)
    return figure


def _known_values(groups: Mapping[str, Mapping[str, Value]]) -> list[float | Rate]:
    known = []
    for row_name, row in groups.items():
        if not isinstance(row, Mapping):
            raise Refused(f"groups[{row_name!r}] must map each series to a number or a Rate, not be {row!r}")
        for name, value in row.items():
            if value is None:
                continue
            if not hasattr(value, "__float__") or not math.isfinite(value):
                raise Refused(
                    f"groups[{row_name!r}][{name!r}] must be a finite number or a Rate, not {value!r}"
                )
            known.append(value)
    if not known:
        raise Refused("groups holds no value")
    return known


def _colours(series: list[str], baseline: str | None) -> list[object]:
    palette = [colormaps["tab10"](i) for i in range(10) if i != 7]  # the eighth is grey
    if len(series) > len(palette):
        palette = [colormaps["turbo"]((i + 0.5) / len(series)) for i in range(len(series))]
    unused = iter(palette)
    return [BASELINE_GREY if name == baseline else next(unused) for name in series]


def _mark(axes: Axes, value: float | Rate, y: float) -> None:
    """The whiskers of a rate, and the value beyond the bar's end."""
    if isinstance(value, Rate):
        axes.plot([value.low, value.high], [y, y], color=INK, linewidth=1, marker="|")
        end, label = value.high, f"{value.value:.0%}"
    else:
        end, label = float(value), f"{float(value):.3g}"
    offset, side = (4, "left") if end >= 0 else (-4, "right")
    axes.annotate(label, (end, y), (offset, 0), textcoords="offset points", ha=side, va="center", color=INK)


def _text(name: object) -> str:
    """Dollar signs would start a formula."""
    return str(name).replace("$", r"\$")
