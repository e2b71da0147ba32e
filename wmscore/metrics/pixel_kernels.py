"""PSNR and SSIM on stacks of frames, (N, H, W, C) with any strides. Callers validate."""

from typing import NamedTuple

import cv2
import numba
import numpy as np

PSNR_CAP_DB = 100.0


class Window(NamedTuple):
    # A tuple's length is part of its type, so Numba unrolls the filter.
    taps: tuple[np.float32, ...]
    variance_scale: float = 1.0


def gaussian_window(size: int, sigma: float) -> Window:
    return Window(tuple(cv2.getGaussianKernel(size, sigma).ravel().astype(np.float32)))


WINDOWS = {
    # Wang et al. (2004), with population moments.
    "gaussian": gaussian_window(11, 1.5),
    # scikit-image's default, with sample moments.
    "uniform": Window((np.float32(1 / 7),) * 7, 49 / 48),
}


def psnr_of_error(mean_squared_error: np.ndarray, peak: float = 255.0) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.minimum(10 * np.log10(peak**2 / mean_squared_error), PSNR_CAP_DB)


def squared_errors(x: np.ndarray, y: np.ndarray, regions: np.ndarray | None = None) -> np.ndarray:
    """Each frame's mean squared error, inside `regions` (N, H, W) of 0 and 1 if given; NaN where empty."""
    if regions is None:
        sums = [cv2.norm(a.ravel(), b.ravel(), cv2.NORM_L2SQR) for a, b in zip(x, y, strict=True)]
        return np.array(sums) / x[0].size
    sums = [cv2.norm(a, b, cv2.NORM_L2SQR, mask) for a, b, mask in zip(x, y, regions, strict=True)]
    with np.errstate(invalid="ignore"):
        return np.array(sums) / (np.count_nonzero(regions, axis=(1, 2)) * x.shape[3])


def similarities(
    x: np.ndarray,
    y: np.ndarray,
    peak: float = 255.0,
    window: Window = WINDOWS["gaussian"],
    regions: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's mean SSIM over the valid positions, and over those in `regions` (NaN where none are).

    `x` and `y` are uint8 or float32, and no smaller than the window.
    """
    taps, variance_scale = window
    count, height, width, channels = x.shape
    edge = len(taps) // 2
    valid = (
        np.zeros((0, 0, 0), np.uint8)
        if regions is None
        else regions[:, edge : height - edge, edge : width - edge]
    )
    totals = _ssim_totals(x, y, np.ascontiguousarray(valid), taps, peak, variance_scale) / channels
    inside = np.zeros(count) if regions is None else np.count_nonzero(valid, axis=(1, 2))
    with np.errstate(invalid="ignore"):
        return totals[0] / ((height - 2 * edge) * (width - 2 * edge)), totals[1] / inside


_kernel = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@_kernel
def _filter_along(row: np.ndarray, taps: tuple[np.float32, ...], out: np.ndarray) -> None:
    for column in range(len(out)):
        total = np.float32(0)
        for k in range(len(taps)):
            total += taps[k] * row[column + k]
        out[column] = total


@_kernel
def _filter_down(ring: np.ndarray, taps: np.ndarray, size: tuple[np.float32, ...], out: np.ndarray) -> None:
    for column in range(len(out)):
        total = np.float32(0)
        for k in range(len(size)):
            total += taps[k] * ring[k, column]
        out[column] = total


@_kernel
def _ssim_totals(
    x: np.ndarray,
    y: np.ndarray,
    regions: np.ndarray,
    taps: tuple[np.float32, ...],
    peak: float,
    variance_scale: float,
) -> np.ndarray:
    """Sums of the SSIM map, in one pass whose working set is a few rows.

    In terms of s = x + y and d = x − y, SSIM is (μs² − μd² + 2C₁)(σs² − σd² + 2C₂) over
    (μs² + μd² + 2C₁)(σs² + σd² + 2C₂): four filtered maps instead of five, and rounding in σs² cancels.
    """
    count, height, width, channels = x.shape
    size = len(taps)
    valid = width - size + 1
    centre, scale = np.float32(peak), np.float32(variance_scale)
    c1, c2 = np.float32(2 * (0.01 * peak) ** 2), np.float32(2 * (0.03 * peak) ** 2)
    row = np.empty((4, width), np.float32)
    ring = np.empty((size, 4 * valid), np.float32)
    ring_taps = np.empty(size, np.float32)
    moments = np.empty(4 * valid, np.float32)
    mean_s, mean_d = moments[:valid], moments[valid : 2 * valid]
    square_s, square_d = moments[2 * valid : 3 * valid], moments[3 * valid :]
    ssim = np.empty(valid, np.float32)
    totals = np.zeros((2, count))

    for frame, channel, line in np.ndindex(count, channels, height):
        for column in range(width):
            a, b = np.float32(x[frame, line, column, channel]), np.float32(y[frame, line, column, channel])
            row[0, column], row[1, column] = a + b - centre, a - b
        for column in range(width):
            row[2, column], row[3, column] = row[0, column] ** 2, row[1, column] ** 2
        for index in range(4):
            _filter_along(row[index], taps, ring[line % size, index * valid : (index + 1) * valid])
        top = line - size + 1
        if top < 0:
            continue
        for k in range(size):
            ring_taps[(top + k) % size] = taps[k]
        _filter_down(ring, ring_taps, taps, moments)
        total = np.float32(0)
        for column in range(valid):
            s, d = mean_s[column], mean_d[column]
            power_s, power_d = (s + centre) * (s + centre) + c1, d * d
            spread_s = scale * (square_s[column] - s * s) + c2
            spread_d = scale * (square_d[column] - power_d)
            value = (
                (power_s - power_d) * (spread_s - spread_d) / ((power_s + power_d) * (spread_s + spread_d))
            )
            ssim[column] = value
            total += value
        totals[0, frame] += total
        if len(regions):
            total = np.float32(0)
            for column in range(valid):
                total += ssim[column] * np.float32(regions[frame, top, column])
            totals[1, frame] += total
    return totals
