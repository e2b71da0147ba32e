"""Writes frames as H.264, as a model's sampling script would."""

from collections.abc import Sequence
from pathlib import Path

import av
import numpy as np


def write_video(path: Path, frames: Sequence[np.ndarray], fps: int = 16, crf: int = 18) -> Path:
    """Frames are (H,W,3) uint8 RGB, of even height and width. The same frames give the same file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    height, width, _ = frames[0].shape
    options = {"crf": str(crf), "preset": "veryfast", "threads": "1"}
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", fps, options, width=width, height=height)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
    return path
