"""Aligns each track with the patch at which it began, so that errors do not add up from frame to frame."""

import numba
import numpy as np

RADIUS = 6
SIDE = 2 * RADIUS + 1

_kernel = numba.njit(cache=True, fastmath=True, error_model="numpy")


@_kernel
def _sample(image: np.ndarray, warp: np.ndarray, radius: np.int64, out: np.ndarray) -> bool:
    """Fills `out` with the zero-mean, unit-length patch under a 2×3 warp, unless it leaves the image."""
    reach_x = radius * (abs(warp[0, 0]) + abs(warp[0, 1]))
    reach_y = radius * (abs(warp[1, 0]) + abs(warp[1, 1]))
    height, width = image.shape
    if not (
        reach_x <= warp[0, 2] < width - 1.01 - reach_x and reach_y <= warp[1, 2] < height - 1.01 - reach_y
    ):
        return False
    n, total, squares = 0, 0.0, 0.0
    for v in range(-radius, radius + 1):
        for u in range(-radius, radius + 1):
            x = warp[0, 0] * u + warp[0, 1] * v + warp[0, 2]
            y = warp[1, 0] * u + warp[1, 1] * v + warp[1, 2]
            column, row = np.uint32(x), np.uint32(y)
            right, below = column + np.uint32(1), row + np.uint32(1)
            top = image[row, column] + (x - column) * (image[row, right] - image[row, column])
            bottom = image[below, column] + (x - column) * (image[below, right] - image[below, column])
            value = top + (y - row) * (bottom - top)
            out[n] = value
            total += value
            squares += value * value
            n += 1
    mean = total / n
    gain = 1 / np.sqrt(max(squares - total * mean, 1e-3))
    for i in range(n):
        out[i] = (out[i] - mean) * gain
    return True


@_kernel
def cut_templates(image: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """Per warp, the normalised patch and its two gradients; zeros, which match nothing, at the border."""
    templates = np.zeros((len(warps), 3, SIDE * SIDE), np.float32)
    wide = SIDE + 2
    patch = np.empty(wide * wide, np.float32)
    for track in range(len(warps)):
        if not _sample(image, warps[track], np.int64(RADIUS + 1), patch):
            continue
        template = templates[track]
        total, squares = 0.0, 0.0
        for n in range(SIDE * SIDE):
            at = (n // SIDE + 1) * wide + n % SIDE + 1
            template[0, n] = patch[at]
            template[1, n] = (patch[at + 1] - patch[at - 1]) / 2
            template[2, n] = (patch[at + wide] - patch[at - wide]) / 2
            total += patch[at]
            squares += patch[at] * patch[at]
        mean = total / SIDE**2
        gain = 1 / np.sqrt(max(squares - total * mean, 1e-9))
        for n in range(SIDE * SIDE):
            template[0, n] = (template[0, n] - mean) * gain
            template[1, n] *= gain
            template[2, n] *= gain
    return templates


_V, _U = (np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1].reshape(2, -1)).astype(np.float32)
# Holds back the changes of shape that a patch cannot show, such as the scale of a plain corner.
_STIFFNESS = np.diag([0.05, 0.05, 1e-4, 0.05, 0.05, 1e-4])


def solvers(templates: np.ndarray) -> np.ndarray:
    """Per template, the (6, pixels) matrix that turns a patch's difference into a change of its warp."""
    patch, dx, dy = templates.transpose(1, 0, 2)
    slopes = np.stack([dx * _U, dx * _V, dx, dy * _U, dy * _V, dy], axis=1)
    # Brightness and contrast are normalised away, so they must not move the warp.
    slopes -= slopes.mean(axis=2, keepdims=True)
    slopes -= (slopes @ patch[:, :, None]) * patch[:, None]
    return np.linalg.inv(slopes @ slopes.swapaxes(-1, -2) + _STIFFNESS).astype(np.float32) @ slopes


def certainties(templates: np.ndarray) -> np.ndarray:
    """Per template, a 2×2 matrix that keeps an error across its edges and shrinks one along them."""
    gradients = templates[:, 1:]
    strengths, directions = np.linalg.eigh(gradients @ gradients.swapaxes(-1, -2))
    weights = np.sqrt((np.abs(strengths) + 1e-9) / (strengths[:, 1:] + 1e-9))
    return weights[:, :, None] * directions.swapaxes(-1, -2)


@_kernel
def align(
    image: np.ndarray, patches: np.ndarray, solver: np.ndarray, warps: np.ndarray, chosen: np.ndarray
) -> np.ndarray:
    """Refines the chosen affine warps in place by inverse composition, and returns their correlations."""
    correlations = np.zeros(len(chosen))
    patch = np.empty(SIDE * SIDE, np.float32)
    step = np.empty(6)
    for slot, track in enumerate(chosen):
        warp, template = warps[track], patches[track]
        for _ in range(10):
            if not _sample(image, warp, np.int64(RADIUS), patch):
                correlations[slot] = 0
                break
            correlation = np.float32(0)
            for n in range(SIDE * SIDE):
                correlation += patch[n] * template[n]
            correlations[slot] = correlation
            for k in range(6):
                total = np.float32(0)
                for n in range(SIDE * SIDE):
                    total += solver[track, k, n] * patch[n]
                step[k] = total
            a, b, c, d = 1 + step[0], step[1], step[3], 1 + step[4]
            determinant = a * d - b * c
            if determinant < 0.2:
                correlations[slot] = 0
                break
            for row in range(2):
                along_u = (warp[row, 0] * d - warp[row, 1] * c) / determinant
                along_v = (warp[row, 1] * a - warp[row, 0] * b) / determinant
                warp[row, 0], warp[row, 1] = along_u, along_v
                warp[row, 2] -= along_u * step[2] + along_v * step[5]
            if abs(step[2]) + abs(step[5]) < 0.02:
                break
    return correlations
