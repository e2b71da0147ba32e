"""Winograd's minimal filtering (Lavin and Gray, 2016) for float32 convolutions of stride 1 on a CPU.

Direct convolution already runs at the processor's peak, so the way to go faster is to multiply less. Tiles
of the input and the filters move to a domain where convolving is an elementwise product: a 4×4 output tile
of a 3×3 filter then costs 36 multiplications instead of 144. Results differ by about 1e-5 of their scale.
"""

from typing import NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor, nn

from wmscore.networks.cpu.onednn import Convolution
from wmscore.networks.layers import Sizes

# Outputs per tile for each filter length. Longer tiles would save more, and lose too many digits.
_OUTPUTS_PER_TILE = {1: 1, 3: 4, 5: 4, 7: 3}
# Heights and widths of the filters for which it is both faster and accurate.
FILTER_SIZES = ((3, 3), (5, 5), (1, 3), (3, 1), (1, 7), (7, 1))
# With fewer channels, moving tiles in and out costs more than the method saves.
_MIN_CHANNELS = 24

_POINTS = (0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5, -0.25)
# Enough rows for an efficient matrix product, and few enough to stay in the cache.
_TILES_PER_PRODUCT = 128


class _Transforms(NamedTuple):
    inputs: np.ndarray
    filters: np.ndarray
    outputs: np.ndarray


def _transforms(taps: int) -> _Transforms:
    """Toom–Cook: evaluate polynomials at a few points and at infinity, multiply, and interpolate."""
    outputs = _OUTPUTS_PER_TILE[taps]
    span = outputs + taps - 1

    def evaluation(degree: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS[: span - 1], degree, increasing=True), np.eye(degree)[-1]])

    interpolation = np.linalg.inv(evaluation(span)).T
    # Scaled to end in 1, the rows hold short binary fractions, which float32 keeps exactly.
    scale = interpolation[:, -2:-1].copy() if span > 1 else np.ones((1, 1))
    scale[-1] = 1
    inputs = np.ascontiguousarray((interpolation / scale).round(9), np.float32)
    return _Transforms(
        inputs, evaluation(taps) * scale, np.ascontiguousarray(evaluation(outputs).T, np.float32)
    )


def suits(weight: Tensor, stride: Sizes) -> bool:
    wide = min(weight.shape[:2]) >= _MIN_CHANNELS
    return wide and weight.shape[-2:] in FILTER_SIZES and max(stride) == 1 and weight.dtype == torch.float32


