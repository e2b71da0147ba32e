"""The commanded and the recovered camera paths that the report draws."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wmscore.results.scoresheet import Scoresheet

_SAMPLES = 6
_POINTS = 100


def camera_paths(sheet: Scoresheet) -> list[dict[str, Any]]:
    """The longest commanded paths, seen in the plane in which each spreads most."""
    metric = next((metric for metric in sheet.metrics if metric.camera_paths), None)
    if metric is None or not sheet.has_clips:
        return []
    commanded_name, recovered_name = metric.camera_paths
    found = {name: r.paths for (name, _), r in sheet.reductions.items() if recovered_name in r.paths}
    commands: dict[str, np.ndarray] = {}
    for paths in found.values():
        commands = {**paths[commanded_name], **commands}
    extents = {id: np.ptp(path, axis=0) for id, path in commands.items()}
    moving = sorted((id for id in commands if extents[id].max() > 0), key=lambda id: (-extents[id].max(), id))
    return [
        _in_plane(
            id,
            commands[id],
            {n: paths[recovered_name][id] for n, paths in found.items() if id in paths[recovered_name]},
        )
        for id in moving[:_SAMPLES]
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
        kept = np.linspace(0, len(tracked) - 1, min(len(tracked), _POINTS)).round().astype(int)
        return (tracked[kept] @ axes.T).round(5).tolist()

    paths = {name: points(path) for name, path in recovered.items()}
    return {"sample": id, "view": view, "commanded": points(commanded), "recovered": paths}
