"""Unsteady motion: jitter, shake and periodic seams. Pixels are those of a frame 256 wide."""

import numpy as np

from wmscore.schema import Null, Record
from wmscore.scorers.base import Metric, Pair
from wmscore.scorers.commanded import Commanded, PoseOptions, commanded
from wmscore.scorers.diagnostic import column, flow_of, or_null, too_short

_COLUMNS = (
    column("shake_px", "lower", "Mean change of the signed flow, where none was commanded", "px"),
    column("motion_px", None, "Mean flow. A frozen video wins every smoothness score, and has 0 here", "px"),
    column("jitter_hf_rms", "lower", "RMS of the flow's length above a quarter of the frame rate", "px"),
    column("jitter_score", "lower", "That band's share of the power of the flow's length"),
    column("seam_px", "lower", "Peak to peak of the flow length's strongest periodic pattern", "px"),
    column("seam_period", None, "That pattern's period, where it is more than chance", "frames"),
)


def score(pair: Pair) -> Record:
    from wmscore.camera.drift import abrupt_changes
    from wmscore.metrics.flow import MIN_FRAMES, jitter, speed_changes_px

    if nulls := too_short(pair, _COLUMNS, MIN_FRAMES):
        return Record(nulls)
    command, flow = commanded(pair), flow_of(pair)
    asked = np.zeros(pair.generation.length - 2, bool)
    if isinstance(command, Commanded):
        asked = abrupt_changes(command.c2w, command.frames_per_step)
    found = jitter(flow, asked)
    shake = or_null(found.shake_px, "the command changes speed at every frame")
    scores = {
        "shake_px": command if isinstance(command, Null) else shake,
        "motion_px": found.motion_px,
        "jitter_hf_rms": found.high_rms_px,
        "jitter_score": or_null(found.high_share, "the flow never varies"),
        "seam_px": found.seam.strength_px,
        "seam_period": or_null(found.seam.period, "no period stands out"),
    }
    frames = {
        "motion_px": np.r_[np.nan, flow.length_px],
        "shake_px": np.r_[np.nan, np.where(asked, np.nan, speed_changes_px(flow)), np.nan],
    }
    return Record(scores, frames, {"spectrum": np.stack([found.frequencies, found.amplitude_px])})


METRIC = Metric(
    name="jitter",
    score=score,
    variant="Farneback flow at width 256",
    columns=_COLUMNS,
    options=PoseOptions,
    needs=(),
    reads=("pose",),
    core_seconds=0.5,
)
