"""PSNR of each frame over RGB, with a peak of 255."""

import numpy as np

from wmscore import Column, Metric, Pair, Record
from wmscore.scorers import arm


def score(pair: Pair) -> Record:
    from wmscore.metrics.pixel_kernels import psnr_of_error, squared_errors

    parts = []
    for (real, generated), region in zip(pair.chunks(), arm.regions(pair), strict=False):
        unknown = np.full(len(real), np.nan)
        within = unknown if region is None else squared_errors(real, generated, region)
        share = unknown if region is None else np.count_nonzero(region, axis=(1, 2)) / region[0].size
        parts.append([psnr_of_error(squared_errors(real, generated)), psnr_of_error(within), share])
    whole, within, share = np.concatenate(parts, axis=1)
    return arm.record(pair, {"psnr": whole}, {"arm_psnr": within, "arm_share": share})


METRIC = Metric(
    name="psnr",
    score=score,
    variant="per frame over RGB, peak 255, capped at 100 dB",
    columns=(
        Column("psnr", "higher", "Peak signal-to-noise ratio", "dB", aspect="appearance"),
        Column("arm_psnr", "higher", "PSNR around the arm", "dB"),
        Column("arm_share", None, "Share of the frame that counts as around the arm"),
    ),
    reads=("mask",),
    core_seconds=0.01,
    suite="wm4vla",
    order=1,
)
