"""Classification by the vote of the nearest training features."""

import math

import numba
import numpy as np
import torch
from torch import Tensor

from wmscore.metrics.arguments import Array, check_count, check_positive, refuse_non_finite
from wmscore.metrics.probes import Classes, Probe, check_same_width
from wmscore.metrics.tensors import as_tensor, without_autocast

# Rows of each split that are compared at once. They bound the memory, whatever the splits' sizes.
TRAIN_BLOCK = 4096
TEST_BLOCK = 1024
SCAN_WIDTH = 64


def knn_accuracy(
    train_x: Array,
    train_y: Array,
    test_x: Array,
    test_y: Array,
    k: int = 20,
    temperature: float = 0.07,
    center: bool = False,
) -> Probe:
    """The accuracy of a vote among each test row's k nearest training features (N, D) by cosine.

    A neighbour's vote weighs exp(cosine / temperature). `center` removes the mean training feature first.
    Wu et al., "Unsupervised Feature Learning via Non-Parametric Instance Discrimination", CVPR 2018.

    >>> knn_accuracy([[1.0, 0.0], [0.0, 1.0]], [7, 9], [[5.0, 1.0], [1.0, 2.0]], [7, 9])
    Probe(score=1.0, predictions=array([7, 9]))
    """
    train, test = as_tensor("train_x", train_x, "N, D"), as_tensor("test_x", test_x, "N, D")
    check_same_width(train, test)
    check_count("k", k)
    check_positive("temperature", temperature)
    classes = Classes(train_y, len(train), test_y, len(test))
    with without_autocast(train.device):
        cosines, rows = _nearest(train, test, min(k, len(train)), center)
    winners = _winners(cosines, classes.train_indices[rows], len(classes.labels), float(temperature))
    return classes.scored(winners, test_x)


def _nearest(train: Tensor, test: Tensor, k: int, center: bool) -> tuple[np.ndarray, np.ndarray]:
    """The cosines and training rows (test rows, k) of the nearest neighbours, in no order."""
    starts = range(0, len(train), TRAIN_BLOCK)
    dtype = torch.promote_types(train.dtype, torch.float32)
    mean = (
        sum(train[i : i + TRAIN_BLOCK].sum(0, dtype=dtype) for i in starts) / len(train) if center else None
    )

    def directions(features: Tensor) -> Tensor:
        features = features.to(train.device, dtype)
        features = features if mean is None else features - mean
        norms = torch.linalg.vector_norm(features, dim=1, keepdim=True)
        if not math.isfinite(norms.max()):
            refuse_non_finite(train_x=train, test_x=test)
        return (features / norms.clamp_min_(1e-30)).float()

    queries = {i: directions(test[i : i + TEST_BLOCK]) for i in range(0, len(test), TEST_BLOCK)}
    cosines, rows = np.full((len(test), k), -np.inf, np.float32), np.zeros((len(test), k), np.int64)
    for start in starts:
        keys = directions(train[start : start + TRAIN_BLOCK]).T
        for i, query in queries.items():
            products, columns = query @ keys, None
            # On a GPU only the best cross over. On a CPU the first block's best give the scan a high bar.
            if start == 0 or not products.is_cpu:
                products, best = products.topk(min(k, products.shape[1]), sorted=False)
                columns = best.numpy(force=True)
            _keep_largest(products.numpy(force=True), columns, start, cosines[i:], rows[i:])
    return cosines, rows


@numba.njit(cache=True, nogil=True)
def _keep_largest(
    products: np.ndarray, columns: np.ndarray | None, start: int, cosines: np.ndarray, rows: np.ndarray
) -> None:
    """Lets each product replace the smallest kept cosine. Few can, so runs of them are ruled out at once."""
    for query in range(len(products)):
        kept = cosines[query]
        smallest = kept.argmin()
        for first in range(0, products.shape[1], SCAN_WIDTH):
            run, bar, any_above = products[query, first : first + SCAN_WIDTH], kept[smallest], False
            for j in range(len(run)):
                any_above |= run[j] > bar
            for j in range(len(run) if any_above else 0):
                if run[j] > kept[smallest]:
                    kept[smallest] = run[j]
                    rows[query, smallest] = start + (
                        first + j if columns is None else columns[query, first + j]
                    )
                    # Places fill in order, so while one is empty it is the next.
                    empty_next = smallest + 1 < len(kept) and kept[smallest + 1] == -np.inf
                    smallest = smallest + 1 if empty_next else kept.argmin()


@numba.njit(cache=True)
def _winners(cosines: np.ndarray, voters: np.ndarray, classes: int, temperature: float) -> np.ndarray:
    winners, votes = np.empty(len(voters), np.int64), np.zeros(classes)
    for query in range(len(voters)):
        # Counting from the nearest neighbour changes no vote's share, and cannot overflow.
        nearest, winner = cosines[query].max(), voters[query, 0]
        for j, voter in enumerate(voters[query]):
            votes[voter] += math.exp((cosines[query, j] - nearest) / temperature)
            if (votes[voter], -voter) > (votes[winner], -winner):
                winner = voter
        winners[query] = winner
        for voter in voters[query]:
            votes[voter] = 0
    return winners
