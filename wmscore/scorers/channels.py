"""Whether the pixel metrics compare colours, or brightness alone."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field

from wmscore import Options, Pair

NAMES = {"rgb": "RGB", "gray": "BT.601 brightness"}


class ChannelOptions(Options):
    channels: Literal["rgb", "gray"] = Field(
        "rgb", description="What PSNR and SSIM compare: the three colours, or 8-bit brightness."
    )


def _gray(frames: np.ndarray) -> np.ndarray:
    """In all three channels, whose mean is then that of one."""
    import cv2

    brightness = cv2.cvtColor(frames.reshape(-1, *frames.shape[2:]), cv2.COLOR_RGB2GRAY)
    return cv2.cvtColor(brightness, cv2.COLOR_GRAY2RGB).reshape(frames.shape)


def chunks(pair: Pair) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """As `pair.chunks`."""
    if pair.options.channels == "rgb":
        return pair.chunks()
    return ((_gray(real), _gray(generated)) for real, generated in pair.chunks())
