"""Scores of whole sets of clips: Fréchet and kernel distances, and effective rank."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from threading import Lock
from typing import NamedTuple

import numpy as np

from wmscore import metrics
from wmscore.declarations import FeatureSet
from wmscore.metrics import kernel
from wmscore.metrics.frechet import FrechetReference
from wmscore.results.groups import OVERALL, Group, episode_numbers, groups
from wmscore.schema import Identity

# Frames of a clip are much alike, and the kernel's cost grows with the square of their number.
KERNEL_ROWS_PER_CLIP = 8
# Other groups have too few clips.
FRECHET_LEVELS = ("overall", "embodiment", "robot")


class SetScore(NamedTuple):
    """A value or the reason for none, and the influence of each of the `n` clips, where that is known."""

    n: int
    value: float | None = None
    influence: np.ndarray | None = None
    reason: str | None = None

    @property
    def terms(self) -> np.ndarray:
        """One for each clip, with the value as their mean; see statistics.py."""
        influence = np.zeros(self.n) if self.influence is None else self.influence
        return np.nan * influence if self.value is None else self.value + self.n * influence


class SetScorer:
    """Scores any checkpoint's features against the real clips', which it prepares only once."""

    def __init__(self, features: FeatureSet, samples: Sequence[Identity], real: Sequence[np.ndarray]) -> None:
        self._features, self._real = features, real
        self._groups, self._episodes = groups(samples), episode_numbers(samples)
        self._sizes = np.array([len(rows) for rows in real])
        self._kernel_sizes = np.minimum(self._sizes, KERNEL_ROWS_PER_CLIP)
        self._kernel_clips = np.repeat(np.arange(len(real)), self._kernel_sizes)
        self._factors: dict[bytes, FrechetReference] = {}
        self._lock = Lock()

    def __call__(self, generated: Sequence[np.ndarray]) -> dict[str, dict[Group, SetScore]]:
        """From each clip's (rows, dimensions), or (seeds, rows, dimensions)."""
        seeds = np.array([len(rows) if rows.ndim == 3 else 1 for rows in generated])
        pooled = [rows.reshape(-1, rows.shape[-1]) for rows in generated]
        scores = {self._features.frechet: dict(self._frechet(pooled, seeds))}
        if self._features.kernel:
            scores[self._features.kernel] = dict(self._kernel(generated, seeds))
        if self._features.rank:
            rank = float(metrics.rankme(np.concatenate(pooled, dtype=np.float64)))
            scores[self._features.rank] = {OVERALL: SetScore(len(generated), rank)}
        return scores

    def _frechet(
        self, generated: Sequence[np.ndarray], seeds: np.ndarray
    ) -> Iterator[tuple[Group, SetScore]]:
        # One embodiment, or one robot, often has all the clips.
        done: dict[bytes, SetScore] = {}
        for group, members in self._groups.items():
            if group[0] in FRECHET_LEVELS:
                key = members.tobytes()
                if key not in done:
                    done[key] = self._frechet_of([generated[i] for i in members], members, seeds[members])
                yield group, done[key]

    def _frechet_of(
        self, generated: Sequence[np.ndarray], members: np.ndarray, seeds: np.ndarray
    ) -> SetScore:
        if len(members) < 2:
            return SetScore(len(members), reason="needs two clips or more")
        # Influences are of pairs of rows, so for them each seed is paired with its reference.
        value, influence = self._factored(members, seeds).distance_and_influence(generated)
        if seeds.max() > 1:
            value = self._factored(members, np.ones_like(seeds)).distance(generated)
        sizes = self._sizes[members] * seeds
        return SetScore(len(members), value, np.add.reduceat(influence, sizes.cumsum() - sizes))

    def _factored(self, members: np.ndarray, repeats: np.ndarray) -> FrechetReference:
        key = members.tobytes() + repeats.tobytes()
        with self._lock:
            if key not in self._factors:
                real = (self._real[i] for i in members)
                clips = [
                    rows if n == 1 else np.tile(rows, (n, 1)) for rows, n in zip(real, repeats, strict=True)
                ]
                self._factors[key] = FrechetReference(clips)
            return self._factors[key]

    @cached_property
    def _real_kernel(self) -> tuple[np.ndarray, np.ndarray]:
        rows = _evenly_spaced(self._real)
        return rows, kernel.kernel_sums(rows, rows, self._kernel_clips)

    def _discrepancies(self, generated: Sequence[np.ndarray], seeds: np.ndarray) -> np.ndarray:
        """For each pair of clips, the mean over their seeds."""
        real, real_sums = self._real_kernel
        rows = _evenly_spaced([each for clip in generated for each in (clip if clip.ndim == 3 else [clip])])
        clips, pairs = np.repeat(np.arange(len(seeds)), self._kernel_sizes * seeds), np.outer(seeds, seeds)
        if seeds.max() > 1:
            real = _evenly_spaced(
                [clip for clip, count in zip(self._real, seeds, strict=True) for _ in range(count)]
            )
        return kernel.discrepancies(rows, real, clips, real_sums * pairs) / pairs

    def _kernel(self, generated: Sequence[np.ndarray], seeds: np.ndarray) -> Iterator[tuple[Group, SetScore]]:
        discrepancy = self._discrepancies(generated, seeds)
        for group, members in self._groups.items():
            episodes = self._episodes[members]
            if len(set(episodes)) < 2:
                yield group, SetScore(len(members), reason="needs two episodes or more")
                continue
            within = discrepancy[np.ix_(members, members)]
            value, influence = kernel.distance_and_influence(within, self._kernel_sizes[members], episodes)
            yield group, SetScore(len(members), value, influence)


def _evenly_spaced(clips: Sequence[np.ndarray]) -> np.ndarray:
    """The middle row of each of a clip's equal parts."""
    chosen = []
    for rows in clips:
        parts = min(len(rows), KERNEL_ROWS_PER_CLIP)
        chosen.append(rows[(2 * np.arange(parts) + 1) * len(rows) // (2 * parts)])
    return np.concatenate(chosen, dtype=np.float64)
