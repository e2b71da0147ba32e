"""One side of a distance between sets: its clips' features, and what its groups can share of the work."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from threading import Lock
from typing import Any, TypeVar

import numpy as np

from wmscore.metrics.frechet import Moments, Outline, moments, outline
from wmscore.metrics.kernel import Rows
from wmscore.results.groups import episode_numbers, groups
from wmscore.schema import Identity

T = TypeVar("T")

# Other groups have too few clips.
FRECHET_LEVELS = ("overall", "embodiment", "robot")
# Frames of a clip are much alike, and the cost of the kernel and of the influences grows with their number.
ROWS_PER_CLIP = 8
# A small set affords more of them, and its influences are exact.
_OUTLINED_ROWS = 2000


class ClipSet:
    """Threads may share it."""

    def __init__(self, samples: Sequence[Identity], features: Sequence[np.ndarray]) -> None:
        """Each sample's features are (rows, dimensions), or (seeds, rows, dimensions)."""
        self.groups, self.episodes = groups(samples), episode_numbers(samples)
        self._features = [each if each.ndim == 3 else each[None] for each in features]
        self.seeds = np.array([len(each) for each in self._features])
        self.kernel_sizes = np.minimum([each.shape[1] for each in self._features], ROWS_PER_CLIP)
        self._made: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, Lock] = {}
        # Samples that are in the same groups are one part of each.
        alike = defaultdict(list)
        for position, sample in enumerate(samples):
            alike[tuple(getattr(sample, level) for level in FRECHET_LEVELS[1:])].append(position)
        # Keeping the moments of a small part would cost more than making them again.
        self._parts = [
            part
            for part in alike.values()
            if 2 * sum(map(len, self._clips(part))) > self._features[0].shape[2]
        ]

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._locks.setdefault(key, Lock()):
            if key not in self._made:
                self._made[key] = make()
            return self._made[key]

    def _clips(self, members: Sequence[int]) -> list[np.ndarray]:
        return [seed for i in members for seed in self._features[i]]

    def _moments_of_part(self, part: list[int]) -> Moments:
        return self.once(("moments", part[0]), lambda: moments(self._clips(part)))

    def moments(self, members: np.ndarray) -> Moments:
        parts = [part for part in self._parts if part[0] in members]
        others = sorted(set(members.tolist()).difference(*parts))
        return moments(self._clips(others), list(map(self._moments_of_part, parts)))

    def outlines(self, members: np.ndarray) -> list[Outline]:
        """One for each seed of each."""
        most = max(ROWS_PER_CLIP, _OUTLINED_ROWS // len(self._features))
        every = self.once("outlines", lambda: [[outline(s, most) for s in each] for each in self._features])
        return [seed for i in members for seed in every[i]]

    def kernel_rows(self) -> Rows:
        """The middle row of each of a clip's equal parts."""
        chosen = [
            seed[(2 * np.arange(parts) + 1) * len(seed) // (2 * parts)]
            for each, parts in zip(self._features, self.kernel_sizes, strict=True)
            for seed in each
        ]
        clips = np.repeat(np.arange(len(self.seeds)), self.kernel_sizes * self.seeds)
        # Over a million products, the rounding of float32 averages out.
        least = np.float32 if len(clips) > 1000 else np.float64
        return Rows(np.concatenate(chosen, dtype=np.result_type(chosen[0], least)), clips)
