"""How far the camera of a rollout is from where it was told to go."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from pydantic import InstanceOf, field_serializer

from wmscore import Clip, Metric, Null, Pair, Record
from wmscore.errors import BadInput
from wmscore.scorers.camera import (
    RECOVERED_POSES,
    Recovered,
    TrackerOptions,
    recovered,
    tracks_since,
    where_placed,
)
from wmscore.scorers.commanded import Commanded, commanded, read_command, without_command
from wmscore.scorers.diagnostic import column, failing_frame, failure, from_frame_zero, last_given, or_null
from wmscore.storage import File

if TYPE_CHECKING:
    from wmscore.rollout.drift import PathErrors
    from wmscore.rollout.odometry import Odometry

MIN_TRACKED_SHARE = 0.5
# Another convention is named where the misfit, in percent of drift plus degrees, is above the first figure,
# and the other's is under this share of it.
_POOR_FIT, _FAR_BETTER = 5.0, 1 / 3

_COLUMNS = (
    column(
        "drift_percent",
        "lower",
        "RMS distance from the commanded path, over that path's reach; standing still scores 58",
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
    failure("flat_frame", description="First frame of commanded travel that is flat, with no parallax"),
    column("direction_err_deg", "lower", "Angle between the recovered and the commanded path", "°"),
    column("rot_err_max_deg", "lower", "Largest error of the camera's orientation", "°"),
    column("ate_percent", "lower", "RMS position error after Sim(3) alignment, over the path's extent", "%"),
    column("ate_mean", "lower", "Mean position error after Sim(3) alignment, in the command's units"),
    column("ate_max", "lower", "Largest position error after Sim(3) alignment, in the command's units"),
    column("ate_final", "lower", "The last position error after Sim(3) alignment, in the command's units"),
    column("drift_scale", None, "The Sim(3) scale: about the scene's depth in the command's units"),
    column("rpe_percent", "lower", "Error of each step's travel, over the commanded travel", "%"),
    column("rpe_rot_deg", "lower", "Mean error of each step's turn", "°"),
    column("roterr", "lower", "CamI2V's RotErr: the orientation's error, summed over the frames", "rad"),
    column(
        "transerr", "lower", "CamI2V's TransErr: the summed position error, each path over its farthest point"
    ),
    column("cammc", "lower", "CamI2V's CamMC: the summed distance between the 3×4 poses, scaled alike"),
    column(
        "stray_percent",
        "lower",
        "Travel where none was commanded, over the scene's depth",
        "%",
        aspect="following",
        margin=20,
    ),
    column("focal_length", None, "The estimated focal length, over the frame's width"),
    column("reprojection_px", None, "Median misfit of the tracks; it rises where the scene warps", "px"),
    column(
        "tracked_share",
        "higher",
        "Share of successive frames between which the camera was tracked",
        rewards_stillness=True,
    ),
    column(
        "unreliable_pairs",
        "lower",
        "Number of successive frames between which tracking was lost",
        rewards_stillness=True,
    ),
    column("scale_breaks", None, "How often the scale could not be carried on, and was fitted anew"),
)


class EstimateOptions(TrackerOptions):
    """With another tool's path for one video, in place of the tracker's."""

    estimate: InstanceOf[File]

    @field_serializer("estimate")
    def _version(self, file: File) -> str:
        return file.stamp


def _all_null(null: Null) -> dict[str, float | Null]:
    return {each.name: null for each in _COLUMNS}


def _measured(errors: PathErrors) -> tuple[dict[str, float | Null], dict[str, np.ndarray]]:
    from wmscore.rollout.drift import rms

    scores = _all_null(Null("the command has no translation")) | {
        "rot_err_mean_deg": float(errors.rotation_deg.mean()),
        "rot_err_max_deg": float(errors.rotation_deg.max()),
        "roterr": float(np.radians(errors.rotation_deg).sum()),
        "rpe_rot_deg": errors.rpe_rot_deg,
        "stray_percent": or_null(errors.stray_percent, "the command has a translation"),
        "scale_breaks": max(errors.n_scales - 1, 0),
    }
    frames = {"rot_err_deg": errors.rotation_deg}
    if position := errors.position:
        frames |= {"drift_percent": position.drift_percent, "ate": position.ate}
        scores |= {
            "drift_percent": rms(position.drift_percent),
            "direction_err_deg": or_null(position.direction_deg, "the camera never moved", own_fault=True),
            "ate_percent": position.ate_percent,
            "ate_mean": float(position.ate.mean()),
            "ate_max": float(position.ate.max()),
            "ate_final": float(position.ate[-1]),
            "drift_scale": or_null(position.scale, "the camera never moved", own_fault=True),
            "rpe_percent": position.rpe_percent,
            "transerr": position.transerr,
            "cammc": position.cammc,
        }
    return scores, frames


def _other_convention(odometry: Odometry, command: Commanded, start: int) -> dict[str, str]:
    """A note where the video fits the pose file far better if that is read another way."""
    from wmscore.rollout.conventions import CONVENTIONS
    from wmscore.rollout.drift import path_errors, rms

    def errors(convention: object) -> tuple[float, float]:
        found = path_errors(odometry, command.read_as(str(convention)).since(start))
        drift = rms(found.position.drift_percent) if found.position else found.stray_percent
        return round(drift or 0, 1), round(float(found.rotation_deg.mean()), 1)

    if not command.command.convention or (misfit := sum(errors(command.command.convention))) < _POOR_FIT:
        return {}
    best = min(CONVENTIONS, key=lambda each: sum(errors(each)))
    drift, degrees = errors(best)
    if drift + degrees > _FAR_BETTER * misfit:
        return {}
    return {"pose_convention": f"--pose-convention {best} fits far better, with {drift:g}% and {degrees:g}°"}


def given_path(clip: Clip, estimate: File) -> Odometry:
    from wmscore.rollout.estimates import odometry_of

    poses = read_command(estimate)
    try:
        return odometry_of(poses, clip.length, clip.full_length, clip.header.fps)
    except BadInput as error:
        raise BadInput(f"{estimate.name}: {error}") from error


def _path(pair: Pair, command: Commanded, start: int) -> tuple[Recovered, dict[str, float | Null]]:
    """The path, and the scores that depend on who found it."""
    if isinstance(pair.options, EstimateOptions):
        file, unknown = pair.options.estimate, Null("the path is another tool's")
        found = Recovered(given_path(pair.generation, file).since(start), None, {"path": f"from {file.name}"})
        return found, dict.fromkeys(
            ("focal_length", "reprojection_px", "stray_percent", "drift_scale"), unknown
        )
    found = recovered(pair, command, start)
    why = "the clip does not show it" if "intrinsics" in found.notes else "the intrinsics were given"
    return found, {
        "focal_length": found.estimated.fx if found.estimated else Null(why),
        "reprojection_px": or_null(found.odometry.reprojection_px, "the camera never moved"),
    }


def score(pair: Pair) -> Record:
    from wmscore.rollout.drift import path_errors
    from wmscore.rollout.odometry import LOST
    from wmscore.rollout.parallax import flat_travel

    command = commanded(pair)
    if not isinstance(command, Commanded):
        return without_command(METRIC, command)
    start = last_given(pair.generation, pair.context)
    if pair.generation.length - start < 2:
        return METRIC.unmeasured(Null("a single frame shows no motion"))
    found, own_scores = _path(pair, command, start)
    odometry, c2w, notes = found.odometry, command.since(start), found.notes
    notes["poses"] = command.description

    lost = odometry.stretch == LOST
    counts = {"tracked_share": float(1 - lost.mean()), "unreliable_pairs": int(lost.sum())}
    if counts["tracked_share"] < MIN_TRACKED_SHARE:
        why = f"tracking was lost on {lost.sum()} of {len(lost)} frame pairs: too little texture lasts"
        return Record(_all_null(Null(why, own_fault=True)) | counts, notes=notes)

    errors = path_errors(odometry, c2w, command.frames_per_step)
    scores, frames = _measured(errors)
    poses = where_placed(errors.recovered_c2w, odometry)
    arrays = from_frame_zero({RECOVERED_POSES: poses}, start)
    if errors.position:
        arrays |= {"commanded_path": c2w[:, :3, 3].copy(), "recovered_path": poses[:, :3, 3].copy()}
        scores["flat_frame"] = failing_frame(
            pair,
            lambda clip: flat_travel(tracks_since(clip, pair.options.overlay_mask, start), c2w[:, :3, 3]),
            "no flat travel",
        )
    frames = from_frame_zero({name: where_placed(series, odometry) for name, series in frames.items()}, start)
    return Record(
        scores | own_scores | counts, frames, arrays, notes | _other_convention(odometry, command, start)
    )


METRIC = Metric(
    name="drift",
    score=score,
    variant="ORB corners, affine KLT tracks, bundle adjustment",
    version=2,
    columns=_COLUMNS,
    options=TrackerOptions(),
    needs=("pose",),
    reads=("intrinsics",),
    core_seconds=1.0,
    suite="rollout",
    order=11,
    ranks_first=True,
    title="Camera drift",
    phrases={
        "drift_percent": "{:.1f}% off course",
        "flat_frame": "flat, with no parallax, from frame {:.0f}",
        "direction_err_deg": "heading {:.0f}° from the commanded direction",
        "rot_err_mean_deg": "orientation off by {:.2f}° on average",
        "stray_percent": "strays by {:.1f}% of the scene's depth",
        "tracked_share": "{:.0%} tracked",
    },
    flags={"pose_convention": "poses fit another convention"},
    camera_paths=("commanded_path", "recovered_path"),
    packages=("poselib",),
)
