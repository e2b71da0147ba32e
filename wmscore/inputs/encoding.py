"""Frames to an H.264 file."""

import io
from collections.abc import Iterable
from fractions import Fraction
from itertools import chain

import av
import numpy as np


def h264(frames: Iterable[np.ndarray], fps: float = 15, crf: int = 18, preset: str = "veryfast") -> bytes:
    """An MP4 of RGB uint8 frames. The same frames always give the same bytes."""
    frames = iter(frames)
    first = next(frames)
    height, width, _ = first.shape
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="mp4") as container:
        rate = Fraction(fps).limit_denominator(1001)
        # x264's AVX-512 rate control does not give the same result from run to run.
        options = {"crf": str(crf), "preset": preset, "x264-params": "cpu-independent=1"}
        stream = container.add_stream("libx264", rate, options)
        stream.width, stream.height, stream.thread_count = width, height, 1
        # Halving the colour planes needs even sides.
        stream.pix_fmt = "yuv444p" if width % 2 or height % 2 else "yuv420p"
        for pixels in chain([first], frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")))
        container.mux(stream.encode())
    return buffer.getvalue()
