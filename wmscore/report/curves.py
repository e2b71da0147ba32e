"""What the report's charts show: scores over training and over the horizon, and camera paths."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from wmscore.report.charts import Chart, Series, chart
from wmscore.report.leaderboard import Cell, Leaderboard
from wmscore.results.model import Tables, where
from wmscore.results.runs import runs, series_and_step, spread_over, steps
from wmscore.results.scores import Score
from wmscore.schema import BASELINES, FROZEN, REFERENCE

_COLOURS = 8
_HORIZON_POINTS = 240
_BASELINE_STYLES = {FROZEN: "frozen", REFERENCE: "reference"}
# A baseline farther from the checkpoints than this many times their spread would flatten their curve.
_BASELINE_REACH = 2


def styles(results: Tables) -> dict[str, str]:
    """The checkpoints that are drawn one by one, from the best to the worst, and the baselines."""
    shown = spread_over(results.run["verdict"]["order"])
    return {name: f"c{i}" for i, name in enumerate(shown)} | _BASELINE_STYLES


def over_training(results: Tables, board: Leaderboard, score: Score) -> Chart | None:
    names, numbers = results.run["checkpoints"], steps(results.run["checkpoints"])
    place = numbers or {name: i for i, name in enumerate(names)}
    cells = {
        row.checkpoint: row.cells[score.name]
        for row in board.rows
        if row.cells[score.name].figure.get("value") is not None
        and row.checkpoint not in results.run["verdict"]["copies"]
    }
    best = next((name for name, cell in cells.items() if cell.figure["rank"] == 1), None)
    series = []
    groups = runs(names)
    stepless = [name for name in names if not any(name in members for members in groups.values())]
    for i, (run, members) in enumerate([*groups.items(), ("", stepless)]):
        if own := {name: cells[name] for name in members if name in cells}:
            y, low, high = (
                [_number(c.figure[key]) for c in own.values()] for key in ("value", "ci_low", "ci_high")
            )
            dots = [(f"{name}: {c.text} {c.details}", _dot_style(c, name == best)) for name, c in own.items()]
            x = [place[name] for name in own]
            series.append(
                Series(run * (len(groups) > 1), f"c{i % _COLOURS}", x, y, low, high, dots, bool(run))
            )
    if not series or (not score.better and _all_alike([[c.figure["value"]] for c in cells.values()])):
        return None
    ends = [y for s in series for y in (*s.y, *s.low, *s.high)]
    low, high = np.nanmin(ends), np.nanmax(ends)
    reach = _BASELINE_REACH * (high - low) or np.inf
    across = [min(place.values()), max(place.values())] if numbers else [-0.5, len(names) - 0.5]
    remarks = [f"{n} is drawn after the last step" for n in numbers or () if series_and_step(n)[1] is None]
    for name in (name for name in BASELINES if name in cells):
        value = cells[name].figure["value"]
        if low - reach <= value <= high + reach:
            series.append(Series(name, _BASELINE_STYLES[name], across, [value, value]))
        else:
            remarks.append(f"{name}: {cells[name].text}, off the scale")
    label = "step" if numbers else "checkpoint"
    return chart(board.heading(score), label, series, categories=() if numbers else names, remarks=remarks)


def _all_alike(curves: Sequence[Sequence[float]]) -> bool:
    """Such a score describes the clips and not the checkpoints, as the arm's share of the frame does."""
    return len(curves) > 1 and all(curve == curves[0] for curve in curves)


def _number(value: float | None) -> float:
    return np.nan if value is None else value


def _dot_style(cell: Cell, best: bool) -> str:
    if best:
        return "best"
    return "" if cell.figure["complete"] else "partial"


def horizon_means(results: Tables) -> dict[str, dict[str, tuple[np.ndarray, np.ndarray]]]:
    """For each score of a frame and each checkpoint drawn: the frames, and the mean over clips at each."""
    found: dict[str, dict[str, tuple[np.ndarray, np.ndarray]]] = {}
    for name in styles(results):
        table = where(results.frames, checkpoint=name)
        frames = table["frame"].to_numpy()
        for column in table.column_names[3:]:
            values = table[column].to_numpy()
            known = ~np.isnan(values)
            counts, sums = (np.bincount(frames[known], weights) for weights in (None, values[known]))
            if counts.any():
                found.setdefault(column, {})[name] = (
                    np.flatnonzero(counts),
                    sums[counts > 0] / counts[counts > 0],
                )
    return found


def over_horizon(
    results: Tables, means: Mapping[str, Mapping[str, tuple[np.ndarray, np.ndarray]]]
) -> Iterator[Chart]:
    style = styles(results)
    for column, curves in means.items():
        series = [
            Series(name, style[name], _thinned(frames), _thinned(values))
            for name, (frames, values) in curves.items()
            if name not in results.run["verdict"]["copies"]
        ]
        directed = column in results.scores and results.scores[column].better
        if series and (directed or not _all_alike([s.y for s in series])):
            yield chart(column, "frame", series)


def _thinned(values: np.ndarray) -> list[float]:
    """Means of neighbours, where a rollout has more frames than the chart has room for."""
    if len(values) <= _HORIZON_POINTS:
        return values.tolist()
    return [part.mean() for part in np.array_split(values, _HORIZON_POINTS)]


def camera_paths(results: Tables) -> Iterator[Chart]:
    style = styles(results)
    for exhibit in results.exhibits["paths"]:
        paths = [("commanded", "commanded", exhibit["commanded"])]
        paths += [(name, style[name], points) for name, points in exhibit["recovered"].items() if points]
        series = [Series(name, css, *np.transpose(points).tolist()) for name, css, points in paths]
        yield chart(exhibit["sample"], f"seen {exhibit['view']}", series, same_scale=True)
