"""SSIM of each frame (Wang et al., 2004), averaged over RGB."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from wmscore import Column, Metric, Pair, Record
from wmscore.options import AlwaysInKey
from wmscore.scorers import arm, channels


class SsimOptions(channels.ChannelOptions):
    ssim_window: Annotated[Literal["gaussian", "uniform"], AlwaysInKey] = Field(
        "gaussian", description="SSIM's window: 11×11 Gaussian with σ 1.5, or scikit-image's uniform 7×7."
    )


def score(pair: Pair) -> Record:
    from wmscore.metrics.pixel_kernels import WINDOWS, similarities

    window = WINDOWS[pair.options.ssim_window]
    if null := pair.too_small(len(window.taps)):
        return Record({"ssim": null})
    parts = [
        similarities(real, generated, window=window, regions=region)
        for (real, generated), region in zip(channels.chunks(pair), arm.regions(pair), strict=False)
    ]
    whole, within = np.concatenate(parts, axis=1)
    return arm.record(pair, {"ssim": whole}, {"arm_ssim": within})


METRIC = Metric(
    name="ssim",
    score=score,
    variant=lambda o: f"{o.ssim_window} window, valid region, mean over {channels.NAMES[o.channels]}",
    columns=(
        Column(
            "ssim",
            "higher",
            "Structural similarity of each generated frame to the real one, which is 1 for identical frames",
            aspect="appearance",
        ),
        Column(
            "arm_ssim",
            "higher",
            "SSIM in the part of the frame around the robot's arm, which is 1 for identical frames",
        ),
    ),
    options=SsimOptions(),
    reads=("mask",),
    core_seconds=0.2,
    suite="wm4vla",
    order=2,
)
