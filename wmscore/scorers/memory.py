"""Whether a place looks the same when the camera comes back to it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from wmscore import Metric, Null, Pair, Record
from wmscore.errors import BadInput
from wmscore.inputs.sample import Sample
from wmscore.networks.catalogue import ALEXNET
from wmscore.options import AlwaysInKey
from wmscore.scorers.commanded import Commanded, PoseOptions, commanded, read_command, without_command
from wmscore.scorers.diagnostic import column

Distance = Callable[[np.ndarray, np.ndarray], np.ndarray]

# Longer commands are not searched for a loop ahead of time.
_SEARCHED_POSES = 1000

_COLUMNS = (
    column(
        "loop_lpips",
        "lower",
        "LPIPS between a view and the same view revisited",
        aspect="memory",
        margin=0.02,
    ),
    column("loop_ssim", "higher", "SSIM between them", aspect="memory", margin=0.05),
    column("loop_mse", "lower", "Mean squared error between them, in levels from 0 to 255"),
    column("away_lpips", None, "LPIPS between that view and the one least like it on the way"),
    column("away_ssim", None, "SSIM between those"),
    column("away_mse", None, "Mean squared error between those"),
)


class MemoryOptions(PoseOptions):
    force_loop: Annotated[bool, AlwaysInKey] = Field(
        False, description="Compare the first and the last frame, whatever the pose says."
    )


def may_compare(sample: Sample, options: Any) -> bool:
    """Known before the clip is read. Where nothing is compared, LPIPS need not be downloaded or loaded."""
    from wmscore.rollout.revisits import revisits

    with suppress(BadInput):
        if sample.pose is not None and not options.force_loop:
            command = read_command(sample.pose)
            n_poses = len(command.c2w)
            return n_poses > _SEARCHED_POSES or any(
                revisits(command.at_frames((n_poses - 1) * stride + 1, stride), stride) for stride in (1, 4)
            )
    return options.force_loop


def _distances(pair: Pair) -> dict[str, Distance | Null]:
    from wmscore.metrics.pixel_kernels import WINDOWS, similarities, squared_errors

    lpips = pair.networks.get(ALEXNET.name)
    no_weights = Null("the LPIPS weights are missing; see `wmscore weights fetch`")
    return {
        "lpips": no_weights if lpips is None else pair.too_small(lpips.MIN_SIDE) or lpips.between,
        "ssim": pair.too_small(len(WINDOWS["gaussian"].taps)) or (lambda a, b: similarities(a, b)[0]),
        "mse": squared_errors,
    }


def score(pair: Pair) -> Record:
    from wmscore.rollout.revisits import revisits, travelled_loops

    if pair.options.force_loop:
        pairs = [(0, pair.generation.length - 1)]
    else:
        command = commanded(pair)
        if not isinstance(command, Commanded):
            return without_command(METRIC, command, "; --force-loop compares the first and the last frame")
        pairs = revisits(command.c2w, command.frames_per_step)
    if not pairs:
        return METRIC.unmeasured(Null("the command never returns to an earlier position and heading"))
    loops = travelled_loops(pair.generation.frames(), pairs)
    if not loops:
        return METRIC.unmeasured(Null("the picture never left the view that it was to return to", True))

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
    options=MemoryOptions(),
    networks=(ALEXNET,),
    networks_optional=True,
    needs=(),
    reads=("pose",),
    core_seconds=0.5,
    suite="rollout",
    order=13,
    title="Memory",
    phrases={
        "loop_lpips": "LPIPS {:.3f} on return",
        "loop_ssim": "SSIM {:.3f} on return",
        "away_ssim": "against {:.3f} when away",
    },
)
