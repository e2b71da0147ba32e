"""A camera's intrinsics, from a manifest, a flag or a pose file."""

import re
from typing import NamedTuple, Self

import numpy as np

from wmscore.errors import BadInput


class Intrinsics(NamedTuple):
    """A pinhole camera in fractions of the frame's width and height, so that it survives resizing."""

    fx: float
    fy: float
    cx: float
    cy: float

    @classmethod
    def checked(cls, fx: float, fy: float, cx: float, cy: float) -> Self:
        if not (0.05 < fx < 20 and 0.05 < fy < 20 and 0 <= cx <= 1 and 0 <= cy <= 1):
            raise BadInput(
                "intrinsics must be fractions of the frame's width and height, such as 0.505,0.898,0.5,0.5; "
                f"got {fx:g},{fy:g},{cx:g},{cy:g}"
            )
        return cls(float(fx), float(fy), float(cx), float(cy))

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            fx, fy, cx, cy = map(float, re.split(r"[,;\s]+", text.strip("[]() \t\r\n")))
        except ValueError:
            raise BadInput(f"intrinsics must be four numbers, FX,FY,CX,CY; got {text!r}") from None
        return cls.checked(fx, fy, cx, cy)

    @classmethod
    def from_matrix(cls, matrix: np.ndarray, width: float, height: float) -> Self:
        if matrix.shape != (3, 3):
            raise BadInput(f"expected a 3×3 matrix of intrinsics; got the shape {matrix.shape}")
        (fx, _, cx), (_, fy, cy), _ = matrix
        return cls.checked(fx / width, fy / height, cx / width, cy / height)

    @classmethod
    def of_unknown_frame(cls, fx: float, fy: float, cx: float, cy: float) -> Self:
        """From fractions, or from pixels of a frame whose centre is the principal point."""
        if min(cx, cy) <= 1:
            return cls.checked(fx, fy, cx, cy)
        return cls.checked(fx / (2 * cx), fy / (2 * cy), 0.5, 0.5)

    def cropped(self, left: float, top: float, width: float, height: float) -> Self:
        """Of a box within the frame, in shares of it. The principal point may lie outside."""
        return type(self)(
            self.fx / width, self.fy / height, (self.cx - left) / width, (self.cy - top) / height
        )

    def __str__(self) -> str:
        return ",".join(f"{value:.4g}" for value in self)
