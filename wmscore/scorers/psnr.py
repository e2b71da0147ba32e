"""PSNR of each frame, with a peak of 255."""

import numpy as np
from pydantic import Field

from wmscore import Column, Metric, Pair, Record
from wmscore.scorers import arm, channels


class PsnrOptions(channels.ChannelOptions):
    psnr_cap: float = Field(100, gt=0, le=100, description="The most decibels that a frame scores.")


def score(pair: Pair) -> Record:
    from wmscore.metrics.pixel_kernels import psnr_of_error, squared_errors

    parts = []
    for (real, generated), region in zip(channels.chunks(pair), arm.regions(pair), strict=False):
        unknown = np.full(len(real), np.nan)
        within = unknown if region is None else squared_errors(real, generated, region)
        share = unknown if region is None else np.count_nonzero(region, axis=(1, 2)) / region[0].size
        parts.append([psnr_of_error(squared_errors(real, generated)), psnr_of_error(within), share])
    whole, within, share = np.concatenate(parts, axis=1)
    whole, within = np.minimum([whole, within], pair.options.psnr_cap)
    return arm.record(pair, {"psnr": whole}, {"arm_psnr": within, "arm_share": share})


METRIC = Metric(
    name="psnr",
    score=score,
    variant=lambda o: f"per frame over {channels.NAMES[o.channels]}, peak 255, capped at {o.psnr_cap:g} dB",
    columns=(
        Column(
            "psnr",
            "higher",
            "Peak signal-to-noise ratio of each generated frame against the real one",
            "dB",
            aspect="appearance",
        ),
        Column("arm_psnr", "higher", "PSNR in the part of the frame around the robot's arm", "dB"),
        Column("arm_share", None, "Share of the frame that counts as around the arm"),
    ),
    options=PsnrOptions(),
    reads=("mask",),
    core_seconds=0.01,
    suite="wm4vla",
    order=1,
)
