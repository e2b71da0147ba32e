"""Jitter, shake and seams, from Farneback's optical flow. Pixels are those of a frame 256 wide."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from wmscore.errors import BadInput

FLOW_WIDTH = 256
MIN_FRAMES = 9
MIN_SEAM_REPEATS = 4
MAX_SEAM_PERIOD = 32
# The flow is kept as the means of this many columns and rows of cells.
_CELLS = (8, 4)


@dataclass(frozen=True)
class Flow:
    """One row for each pair of successive frames."""

    length_px: np.ndarray
    cells_px: np.ndarray  # (pairs, rows, columns, 2), signed
    # The logarithm of the factor by which the picture grew.
    zoom: np.ndarray


class Seam(NamedTuple):
    strength_px: float
    # In frames; None where chance explains the flow as well.
    period: int | None


@dataclass(frozen=True)
class Jitter:
    # None where the flow's length never varies.
    high_share: float | None
    high_rms_px: float
    motion_px: float
    seam: Seam
    # The spectrum of the flow's length, over cycles per frame.
    frequencies: np.ndarray
    amplitude_px: np.ndarray


def _shrunk(frame: np.ndarray) -> np.ndarray:
    height = max(round(frame.shape[0] * FLOW_WIDTH / frame.shape[1]), _CELLS[1])
    return cv2.resize(
        cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), (FLOW_WIDTH, height), interpolation=cv2.INTER_AREA
    )


def follow_flow(frames: Iterable[np.ndarray]) -> Flow:
    """The flow through (H,W,3) uint8 RGB frames, holding two at a time."""
    lengths, cells, zooms = [], [], []
    for before, after in pairwise(map(_shrunk, frames)):
        flow = np.zeros((*before.shape, 2), np.float32)
        # Between equal frames Farneback's method still reports some flow at the borders.
        if not np.array_equal(before, after):
            flow = np.asarray(cv2.calcOpticalFlowFarneback(before, after, flow, 0.5, 3, 15, 3, 5, 1.2, 0))
        lengths.append(np.abs(flow.view(np.complex64)).mean(dtype=np.float64))
        coarse = cv2.resize(flow, _CELLS, interpolation=cv2.INTER_AREA).astype(np.float64)
        cells.append(coarse)
        wider = np.median(np.diff(coarse[..., 0], axis=1)) * _CELLS[0] / before.shape[1]
        taller = np.median(np.diff(coarse[..., 1], axis=0)) * _CELLS[1] / before.shape[0]
        zooms.append((wider + taller) / 2)
    return Flow(np.array(lengths), np.reshape(cells, (-1, *_CELLS[::-1], 2)), np.array(zooms))


def flow_of_turns(rotations: np.ndarray, intrinsics: Sequence[float], aspect: float) -> np.ndarray:
    """`Flow.cells_px` of a camera that only turns, through (T,3,3) camera-to-world rotations.

    `intrinsics` are fx, fy, cx, cy as fractions, and `aspect` is the frames' width over their height.
    """
    focal, centre = np.reshape(intrinsics, (2, 2))
    places = np.stack(np.meshgrid(*((np.arange(n) + 0.5) / n for n in _CELLS)), axis=-1)
    rays = np.dstack([(places - centre) / focal, np.ones(_CELLS[::-1])])
    turned = rays @ (rotations[:-1].swapaxes(-1, -2) @ rotations[1:])[:, None]
    shifts = turned[..., :2] / np.maximum(turned[..., 2:], 1e-3) - rays[..., :2]
    return shifts * focal * (FLOW_WIDTH, FLOW_WIDTH / aspect)


def shakes_px(flow: Flow, commanded_px: np.ndarray | float = 0.0) -> np.ndarray:
    """For each frame but the first and last, how far the signed flow after it is from that before it.

    A commanded flow excuses the changes that it explains, and is not held against a video that ignores it.
    The median over the cells passes over an arm or a passer-by.
    """
    changes = np.diff([flow.cells_px, flow.cells_px - commanded_px], axis=1)
    return np.median(np.linalg.norm(changes, axis=-1), axis=(2, 3)).min(axis=0)


def _strongest_seam(lengths: np.ndarray) -> Seam:
    """The period that explains the flow's length best, by an information criterion.

    It is fitted to differences and with medians, so that trends and single jumps do not hide a seam.
    """
    changes = np.diff(lengths)
    n = len(changes)
    costs, strengths = {}, {}
    for period in range(1, min(max(n // MIN_SEAM_REPEATS, 2), MAX_SEAM_PERIOD) + 1):
        profile = np.array([np.median(changes[phase::period]) for phase in range(period)])
        misfit = np.abs(changes - np.resize(profile, n)).mean()
        costs[period] = n * np.log(misfit + 1e-6) + period * np.log(n)
        strengths[period] = float(np.ptp(np.cumsum(profile - profile.mean())))
    aperiodic = costs.pop(1)
    best = min(costs, key=costs.__getitem__)
    return Seam(strengths[best], best if costs[best] < aperiodic else None)


def jitter(flow: Flow) -> Jitter:
    """What the flow's length shows. It is blind to direction, which `shakes_px` sees."""
    n_pairs = len(flow.length_px)
    if n_pairs + 1 < MIN_FRAMES:
        raise BadInput(f"jitter needs {MIN_FRAMES} frames, and there are {n_pairs + 1}")
    pairs = np.arange(n_pairs)
    residual = flow.length_px - np.polyval(np.polyfit(pairs, flow.length_px, 1), pairs)
    frequencies, spectrum = np.fft.rfftfreq(n_pairs), np.fft.rfft(residual)
    power, is_high = np.abs(spectrum) ** 2, 4 * np.arange(len(spectrum)) > n_pairs
    return Jitter(
        high_share=float(power[is_high].sum() / power.sum()) if residual.std() > 1e-9 else None,
        high_rms_px=float(np.fft.irfft(spectrum * is_high, n_pairs).std()),
        motion_px=float(flow.length_px.mean()),
        seam=_strongest_seam(flow.length_px),
        frequencies=frequencies,
        amplitude_px=2 * np.abs(spectrum) / n_pairs,
    )
