"""The part of each frame where the robot's arm is. The rest is mostly still, which flatters every model."""

from collections.abc import Iterator, Mapping
from itertools import repeat

import numpy as np

from wmscore import Clip, Pair, Record
from wmscore.errors import BadInput
from wmscore.inputs.sources import Source

# Above the ringing that video compression leaves around lines on black.
_BRIGHT = 48
# A skeleton is thinner than its arm: grow it by this share of the frame's height.
_REACH = 0.05


def background(skeleton: np.ndarray) -> np.ndarray:
    """255 where nothing is drawn on an RGB frame, and 0 elsewhere."""
    import cv2

    return cv2.inRange(skeleton, (0, 0, 0), (_BRIGHT, _BRIGHT, _BRIGHT))  # type: ignore[call-overload]


def _packed_regions(reference: Clip, mask: Source) -> list[np.ndarray] | str:
    """Each frame's region as bits, or why there are none."""
    import cv2

    reach = round(_REACH * reference.size[0])
    square = np.ones((2 * reach + 1, 2 * reach + 1), np.uint8)

    def region(frame: np.ndarray) -> np.ndarray:
        return np.packbits(cv2.erode(background(frame), square) == 0, axis=-1)

    try:
        return list(map(region, reference.companion(mask).frames()))
    except BadInput as error:
        return f"the arm's mask cannot be used: {error}"


def _found(pair: Pair) -> list[np.ndarray] | str:
    return pair.truth.once(_packed_regions, pair.sample.mask) if pair.sample.mask else ""


def regions(pair: Pair) -> Iterator[np.ndarray | None]:
    """(N, H, W) of 0 and 1 for each chunk of frames; None without a usable mask."""
    packed, step = _found(pair), pair.frames_per_chunk
    if isinstance(packed, str):
        return repeat(None)
    chunks = (np.stack(packed[start : start + step]) for start in range(0, len(packed), step))
    return (np.unpackbits(chunk, axis=-1, count=pair.truth.size[1]) for chunk in chunks)


def record(pair: Pair, whole: Mapping[str, np.ndarray], within: Mapping[str, np.ndarray]) -> Record:
    """Per-frame values of the whole frame, and those within the region where the sample has a mask."""
    if not pair.sample.mask:
        return pair.over_frames(whole)
    found = _found(pair)
    return pair.over_frames(
        {**whole, **within}, found if isinstance(found, str) else "the arm's mask is empty"
    )
