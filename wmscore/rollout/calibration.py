"""The focal lengths of a camera that nobody described, from how the picture bends as it turns."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial.transform import Rotation

from wmscore.inputs.intrinsics import Intrinsics
from wmscore.rollout import bundle
from wmscore.rollout.bundle import Bundle, Sightings
from wmscore.rollout.odometry import LOST, Odometry, chain, solve
from wmscore.rollout.structure import Map, robust_loss
from wmscore.rollout.tracking import MIN_TRACKS, Tracks
from wmscore.rollout.views import Pose, Views

# Travel alone fits any focal length.
MIN_TURN_DEG = 3.0
SHAKE_FRAMES = 4
MAX_ITERATIONS = 12
PIECE_FRAMES, PIECE_KEYFRAMES, MAX_PIECES = 48, 13, 3
# The deviations, in logarithms, that are expected of the focal length and of the pixels' shape.
_FOCAL_SPREAD, _SHAPE_SPREAD = 0.5, 0.2
# A pure yaw or pitch shows one focal length only. The pixels keep their shape without this much of another.
MIN_OTHER_TURN_DEG, _KEPT_SHAPE_SPREAD = 1.5, 0.002
# A track's errors last from frame to frame, so the sightings tell this many times less than their number.
_DEPENDENCE = 15.0
# A focal length that is less certain than this is not shown, and a smaller change of it alters no path.
MAX_DOUBT, SAME_FOCAL = 0.15, 0.004
# Horizontal fields of view from 140° to 14°.
_FX_RANGE = (0.18, 4.0)


class Calibrated(NamedTuple):
    odometry: Odometry
    # None where the clip does not show them, and the guess was used.
    intrinsics: Intrinsics | None


class _Piece(NamedTuple):
    keyframes: np.ndarray
    # How far the camera turns about its x, y and z.
    turns_deg: np.ndarray


def _pieces(odometry: Odometry) -> list[_Piece]:
    """The short parts of stretches in which the camera turns most."""
    rotations, stretch = chain(odometry.steps)[:, :3, :3], odometry.stretch
    pieces = []
    for run in np.split(np.arange(len(stretch)), np.flatnonzero(np.diff(stretch)) + 1):
        if len(run) < 2 or stretch[run[0]] == LOST:
            continue
        for steps in np.array_split(run, -(-len(run) // PIECE_FRAMES)):
            frames = np.unique(np.linspace(steps[0], steps[-1] + 1, PIECE_KEYFRAMES).round().astype(int))
            turns = Rotation.from_matrix(rotations[steps[0]].T @ rotations[steps + 1]).as_rotvec(degrees=True)
            # A shake shifts the picture without bending it, so only a turn that lasts counts.
            lasting = uniform_filter1d(np.r_[[[0, 0, 0]], turns], SHAKE_FRAMES, axis=0, mode="mirror")
            pieces.append(_Piece(frames, np.ptp(lasting, axis=0)))
    pieces.sort(key=lambda piece: -np.linalg.norm(piece.turns_deg))
    return [piece for piece in pieces[:MAX_PIECES] if np.linalg.norm(piece.turns_deg) > MIN_TURN_DEG]


def _prior(pieces: list[_Piece]) -> np.ndarray:
    _, second_deg, _ = np.sort(np.max([piece.turns_deg for piece in pieces], axis=0))
    shape_spread = _SHAPE_SPREAD if second_deg > MIN_OTHER_TURN_DEG else _KEPT_SHAPE_SPREAD
    return np.array([[1, 0], [0, 0]]) / _FOCAL_SPREAD**2 + np.array([[1, -1], [-1, 1]]) / shape_spread**2


def _bundles(views: Views, odometry: Odometry, pieces: list[_Piece]) -> list[tuple[Bundle, Sightings]]:
    c2w, found = chain(odometry.steps), []
    for frames, _ in pieces:
        built = Map(views)
        for frame in frames:
            if built.frames and views.n_shared(built.frames[-1], frame) < MIN_TRACKS:
                break
            built.add(frame, Pose(c2w[frame, :3, :3].T, c2w[frame, :3, 3]))
        if len(built.frames) > 2:
            built.adjust(len(frames), iterations=5)
            found.append(built.as_bundle())
    return found


def _refined(views: Views, odometry: Odometry, offset: np.ndarray) -> tuple[np.ndarray, float]:
    """A better `offset`, the logarithms of the focal lengths over the guess's, and the lesser doubt."""
    pieces = _pieces(odometry)
    bundles = _bundles(views, odometry, pieces)
    if not bundles:
        return offset, np.inf
    prior = _prior(pieces)
    for _ in range(MAX_ITERATIONS):
        curvature, slope, models = prior.copy(), prior @ offset, []
        for state, seen in bundles:
            scale_px, trust = robust_loss(state, seen, polish=True)
            models.append(bundle.focal_model(state, seen, scale_px, trust))
            variance = _DEPENDENCE * (scale_px / 3) ** 2
            curvature += models[-1].curvature / variance
            slope += models[-1].slope / variance
        change = -np.linalg.solve(curvature, slope)
        change /= max(np.abs(change).max() / 0.15, 1)
        offset, doubt, gain = (
            offset + change,
            np.sqrt(abs(np.linalg.inv(curvature).diagonal()).min()),
            np.exp(change),
        )
        for index, (model, (_, seen)) in enumerate(zip(models, bundles, strict=True)):
            state, seen = model.following(change), seen._replace(xy=seen.xy / gain, to_px=seen.to_px * gain)
            scale_px, trust = robust_loss(state, seen, polish=True)
            bundles[index] = bundle.adjust(state, seen, 1, scale_px, 2, trust), seen
        if np.abs(change).max() < SAME_FOCAL:
            break
    return offset, doubt


def calibrate(tracks: Tracks, guess: Intrinsics) -> Calibrated:
    """The path, with the focal lengths that fit the tracks best. The principal point stays the guess's."""
    guessed = odometry = solve(tracks, guess)
    intrinsics, offset = guess, np.zeros(2)
    for _ in range(3):
        before = offset
        offset, doubt = _refined(Views(tracks, intrinsics), odometry, offset)
        intrinsics = guess._replace(fx=guess.fx * np.exp(offset[0]), fy=guess.fy * np.exp(offset[1]))
        if not (doubt < MAX_DOUBT and _FX_RANGE[0] < intrinsics.fx < _FX_RANGE[1]):
            return Calibrated(guessed, None)
        change = np.abs(offset - before).max()
        if change > SAME_FOCAL:
            odometry = solve(tracks, intrinsics)
        # After a large change the first path was too bent to settle the matter.
        if change < 0.25:
            break
    return Calibrated(odometry, intrinsics)
