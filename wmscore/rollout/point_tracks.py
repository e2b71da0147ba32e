"""A grid of points followed through a clip by optical flow.

Lengths are in pixels of a frame shrunk to the area of 160×96. A position is a complex number, x + iy.
"""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

_AREA = 160 * 96
_SHORTEST_SIDE = 32
_GRID_STEP = 4
_BLUR = 1.5
# Every frame is brought to this deviation of grey levels, so that exposure and flicker are no motion.
_CONTRAST = 45
# Levels this near black or white are clipped.
_CLIPPED = 4
# Flow is halved where the squared gradient is this low: on a bare wall it would follow the noise.
_BARE = 5.0
# Successive frames that correlate less, once aligned by their flow, do not show the same scene.
CUT = 0.5


class Tracks(NamedTuple):
    """A row for each frame, from the one in which the points start."""

    # (frames, points): how far each point is from its start.
    shifts: np.ndarray
    # The frame's correlation with the one before, once aligned.
    continuity: np.ndarray
    # (frames, points): the grey level around each grid position.
    thumbnails: np.ndarray


def _shrunk(frame: np.ndarray) -> np.ndarray:
    scale = (_AREA / (frame.shape[0] * frame.shape[1])) ** 0.5
    size = [max(round(side * scale), _SHORTEST_SIDE) for side in frame.shape[1::-1]]
    grey = cv2.cvtColor(np.ascontiguousarray(frame), cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)


def _clipped_alike(*greys: np.ndarray) -> list[np.ndarray]:
    """Detail that one exposure has lost in black or white is taken from the other too."""
    counts = np.array([np.bincount(grey.ravel(), minlength=256).cumsum() for grey in greys])
    black, not_white = counts[:, _CLIPPED].max(), counts[:, 254 - _CLIPPED].min()
    return [
        g.clip(*np.searchsorted(c, sorted((black, not_white)))).astype(np.uint8)
        for g, c in zip(greys, counts, strict=True)
    ]


def _levelled(grey: np.ndarray) -> np.ndarray:
    grey = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), _BLUR)
    return np.clip((grey - grey.mean()) * (_CONTRAST / max(grey.std(), 1)) + 128, 0, 255).astype(np.uint8)


def correlation(a: np.ndarray, b: np.ndarray) -> float:
    """0 where either picture is blank."""
    a, b = (picture.ravel() - picture.mean(dtype=np.float32) for picture in (a, b))
    return float(a @ b / max(np.sqrt((a @ a) * (b @ b)), 1e-6))


def _sampled(picture: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Points that have left the frame take the values at its border."""
    return cv2.remap(picture, positions, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


def _evidence(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """From 0 to 1: whether there is an edge or a change for the flow to rest on."""
    across, down = (cv2.Sobel(before, cv2.CV_32F, *axis, scale=1 / 8) for axis in ((1, 0), (0, 1)))
    change = (after.astype(np.float32) - before) / 2
    energy = np.square(cv2.GaussianBlur(across**2 + down**2 + change**2, (0, 0), 3))
    return energy / (energy + _BARE**2)


def follow_points(frames: Iterable[np.ndarray]) -> Tracks:
    """Through (H,W,3) uint8 RGB frames, holding two at a time."""
    flow_finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    flow_finder.setFinestScale(1)
    flow_finder.setVariationalRefinementIterations(3)
    rows, last = [], None
    for grey in map(_shrunk, frames):
        continuity = 1.0
        if last is None:
            pixels = np.indices(grey.shape, np.float32)[::-1].transpose(1, 2, 0).copy()
            grid = pixels[_GRID_STEP // 2 :: _GRID_STEP, _GRID_STEP // 2 :: _GRID_STEP]
            shifts = np.zeros_like(grid)
        elif not np.array_equal(last, grey):
            before, after = map(_levelled, _clipped_alike(last, grey))
            flow = flow_finder.calc(before, after, None)  # type: ignore[call-overload]
            continuity = correlation(before, _sampled(after, pixels + flow))
            if continuity >= CUT:
                flow *= _evidence(before, after)[..., None]
                shifts = shifts + _sampled(flow, grid + shifts)
        # Whether a passing edge sweeps one point along is chance. Its neighbourhood is steadier.
        smooth = cv2.GaussianBlur(shifts, (0, 0), 0.8)
        thumbnail = cv2.resize(grey, grid.shape[1::-1], interpolation=cv2.INTER_AREA)
        rows.append((smooth.view(np.complex64).ravel(), continuity, thumbnail.ravel()))
        last = grey
    return Tracks(*map(np.array, zip(*rows, strict=True)))
