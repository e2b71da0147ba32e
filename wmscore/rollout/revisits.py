"""Where a commanded camera sees the same view twice, and whether the video went anywhere in between."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

SAME_HEADING_DEG = 1.5
# A camera has left once it is this many tolerances away: four of minWM's steps.
AWAY = 7.9
MAX_REVISITS = 8
# The correlation of two thumbnails above which they show the same view.
SAME_VIEW = 0.98


class Loop(NamedTuple):
    """Frame numbers."""

    first: int
    farthest: int
    again: int


def revisits(c2w: np.ndarray, frames_per_step: int = 1) -> list[tuple[int, int]]:
    """Pairs of frames with the same position, to half a step, and the same heading, with a trip in between.

    Of many, as on a way back, a few are picked evenly, the last among them.
    """
    strides = np.linalg.norm(np.diff(c2w[:, :3, 3], axis=0), axis=1) * frames_per_step
    moving = strides[strides > 1e-4]
    positions = c2w[:, :3, 3] / (np.median(moving) / 2 if len(moving) else np.inf)
    headings = c2w[:, :3, :3].reshape(-1, 9) / (np.sqrt(2) * np.radians(SAME_HEADING_DEG))
    places = np.hstack([positions, headings])
    norms = np.square(places).sum(axis=1)

    found, nearest = [], np.full(len(c2w), np.inf)
    for again in range(2, len(c2w)):
        # Rounded, so that the earliest of equal visits wins.
        squares = (norms[:again] + norms[again] - 2 * places[:again] @ places[again]).round(4)
        away = np.flatnonzero(squares > AWAY**2)
        if len(away) and squares[first := int(squares[: away[-1] + 1].argmin())] < 0.99:
            found.append((first, again, squares[first]))
            nearest[first] = min(nearest[first], squares[first])
    pairs = [(first, again) for first, again, square in found if square == nearest[first]]
    picked = np.linspace(len(pairs) - 1, 0, min(len(pairs), MAX_REVISITS)).round().astype(int)
    return [pairs[index] for index in picked[::-1]]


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
