"""Picks the clips that the report shows: the worst, the largest regressions, and camera paths."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from wmscore.results.matrix import Panel
from wmscore.results.reduce import CAMERA_PATHS
from wmscore.results.runs import predecessors, spread_over
from wmscore.results.scoresheet import Gathered
from wmscore.results.verdict import ranking_panel
from wmscore.results.words import number_format
from wmscore.schema import REFERENCE

_WORST_CLIPS = 4
_REGRESSIONS = 3
_PATH_SAMPLES = 6
_PATH_POINTS = 200


def exhibits(
    gathered: Gathered, panels: Iterable[Panel], ranking: Panel | None, order: Sequence[str]
) -> dict[str, Any]:
    # A probe's samples are not videos.
    if gathered.evidence.run["protocol"]["name"] == "probe":
        return {"worst": [], "regressions": [], "paths": []}
    if ranking is None or ranking.score.kind != "mean":
        ranking = ranking_panel(gathered, (panel for panel in panels if panel.score.kind == "mean"), None)
    worst = _worst_clips(gathered, ranking, order[0]) if ranking else []
    regressions = _regressions(gathered, ranking) if ranking else []

    strips = [strip for exhibit in worst + regressions for strip in exhibit["strips"]]
    keys = list(dict.fromkeys((strip["checkpoint"], strip["sample"]) for strip in strips))
    pictures = dict(zip(keys, gathered.evidence.film_strips(keys), strict=True))
    for strip in strips:
        jpeg = pictures[strip["checkpoint"], strip["sample"]]
        strip["jpeg"] = jpeg and base64.b64encode(jpeg).decode()
    return {"worst": worst, "regressions": regressions, "paths": _paths(gathered, order)}


def _exhibit(gathered: Gathered, panel: Panel, position: int, checkpoints: Sequence[str]) -> dict[str, Any]:
    show, id = number_format(panel.score, panel.values), gathered.ids[position]
    strips = [
        {
            "checkpoint": name,
            "sample": id,
            "value": show(panel.terms[panel.checkpoints.index(name), position]),
        }
        for name in checkpoints
    ]
    return {"sample": id, "score": panel.score.name, "strips": strips}


def _worst_clips(gathered: Gathered, panel: Panel, checkpoint: str) -> list[dict[str, Any]]:
    merit = panel.score.sign * panel.terms[panel.checkpoints.index(checkpoint)]
    worst = np.argsort(merit, kind="stable")[:_WORST_CLIPS]
    return [_exhibit(gathered, panel, i, [checkpoint]) for i in worst if not np.isnan(merit[i])]


def _regressions(gathered: Gathered, panel: Panel) -> list[dict[str, Any]]:
    """The clips that lost most from one checkpoint to the next, each clip once."""
    copies = gathered.noted("copy")
    pairs = [(old, new) for new, old in predecessors(gathered.checkpoints).items() if old not in copies]
    if not pairs:
        return []
    old, new = (
        panel.terms[[panel.checkpoints.index(name) for name in side]] for side in zip(*pairs, strict=True)
    )
    losses = np.nan_to_num(panel.score.sign * (old - new))
    largest = np.argsort(-losses.max(axis=0), kind="stable")[:_REGRESSIONS]
    return [
        _exhibit(gathered, panel, i, pairs[losses[:, i].argmax()]) for i in largest if losses[:, i].max() > 0
    ]


def _paths(gathered: Gathered, order: Sequence[str]) -> list[dict[str, Any]]:
    """The longest commanded paths, seen in the plane in which each spreads most."""
    commanded_name, recovered_name = CAMERA_PATHS
    found = {name: r.paths for (name, _), r in gathered.reductions.items() if recovered_name in r.paths}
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
