"""Scores of whole sets of clips: Fréchet and kernel distances, and effective rank."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from wmscore import metrics
from wmscore.declarations import FeatureSet
from wmscore.metrics.frechet import FrechetReference
from wmscore.metrics.kernel import kernel_sums, mean_across, mean_apart
from wmscore.results.clip_sets import FRECHET_LEVELS, ClipSet
from wmscore.results.groups import OVERALL, Group
from wmscore.schema import Identity

__all__ = ["FRECHET_LEVELS", "SetScore", "SetScorer"]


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
    """Scores any checkpoint's features against the real clips', which it prepares only once.

    The real clips are the samples' own references, or else those of the `real_set`.
    """

    def __init__(
        self,
        features: FeatureSet,
        samples: Sequence[Identity],
        real: Sequence[np.ndarray],
        real_set: Sequence[Identity] | None = None,
    ) -> None:
        self._features, self._samples = features, samples
        self._real, self._paired = ClipSet(real_set or samples, real), real_set is None

    def __call__(self, generated: Sequence[np.ndarray], threads: int = 1) -> dict[str, dict[Group, SetScore]]:
        """From each clip's (rows, dimensions), or (seeds, rows, dimensions)."""
        features, own = self._features, ClipSet(self._samples, generated)
        levelled = [group for group in own.groups if group[0] in FRECHET_LEVELS and features.frechet]
        # The whole set comes after its parts, whose moments it adds up.
        order = sorted(levelled, key=lambda g: (len(own.groups[g]) == len(generated), -len(own.groups[g])))
        with ThreadPoolExecutor(threads) as pool:
            frechet = {self._sides(own, group): group for group in order}
            futures = {sides: pool.submit(self._frechet, own, group) for sides, group in frechet.items()}
            kernel = pool.submit(lambda: dict(self._kernel(own))) if features.kernel else None
        scores = {}
        if features.frechet:
            scores[features.frechet] = {
                group: futures[self._sides(own, group)].result() for group in levelled
            }
        if features.kernel and kernel:
            scores[features.kernel] = kernel.result()
        if features.rank:
            rows = np.concatenate([each.reshape(-1, each.shape[-1]) for each in generated], dtype=np.float64)
            scores[features.rank] = {OVERALL: SetScore(len(generated), float(metrics.rankme(rows)))}
        return scores

    def _members(self, own: ClipSet, group: Group) -> tuple[np.ndarray, np.ndarray]:
        return own.groups[group], self._real.groups.get(group, np.arange(0))

    def _sides(self, own: ClipSet, group: Group) -> tuple[bytes, ...]:
        """Equal for groups with the same clips: one embodiment, or one robot, often has them all."""
        return tuple(members.tobytes() for members in self._members(own, group))

    def _lack_of_real_clips(self, group: Group, members: np.ndarray) -> str | None:
        """One episode tells nothing of how much another real set would differ."""
        if self._paired or len(set(self._real.episodes[members])) > 1:
            return None
        return (
            f"needs two episodes or more {'' if group == OVERALL else f'of its {group[0]} '}in the real set"
        )

    def _frechet(self, own: ClipSet, group: Group) -> SetScore:
        (members, theirs), real = self._members(own, group), self._real
        if (
            reason := "needs two clips or more"
            if len(members) < 2
            else self._lack_of_real_clips(group, theirs)
        ):
            return SetScore(len(members), reason=reason)
        reference = real.once(
            theirs.tobytes(),
            lambda: FrechetReference(real.moments(theirs), real.outlines(theirs), self._features.ddof),
        )
        value, of_seeds, of_real = reference.distance_and_influences(
            own.moments(members), own.outlines(members)
        )
        seeds = own.seeds[members]
        influence = np.add.reduceat(of_seeds, seeds.cumsum() - seeds)
        if not self._paired:
            of_real = _dealt(of_real, real.episodes[theirs], own.episodes[members])
        return SetScore(len(members), value, influence + of_real)

    def _kernel(self, own: ClipSet) -> Iterator[tuple[Group, SetScore]]:
        real, polynomial = self._real, self._features.polynomial
        rows, real_rows = own.kernel_rows(), real.once("rows", real.kernel_rows)
        # For each pair of clips, the mean over their seeds.
        among = kernel_sums(rows, rows, polynomial) / np.outer(own.seeds, own.seeds)
        across = kernel_sums(rows, real_rows, polynomial) / own.seeds[:, None]
        among_real = real.once("sums", lambda: kernel_sums(real_rows, real_rows, polynomial))
        if self._paired:
            among += among_real - across - across.T
        for group in own.groups:
            members, theirs = self._members(own, group)
            sizes, episodes = own.kernel_sizes[members], own.episodes[members]
            lack = "needs two episodes or more" if len(set(episodes)) < 2 else None
            if reason := lack or self._lack_of_real_clips(group, theirs):
                yield group, SetScore(len(members), reason=reason)
                continue
            value, influence = mean_apart(among[np.ix_(members, members)], sizes, episodes)
            if not self._paired:
                real_sizes, real_episodes = real.kernel_sizes[theirs], real.episodes[theirs]
                of_real, on_real = mean_apart(among_real[np.ix_(theirs, theirs)], real_sizes, real_episodes)
                mixed, by_own, by_real = mean_across(across[np.ix_(members, theirs)], sizes, real_sizes)
                value += of_real - 2 * mixed
                influence += _dealt(on_real - 2 * by_real, real_episodes, episodes) - 2 * by_own
            yield group, SetScore(len(members), value, influence)


def _dealt(influence: np.ndarray, real_episodes: np.ndarray, episodes: np.ndarray) -> np.ndarray:
    """A real set's influences as the generated clips': its episodes are dealt to theirs in turn.

    The two sets are independent, so the sums are too, and their variance is that of both sets. Every
    checkpoint is dealt the same episodes, so in a comparison they cancel as far as they act alike.
    """
    totals = np.bincount(np.unique(real_episodes, return_inverse=True)[1], influence)
    firsts = np.unique(episodes, return_index=True)[1]
    if len(totals) < len(firsts):
        # The tests count the generated episodes. Fewer real ones estimate their variance less surely.
        totals = totals * _allowance(len(totals)) / _allowance(len(firsts))
    return np.bincount(firsts[np.arange(len(totals)) % len(firsts)], totals, len(episodes))


def _allowance(episodes: int) -> float:
    """Student's 95% margin, in roots of the sum of squared influences."""
    return float(stdtrit(episodes - 1, 0.975) * np.sqrt(episodes / (episodes - 1)))
