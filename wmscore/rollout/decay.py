"""How the picture changes along a rollout: sharpness, collapse, brightness, saturation, noise, freezing."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wmscore.errors import BadInput
from wmscore.rollout import look

MIN_FRAMES = 3
LASTING_FRAMES = 5
SUDDEN_DROP = 0.4
SLOW_DROP = 0.25
# A frame shows nothing where its cells deviate by fewer grey levels than this.
BLANK_LEVELS = 1.5
# It is noise where, in this share of its blocks, single pixels deviate by over so many levels and hold over
# this share of the deviation.
NOISY_BLOCKS, NOISE_LEVELS, NOISE_SHARE = 0.25, 15.0, 0.7
# It is unrelated to the frame before where their cells correlate less than this at any shift.
UNRELATED = 0.35
# Beyond this most of the first view has left the frame, and magnification excuses nothing more.
MAX_ZOOM = 2.0

_TRIAL_ZOOM = 1.5
# Immerkær (1996): blind to edges along the axes, and six times the noise's deviation.
_NOISE_TAPS = np.array([1, -2, 1], np.float32)


@dataclass(frozen=True)
class FrameStatistics:
    """One value per frame. Grey levels run from 0 to 255."""

    # The variance of the Laplacian.
    sharpness: np.ndarray
    # Sharpness over the variance of coarser detail: blur lowers it, and a plainer view does not.
    fineness: np.ndarray
    brightness: np.ndarray
    saturation: np.ndarray
    noise: np.ndarray
    # Whether the frame repeats the one before.
    frozen: np.ndarray
    # Magnifying the first frame by z divides its sharpness by z to this power.
    zoom_exponent: float
    # Whether it is blank, or noise, or has nothing to do with the one before.
    broken: np.ndarray
    cells: np.ndarray  # see `look.cell_statistics`


class Line(NamedTuple):
    slope: float
    # Pearson's correlation; None for a constant series.
    r: float | None


@dataclass(frozen=True)
class Decay:
    sharpness: Line
    # Per frame, of the starting sharpness; None where the clip starts blank.
    slope_percent: float | None
    unzoomed_slope_percent: float | None
    collapse_frame: int | None
    freeze_frame: int | None


def _variance(image: np.ndarray) -> float:
    return float(cv2.meanStdDev(image)[1].item() ** 2)


def _sharpness(grey: np.ndarray) -> float:
    return _variance(cv2.Laplacian(grey, cv2.CV_16S))


def _zoom_exponent(grey: np.ndarray) -> float:
    magnified = cv2.resize(grey, None, fx=_TRIAL_ZOOM, fy=_TRIAL_ZOOM, interpolation=cv2.INTER_LINEAR)
    return max(
        float(np.log((_sharpness(grey) + 1e-6) / (_sharpness(magnified) + 1e-6)) / np.log(_TRIAL_ZOOM)), 0
    )


def _block_means(image: np.ndarray, side: int) -> np.ndarray:
    return cv2.resize(image.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)


def _noise_levels(grey: np.ndarray, side: int) -> np.ndarray:
    """The noise's deviation in each of `side`×`side` blocks."""
    response = np.abs(cv2.sepFilter2D(grey, cv2.CV_16S, _NOISE_TAPS, _NOISE_TAPS))
    return _block_means(response, side) * np.sqrt(np.pi / 2) / 6


