"""The levels at which samples are reported, and the episodes that make them dependent."""

from collections.abc import Sequence

import numpy as np

from wmscore.schema import Identity

# A level and a name at that level.
Group = tuple[str, str]

OVERALL: Group = ("overall", "all")
LEVELS = ("embodiment", "robot", "dataset")


def groups(samples: Sequence[Identity]) -> dict[Group, np.ndarray]:
    """The positions of each group's samples. A sample without a robot, say, is in no group of that level."""
    found = {OVERALL: np.arange(len(samples))}
    for level in LEVELS:
        names = [getattr(sample, level) for sample in samples]
        for name in sorted({name for name in names if name is not None}):
            found[level, name] = np.flatnonzero([other == name for other in names])
    return found


def episode_numbers(samples: Sequence[Identity]) -> np.ndarray:
    """A number for each sample, equal for the cameras of one episode."""
    numbers: dict[tuple[str | None, str], int] = {}
    return np.array([numbers.setdefault((s.dataset, s.episode), len(numbers)) for s in samples], dtype=int)
