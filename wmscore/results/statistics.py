"""Intervals and paired tests for means of per-sample terms, with the episode as the unit.

A row of terms has one per sample, NaN where there is none. A clip's score is its own term. For a score of
a whole set, the term is the set's value plus n times the clip's influence, so the same formulas apply.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from wmscore.metrics.rates import wilson_interval

_PAIRS_AT_ONCE = 256
# Keeps a resample that equals the data from falling short of it by rounding.
_ROUNDING = 1e-9


class Means(NamedTuple):
    """For each row of terms; NaN where too few episodes leave a figure unknown."""

    value: np.ndarray
    error: np.ndarray
    # Both (rows, episodes): how many terms an episode has, and their total distance from the row's mean.
    sizes: np.ndarray
    residuals: np.ndarray

    @property
    def n(self) -> np.ndarray:
        return self.sizes.sum(axis=1)

    @property
    def episodes(self) -> np.ndarray:
        return np.count_nonzero(self.sizes, axis=1)


class Tests(NamedTuple):
    """For each pair. Its interval reaches `below` under the difference and `above` over it."""

    means: Means
    below: np.ndarray
    above: np.ndarray
    p_value: np.ndarray
    different: np.ndarray
    too_few: np.ndarray

    def tying(self, known: np.ndarray) -> "Tests":
        """With the pairs that are `known` to be equal tied, however few their episodes."""
        known = known & (self.means.n > 0)
        below, above = np.where(known, 0, [self.below, self.above])
        p_value = np.where(known, 1, self.p_value)
        return self._replace(below=below, above=above, p_value=p_value, too_few=self.too_few & ~known)


def _ratio(top: np.ndarray, bottom: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
    out = np.full(np.broadcast_shapes(top.shape, bottom.shape), otherwise, dtype=float)
    return np.divide(top, bottom, out=out, where=bottom > 0)


def means(terms: np.ndarray, episodes: np.ndarray) -> Means:
    """Each row's mean, and its standard error from leaving out one episode at a time."""
    order = np.argsort(episodes, kind="stable")
    starts = np.unique(episodes[order], return_index=True)[1]
    terms = terms[:, order]
    present = ~np.isnan(terms)
    sizes = np.add.reduceat(present, starts, axis=1, dtype=int)
    n, count = sizes.sum(axis=1), (sizes > 0).sum(axis=1)
    value = _ratio(np.nansum(terms, axis=1), n)
    residuals = np.add.reduceat(np.where(present, terms - value[:, None], 0), starts, axis=1)
    shifts = _ratio(residuals, n[:, None] - sizes, 0)
    shifts = np.where(sizes > 0, shifts - _ratio(shifts.sum(axis=1), count)[:, None], 0)
    variance = np.square(shifts).sum(axis=1) * _ratio(count - 1, count)
    return Means(value, np.where(count > 1, np.sqrt(variance), np.nan), sizes, residuals)


def margins(estimate: Means, confidence: float) -> np.ndarray:
    """Half the width of Student's interval."""
    # Satterthwaite's count: the number of episodes, or less where a few large ones carry the variance.
    weights = np.square(estimate.sizes, dtype=float)
    effective = _ratio(np.square(weights.sum(axis=1)), np.square(weights).sum(axis=1))
    return stdtrit(np.maximum(effective - 1, 1), (1 + confidence) / 2) * estimate.error


def set_intervals(estimate: Means, confidence: float, at_least_zero: bool) -> tuple[np.ndarray, np.ndarray]:
    """Of a distance between sets. With two episodes its influences cancel, and would leave no width."""
    margin = np.where(estimate.episodes > 2, margins(estimate, confidence), np.nan)
    return np.maximum(estimate.value - margin, 0 if at_least_zero else -np.inf), estimate.value + margin


def share_intervals(estimate: Means, confidence: float) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's interval, counting episodes. Student's has no width when no clip has the event."""
    pairs = zip(estimate.value, estimate.episodes, strict=True)
    low, high = np.transpose([wilson_interval(s, n, confidence) if n else (np.nan, np.nan) for s, n in pairs])
    return low, high


def can_be_tested(episodes: np.ndarray, confidence: float) -> np.ndarray:
    """With fewer episodes, even a clean sweep of them is not rare enough."""
    return 2.0 ** (1 - episodes) <= round(1 - confidence, 12)


def paired_tests(differences: np.ndarray, episodes: np.ndarray, confidence: float, seed: int) -> Tests:
    """Tests each row of paired differences against zero, holding the error rate over all rows together.

    Under a tie, either checkpoint is as likely to win an episode, so episodes' signs are flipped at random.
    The same flips serve every row, and each row is judged against the largest statistic of any (max-T).
    """
    estimate = means(differences, episodes)
    alpha = round(1 - confidence, 12)
    testable = can_be_tested(estimate.episodes, confidence)
    totals = estimate.residuals + estimate.sizes * np.nan_to_num(estimate.value)[:, None]
    scaled = _ratio(totals, np.linalg.norm(totals, axis=1, keepdims=True), 0)
    family = scaled[testable]
    family = family[:, family.any(axis=0)]
    flips = _sign_flips(family.shape[1], round(100 / alpha), seed)
    largest = np.zeros(len(flips))
    for first in range(0, len(family), _PAIRS_AT_ONCE):
        largest = np.maximum(largest, np.abs(family[first : first + _PAIRS_AT_ONCE] @ flips.T).max(axis=0))
    largest.sort()

    as_large = len(largest) - np.searchsorted(largest, np.abs(scaled.sum(axis=1)) - _ROUNDING)
    allowed = int(alpha * len(largest) + _ROUNDING)
    below, above = _not_rejected(estimate, largest[-1 - allowed] + _ROUNDING)
    too_few = ~testable | np.isnan(above)
    below, above, p_value = np.where(too_few, np.nan, [below, above, as_large / len(largest)])
    return Tests(estimate, below, above, p_value, ~too_few & (as_large <= allowed), too_few)


def _not_rejected(estimate: Means, critical: float) -> tuple[np.ndarray, np.ndarray]:
    """How far below and above the mean a true difference could lie with the statistic under `critical`.

    The ends are the roots of a quadratic, as in Fieller's interval. They are NaN where it has no ends:
    then not even a huge difference in every clip would show.
    """
    sizes, residuals = critical * estimate.sizes, critical * estimate.residuals
    room = np.square(estimate.n) - np.square(sizes).sum(axis=1)
    lean = _ratio((sizes * residuals).sum(axis=1), room)
    reach = np.sqrt(np.square(lean) + _ratio(np.square(residuals).sum(axis=1), room))
    return reach + lean, reach - lean


def _sign_flips(episodes: int, resamples: int, seed: int) -> np.ndarray:
    """Rows of ±1, the first unflipped: every pattern (up to an overall sign) if they are few enough."""
    if 2 ** (episodes - 1) <= resamples:
        flipped = np.arange(2 ** max(episodes - 1, 0))[:, None] >> np.arange(episodes) & 1
    else:
        flipped = np.random.default_rng(seed).integers(2, size=(resamples, episodes))
        flipped[0] = 0
    return 1.0 - 2 * flipped
