"""Whether a place looks the same when the camera comes back to it."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from itertools import product
from typing import Any

import numpy as np
from pydantic import Field

from wmscore import Metric, Null, Pair, Record
from wmscore.errors import BadInput
from wmscore.inputs.sample import Sample
from wmscore.networks.catalogue import ALEXNET
from wmscore.scorers.camera import RECOVERED_POSES, TrackerOptions, recovered, where_placed
from wmscore.scorers.commanded import commanded, read_command, without_command
from wmscore.scorers.diagnostic import column

Distance = Callable[[np.ndarray, np.ndarray], np.ndarray]

# Longer commands are not searched for a loop ahead of time.
_SEARCHED_POSES = 1000
# Resampling cannot restore the finest detail, so both frames lose it. With more blur, a return that is off
# would score better than an exact one.
_RESAMPLING_BLUR_PX = {"lpips": 0.7, "ssim": 0.5, "mse": 0.5}

_COLUMNS = (
    column(
        "loop_change",
        "lower",
        "Median difference, in levels from 0 to 255, of the patch that changed most on a revisit",
        aspect="memory",
        margin=15,
    ),
    column(
        "loop_lpips",
        "lower",
        "LPIPS between a view and the same view revisited, once aligned, from 0 to about 1",
        aspect="memory",
        margin=0.02,
    ),
    column(
        "loop_ssim",
        "higher",
        "SSIM between a view and the same view revisited, which is 1 if they are identical",
        aspect="memory",
        margin=0.05,
    ),
    column(
        "loop_mse",
        "lower",
        "Mean squared error between a view and the same view revisited, in levels from 0 to 255",
    ),
    column("away_lpips", None, "LPIPS between a revisited view and the one least like it on the way"),
    column("away_ssim", None, "SSIM between a revisited view and the one least like it on the way"),
    column(
        "away_mse", None, "Mean squared error between a revisited view and the one least like it on the way"
    ),
)


class MemoryOptions(TrackerOptions):
    force_loop: bool = Field(
        False, description="Compare the first and the last frame, whatever the pose says."
    )


def may_compare(sample: Sample, options: Any) -> bool:
    """Known before the clip is read. Where nothing is compared, LPIPS need not be downloaded or loaded."""
    from wmscore.rollout.revisits import revisits

    if sample.pose is None or options.force_loop:
        return True
    with suppress(BadInput):
        command = read_command(sample.pose, options=options)
        n_poses = len(command.c2w)
        return n_poses > _SEARCHED_POSES or any(
            revisits(command.at_frames((n_poses - 1) * stride + 1, stride), stride) for stride in (1, 4)
        )
    return False


def _distances(pair: Pair) -> dict[str, Distance | Null]:
    from wmscore.metrics.pixel_kernels import WINDOWS, similarities, squared_errors

    lpips = pair.networks.get(ALEXNET.name)
    no_weights = Null("the LPIPS weights are missing; see `wmscore weights fetch`")
    return {
        "lpips": no_weights if lpips is None else pair.too_small(lpips.MIN_SIDE) or lpips.between,
        "ssim": pair.too_small(len(WINDOWS["gaussian"].taps)) or (lambda a, b: similarities(a, b)[0]),
        "mse": squared_errors,
    }


def _compared(pair: Pair, pairs: list[tuple[int, int]], otherwise: str) -> Record:
    from wmscore.rollout.alignment import aligned, local_change, softened
    from wmscore.rollout.revisits import travelled_loops

    if not pairs:
        return METRIC.unmeasured(Null(otherwise))
    loops = travelled_loops(pair.generation.frames(), pairs)
    if not loops:
        return METRIC.unmeasured(Null("the picture never left the view that it was to return to", True))

    wanted = {index for loop in loops for index in loop}
    frames = {index: frame for index, frame in enumerate(pair.generation.frames()) if index in wanted}
    distances, values = _distances(pair), defaultdict[str, list[Any]](list)
    for first, farthest, again in loops:
        views = {"loop": aligned(frames[first], frames[again]), "away": (frames[first], frames[farthest])}
        values["loop_change"].append(local_change(*views["loop"]))
        for (prefix, view), (name, distance) in product(views.items(), distances.items()):
            was_resampled = view[0] is not frames[first]
            a, b = (softened(frame, was_resampled * _RESAMPLING_BLUR_PX[name])[None] for frame in view)
            values[f"{prefix}_{name}"].append(distance if isinstance(distance, Null) else distance(a, b))
    scores = {name: v[0] if isinstance(v[0], Null) else float(np.mean(v)) for name, v in values.items()}
    return Record(
        scores, notes={"revisits": "frames " + ", ".join(f"{x.first} and {x.again}" for x in loops)}
    )


def _along_the_recovered_path(pair: Pair) -> Record:
    from wmscore.rollout.odometry import chain
    from wmscore.rollout.revisits import recovered_revisits

    if not find_spec("poselib"):
        return METRIC.unmeasured(Null("without a pose it needs the package poselib, which is not installed"))
    odometry, _, notes = recovered(pair, None)
    never = "no pose was given, and the recovered path never returns; --force-loop compares the two ends"
    record = _compared(pair, recovered_revisits(odometry, pair.context), never)
    poses = where_placed(chain(odometry.steps), odometry)
    return Record(record.scores, arrays={RECOVERED_POSES: poses}, notes={**record.notes, **notes})


def score(pair: Pair) -> Record:
    from wmscore.rollout.revisits import revisits

    if pair.options.force_loop:
        return _compared(pair, [(0, pair.generation.length - 1)], "")
    command = commanded(pair)
    if command is None:
        return _along_the_recovered_path(pair)
    if isinstance(command, Null):
        return without_command(METRIC, command)
    first = command.first_frame
    pairs = revisits(command.since(first), command.frames_per_step, pair.context - first)
    never = "the command never returns to an earlier position and heading"
    return _compared(pair, [(a + first, b + first) for a, b in pairs], never)


METRIC = Metric(
    name="memory",
    score=score,
    variant="mean over up to 8 revisits of a position and heading, aligned",
    version=2,
    columns=_COLUMNS,
    options=MemoryOptions(),
    networks=(ALEXNET,),
    networks_optional=True,
    needs=(),
    reads=("pose", "intrinsics"),
    core_seconds=0.5,
    suite="rollout",
    order=13,
    title="Memory",
    phrases={
        "loop_lpips": "LPIPS {:.3f} on return",
        "loop_ssim": "SSIM {:.3f} on return",
        "away_ssim": "against {:.3f} when away",
        "loop_change": "{:.0f} levels in the patch that changed most",
    },
)
