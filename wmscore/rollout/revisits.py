"""Where a camera sees the same view twice, and whether the video went anywhere in between."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import cv2
import numpy as np

from wmscore.rollout.odometry import LOST, Odometry, chain

SAME_HEADING_DEG = 1.5
# A camera has left once it is this many tolerances away: four of minWM's steps.
AWAY = 7.9
# A recovered path, in radians and depths of the scene, has left at the first distance. It gathers errors, so
# it is back within a share of how far it went, up to the last distance.
RECOVERED_AWAY, RECOVERED_SHARE, RECOVERED_NEAR = 0.1, 0.15, 0.15
MAX_LOST_STEPS = 2
MAX_REVISITS = 8
# The correlation of two thumbnails above which they show the same view.
SAME_VIEW = 0.98


class Loop(NamedTuple):
    """Frame numbers."""

    first: int
    farthest: int
    again: int


def _returns(
    c2w: np.ndarray, length: float, radians: float, reach: Callable[[np.ndarray], np.ndarray]
) -> list[tuple[int, int]]:
    """Pairs of frames that are nearer than `reach` of the farthest that the camera was in between.

    Distances count a `length` of travel and so many `radians` of turn as 1.
    """
    places = np.hstack([c2w[:, :3, 3] / length, c2w[:, :3, :3].reshape(-1, 9) / (np.sqrt(2) * radians)])
    norms = np.square(places).sum(axis=1)
    found, nearest = [], np.full(len(c2w), np.inf)
    for again in range(2, len(c2w)):
        # Rounded, so that the earliest of equal visits wins.
        distances = np.sqrt(
            np.abs(norms[:again] + norms[again] - 2 * places[:again] @ places[again]).round(6)
        )
        distances[distances >= reach(np.maximum.accumulate(distances[::-1])[::-1])] = np.inf
        if np.isfinite(distances[first := int(distances.argmin())]):
            found.append((first, again, distances[first]))
            nearest[first] = min(nearest[first], distances[first])
    return [(first, again) for first, again, distance in found if distance == nearest[first]]


def _a_few(pairs: list[tuple[int, int]], given: int) -> list[tuple[int, int]]:
    """Of those that end after the `given` frames, a few are picked evenly, the last among them."""
    pairs = [pair for pair in pairs if pair[1] >= given]
    picked = np.linspace(len(pairs) - 1, 0, min(len(pairs), MAX_REVISITS)).round().astype(int)
    return [pairs[index] for index in picked[::-1]]


def revisits(c2w: np.ndarray, frames_per_step: int = 1, given: int = 0) -> list[tuple[int, int]]:
    """Pairs of frames commanded to one position, to half a step, and one heading, with a trip in between."""
    strides = np.linalg.norm(np.diff(c2w[:, :3, 3], axis=0), axis=1) * frames_per_step
    moving = strides[strides > 1e-4]
    half_step = float(np.median(moving)) / 2 if len(moving) else np.inf
    return _a_few(
        _returns(c2w, half_step, np.radians(SAME_HEADING_DEG), lambda far: 0.995 * (far > AWAY)), given
    )


def recovered_revisits(odometry: Odometry, given: int = 0) -> list[tuple[int, int]]:
    def reach(farthest: np.ndarray) -> np.ndarray:
        return np.minimum(RECOVERED_SHARE * farthest, RECOVERED_NEAR) * (farthest > RECOVERED_AWAY)

    lost, pairs = odometry.stretch == LOST, _returns(chain(odometry.steps), 1, 1, reach)
    return _a_few([(a, b) for a, b in pairs if lost[a:b].sum() <= MAX_LOST_STEPS], given)


def _thumbnail(frame: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY).astype(np.float32)
    small = cv2.resize(grey, (48, 32), interpolation=cv2.INTER_AREA).ravel()
    return (small - small.mean()) / max(np.linalg.norm(small - small.mean()), 1)


def travelled_loops(frames: Iterable[np.ndarray], pairs: list[tuple[int, int]]) -> list[Loop]:
    """The pairs between which the picture really changed, each with the frame least like its first."""
    thumbnails = np.array([_thumbnail(frame) for frame in frames])
    loops = []
    for first, again in pairs:
        unlikeness = np.square(thumbnails[first + 1 : again] - thumbnails[first]).sum(axis=1) / 2
        if (unlikeness > 1 - SAME_VIEW).any():
            loops.append(Loop(first, first + 1 + int(unlikeness.argmax()), again))
    return loops
