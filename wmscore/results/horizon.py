"""Distances between sets along the horizon, where a metric's rows of features are segments of a clip."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from wmscore.results.matrix import ScoreMatrix
from wmscore.results.reduce import HORIZON
from wmscore.results.scoresheet import Scoresheet
from wmscore.results.statistics import means, set_intervals


def horizon_table(
    sheet: Scoresheet, matrices: Iterable[ScoreMatrix], confidence: float
) -> list[dict[str, Any]]:
    """A row for each segment of each checkpoint's distances."""
    episode_of, rows = dict(zip(sheet.ids, sheet.episodes, strict=True)), []
    for score, name in ((matrix.score, name) for matrix in matrices for name in matrix.checkpoints):
        reduction = sheet.reduction(name, score)
        episodes = np.array([episode_of[id] for id in reduction.members.get(f"{score.name} {HORIZON}", ())])
        for (level, frames), found in reduction.sets.get(score.name, {}).items():
            if level != HORIZON or found.value is None:
                continue
            first, last = map(int, frames.split("-"))
            ends = set_intervals(means(found.terms[None], episodes), confidence, score.kind == "frechet")
            low, high = (None if np.isnan(end[0]) else float(end[0]) for end in ends)
            place = {"checkpoint": name, "metric": score.name, "first_frame": first, "last_frame": last}
            rows.append(place | {"value": found.value, "ci_low": low, "ci_high": high, "n": found.n})
    return rows
