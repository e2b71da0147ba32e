"""The ways in which tools write a camera's pose, and how each becomes camera-to-world in OpenCV's axes."""

import re
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from wmscore.errors import BadInput

# The camera's right, down and forward, as the columns, in each convention's own axes.
_AXES = {"opencv": np.eye(4), "opengl": np.diag([1.0, -1, -1, 1]), "ned": np.eye(4)[:, [1, 2, 0, 3]]}
_DIRECTIONS = ("c2w", "w2c")
_SYNONYMS = {"camera.to.world": "c2w", "world.to.camera": "w2c", "blender|nerf": "opengl"}


class Convention(NamedTuple):
    direction: str = "c2w"
    axes: str = "opencv"

    def __str__(self) -> str:
        return ",".join(self)

    def but(self, text: str) -> Self:
        """With the direction, the axes or both that the text names."""
        words = convention_words(text)
        return self._replace(**{"axes" if word in _AXES else "direction": word for word in words})

    def read(self, matrices: np.ndarray) -> np.ndarray:
        return (np.linalg.inv(matrices) if self.direction == "w2c" else matrices) @ _AXES[self.axes]

    def written(self, c2w: np.ndarray) -> np.ndarray:
        matrices = c2w @ _AXES[self.axes].T
        return np.linalg.inv(matrices) if self.direction == "w2c" else matrices


C2W, W2C, OPENGL, NED = Convention(), Convention("w2c"), Convention(axes="opengl"), Convention(axes="ned")
CONVENTIONS = [Convention(direction, axes) for axes, direction in product(_AXES, _DIRECTIONS)]


def convention_words(text: str) -> list[str]:
    """A direction, axes, or the two in that order.

    >>> convention_words("Blender, world-to-camera")
    ['w2c', 'opengl']
    """
    plain = text.lower()
    for pattern, word in _SYNONYMS.items():
        plain = re.sub(pattern, word, plain)
    words = set(re.findall("[a-z0-9]+", plain))
    known = [word for kind in (_DIRECTIONS, _AXES) for word in sorted(words.intersection(kind))[:1]]
    if not words or len(known) != len(words):
        raise BadInput(
            f"expected {' or '.join(_DIRECTIONS)}, one of {', '.join(_AXES)}, or both, as in w2c,opengl; "
            f"got {text!r}"
        )
    return known
