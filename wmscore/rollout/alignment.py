"""Lays a revisited view onto the first, so that a camera that is slightly off is not taken for a change."""

import cv2
import numpy as np

WIDTH = 320
MIN_SIDE = 32
# Shares of the width: the most that the whole view may be off, and that parallax may add in one place.
MAX_OFFSET, MAX_PARALLAX = 0.25, 0.015
ALREADY_ALIGNED_PX = 0.3
# The side of the patch in which a local change is sought, as a share of the width.
PATCH = 1 / 16


def _small(frame: np.ndarray) -> np.ndarray:
    shrink = min(WIDTH / frame.shape[1], 1)
    size = [max(round(side * shrink), 1) for side in frame.shape[1::-1]]
    return cv2.resize(frame, size, interpolation=cv2.INTER_AREA)


def _flow(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    finder.setFinestScale(0)
    return np.asarray(finder.calc(a, b, None))  # type: ignore[call-overload]


def _grid(image: np.ndarray) -> np.ndarray:
    return np.dstack([*np.indices(image.shape[:2], np.float32)[::-1]])


def _sampled(image: np.ndarray, places: np.ndarray) -> np.ndarray:
    return cv2.remap(
        image, places[..., 0], places[..., 1], cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REPLICATE
    )


def _shifts(first: np.ndarray, again: np.ndarray) -> np.ndarray | None:
    """Where each pixel of a small grey frame is in the other, or None where no one view fits the two."""
    grid, width = _grid(first), first.shape[1]
    sparse = (slice(2, None, 5),) * 2
    before, after = (each[sparse].reshape(-1, 2) for each in (grid, grid + _flow(first, again)))
    homography, inliers = cv2.findHomography(before, after, cv2.RANSAC, width / 200)
    if homography is None or inliers.mean() < 0.3:
        return None
    turned = cv2.perspectiveTransform(grid, homography)
    if not np.abs(turned - grid).max() < MAX_OFFSET * width:
        return None
    # Flow that were free to go further would bend one object into another.
    parallax = _flow(first, _sampled(again, turned))
    parallax *= np.linalg.norm(parallax, axis=2, keepdims=True) < MAX_PARALLAX * width
    return cv2.perspectiveTransform(grid + parallax, homography) - grid


def _local_errors(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    side = max(a.shape[1] // 40, 5)
    return cv2.blur(cv2.absdiff(a, b).mean(axis=2, dtype=np.float32), (side, side))


def aligned(first: np.ndarray, again: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The part of two (H,W,3) uint8 frames that both show, in the first's pixels; or both as they are."""
    greys = [cv2.cvtColor(_small(frame), cv2.COLOR_RGB2GRAY) for frame in (first, again)]
    shifts = _shifts(*greys) if min(greys[0].shape) >= MIN_SIDE else None
    if shifts is None or np.quantile(np.abs(shifts), 0.95) < ALREADY_ALIGNED_PX:
        return first, again
    height, width, _ = first.shape
    places = _grid(first) + cv2.resize(shifts, (width, height)) * np.float32(width / shifts.shape[1])
    moved = _sampled(again, places)
    # What is fixed on the screen is in place already.
    stays = _local_errors(first, again) < _local_errors(first, moved) / 2
    moved[stays] = again[stays]
    x, y = places[..., 0], places[..., 1]
    columns = np.flatnonzero(((x > -0.5) & (x < width - 0.5)).all(axis=0))
    rows = np.flatnonzero(((y > -0.5) & (y < height - 0.5)).all(axis=1))
    if min(len(rows), len(columns)) < MIN_SIDE:
        return first, again
    shared = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    return np.ascontiguousarray(first[shared]), np.ascontiguousarray(moved[shared])


def softened(frame: np.ndarray, sigma_px: float) -> np.ndarray:
    return cv2.GaussianBlur(frame, (0, 0), sigma_px) if sigma_px else frame


def local_change(a: np.ndarray, b: np.ndarray) -> float:
    """The median difference, in levels, in the patch of two frames that differs most.

    The median passes over the thin edges that parallax uncovers.
    """
    differences = cv2.absdiff(_small(a), _small(b)).max(axis=2)
    return float(cv2.medianBlur(differences, int(PATCH * differences.shape[1]) | 1).max())
