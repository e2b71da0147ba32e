"""How often the right candidate ranks among the first k."""

from collections.abc import Iterable

import numpy as np

from wmscore.errors import Refused
from wmscore.metrics.arguments import Array, as_array, as_labels, check_count

BLOCK_SCORES = 1 << 18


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
    return float(expected_hits(*standings("logits", scores, "labels", labels), k).mean())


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
    recalls = {f"R@{cutoff}": float(expected_hits(*found, cutoff).mean()) for cutoff in cutoffs}
    return recalls if isinstance(k, Iterable) else recalls[f"R@{k}"]


def standings(name: str, scores: np.ndarray, right_name: str, right: Array) -> tuple[np.ndarray, np.ndarray]:
    """For each row, how many scores are above the right one, and how many equal it, itself included."""
    if right is None:
        if len(scores) > scores.shape[1]:
            raise Refused(f"{name} has more rows than columns, {scores.shape}, so {right_name} must be given")
        right = np.arange(len(scores))
    columns, (rows, width) = as_labels(right_name, right, len(scores), name).astype(np.int64), scores.shape
    if (outside := (columns < 0) | (columns >= width)).any():
        row = outside.argmax()
        raise Refused(f"{right_name}[{row}] is {columns[row]}, but {name} has columns 0 to {width - 1}")
    own, step = scores[np.arange(rows), columns, None], max(BLOCK_SCORES // width, 64)
    above, tied = np.empty((2, rows), np.int32)
    for start in range(0, rows, step):
        block = slice(start, start + step)
        if np.isnan(scores[block].max()):
            raise Refused(f"{name} holds NaN, first in {name}[{np.isnan(scores).any(1).argmax()}]")
        above[block] = (scores[block] > own[block]).sum(1, np.int32)
        equal = scores[block] == own[block]
        # Ties are rare, and one count of the whole block is far quicker than one for each row.
        tied[block] = 1 if np.count_nonzero(equal) == len(equal) else equal.sum(1, np.int32)
    return above, tied


def expected_hits(above: np.ndarray, tied: np.ndarray, k: int) -> np.ndarray:
    """Each row's chance that its right score is among the first k."""
    return np.minimum(np.maximum(np.int64(k) - above, 0), tied) / tied
