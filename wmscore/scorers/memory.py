"""Whether a place looks the same when the camera comes back to it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from pydantic import Field

from wmscore.networks.catalogue import ALEXNET
from wmscore.schema import Null, Record
from wmscore.scorers.base import Metric, Pair
from wmscore.scorers.commanded import POSE_ERROR, PoseOptions, commanded
from wmscore.scorers.diagnostic import column

Distance = Callable[[np.ndarray, np.ndarray], np.ndarray]

_COLUMNS = (
    column("loop_lpips", "lower", "LPIPS between a view and the same view revisited"),
    column("loop_ssim", "higher", "SSIM between them"),
    column("loop_mse", "lower", "Mean squared error between them, in levels from 0 to 255"),
    column("away_lpips", None, "LPIPS between that view and the one least like it on the way"),
    column("away_ssim", None, "SSIM between those"),
    column("away_mse", None, "Mean squared error between those"),
)


class MemoryOptions(PoseOptions):
    force_loop: bool = Field(
        False, description="Compare the first and the last frame, whatever the pose says."
    )


def _revisits(pair: Pair) -> list[tuple[int, int]] | Null:
    from wmscore.rollout.revisits import revisits

    if pair.options.force_loop:
        return [(0, pair.generation.length - 1)]
    command = commanded(pair) or Null("no pose was given; --force-loop compares the first and the last frame")
    if isinstance(command, Null):
        return command
    found = revisits(command.c2w, command.frames_per_step)
    return found or Null("the command never returns to an earlier position and heading")


def _distances(pair: Pair) -> dict[str, Distance | Null]:
    from wmscore.metrics.pixel_kernels import WINDOWS, similarities, squared_errors

    def if_it_fits(distance: Distance, side: int) -> Distance | Null:
        refusal = pair.too_small("", side)
        return null if refusal and isinstance(null := refusal.scores[""], Null) else distance

    lpips = pair.networks.get(ALEXNET.name)
    no_weights = Null("the LPIPS weights are missing; see `wmscore weights fetch`")
    return {
        "lpips": no_weights if lpips is None else if_it_fits(lpips.between, lpips.MIN_SIDE),
        "ssim": if_it_fits(lambda a, b: similarities(a, b)[0], len(WINDOWS["gaussian"].taps)),
        "mse": squared_errors,
    }


def score(pair: Pair) -> Record:
    from wmscore.rollout.revisits import travelled_loops

    def unmeasured(null: Null) -> Record:
        notes = {POSE_ERROR: null.reason} if null is pair.memo.get("commanded") else {}
        return Record({each.name: null for each in _COLUMNS}, notes=notes)

    pairs = _revisits(pair)
    if isinstance(pairs, Null):
        return unmeasured(pairs)
    loops = travelled_loops(pair.generation.frames(), pairs)
    if not loops:
        return unmeasured(Null("the picture never left the view that it was to return to", own_fault=True))

    wanted = {index for loop in loops for index in loop}
    frames = {index: frame[None] for index, frame in enumerate(pair.generation.frames()) if index in wanted}
    scores: dict[str, float | Null] = {}
    for name, distance in _distances(pair).items():
        for prefix, ends in (("loop", [x.again for x in loops]), ("away", [x.farthest for x in loops])):
            if isinstance(distance, Null):
                scores[f"{prefix}_{name}"] = distance
                continue
            values = [
                distance(frames[loop.first], frames[end]) for loop, end in zip(loops, ends, strict=True)
            ]
            scores[f"{prefix}_{name}"] = float(np.mean(values))
    return Record(
        scores, notes={"revisits": "frames " + ", ".join(f"{x.first} and {x.again}" for x in loops)}
    )


METRIC = Metric(
    name="memory",
    score=score,
    variant="mean over up to 8 revisits of a position and heading",
    columns=_COLUMNS,
    options=MemoryOptions,
    networks=lambda options: (ALEXNET,),
    networks_optional=True,
    needs=(),
    reads=("pose",),
    core_seconds=0.5,
)
