"""How far the camera of a rollout is from where it was told to go."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from wmscore import Metric, Null, Pair, Record
from wmscore.scorers.commanded import CameraOptions, Commanded, camera_of, commanded, without_command
from wmscore.scorers.diagnostic import column, or_null

if TYPE_CHECKING:
    from wmscore.rollout.drift import PathErrors

MIN_TRACKED_SHARE = 0.5

_COLUMNS = (
    column(
        "drift_percent",
        "lower",
        "RMS distance from the commanded path, over its length; frame 0 fixed",
        "%",
        aspect="following",
        margin=2,
    ),
    column(
        "rot_err_mean_deg",
        "lower",
        "Mean error of the camera's orientation, from frame 0",
        "°",
        aspect="following",
        margin=2,
    ),
    column("direction_err_deg", "lower", "Angle between the recovered and the commanded path", "°"),
    column("rot_err_max_deg", "lower", "Largest error of the camera's orientation", "°"),
    column("ate_percent", "lower", "RMS position error after Sim(3) alignment, over the path's length", "%"),
    column("ate_mean", "lower", "Mean position error after Sim(3) alignment, in the command's units"),
    column("ate_max", "lower", "Largest position error after Sim(3) alignment"),
    column("ate_final", "lower", "The last frame's position error after Sim(3) alignment"),
    column("drift_scale", None, "The Sim(3) scale: about the scene's depth in the command's units"),
    column("rpe_percent", "lower", "Error of each step's travel, over the commanded travel", "%"),
    column("rpe_rot_deg", "lower", "Mean error of each step's turn", "°"),
    column("stray_percent", "lower", "Travel where none was commanded, over the scene's depth", "%"),
    column("reprojection_px", None, "Median misfit of the tracks; it rises where the scene warps", "px"),
    column("tracked_share", "higher", "Share of successive frames between which the camera was tracked"),
    column("unreliable_pairs", "lower", "Successive frames between which tracking was lost"),
    column("scale_breaks", None, "Times that the scale could not be carried on, and was fitted anew"),
)


def _all_null(null: Null) -> dict[str, float | Null]:
    return {each.name: null for each in _COLUMNS}


def _measured(errors: PathErrors) -> tuple[dict[str, float | Null], dict[str, np.ndarray]]:
    from wmscore.rollout.drift import rms

    scores = _all_null(Null("the command has no translation")) | {
        "rot_err_mean_deg": float(errors.rotation_deg.mean()),
        "rot_err_max_deg": float(errors.rotation_deg.max()),
        "rpe_rot_deg": errors.rpe_rot_deg,
        "stray_percent": or_null(errors.stray_percent, "the command has a translation"),
        "scale_breaks": max(errors.n_scales - 1, 0),
    }
    frames = {"rot_err_deg": errors.rotation_deg}
    if position := errors.position:
        frames |= {"drift_percent": 100 * position.drift / position.path_length, "ate": position.ate}
        scores |= {
            "drift_percent": rms(frames["drift_percent"]),
            "direction_err_deg": or_null(position.direction_deg, "the camera never moved", own_fault=True),
            "ate_percent": 100 * rms(position.ate) / position.path_length,
            "ate_mean": float(position.ate.mean()),
            "ate_max": float(position.ate.max()),
            "ate_final": float(position.ate[-1]),
            "drift_scale": or_null(position.scale, "the camera never moved", own_fault=True),
            "rpe_percent": position.rpe_percent,
        }
    return scores, frames


def score(pair: Pair) -> Record:
    from wmscore.rollout.drift import path_errors, travels
    from wmscore.rollout.odometry import LOST, recover

    command = commanded(pair)
    if not isinstance(command, Commanded):
        return without_command(METRIC, command)
    if pair.generation.length < 2:
        return METRIC.unmeasured(Null("a single frame shows no motion"))
    intrinsics, notes = camera_of(pair, command)
    notes["poses"] = command.description

    odometry = recover(pair.generation.frames(), intrinsics)
    lost = odometry.stretch == LOST
    counts = {"tracked_share": float(1 - lost.mean()), "unreliable_pairs": int(lost.sum())}
    why = f"tracking was lost on {lost.sum()} of {len(lost)} frame pairs: too little texture lasts"
    if counts["tracked_share"] < MIN_TRACKED_SHARE:
        return Record(_all_null(Null(why, own_fault=True)) | counts, notes=notes)

    errors = path_errors(odometry, command.c2w, command.frames_per_step)
    scores, frames = _measured(errors)
    if errors.position is None and travels(command.c2w):
        unseen = _all_null(Null(f"{why}, among them all that were to travel", own_fault=True))
        scores = {name: unseen[name] if isinstance(value, Null) else value for name, value in scores.items()}
        scores["stray_percent"] = unseen["stray_percent"]
    scores["reprojection_px"] = or_null(odometry.reprojection_px, "the camera never moved")
    unplaced = np.r_[False, lost]
    frames = {name: np.where(unplaced, np.nan, series) for name, series in frames.items()}
    arrays = {}
    if errors.position:
        recovered = np.where(unplaced[:, None], np.nan, errors.position.recovered_path)
        arrays = {"commanded_path": command.c2w[:, :3, 3].copy(), "recovered_path": recovered}
    return Record(scores | counts, frames, arrays, notes)


METRIC = Metric(
    name="drift",
    score=score,
    variant="ORB corners, affine KLT tracks, bundle adjustment",
    columns=_COLUMNS,
    options=CameraOptions(),
    needs=("pose",),
    reads=("intrinsics",),
    core_seconds=1.0,
    suite="rollout",
    order=11,
    ranks_first=True,
    title="Camera drift",
    phrases={
        "drift_percent": "{:.1f}% of the path's length off course",
        "direction_err_deg": "heading {:.0f}° from the commanded direction",
        "rot_err_mean_deg": "orientation off by {:.2f}° on average",
        "stray_percent": "strays by {:.1f}% of the scene's depth",
        "tracked_share": "{:.0%} tracked",
    },
    camera_paths=("commanded_path", "recovered_path"),
    packages=("poselib",),
)