class Winograd(nn.Module):
    """Convolves by tiles over space, and directly over time. Images go through as the frames of one clip."""

    def __init__(self, weight: Tensor, bias: Tensor, padding: Sizes, relu: bool) -> None:
        super().__init__()
        weight = (weight if weight.ndim == 5 else weight[:, :, None]).contiguous()
        self._kernel, self._padding = weight.shape[2:], (0, *padding)[-3:]
        self._down, self._across = (_transforms(taps) for taps in self._kernel[1:])
        down, across = (torch.from_numpy(t.filters) for t in (self._down, self._across))
        filters = torch.einsum("ih,jw,kcthw->ijkct", down, across, weight.double()).float().flatten(0, 2)
        self._span = len(down) * len(across)
        # Each place in a tile is a group of channels. Frames run down this convolution, and tiles across.
        self._multiply = Convolution(filters[..., None], None, (1, 1), (0, 0), False, groups=self._span)
        self._bias = bias.numpy()
        self._floor = np.float32(0 if relu else np.finfo(np.float32).min)

    def forward(self, x: Tensor) -> Tensor:
        padding, down, across = self._padding, self._down, self._across
        clips = x.movedim(1, -1).contiguous()
        clips = clips if x.ndim == 5 else clips[None]
        size = (np.array(clips.shape[1:4]) + 2 * np.array(padding) - self._kernel + 1).tolist()
        out = torch.empty(len(clips), *size, len(self._bias))
        corners = np.mgrid[: size[1] : len(down.outputs), : size[2] : len(across.outputs)].reshape(2, -1).T
        blocks = min(len(corners), -(-len(corners) * size[0] // _TILES_PER_PRODUCT))
        for clip, target in zip(clips.numpy(), out.numpy(), strict=True):
            for block in np.array_split(np.ascontiguousarray(corners), blocks):
                tiles = torch.empty(1, len(clip) + 2 * padding[0], len(block), self._span * x.shape[1])
                _gather(clip, block, padding, down.inputs, across.inputs, tiles.numpy())
                products = self._multiply(tiles.movedim(-1, 1)).movedim(1, -1).contiguous().numpy()
                _scatter(products, block, down.outputs, across.outputs, self._bias, self._floor, target)
        return (out if x.ndim == 5 else out[0]).movedim(-1, 1)


_kernel = numba.njit(cache=True, nogil=True, fastmath={"contract", "nnan", "nsz"}, error_model="numpy")
# Unsigned indices cannot count from the end, which lets the channel loops use vector instructions.
_index = np.uint64


@numba.njit(inline="always")
def _add(target: np.ndarray, to: int, weight: float, source: np.ndarray, start: int, count: int) -> None:
    if weight != 0:
        for offset in range(_index(count)):
            target[_index(to) + offset] += weight * source[_index(start) + offset]


@_kernel
def _gather(
    x: np.ndarray,
    corners: np.ndarray,
    padding: Sizes,
    down: np.ndarray,
    across: np.ndarray,
    tiles: np.ndarray,
) -> None:
    frames, height, width, channels = x.shape
    pixels, flat, rows = x.ravel(), tiles.ravel(), tiles.shape[1] * len(corners)
    line = np.empty(len(across) * channels, np.float32)
    for row in range(rows):
        frame, tile = row // len(corners) - padding[0], row % len(corners)
        top, left = corners[tile, 0] - padding[1], corners[tile, 1] - padding[2]
        first, last = max(left, 0), min(left + len(across), width)
        margin, inside = (first - left) * channels, (last - first) * channels
        for i in range(len(down)):
            line[:] = 0
            if 0 <= frame < frames:
                for y in range(max(top, 0), min(top + len(down), height)):
                    start = ((frame * height + y) * width + first) * channels
                    _add(line, margin, down[i, y - top], pixels, start, inside)
            for j in range(len(across)):
                to = ((row * len(down) + i) * len(across) + j) * channels
                for channel in range(_index(channels)):
                    flat[_index(to) + channel] = 0
                for k in range(len(across)):
                    _add(flat, to, across[j, k], line, k * channels, channels)


@_kernel
def _scatter(
    products: np.ndarray,
    corners: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    bias: np.ndarray,
    floor: np.float32,
    out: np.ndarray,
) -> None:
    _, height, width, channels = out.shape
    pixels, flat, rows = out.ravel(), products.ravel(), len(out) * len(corners)
    line_length = len(across) * channels
    lines, line = np.empty(down.shape[1] * line_length, np.float32), np.empty(line_length, np.float32)
    biases = np.empty(line_length, np.float32)
    for offset in range(line_length):
        biases[offset] = bias[offset % channels]
    for row in range(rows):
        frame, tile = row // len(corners), row % len(corners)
        top, left = corners[tile, 0], corners[tile, 1]
        lines[:] = 0
        for i in range(down.shape[1]):
            for k in range(across.shape[1]):
                start = ((row * down.shape[1] + i) * across.shape[1] + k) * channels
                for j in range(len(across)):
                    _add(lines, i * line_length + j * channels, across[j, k], flat, start, channels)
        for y in range(top, min(top + len(down), height)):
            line[:] = 0
            for i in range(down.shape[1]):
                _add(line, 0, down[y - top, i], lines, i * line_length, line_length)
            to = _index(((frame * height + y) * width + left) * channels)
            for column in range(_index(min(len(across), width - left) * channels)):
                pixels[to + column] = max(line[column] + biases[column], floor)
