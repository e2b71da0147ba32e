"""The levels at which samples are reported, and the episodes that make them dependent."""

from collections import defaultdict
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
    members = defaultdict(list)
    for position, sample in enumerate(samples):
        for level, name in (*((level, getattr(sample, level)) for level in LEVELS), *sample.groups):
            if name is not None:
                members[level, name].append(position)
    order = sorted(
        members, key=lambda group: (LEVELS.index(group[0]) if group[0] in LEVELS else len(LEVELS), group)
    )
    return found | {group: np.array(members[group]) for group in order}


def episode_numbers(samples: Sequence[Identity]) -> np.ndarray:
    """A number for each sample, equal for the cameras of one episode."""
    numbers: dict[tuple[str | None, str], int] = {}
    return np.array([numbers.setdefault((s.dataset, s.episode), len(numbers)) for s in samples], dtype=int)
