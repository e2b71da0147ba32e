"""The kernel distance of KID and KVD: the squared maximum mean discrepancy under k(x, y) = (x·y / D + 1)³.

Generated rows are paired with real ones, and rows of one episode resemble each other. Either biases the
textbook estimator, so pairs of rows from one episode are left out of all three of its sums.
"""

import numpy as np

from wmscore.errors import Refused
from wmscore.metrics.arguments import Array
from wmscore.metrics.frechet import feature_rows

_BLOCK = 2048


def kernel_sums(x: np.ndarray, y: np.ndarray, clips: np.ndarray) -> np.ndarray:
    """The kernel between rows of x and rows of y, summed for each pair of clips.

    `clips` numbers the rows' clips from 0, in ascending order.
    """
    starts = np.unique(clips, return_index=True)[1]
    sums = np.zeros((len(starts), len(starts)))
    for first in range(0, len(x), _BLOCK):
        block = slice(first, first + _BLOCK)
        linear = x[block] @ y.T / x.shape[1] + 1
        np.add.at(sums, clips[block], np.add.reduceat(linear * linear * linear, starts, axis=1))
    return sums


def discrepancies(x: np.ndarray, y: np.ndarray, clips: np.ndarray, real_sums: np.ndarray) -> np.ndarray:
    """k(x, x′) + k(y, y′) − k(x, y′) − k(y, x′) for each pair of clips, given the real rows' own sums."""
    across = kernel_sums(x, y, clips)
    return kernel_sums(x, x, clips) + real_sums - across - across.T


def distance_and_influence(
    discrepancy: np.ndarray, sizes: np.ndarray, episodes: np.ndarray
) -> tuple[float, np.ndarray]:
    """The distance over clips of `sizes` rows from two episodes or more, and each clip's influence on it."""
    apart = episodes[:, None] != episodes
    totals = (discrepancy * apart).sum(axis=1)
    pairs = sizes * (apart @ sizes)
    distance = totals.sum() / pairs.sum()
    return float(distance), 2 * (totals - distance * pairs) / pairs.sum()


def kernel_distance(generated: Array, real: Array, episodes: Array | None = None) -> float:
    """The unbiased kernel distance of paired (N, D) features; `episodes` labels rows that belong together.

    It averages zero for equal distributions, so a single value may be negative.

    >>> kernel_distance([[1.0], [1.0]], [[0.0], [0.0]])
    7.0
    """
    x, y = feature_rows("generated", generated).astype(float), feature_rows("real", real).astype(float)
    labels = np.arange(len(x)) if episodes is None else np.asarray(episodes)
    if x.shape != y.shape or labels.shape != (len(x),):
        raise Refused(f"expected paired rows, one label each, got {x.shape}, {y.shape} and {labels.shape}")
    _, numbers, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise Refused("a kernel distance needs rows from two episodes or more")
    order = np.argsort(numbers, kind="stable")
    x, y, numbers = x[order], y[order], numbers[order]
    discrepancy = discrepancies(x, y, numbers, kernel_sums(y, y, numbers))
    return distance_and_influence(discrepancy, sizes, np.arange(len(sizes)))[0]
