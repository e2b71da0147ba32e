"""A few frames of a reference and a generation, one above the other, and where they differ."""

from collections.abc import Sequence

import cv2
import numpy as np

_TILE_WIDTH = 224
# The error, in levels of 255, at which the map is brightest. It is fixed, so that maps can be compared.
_FULL_ERROR = 96


def film_strip(reference: np.ndarray | None, generation: np.ndarray, frame_numbers: Sequence[int]) -> bytes:
    """A JPEG of (N, H, W, 3) RGB uint8 frames; without a reference, of the generation alone."""
    rows = {"generated": [frame[..., ::-1] for frame in generation]}
    if reference is not None:
        errors = (cv2.absdiff(a, b).mean(axis=2) for a, b in zip(reference, generation, strict=True))
        levels = (cv2.convertScaleAbs(error, alpha=255 / _FULL_ERROR) for error in errors)
        maps = [cv2.applyColorMap(level, cv2.COLORMAP_INFERNO) for level in levels]
        rows = {"reference": [frame[..., ::-1] for frame in reference], **rows, "error": maps}

    height, width = generation.shape[1:3]
    size = _TILE_WIDTH, max(round(_TILE_WIDTH * height / width), 1)
    lines = [
        np.hstack(
            [_tile(frame, size, f"{label} {n}") for frame, n in zip(frames, frame_numbers, strict=True)]
        )
        for label, frames in rows.items()
    ]
    return cv2.imencode(".jpg", np.vstack(lines), [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def _tile(frame: np.ndarray, size: tuple[int, int], label: str) -> np.ndarray:
    tile: np.ndarray = cv2.resize(frame, size, interpolation=cv2.INTER_AREA)
    (width, height), below = cv2.getTextSize(label, cv2.FONT_HERSHEY_SIMPLEX, 0.4, 1)
    tile[: height + below + 4, : width + 8] //= 3
    cv2.putText(tile, label, (4, height + 3), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255, 255, 255), 1, cv2.LINE_AA)
    return np.pad(tile, ((1, 1), (1, 1), (0, 0)), constant_values=255)
