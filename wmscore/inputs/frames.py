"""A decoded frame, and what its file says about it."""

from typing import NamedTuple

import numpy as np

from wmscore.errors import BadInput
from wmscore.inputs.codecs import LOSSLESS

MAX_PIXELS = 4096 * 4096


class Frame(NamedTuple):
    pixels: np.ndarray
    fps: float | None = None
    # What the header claims. Good enough to refuse a huge file, and for nothing else.
    claimed_length: int = 0
    codec: str = LOSSLESS
    # A pixel's width over its height.
    pixel_aspect: float = 1.0
    # See codecs.colours_of.
    colours: str | None = None


def check_size(name: str, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise BadInput(f"{name} has frames of {width}×{height}; the limit is 4096×4096 pixels")
