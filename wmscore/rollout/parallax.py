"""Whether a moving picture has depth. A zoom or a slide of a still is explained by one homography."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree

from wmscore.rollout.tracking import MIN_TRACKS, Tracks

# A span ends when its tracks have moved apart by this share of the width.
SPAN_SPREAD = 0.025
MIN_MOTION_PX = 2.0
# Parallax is what the homography leaves, at the track that a fifth exceed. A flat span has under so many
# pixels, or under this share of its tracks' spread.
FLAT_PX, FLAT_SHARE = 0.2, 0.05
MIN_ZOOM = 1.04
_NEIGHBOURS = 7


class Span(NamedTuple):
    """Two frames that share their tracks."""

    start: int
    farthest: int
    is_flat: bool
    # The growth of the picture that no turn of the camera would give.
    zoom: float


def _motion_px(shifts: np.ndarray) -> float:
    return float(np.median(np.linalg.norm(shifts, axis=1)))


def _spread_px(shifts: np.ndarray) -> float:
    return _motion_px(shifts - np.median(shifts, axis=0))


def _judged(tracks: Tracks, start: int, farthest: int) -> Span:
    before, after = tracks.matches(start, farthest)
    homography, _ = cv2.findHomography(before, after, cv2.LMEDS)
    if homography is None:
        return Span(start, farthest, False, 1.0)
    misfits = after - cv2.perspectiveTransform(before[None], homography)[0]
    # A track on an edge slides along it.
    certainty = tracks.certainty[start][tracks.shared(start, farthest)[0]]
    misfits = np.einsum("nki,nkj,nj->ni", certainty, certainty, misfits)
    # Neighbours share their parallax, but not their noise.
    shared = np.median(misfits[KDTree(before).query(before, _NEIGHBOURS)[1]], axis=1)
    parallax_px = np.quantile(np.linalg.norm(shared, axis=1), 0.8)
    # Whatever the focal length, the homography of a turn has eigenvalues of one size.
    sizes = np.abs(np.linalg.eigvals(homography))
    is_flat = parallax_px < max(FLAT_PX, FLAT_SHARE * _spread_px(after - before))
    return Span(start, farthest, bool(is_flat), float(sizes.max() / max(sizes.min(), 1e-9)))


def _spans(tracks: Tracks, distance: Callable[[int, int], float]) -> Iterator[Span]:
    """Those in which the picture moves. Each is judged where its `distance` from its start is greatest."""
    start, moved = 0, []
    for frame in range(1, len(tracks.ids)):
        before, after = tracks.matches(start, frame)
        is_over = len(before) < max(0.4 * len(tracks.ids[start]), MIN_TRACKS) or frame == len(tracks.ids) - 1
        if len(before) >= MIN_TRACKS and _motion_px(after - before) > MIN_MOTION_PX:
            moved.append(frame)
            is_over |= _spread_px(after - before) > SPAN_SPREAD * tracks.size[0]
        if is_over:
            if moved:
                yield _judged(tracks, start, max(moved, key=partial(distance, start)))
            start, moved = frame, []


def _mostly(spans: list[Span], weights: list[float], chosen: Callable[[Span], bool]) -> int | None:
    """The first new frame of the chosen spans, where those weigh more than the others."""
    counted = {span.start + 1: w for span, w in zip(spans, weights, strict=True) if chosen(span) and w > 0}
    return min(counted) if sum(counted.values()) > sum(weights) / 2 else None


def flat_travel(tracks: Tracks, commanded_centres: np.ndarray) -> int | None:
    """The frame from which the picture is flat, if it is for most of the commanded travel."""

    def travel(a: int, b: int) -> float:
        return round(float(np.linalg.norm(commanded_centres[b] - commanded_centres[a])), 9)

    spans = list(_spans(tracks, travel))
    return _mostly(spans, [travel(span.start, span.farthest) for span in spans], lambda span: span.is_flat)


def mere_zoom(tracks: Tracks) -> int | None:
    """The frame from which the picture grows or shrinks without parallax, if it mostly does."""
    spans = list(_spans(tracks, lambda a, b: _spread_px(np.subtract(*tracks.matches(a, b)))))
    lengths = [float(span.farthest - span.start) for span in spans]
    return _mostly(spans, lengths, lambda span: span.is_flat and span.zoom > MIN_ZOOM)
