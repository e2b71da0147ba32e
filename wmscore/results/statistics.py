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
    n: np.ndarray
    episodes: np.ndarray
    error: np.ndarray
    # The jackknife's pseudo-values, (rows, episodes): as if independent and of equal weight. 0 where absent.
    pseudo: np.ndarray


class Tests(NamedTuple):
    """For each pair. The margin is half the width of a simultaneous interval around the difference."""

    means: Means
    margin: np.ndarray
    p_value: np.ndarray
    different: np.ndarray
    too_few: np.ndarray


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
    deviations = (count[:, None] - 1) * _ratio(residuals, n[:, None] - sizes, 0)
    deviations = np.where(sizes > 0, deviations - _ratio(deviations.sum(axis=1), count)[:, None], 0)
    error = np.sqrt(_ratio(np.square(deviations).sum(axis=1), count * (count - 1)))
    return Means(value, n, count, error, np.where(sizes > 0, value[:, None] + deviations, 0))


def margins(estimate: Means, confidence: float) -> np.ndarray:
    """Half the width of Student's interval."""
    return stdtrit(np.maximum(estimate.episodes - 1, 1), (1 + confidence) / 2) * estimate.error


def share_intervals(estimate: Means, confidence: float) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's interval, counting episodes. Student's has no width when no clip has the event."""
    pairs = zip(estimate.value, estimate.episodes, strict=True)
    low, high = np.transpose([wilson_interval(s, n, confidence) if n else (np.nan, np.nan) for s, n in pairs])
    return low, high


def paired_tests(differences: np.ndarray, episodes: np.ndarray, confidence: float, seed: int) -> Tests:
    """Tests each row of paired differences against zero, holding the error rate over all rows together.

    Under a tie, either checkpoint is as likely to win an episode, so episodes' signs are flipped at random.
    The same flips serve every row, and each row is judged against the largest statistic of any (max-T).
    """
    estimate = means(differences, episodes)
    alpha = round(1 - confidence, 12)
    # Below this many episodes even a clean sweep is not rare enough.
    testable = 2.0 ** (1 - estimate.episodes) <= alpha
    scaled = _ratio(estimate.pseudo, np.linalg.norm(estimate.pseudo, axis=1, keepdims=True), 0)
    family = scaled[testable]
    family = family[:, family.any(axis=0)]
    flips = _sign_flips(family.shape[1], round(100 / alpha), seed)
    largest = np.zeros(len(flips))
    for first in range(0, len(family), _PAIRS_AT_ONCE):
        largest = np.maximum(largest, np.abs(family[first : first + _PAIRS_AT_ONCE] @ flips.T).max(axis=0))
    largest.sort()

    as_large = len(largest) - np.searchsorted(largest, np.abs(scaled.sum(axis=1)) - _ROUNDING)
    allowed = int(alpha * len(largest) + _ROUNDING)
    critical = largest[-1 - allowed]
    # The statistic is at most the root of the number of episodes; this turns it into Student's t.
    room = estimate.episodes - (critical + _ROUNDING) ** 2
    too_few = ~testable | (room <= 0)
    margin = critical * np.sqrt(_ratio(estimate.episodes - 1.0, room).clip(0)) * estimate.error
    return Tests(
        estimate,
        margin=np.where(too_few, np.nan, margin),
        p_value=np.where(too_few, np.nan, as_large / len(largest)),
        different=~too_few & (as_large <= allowed),
        too_few=too_few,
    )


def _sign_flips(episodes: int, resamples: int, seed: int) -> np.ndarray:
    """Rows of ±1, the first unflipped: every pattern (up to an overall sign) if they are few enough."""
    if 2 ** (episodes - 1) <= resamples:
        flipped = np.arange(2 ** max(episodes - 1, 0))[:, None] >> np.arange(episodes) & 1
    else:
        flipped = np.random.default_rng(seed).integers(2, size=(resamples, episodes))
        flipped[0] = 0
    return 1.0 - 2 * flipped
