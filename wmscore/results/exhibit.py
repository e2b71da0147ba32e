"""What the report's player knows of one sample from one or two checkpoints, apart from the video."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wmscore.results.model import Tables, where
from wmscore.results.scores import Score


def exhibit(results: Tables, sample: str, checkpoints: Sequence[str], score: str | None) -> dict[str, Any]:
    """`curves` has each score of a frame, and `opens` the curve and the worst frame for each score.

    `length` is 0 where no frame has a score.
    """
    rows = {row["checkpoint"]: row for row in where(results.samples, sample=sample).to_pylist()}
    own = [rows.get(name, {}) for name in checkpoints]
    curves = _curves(results, sample, checkpoints)
    values = {
        name: [_shown(results, each, row.get(name)) for row in own]
        for name, each in results.scores.items()
        if any(row.get(name) is not None for row in own) and each.per_clip
    }
    opens = {name: _opening(results, each, curves, own) for name, each in results.scores.items()}
    return {
        "sample": sample,
        "checkpoints": list(checkpoints),
        "score": score,
        "values": values,
        "notes": [row.get("notes") for row in own],
        "seeds": max(row.get("seeds") or 1 for row in own),
        "length": max((series.shape[1] for series in curves.values()), default=0),
        "curves": {
            name: [[None if np.isnan(x) else float(f"{x:.5g}") for x in row] for row in series.tolist()]
            for name, series in curves.items()
        },
        "opens": opens,
        "video": None,
    }


def worst_frame(shown: Mapping[str, Any]) -> int:
    return shown["opens"].get(shown["score"], (None, 0))[1]


def _shown(results: Tables, score: Score, value: float | None) -> str | None:
    if value is None:
        return None
    if score.kind == "share":
        return f"{value:g}"
    if score.kind == "rate" and value in (0, 1):
        return "yes" if value else "no"
    return results.formats[score.name](value)


def _curves(results: Tables, sample: str, checkpoints: Sequence[str]) -> dict[str, np.ndarray]:
    """By column, (checkpoints, frames)."""
    of_sample = where(results.frames, sample=sample)
    tables = [where(of_sample, checkpoint=name) for name in checkpoints]
    frames = [table["frame"].to_numpy() for table in tables]
    length = max(int(numbers.max(initial=-1)) + 1 for numbers in frames)
    curves = {}
    for column in of_sample.column_names[3:]:
        series = np.full((len(checkpoints), length), np.nan)
        for row, table, numbers in zip(series, tables, frames, strict=True):
            row[numbers] = table[column].to_numpy()
        if not np.isnan(series).all():
            curves[column] = series
    return curves


def _opening(
    results: Tables, score: Score, curves: Mapping[str, np.ndarray], rows: Sequence[Mapping[str, Any]]
) -> list[Any]:
    """A score without a curve of its own borrows its metric's, or else that of the score that ranks."""
    directed = [results.scores[name] for name in curves if name in results.scores]
    rank_by = results.run["verdict"]["rank_by"]
    drawn = min(
        (each for each in directed if each.better),
        key=lambda each: (each != score, each.metric != score.metric, each.name != rank_by),
        default=None,
    )
    curve = drawn.name if drawn else next(iter(curves), None)
    # The value of an event, such as a collapse, is its frame.
    events = [row[score.name] for row in rows if score.kind == "share" and row.get(score.name) is not None]
    if events and curve and 0 <= min(events) < curves[curve].shape[1]:
        return [curve, int(min(events))]
    return [curve, _worst(drawn.sign * curves[drawn.name]) if drawn else 0]


def _worst(merits: np.ndarray) -> int:
    """Of two checkpoints, the frame at which the worse of them is farthest behind."""
    gap = merits[0] - merits[-1]
    if np.nan_to_num(gap).any():
        return int(np.nanargmax(gap if np.nansum(gap) > 0 else -gap))
    return int(np.nanargmin(np.fmin.reduce(merits)))
