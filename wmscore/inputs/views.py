"""The part of a file that is a clip."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from wmscore.errors import BadInput

# Left, top, width and height: as shares of the frame, or in pixels where any is above 1.
Box = tuple[float, float, float, float]


@dataclass(frozen=True, slots=True)
class View:
    """By default, all of it."""

    # Where one file holds many clips by time: from, and up to. `start` counts from there.
    seconds: tuple[float, float | None] | None = None
    start: int = 0
    # How many frames it has, after the stride.
    frames: int | None = None
    # False where the file may end before that many.
    exact: bool = True
    stride: int = 1
    box: Box | None = None
    # Of a file with several arrays.
    array: str | None = None
    # False where the file's frame rate means nothing.
    timed: bool = True

    def definition(self) -> dict[str, Any]:
        """For records' keys. It is empty for a whole file, whose keys never held a view."""
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) != f.default}

    @property
    def is_excerpt(self) -> bool:
        return bool(self.seconds or self.start or self.frames)

    def span(self, name: str, fps: float | None) -> range:
        """The numbers of its frames in a file with that steady rate."""
        if self.seconds and not fps:
            raise BadInput(
                f"{name} has no frame rate, so give its part as start and frames, and not as times"
            )
        return self.span_by(lambda seconds: round(seconds * (fps or 0)))

    def span_by(self, number_at: Callable[[float], int]) -> range:
        first, last = self.seconds or (0, None)
        start = self.start + (number_at(first) if first else 0)
        return range(start, sys.maxsize if last is None else number_at(last), self.stride)[: self.frames]

    def window(self, start: int = 0, frames: int | None = None, stride: int = 1) -> Self:
        """Its own frames from `start` on: that many, or as many as it has left."""
        left = None if self.frames is None else max(-((start - self.frames) // stride), 0)
        count = min((n for n in (frames, left) if n is not None), default=None)
        return replace(
            self,
            start=self.start + start * self.stride,
            stride=self.stride * stride,
            frames=count,
            exact=self.exact if left is not None or count is None else False,
        )


def cropped(pixels: np.ndarray, box: Box | None) -> np.ndarray:
    if box is None:
        return pixels
    rows, columns, _ = pixels.shape
    if max(box) > 1:
        x, y, width, height = map(round, box)
        if x + width > columns or y + height > rows:
            raise BadInput(f"the box {x},{y},{width},{height} reaches outside its frames of {columns}×{rows}")
    else:
        x, y = min(round(box[0] * columns), columns - 1), min(round(box[1] * rows), rows - 1)
        width, height = max(round(box[2] * columns), 1), max(round(box[3] * rows), 1)
    return pixels[y : y + height, x : x + width]
