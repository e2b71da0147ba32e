"""What the report's charts show: scores over training and over the horizon. The page draws them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wmscore.report.leaderboard import Cell, Leaderboard
from wmscore.report.race import dropped_in, estimate_cell, when
from wmscore.results.model import Tables
from wmscore.results.runs import runs, series_and_step, steps
from wmscore.results.scores import Score

_HORIZON_POINTS = 600


class Horizon(NamedTuple):
    frames: np.ndarray
    # (rows, frames): the mean over the clips that reach each frame, or NaN.
    means: np.ndarray


def training_axis(names: Sequence[str]) -> dict[str, Any]:
    """Each run's checkpoints and their steps. Both are empty where steps would tell less than names."""
    found = runs(names)
    places = steps([name for members in found.values() for name in members]) or {}
    if 2 * len(places) <= len(names) or len(set(places.values())) < 2:
        return {"runs": [], "steps": [], "afterLastStep": []}
    finals = [name for name in places if series_and_step(name)[1] is None]
    return {"runs": list(found.items()), "steps": list(places.items()), "afterLastStep": finals}


def points(results: Tables, board: Leaderboard, score: Score) -> list[dict[str, Any]]:
    """Every figure of a score; none where it describes the clips and not the checkpoints."""

    def point(name: str, cell: Cell, doubt: str) -> dict[str, Any]:
        figures = {key: cell.figure[key] for key in ("value", "ci_low", "ci_high")}
        rounded = {key: None if x is None else float(f"{x:.6g}") for key, x in figures.items()}
        text = f"{cell.text} {cell.details}".strip()
        return {"name": name, **rounded, "text": text, "mark": cell.mark, "doubt": doubt}

    copies = results.run["verdict"]["copies"]
    cells = {r.checkpoint: r.cells[score.name] for r in board.rows if r.value(score) is not None}
    found = [
        point(name, cell, "" if cell.figure["complete"] else "Incomplete: it lacks samples that others have.")
        for name, cell in cells.items()
        if name not in copies
    ]
    if not score.better and len({each["value"] for each in found}) < 2:
        return []
    for name, left in dropped_in(results).items():
        if (cell := estimate_cell(results, left, score.name)).figure["value"] is not None:
            kind = "Partial: dropped" if left["partial"] else "No finalist"
            found.append(point(name, cell, f"{kind} {when(left)}. {left['reason']}"))
    return found


def horizons(results: Tables, rows: Sequence[str]) -> dict[str, Horizon]:
    """For each score of a frame. Frames of a very long rollout are taken together with their neighbours."""
    table = results.frames
    if not len(table):
        return {}
    frames = table["frame"].to_numpy()
    stride = int(frames.max()) // _HORIZON_POINTS + 1
    width = int(frames.max()) // stride + 1
    owners = pc.index_in(table["checkpoint"], pa.array(rows, pa.string())).to_numpy()
    cells, found = owners * width + frames // stride, {}
    for column in table.column_names[3:]:
        values = table[column].to_numpy()
        known = ~np.isnan(values)
        counts, sums = (
            np.bincount(cells[known], weights, len(rows) * width).reshape(-1, width)
            for weights in (None, values[known])
        )
        means = np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)[:, (kept := counts.any(axis=0))]
        measured = means[counts.any(axis=1)]
        is_directed = column in results.scores and results.scores[column].better
        # As the arm's share of the frame is, which describes the clips.
        is_alike = len(measured) > 1 and np.allclose(measured, measured[0], 1e-9, 0, equal_nan=True)
        if kept.any() and (is_directed or not is_alike):
            found[column] = Horizon(np.flatnonzero(kept) * stride, means)
    return found


def by_segment(results: Tables, rows: Sequence[str]) -> dict[str, Horizon]:
    """The distances between sets that were taken along the horizon, each at its segment's last frame."""
    segments: Sequence[Mapping[str, Any]] = results.run.get("horizon", ())
    found = {}
    for metric in dict.fromkeys(row["metric"] for row in segments):
        own = [row for row in segments if row["metric"] == metric and row["value"] is not None]
        ends = sorted({row["last_frame"] for row in own})
        means = np.full((len(rows), len(ends)), np.nan)
        for row in own:
            means[rows.index(row["checkpoint"]), ends.index(row["last_frame"])] = row["value"]
        if own:
            found[metric] = Horizon(np.array(ends), means)
    return found
