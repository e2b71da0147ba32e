"""Unsteady motion: jitter, shake and periodic seams. Pixels are those of a frame 256 wide."""

import numpy as np

from wmscore import Metric, Null, Pair, Record
from wmscore.scorers.camera import CameraOptions, camera_of
from wmscore.scorers.commanded import commanded
from wmscore.scorers.diagnostic import column, flow_of, from_frame_zero, last_given, or_null, too_short

_COLUMNS = (
    column(
        "shake_px",
        "lower",
        "Camera shake: the mean change of the signed flow, where none was commanded",
        "px",
        aspect="steadiness",
        rewards_stillness=True,
    ),
    column("motion_px", None, "Mean flow. A frozen video wins every smoothness score, and has 0 here", "px"),
    column(
        "jitter_hf_rms",
        "lower",
        "RMS of the flow's length above a quarter of the frame rate",
        "px",
        rewards_stillness=True,
    ),
    column(
        "jitter_score",
        "lower",
        "Share of the power of the flow's length that lies above a quarter of the frame rate",
        rewards_stillness=True,
    ),
    column(
        "seam_px",
        "lower",
        "Peak-to-peak height of the flow length's strongest periodic pattern",
        "px",
        rewards_stillness=True,
    ),
    column(
        "seam_period",
        None,
        "Period of the flow length's strongest pattern, where that is more than chance",
        "frames",
    ),
)


def _shakes(pair: Pair, start: int) -> np.ndarray | Null:
    """Per frame but the first and last; NaN where the command changes suddenly."""
    from wmscore.rollout.drift import abrupt_changes
    from wmscore.rollout.flow import flow_of_turns, shakes_px

    command = commanded(pair)
    if command is None:
        return shakes_px(pair.generation.once(flow_of, start))
    if isinstance(command, Null):
        return command
    c2w = command.since(start)
    asked = abrupt_changes(c2w, command.frames_per_step)
    if asked.all():
        return Null("the command changes speed at every frame")
    height, width = pair.generation.size
    turning = flow_of_turns(c2w[:, :3, :3], camera_of(pair, command).intrinsics, width / height)
    return np.where(asked, np.nan, shakes_px(pair.generation.once(flow_of, start), turning))


def score(pair: Pair) -> Record:
    from wmscore.rollout.flow import MIN_FRAMES, jitter

    if nulls := too_short(pair, _COLUMNS, MIN_FRAMES):
        return Record(nulls)
    start = last_given(pair.generation, pair.context)
    flow, shakes = pair.generation.once(flow_of, start), _shakes(pair, start)
    found = jitter(flow)
    scores = {
        "shake_px": shakes if isinstance(shakes, Null) else float(np.nanmean(shakes)),
        "motion_px": found.motion_px,
        "jitter_hf_rms": found.high_rms_px,
        "jitter_score": or_null(found.high_share, "the flow never varies"),
        "seam_px": found.seam.strength_px,
        "seam_period": or_null(found.seam.period, "no period stands out"),
    }
    frames = {"motion_px": np.r_[np.nan, flow.length_px]}
    if not isinstance(shakes, Null):
        frames["shake_px"] = np.r_[np.nan, shakes, np.nan]
    spectrum = np.stack([found.frequencies, found.amplitude_px])
    return Record(scores, from_frame_zero(frames, start), {"spectrum": spectrum})


METRIC = Metric(
    name="jitter",
    score=score,
    variant="Farneback flow at width 256",
    version=2,
    columns=_COLUMNS,
    options=CameraOptions(),
    needs=(),
    reads=("pose", "intrinsics"),
    core_seconds=0.5,
    suite="rollout",
    order=12,
    title="Jitter",
    phrases={
        "shake_px": "{:.2f} px of shake",
        "motion_px": "{:.2f} px of motion a frame",
        "seam_period": "a seam every {:.0f} frames",
    },
)
