"""How often the right candidate ranks among the first k."""

from collections.abc import Iterable

import numba
import numpy as np

from wmscore.errors import Refused
from wmscore.metrics.arguments import Array, as_array, as_labels, check_count, float_type


def topk_accuracy(logits: Array, labels: Array, k: int = 1) -> float:
    """The share of rows of logits (N, C) that have their label (N,) among their k highest scores.

    Tied scores count as if they were put in random order, so constant scores give chance.

    >>> topk_accuracy([[0.1, 0.9], [0.5, 0.5]], [1, 0])
    0.75
    """
    scores = as_array("logits", logits, "N, C")
    check_count("k", k)
    if k > scores.shape[1]:
        raise Refused(f"k is {k} but logits has only {scores.shape[1]} classes")
    return _mean(expected_hits(*standings("logits", scores, "labels", labels), k))


def recall_at_k(
    similarity: Array, k: int | Iterable[int] = (1, 5, 10), targets: Array | None = None
) -> float | dict[str, float]:
    """The share of queries whose right candidate is among the k most similar, from similarities (Q, C).

    `targets` (Q,) holds each query's right column, by default the diagonal. Ties count as in
    `topk_accuracy`. One k gives a number, and several give a dict.

    >>> recall_at_k(np.zeros((8, 8)), k=(1, 4))
    {'R@1': 0.125, 'R@4': 0.5}
    """
    scores = as_array("similarity", similarity, "Q, C")
    cutoffs = list(k) if isinstance(k, Iterable) else [k]
    if not cutoffs:
        raise Refused("k is empty")
    for cutoff in cutoffs:
        check_count("k", cutoff)
    found = standings("similarity", scores, "targets", targets)
    if isinstance(k, Iterable):
        return {f"R@{cutoff}": _mean(expected_hits(*found, cutoff)) for cutoff in cutoffs}
    return _mean(expected_hits(*found, k))


def _mean(hits: np.ndarray) -> float:
    return float(hits.sum()) / len(hits)


def standings(name: str, scores: np.ndarray, right_name: str, right: Array) -> tuple[np.ndarray, np.ndarray]:
    """For each row, how many scores are above the right one, and how many equal it, itself included."""
    if right is None:
        if len(scores) > scores.shape[1]:
            raise Refused(f"{name} has more rows than columns, {scores.shape}, so {right_name} must be given")
        right = np.arange(len(scores))
    columns = as_labels(right_name, right, len(scores), name).astype(np.int64, copy=False)
    scores = scores.astype(float_type(scores), copy=False)
    own, stray = _right_scores(scores, columns)
    if stray >= 0:
        raise Refused(
            f"{right_name}[{stray}] is {columns[stray]}, but {name} has columns 0 to {scores.shape[1] - 1}"
        )
    if scores.flags.f_contiguous:
        above, tied, nans = _count_by_column(scores.T, own)
    else:
        above, tied, nans = _count_by_row(np.ascontiguousarray(scores), own)
    if nans:
        raise Refused(f"{name} holds NaN, first in {name}[{np.isnan(scores).any(1).argmax()}]")
    return above, tied


@numba.njit(cache=True)
def _right_scores(scores: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, int]:
    own = np.empty(len(scores), scores.dtype)
    for row, column in enumerate(columns):
        if not 0 <= column < scores.shape[1]:
            return own, row
        own[row] = scores[row, column]
    return own, -1


@numba.njit(cache=True)
def _count_by_row(scores: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    above, tied, nans = np.empty(len(own), np.int32), np.empty(len(own), np.int32), False
    for row in range(len(own)):
        # Without the casts the counts widen to 64 bits, which halves the vectors' lanes.
        higher = equal = unordered = np.int32(0)
        for column in range(scores.shape[1]):
            score = scores[row, column]
            higher = np.int32(higher + (score > own[row]))
            equal = np.int32(equal + (score == own[row]))
            unordered = np.int32(unordered + (score != score))
        above[row], tied[row] = higher, equal
        nans |= bool(unordered)
    return above, tied, nans


@numba.njit(cache=True)
def _count_by_column(transposed: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """The same counts in the memory order of `similarity.T`, which is retrieval in the other direction."""
    above, tied, nans = np.zeros(len(own), np.int32), np.zeros(len(own), np.int32), False
    for scores in transposed:
        for row in range(len(own)):
            above[row] += scores[row] > own[row]
            tied[row] += scores[row] == own[row]
            nans |= scores[row] != scores[row]
    return above, tied, nans


@numba.njit(cache=True)
def expected_hits(above: np.ndarray, tied: np.ndarray, k: int) -> np.ndarray:
    """Each row's chance that its right score is among the first k."""
    hits = np.empty(len(above))
    for row in range(len(above)):
        hits[row] = min(max(k - above[row], 0), tied[row]) / tied[row]
    return hits
