"""Telling a grid of clips from one clip of another size, and which --tiles would read it."""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING

import cv2
import numpy as np

if TYPE_CHECKING:
    from wmscore.inputs.video import Clip

_THUMBNAIL = (32, 24)
_MOST_TILES = 4
_SIDE_BY_SIDE_RATIO = 1.8
# Compression and palettes leave thumbnails of one picture closer than this many levels.
_SAME_LEVELS = 10.0


def _tiles(pixels: np.ndarray, across: int = 1, down: int = 1) -> np.ndarray:
    """Thumbnails, (down, across, height, width, 3)."""
    width, height = _THUMBNAIL
    small = cv2.resize(
        np.ascontiguousarray(pixels), (across * width, down * height), interpolation=cv2.INTER_AREA
    )
    return small.astype(np.float32).reshape(down, height, across, width, 3).swapaxes(1, 2)


def _distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(a - b).mean((-3, -2, -1)))


def look_alike(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two frames show the same picture, however each was saved."""
    return bool(_distance(_tiles(a), _tiles(b)).item() < _SAME_LEVELS)


def grid_problem(generation: Clip, reference: Clip) -> str | None:
    pixels, real = generation.first_frame(), _tiles(reference.first_frame())
    own, theirs, (height, width) = generation.header, reference.header, generation.size
    whole, contrast = _distance(_tiles(pixels), real).item(), real.std((2, 3)).mean()
    errors = {}
    if whole > _SAME_LEVELS:
        grids = product(range(1, _MOST_TILES + 1), repeat=2)
        errors = {grid: _distance(_tiles(pixels, *grid), real).min() for grid in grids}

    across, down = own.width / theirs.width, own.height / theirs.height
    ratio = own.width / own.height / (theirs.width / theirs.height)
    stretches = (ratio, pixels.shape[1] / pixels.shape[0] / (width / height))
    if errors and min(errors.values()) < 0.5 * min(whole, contrast):
        grid = min(errors, key=errors.__getitem__)
    # Twice the size both ways is as likely an enlargement, and only the pictures can tell.
    elif across.is_integer() and down.is_integer() and across != down and whole > 0.5 * contrast:
        grid = int(across), int(down)
    elif all(max(stretch, 1 / stretch) >= _SIDE_BY_SIDE_RATIO for stretch in stretches):
        grid = max(round(ratio), 1), max(round(1 / ratio), 1)
    else:
        return None
    halves = "; --crop 0.5,0,0.5,1 keeps the right half" * (grid == (2, 1))
    return (
        f"it is {own.width}×{own.height} and the reference {theirs.width}×{theirs.height}: probably "
        f"{grid[0]} × {grid[1]} tiles side by side, "
        f"which --tiles '{_likely_tiles(pixels, *grid)}' reads{halves}"
    )


def _likely_tiles(pixels: np.ndarray, across: int, down: int) -> str:
    """Truth and prediction begin alike, and cameras do not."""
    tiles = _tiles(pixels, across, down)
    by_rows = _distance(tiles[0], tiles[1]).mean() if down > 1 else np.inf
    by_columns = _distance(tiles[:, 0], tiles[:, 1]).mean() if across > 1 else np.inf
    # Where cameras look alike too, the side with two tiles is the truth's and the prediction's.
    is_open = max(by_rows, by_columns) < 3 * _SAME_LEVELS and (down == 2) != (across == 2)
    stacked = down == 2 if is_open else by_rows <= by_columns
    has_truth = (down if stacked else across) == 2 or min(by_rows, by_columns) < 3 * _SAME_LEVELS

    def label(row: int, column: int) -> str:
        if not has_truth:
            return f"gen:{row * across + column}"
        role, camera, cameras = (row, column, across) if stacked else (column, row, down)
        return "-" if role > 1 else ("real", "gen")[role] + f":{camera}" * (cameras > 1)

    return "/".join(",".join(label(row, column) for column in range(across)) for row in range(down))
