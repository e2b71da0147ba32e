"""The kernel distance of KID and KVD: the squared maximum mean discrepancy under k(x, y) = (x·y / D + 1)³.

Generated rows are paired with real ones, and rows of one episode resemble each other. Either biases the
textbook estimator, so pairs of rows from one episode are left out of all three of its sums.
"""

from typing import NamedTuple

import numpy as np

from wmscore.errors import Refused
from wmscore.metrics.arguments import Array
from wmscore.metrics.frechet import feature_rows

_BLOCK_VALUES = 1 << 22


class Rows(NamedTuple):
    values: np.ndarray
    # Each row's clip, numbered from 0 in ascending order.
    clips: np.ndarray


def kernel_sums(x: Rows, y: Rows, polynomial: tuple[int, float] = (3, 1)) -> np.ndarray:
    """The kernel of that degree and offset between rows of x and rows of y, summed for each pair of clips."""
    (degree, offset), starts = polynomial, np.unique(y.clips, return_index=True)[1]
    sums, step = np.zeros((x.clips[-1] + 1, len(starts))), max(_BLOCK_VALUES // len(y.values), 1)
    for first in range(0, len(x.values), step):
        linear = (x.values[first : first + step] @ y.values.T).astype(np.float64, copy=False)
        linear /= x.values.shape[1]
        linear += offset
        # Many times faster than a power.
        kernel = linear.copy()
        for _ in range(degree - 1):
            kernel *= linear
        np.add.at(sums, x.clips[first : first + step], np.add.reduceat(kernel, starts, axis=1))
    return sums


def mean_apart(sums: np.ndarray, sizes: np.ndarray, episodes: np.ndarray) -> tuple[float, np.ndarray]:
    """The mean over pairs of rows from different episodes, and each clip's influence on it.

    `sums` is for each pair of clips, and they have `sizes` rows.
    """
    apart = episodes[:, None] != episodes
    totals = (sums * apart).sum(axis=1)
    pairs = sizes * (apart @ sizes)
    mean = totals.sum() / pairs.sum()
    return float(mean), 2 * (totals - mean * pairs) / pairs.sum()


def mean_across(
    sums: np.ndarray, sizes: np.ndarray, other_sizes: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The mean over all pairs of rows of two independent sets, and the influence of each one's clips."""
    pairs = np.outer(sizes, other_sizes)
    mean = sums.sum() / pairs.sum()
    residuals = (sums - mean * pairs) / pairs.sum()
    return float(mean), residuals.sum(axis=1), residuals.sum(axis=0)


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
    own, theirs = Rows(x[order], numbers[order]), Rows(y[order], numbers[order])
    across = kernel_sums(own, theirs)
    discrepancy = kernel_sums(own, own) + kernel_sums(theirs, theirs) - across - across.T
    return mean_apart(discrepancy, sizes, np.arange(len(sizes)))[0]
