"""PSNR and SSIM of images, by the kernels that score a sweep."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import numba
import numpy as np

from wmscore.errors import Refused
from wmscore.metrics import pixel_kernels
from wmscore.metrics.arguments import (
    Array,
    as_array,
    check_count,
    check_finite,
    check_positive,
    check_same_shape,
    float_type,
    like,
)

# A last axis of this length, after a long one, holds channels and not columns.
COLOUR_CHANNELS = (1, 3, 4)
# A decoder's floats may stray this far outside 0 to 1. Any farther, and they are on another scale.
OVERSHOOT = 0.25
PIXELS_PER_THREAD = 1 << 18


def psnr(pred: Array, target: Array, data_range: float | None = None) -> Array:
    """The peak signal-to-noise ratio in dB of each image (..., C, H, W), at most 100.

    `data_range` is 255 for uint8 and 1 for floats, unless given. Floats far outside 0 to 1 need it given.

    >>> black = np.zeros((2, 3, 8, 8), np.uint8)
    >>> psnr(black, black + 16).round(2)
    array([24.05, 24.05], dtype=float32)
    """
    x, y, peak = _images(pred, target, data_range)
    shape = (-1, math.prod(x.shape[-3:]))
    mean_squares = pixel_kernels.squared_errors if x.dtype == np.uint8 else _mean_squares
    errors = mean_squares(x.reshape(shape), y.reshape(shape))
    check_finite(errors, pred=pred, target=target)
    return like(pred, pixel_kernels.psnr_of_error(errors, peak).astype(float_type(x)).reshape(x.shape[:-3]))


def ssim(
    pred: Array, target: Array, data_range: float | None = None, window: int = 11, sigma: float = 1.5
) -> Array:
    """The structural similarity of each image (..., C, H, W), averaged over its channels.

    The Gaussian window stays inside the image. `data_range` is as in `psnr`.
    Wang et al., "Image Quality Assessment: From Error Visibility to Structural Similarity", 2004.

    >>> black = np.zeros((3, 16, 16))
    >>> print(f"{ssim(black, black + 1):.3e}")
    9.999e-05
    """
    x, y, peak = _images(pred, target, data_range)
    check_count("window", window)
    check_positive("sigma", sigma)
    if window % 2 == 0:
        raise Refused(f"window must be odd, not {window}")
    if min(x.shape[-2:]) < window:
        raise Refused(f"window is {window}, more than the height or width of pred, (..., C, H, W) {x.shape}")
    dtype = np.uint8 if x.dtype == np.uint8 else np.float32
    planes = [np.ascontiguousarray(images, dtype).reshape(-1, *x.shape[-2:], 1) for images in (x, y)]
    gaussian = pixel_kernels.gaussian_window(window, sigma)
    of_planes = partial(pixel_kernels.similarities, peak=peak, window=gaussian)
    threads = min(cv2.getNumThreads(), x.size // PIXELS_PER_THREAD, len(planes[0]))
    if threads > 1:
        with ThreadPoolExecutor(threads) as pool:
            values = np.hstack(list(pool.map(of_planes, *(np.array_split(p, threads) for p in planes))))[0]
    else:
        values = of_planes(*planes)[0]
    check_finite(values, pred=pred, target=target)
    return like(pred, np.asarray(values.reshape(x.shape[:-2]).mean(-1), float_type(x)))


def _images(pred: Array, target: Array, data_range: float | None) -> tuple[np.ndarray, np.ndarray, float]:
    """Both in one dtype that the kernels take, and their range."""
    x, y = as_array("pred", pred, "..., C, H, W"), as_array("target", target, "..., C, H, W")
    check_same_shape(x, y)
    if x.shape[-1] in COLOUR_CHANNELS and x.shape[-3] > max(COLOUR_CHANNELS):
        raise Refused(f"pred has shape {x.shape}, with channels last; it must be (..., C, H, W)")
    both_bytes = x.dtype == y.dtype == np.uint8
    if data_range is not None:
        check_positive("data_range", data_range)
    elif both_bytes:
        data_range = 255
    elif not x.dtype.kind == y.dtype.kind == "f":
        raise Refused(
            f"pred is {x.dtype} and target is {y.dtype}; bring them to one scale and pass data_range"
        )
    else:
        _check_unit_range("pred", x)
        _check_unit_range("target", y)
        data_range = 1
    dtype = np.uint8 if both_bytes else float_type(x, y)
    return x.astype(dtype, copy=False), y.astype(dtype, copy=False), float(data_range)


def _check_unit_range(name: str, images: np.ndarray) -> None:
    if _count_outside(images.astype(float_type(images), copy=False).ravel("K")):
        low, high = images.min(), images.max()
        check_finite(low, high, **{name: images})
        raise Refused(
            f"{name} runs from {low:.4g} to {high:.4g}, but floats are taken to run from 0 to 1; "
            "bring both to that scale, or pass data_range"
        )


@numba.njit(cache=True, nogil=True)
def _count_outside(values: np.ndarray) -> int:
    count = 0
    for index in range(len(values)):
        count += not abs(values[index] - 0.5) <= 0.5 + OVERSHOOT
    return count


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _mean_squares(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Of the differences in each row of floats, summed in float64."""
    means = np.empty(len(x))
    for row in range(len(x)):
        total = 0.0
        for index in range(x.shape[1]):
            total += np.float64(x[row, index] - y[row, index]) ** 2
        means[row] = total / x.shape[1]
    return means
