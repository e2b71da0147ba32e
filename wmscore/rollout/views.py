"""Tracks seen through a calibrated camera, and what two frames alone say about its motion."""

from typing import NamedTuple

import cv2
import numpy as np

from wmscore.rollout.command import Intrinsics
from wmscore.rollout.tracking import Tracks

PARALLAX_PX = 1.0
INEXACT_PX = 0.4
UNIT_CAMERA = {"model": "SIMPLE_PINHOLE", "params": [1.0, 0.0, 0.0], "width": 1, "height": 1}


class Pose(NamedTuple):
    rotation: np.ndarray  # world to camera
    centre: np.ndarray

    @classmethod
    def of(cls, rotation: np.ndarray, translation: np.ndarray) -> "Pose":
        return cls(rotation, -rotation.T @ translation.ravel())


ORIGIN_POSE = Pose(np.eye(3), np.zeros(3))


class Turn(NamedTuple):
    """The rotation that best explains two frames, and whether it leaves the parallax of a moved camera."""

    rotation: np.ndarray
    has_parallax: bool


def bearings(xy: np.ndarray) -> np.ndarray:
    rays = np.column_stack([xy, np.ones(len(xy))])
    return rays / np.linalg.norm(rays, axis=1, keepdims=True)


def with_the_scene(shifts: np.ndarray) -> np.ndarray:
    """Marks the tracks that do not stand nearly still while most move.

    A game's display or a gripper is fixed to the camera. It looks like a horizon, and would vote for
    reading every turn as a step sideways.
    """
    lengths = np.linalg.norm(shifts, axis=1)
    return lengths >= 0.15 * np.median(lengths)


def _best_rotations(covariances: np.ndarray) -> np.ndarray:
    u, _, vt = np.linalg.svd(covariances)
    u[..., 2] *= np.linalg.det(u @ vt)[..., None]
    return u @ vt


class Views:
    """Per frame, the ids of its tracks and their places on the image plane at depth 1."""

    def __init__(self, tracks: Tracks, intrinsics: Intrinsics) -> None:
        self.focal_px = np.array([intrinsics.fx, intrinsics.fy]) * tracks.size
        self.pixel = 1 / float(self.focal_px.mean())
        centre_px = np.array([intrinsics.cx, intrinsics.cy]) * tracks.size - 0.5
        self.ids = tracks.ids
        self.xy = [(xy - centre_px) / self.focal_px for xy in tracks.xy_px]
        self.to_px = [certainty * self.focal_px for certainty in tracks.certainty]
        self.n_tracks, self._shared = tracks.count, tracks.shared

    def __len__(self) -> int:
        return len(self.ids)

    def matches(self, a: int, b: int) -> tuple[np.ndarray, np.ndarray]:
        in_a, in_b = self._shared(a, b)
        return self.xy[a][in_a], self.xy[b][in_b]

    def n_shared(self, a: int, b: int) -> int:
        return len(self.matches(a, b)[0])

    def ransac_options(self, error_px: float) -> dict[str, float]:
        limit = error_px * self.pixel
        return {
            "max_reproj_error": limit,
            "max_epipolar_error": limit,
            "min_iterations": 20,
            "max_iterations": 300,
        }

    def turn(self, a: int, b: int) -> Turn:
        """Fits by consensus, since least squares follows whatever moves in front of a fixed camera."""
        xy_a, xy_b = self.matches(a, b)
        before, after = bearings(xy_a), bearings(xy_b)

        def errors_px(rotations: np.ndarray) -> np.ndarray:
            return (
                np.sqrt(np.abs(2 - 2 * ((before @ rotations.swapaxes(-1, -2)) * after).sum(-1))) / self.pixel
            )

        pairs = np.random.default_rng(0).integers(len(before), size=(24, 2))
        candidates = _best_rotations(after[pairs].swapaxes(-1, -2) @ before[pairs])
        rotation = candidates[np.minimum(errors_px(candidates), PARALLAX_PX).sum(axis=1).argmin()]
        for _ in range(4):
            weights = 1 / (1 + (errors_px(rotation) / (PARALLAX_PX / 2)) ** 2) ** 2
            rotation = _best_rotations(after.T @ (before * weights[:, None]))
        misfit_px = errors_px(rotation)
        unexplained = misfit_px > PARALLAX_PX
        # A short step sideways nearly passes for a turn, but unlike an arm it leaves few tracks exact.
        sidestep = (
            unexplained.mean() > 0.15
            and np.median(misfit_px) > INEXACT_PX
            and np.median(errors_px(np.eye(3))) > 2 * PARALLAX_PX
        )
        return Turn(rotation, bool(unexplained.mean() > 0.5 or sidestep) or _ground_moves(xy_a, unexplained))

    def motions(self, a: int, b: int) -> list[Pose]:
        """Candidate poses of `b` with `a` at the origin: a general scene's, and the twins of a flat one."""
        import poselib  # absent on some platforms, where the rest of the package must still import

        xy_a, xy_b = self.matches(a, b)
        moving = with_the_scene(xy_b - xy_a)
        xy_a, xy_b = xy_a[moving], xy_b[moving]
        options, refinement = self.ransac_options(1.0), {"loss_scale": self.pixel / 2, "max_iterations": 20}
        general, _ = poselib.estimate_relative_pose(xy_a, xy_b, UNIT_CAMERA, UNIT_CAMERA, options, refinement)
        poses = [Pose.of(general.R, general.t)]
        homography, _ = cv2.findHomography(xy_a, xy_b, cv2.RANSAC, 3 * self.pixel, maxIters=100)
        if homography is not None:
            _, rotations, translations, normals = cv2.decomposeHomographyMat(homography, np.eye(3))
            ahead = bearings(xy_a).mean(axis=0)
            for rotation, translation, normal in zip(rotations, translations, normals, strict=True):
                if ahead @ normal.ravel() > 0:
                    poses.append(Pose.of(rotation, translation))
        return [pose for pose in poses if np.isfinite(pose.centre).all() and pose.centre.any()]


def _ground_moves(xy: np.ndarray, moving: np.ndarray) -> bool:
    """Whether the lowest tracks move right across the view, as the ground does under a far horizon.

    An arm or a passer-by leaves some of it still.
    """
    strip = (8 * (xy[:, 0] - xy[:, 0].min()) / (np.ptp(xy[:, 0]) + 1e-9)).astype(int)
    low = np.argsort(xy[:, 1])[-(len(xy) // 5) :]
    moved, seen = np.bincount(strip[low], moving[low]), np.bincount(strip[low])
    return bool(moving[low].mean() > 0.8 and (moved > seen / 2).sum() >= 6)
