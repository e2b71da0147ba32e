"""Picks the clips that the report shows: the worst, the largest regressions, and camera paths."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from wmscore.results.matrix import ScoreMatrix
from wmscore.results.recommendation import Recommendation, picking_matrix
from wmscore.results.runs import predecessors, spread_over
from wmscore.results.scoresheet import Scoresheet
from wmscore.schema import REFERENCE

_WORST_CLIPS = 4
_REGRESSIONS = 3
_PATH_SAMPLES = 6
_PATH_POINTS = 200


def examples(
    sheet: Scoresheet, matrices: Iterable[ScoreMatrix], recommendation: Recommendation
) -> dict[str, Any]:
    if not sheet.has_clips:
        return {"worst": [], "regressions": [], "paths": []}
    ranking, order = recommendation.picking, recommendation.order
    if ranking is None or ranking.score.kind != "mean":
        ranking = picking_matrix(matrix for matrix in matrices if matrix.score.kind == "mean")
    worst = _worst_clips(sheet, ranking, order[0]) if ranking else []
    regressions = _regressions(sheet, ranking) if ranking else []
    return {"worst": worst, "regressions": regressions, "paths": _paths(sheet, order)}


def _exhibit(
    sheet: Scoresheet, matrix: ScoreMatrix, position: int, checkpoints: Sequence[str]
) -> dict[str, Any]:
    show, id = matrix.show, sheet.ids[position]
    # The engine adds the pictures.
    strips = [
        {"checkpoint": name, "sample": id, "value": show(matrix.row(name)[position]), "jpeg": None}
        for name in checkpoints
    ]
    return {"sample": id, "score": matrix.score.name, "strips": strips}


def _worst_clips(sheet: Scoresheet, matrix: ScoreMatrix, checkpoint: str) -> list[dict[str, Any]]:
    merit = matrix.score.sign * matrix.row(checkpoint)
    worst = np.argsort(merit, kind="stable")[:_WORST_CLIPS]
    return [_exhibit(sheet, matrix, i, [checkpoint]) for i in worst if not np.isnan(merit[i])]


def _regressions(sheet: Scoresheet, matrix: ScoreMatrix) -> list[dict[str, Any]]:
    """The clips that lost most from one checkpoint to the next, each clip once."""
    copies = sheet.copies
    pairs = [(old, new) for new, old in predecessors(sheet.checkpoints).items() if old not in copies]
    if not pairs:
        return []
    old, new = (
        matrix.terms[[matrix.checkpoints.index(name) for name in side]] for side in zip(*pairs, strict=True)
    )
    losses = np.nan_to_num(matrix.score.sign * (old - new))
    largest = np.argsort(-losses.max(axis=0), kind="stable")[:_REGRESSIONS]
    return [
        _exhibit(sheet, matrix, i, pairs[losses[:, i].argmax()]) for i in largest if losses[:, i].max() > 0
    ]


def _paths(sheet: Scoresheet, order: Sequence[str]) -> list[dict[str, Any]]:
    """The longest commanded paths, seen in the plane in which each spreads most."""
    metric = next((metric for metric in sheet.metrics if metric.camera_paths), None)
    if metric is None:
        return []
    commanded_name, recovered_name = metric.camera_paths
    found = {name: r.paths for (name, _), r in sheet.reductions.items() if recovered_name in r.paths}
    shown = [name for name in (*spread_over(order), REFERENCE) if name in found]
    commands: dict[str, np.ndarray] = {}
    for name in shown:
        commands = {**found[name][commanded_name], **commands}
    extents = {id: np.ptp(path, axis=0) for id, path in commands.items()}
    moving = sorted((id for id in commands if extents[id].max() > 0), key=lambda id: (-extents[id].max(), id))
    return [
        _in_plane(
            id,
            commands[id],
            {n: found[n][recovered_name][id] for n in shown if id in found[n][recovered_name]},
        )
        for id in moving[:_PATH_SAMPLES]
    ]


def _in_plane(id: str, commanded: np.ndarray, recovered: Mapping[str, np.ndarray]) -> dict[str, Any]:
    right, down, forward = np.ptp(commanded, axis=0)
    if down <= min(right, forward):
        view, axes = "from above", np.array([[1, 0, 0], [0, 0, 1]])
    elif forward <= right:
        view, axes = "from behind", np.array([[1, 0, 0], [0, -1, 0]])
    else:
        view, axes = "from the side", np.array([[0, 0, 1], [0, -1, 0]])

    def points(path: np.ndarray) -> list[list[float]]:
        tracked = path[np.isfinite(path).all(axis=1)]
        return (tracked[:: len(tracked) // _PATH_POINTS + 1] @ axes.T).round(5).tolist()

    paths = {name: points(path) for name, path in recovered.items()}
    return {"sample": id, "view": view, "commanded": points(commanded), "recovered": paths}