def _noise(grey: np.ndarray) -> float:
    """The noise's deviation in the plainest quarter of the frame, where texture adds least."""
    blocks = _noise_levels(grey, 16)
    return float(np.sort(blocks, axis=None)[blocks.size // 4])


def _is_noise(grey: np.ndarray) -> bool:
    variances = _block_means(np.square(grey, dtype=np.float32), 4) - _block_means(grey, 4) ** 2
    least = np.maximum(NOISE_SHARE * np.sqrt(np.abs(variances)), NOISE_LEVELS)
    return bool((_noise_levels(grey, 4) > least).mean() >= NOISY_BLOCKS)


def _is_broken(grey: np.ndarray, cells: np.ndarray, cells_before: np.ndarray) -> bool:
    if cells.std() < BLANK_LEVELS or _is_noise(grey):
        return True
    rows, columns = np.array(cells.shape) // 4
    middle = cells[rows:-rows, columns:-columns]
    return bool(
        middle.std() > BLANK_LEVELS
        and cv2.matchTemplate(cells_before, middle, cv2.TM_CCOEFF_NORMED).max() < UNRELATED
    )


def frame_statistics(frames: Iterable[np.ndarray]) -> FrameStatistics:
    """Measures (H,W,3) uint8 RGB frames, holding two at a time."""
    rows, cells, previous, zoom_exponent = [], [], None, 0.0
    for frame in frames:
        grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        levels = grey.astype(np.float32)
        coarse = _variance(cv2.GaussianBlur(levels, (7, 7), 1) - cv2.GaussianBlur(levels, (13, 13), 2))
        small = cv2.resize(frame, (160, 120), interpolation=cv2.INTER_NEAREST)
        brightness, saturation = cv2.mean(grey)[0], cv2.mean(cv2.cvtColor(small, cv2.COLOR_RGB2HSV))[1]
        if previous is None:
            frozen, zoom_exponent = False, _zoom_exponent(grey)
        else:
            # A codec stirs a still picture a little.
            frozen = bool(np.count_nonzero(cv2.absdiff(grey, previous) > 6) < 5e-4 * grey.size)
        sharpness, previous = _sharpness(grey), grey
        cells.append(look.cell_statistics(frame, grey))
        broken = _is_broken(grey, cells[-1][..., look.GREY], cells[-2:][0][..., look.GREY])
        rows.append(
            (sharpness, sharpness / (coarse + 0.05), brightness, saturation, _noise(grey), frozen, broken)
        )
    sharp, fine, bright, saturated, noise, still, dead = np.reshape(rows, (-1, 7)).T
    return FrameStatistics(
        sharp,
        fine,
        bright,
        saturated,
        noise,
        still.astype(bool),
        zoom_exponent,
        dead.astype(bool),
        np.array(cells),
    )


def line_through(series: np.ndarray) -> Line:
    """The least-squares line over frame numbers."""
    frames, centred = np.arange(len(series)) - (len(series) - 1) / 2, series - series.mean()
    if np.ptp(series) == 0:
        return Line(0.0, None)
    covariance = float(frames @ centred)
    return Line(
        covariance / float(frames @ frames),
        covariance / float(np.linalg.norm(frames) * np.linalg.norm(centred)),
    )


def _starting(series: np.ndarray) -> float:
    return float(np.median(series[: np.clip(len(series) // 4, 1, 8)]))


def _breakdown(broken: np.ndarray) -> int | None:
    """The first of broken frames that last, or that end the clip. A cut breaks only one."""
    lasting = sliding_window_view(np.r_[broken[1:], [broken[-2:].all()] * LASTING_FRAMES], LASTING_FRAMES)
    return next((int(frame) + 1 for frame in np.flatnonzero(lasting.all(axis=1))), None)


def _blurring(statistics: FrameStatistics, magnification: np.ndarray) -> int | None:
    """The first frame of a drop that is large and lasts, whether sudden or slow."""
    sharpness, fineness = statistics.sharpness, statistics.fineness * magnification
    if len(sharpness) <= LASTING_FRAMES:
        return None
    # Both are indexed from frame 1.
    best_ahead, finest_ahead = (
        sliding_window_view(s[1:], LASTING_FRAMES).max(axis=1) for s in (sharpness, fineness)
    )
    before = np.minimum(sharpness, np.r_[sharpness[0], sharpness[:-1]])[: len(best_ahead)]
    sudden, slow = best_ahead < SUDDEN_DROP * before, finest_ahead < SLOW_DROP * _starting(fineness)
    if not (sudden | slow).any():
        return None
    frame = int((sudden | slow).argmax()) + 1
    if not sudden[frame - 1]:
        # A slow drop is certain only late, so walk back up its slope.
        while frame > 3 and fineness[frame - 1] < 0.9 * fineness[frame - 4 : frame - 1].max():
            frame -= 1
    return frame


def quality_decay(statistics: FrameStatistics, zoom: np.ndarray) -> Decay:
    """`zoom` is the logarithm of the picture's growth from each frame to the next, as in `Flow.zoom`."""
    sharpness = statistics.sharpness
    if len(sharpness) < MIN_FRAMES:
        raise BadInput(f"a trend needs {MIN_FRAMES} frames, and there are {len(sharpness)}")
    magnification = np.exp(np.clip(np.r_[0, np.cumsum(zoom)], 0, np.log(MAX_ZOOM)))
    start, line = _starting(sharpness), line_through(sharpness)
    # Magnification may excuse a loss, but never counts as a gain.
    unzoomed = np.maximum(sharpness, np.minimum(sharpness * magnification**statistics.zoom_exponent, start))
    last_change = int(np.flatnonzero(~statistics.frozen)[-1])
    failures = (_breakdown(statistics.broken), _blurring(statistics, magnification))
    return Decay(
        sharpness=line,
        slope_percent=100 * line.slope / start if start > 0 else None,
        unzoomed_slope_percent=100 * line_through(unzoomed).slope / start if start > 0 else None,
        collapse_frame=min(filter(None, failures), default=None),
        freeze_frame=last_change + 1 if len(sharpness) - last_change > LASTING_FRAMES else None,
    )
