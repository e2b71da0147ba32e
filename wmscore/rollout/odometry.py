"""Monocular visual odometry: the camera's path, from the frames alone.

A video is cut into stretches. In some the camera only turns or stands; in the others it travels, and a map
gives its path up to a scale of that map's own. Steps that neither explains are lost, and marked so.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from wmscore.rollout.command import Intrinsics, poses_from
from wmscore.rollout.overlay import scene_tracks
from wmscore.rollout.structure import Map, reconstruct
from wmscore.rollout.tracking import MIN_TRACKS, Tracks
from wmscore.rollout.views import INEXACT_PX, ORIGIN_POSE, Pose, Views

LOST, TURNING = -1, 0


@dataclass(frozen=True)
class Odometry:
    """The motion from each frame to the next, as (T−1,4,4) poses of the next camera in the one before."""

    steps: np.ndarray
    # Per step: LOST (the step is then the identity), TURNING, or from 1 up the map whose scale it has.
    stretch: np.ndarray
    # How far tracks lie from where their map puts them, by the median. None where there is no map.
    reprojection_px: float | None = None

    def since(self, frame: int) -> "Odometry":
        return Odometry(self.steps[frame:], self.stretch[frame:], self.reprojection_px)


def chain(steps: np.ndarray) -> np.ndarray:
    """The poses that start at the identity and take these steps."""
    poses = np.tile(np.eye(4), (len(steps) + 1, 1, 1))
    for index, step in enumerate(steps):
        poses[index + 1] = poses[index] @ step
    return poses


def steps_between(c2w: np.ndarray) -> np.ndarray:
    return np.linalg.inv(c2w[:-1]) @ c2w[1:]


def recover(frames: Iterable[np.ndarray], intrinsics: Intrinsics) -> Odometry:
    """The camera's motion through (H,W,3) uint8 RGB frames. The same frames always give the same result."""
    return solve(scene_tracks(frames)[0], intrinsics)


def solve(tracks: Tracks, intrinsics: Intrinsics) -> Odometry:
    views = Views(tracks, intrinsics)
    n_steps = max(len(views) - 1, 0)
    steps, stretch = np.tile(np.eye(4), (n_steps, 1, 1)), np.full(n_steps, LOST)
    frame, n_maps, residuals_px = 0, 0, []
    while frame < n_steps:
        poses, parallax_at = _turning(views, frame)
        label = TURNING
        built = None if parallax_at is None else _map(views, frame, parallax_at)
        if built and len(travelled := _travelling(built, frame)) > 1:
            poses, label = travelled, (n_maps := n_maps + 1)
            residuals_px += built.residuals_px
        rotations, centres = map(np.array, zip(*poses, strict=True))
        end = frame + len(poses) - 1
        steps[frame:end] = steps_between(poses_from(rotations.swapaxes(1, 2), centres))
        stretch[frame:end] = label
        frame = max(end, frame + 1)
    return Odometry(steps, stretch, float(np.median(residuals_px)) if residuals_px else None)


def _turning(views: Views, start: int) -> tuple[list[Pose], int | None]:
    """Poses from `start` while a rotation explains them, and the frame with parallax that ends it."""
    poses = [ORIGIN_POSE]
    enough = MIN_TRACKS
    for frame in range(start + 1, len(views)):
        n_shared = views.n_shared(start, frame)
        if n_shared < enough:
            break
        # Measuring from one frame for as long as possible lets slow travel add up until it shows.
        enough = max(enough, n_shared // 3)
        turn = views.turn(start, frame)
        if turn.has_parallax and not _passes(views, start, frame):
            return poses, frame
        poses.append(Pose(turn.rotation, ORIGIN_POSE.centre))
    return poses, None


def _passes(views: Views, start: int, frame: int) -> bool:
    """Whether much the same tracks show no parallax a frame later: an arm swept by, and the camera stayed."""
    before, after = views.matches(start, frame)
    # A camera that went and came back left nothing in its place meanwhile.
    stayed = np.linalg.norm(after - before, axis=1) < INEXACT_PX * views.pixel
    if frame + 1 == len(views) or stayed.mean() < 0.1:
        return False
    enough = max(0.8 * views.n_shared(start, frame), MIN_TRACKS)
    return views.n_shared(start, frame + 1) >= enough and not views.turn(start, frame + 1).has_parallax


def _map(views: Views, start: int, parallax_at: int) -> Map | None:
    """The map that begins where the travel did."""
    earlier = range(parallax_at - 1, start, -1)
    first = next((frame for frame in earlier if views.turn(frame, parallax_at).has_parallax), start)
    built = reconstruct(views, first)
    # A lone pair fits a wrong motion as well as the right one, and no third frame bore it out.
    return None if built and built.frames[-1] == first + 1 and len(views) > 2 else built


def _travelling(built: Map, start: int) -> list[Pose]:
    """Poses from `start` to the end of the map. Their unit is a usual depth."""
    keyframes = dict(zip(built.frames, built.poses, strict=True))
    poses = []
    for frame in range(start, built.frames[-1] + 1):
        pose = keyframes.get(frame) or built.locate(frame)
        if pose is None:
            break
        poses.append(Pose(pose.rotation, pose.centre * built.usual_nearness))
    return poses
