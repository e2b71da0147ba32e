"""Classification by the vote of the nearest training features."""

import math

import numpy as np
import torch
from torch import Tensor

from wmscore.metrics.arguments import Array, check_count, check_positive, refuse_non_finite
from wmscore.metrics.probes import Classes, Probe, check_same_width
from wmscore.metrics.tensors import as_tensor, without_autocast

# Rows of each split that are compared at once. They bound the memory, whatever the splits' sizes.
TRAIN_BLOCK = 16384
TEST_BLOCK = 256
BLOCK_VOTES = 1 << 22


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
        cosines, rows = _nearest(train, test, k, center)
    # Counting from the nearest neighbour changes no vote's share, and cannot overflow.
    weights = np.exp((cosines - cosines.max(1, keepdims=True)).astype(np.float64) / temperature)
    return classes.scored(_winners(classes.train_indices[rows], weights, len(classes.labels)), test_x)


def _nearest(train: Tensor, test: Tensor, k: int, center: bool) -> tuple[np.ndarray, np.ndarray]:
    """The cosines and training rows (test rows, k) of the nearest neighbours, in no order."""
    blocks = train.split(TRAIN_BLOCK)
    dtype = torch.promote_types(train.dtype, torch.float32)
    mean = sum(block.sum(0, dtype=dtype) for block in blocks) / len(train) if center else None

    def directions(features: Tensor) -> Tensor:
        features = features.to(train.device, dtype)
        features = features if mean is None else features - mean
        norms = torch.linalg.vector_norm(features, dim=1, keepdim=True)
        if not math.isfinite(norms.max()):
            refuse_non_finite(train_x=train, test_x=test)
        return (features / norms.clamp_min_(1e-30)).float()

    queries = [directions(block) for block in test.split(TEST_BLOCK)]
    best: dict[int, tuple[Tensor, Tensor]] = {}
    scratch = queries[0].new_empty(len(queries[0]) * len(blocks[0]))
    for number, block in enumerate(blocks):
        keys = directions(block).T
        for i, query in enumerate(queries):
            products = scratch[: len(query) * len(block)].view(len(query), -1)
            cosines, rows = _largest(torch.mm(query, keys, out=products), k)
            if number:
                cosines, kept = _largest(torch.cat([best[i][0], cosines], 1), k)
                rows = torch.cat([best[i][1], rows + number * TRAIN_BLOCK], 1).gather(1, kept)
            best[i] = cosines, rows
    cosines, rows = map(torch.cat, zip(*best.values(), strict=True))
    return cosines.numpy(force=True), rows.numpy(force=True)


def _largest(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`topk` along rows. The k largest lie in the k groups with the largest maxima, and maxima are cheap."""
    count, width = values.shape
    size = math.isqrt(width // k)
    if size < 4:
        return values.topk(min(k, width), sorted=False)
    groups = width // size
    maxima = values[:, : size * groups].view(count, size, groups).amax(1)
    members = torch.arange(0, size * groups, groups, device=values.device)
    columns = (maxima.topk(k, sorted=False).indices[:, None] + members[:, None]).view(count, -1)
    left_over = torch.arange(size * groups, width, device=values.device).expand(count, -1)
    columns = torch.cat([columns, left_over], 1)
    largest, kept = values.gather(1, columns).topk(k, sorted=False)
    return largest, columns.gather(1, kept)


def _winners(voters: np.ndarray, weights: np.ndarray, classes: int) -> np.ndarray:
    winners = np.empty(len(voters), np.intp)
    step = max(1, BLOCK_VOTES // classes)
    for start in range(0, len(voters), step):
        rows = slice(start, start + step)
        count = len(voters[rows])
        ballots = voters[rows] + classes * np.arange(count)[:, None]
        votes = np.bincount(ballots.ravel(), weights[rows].ravel(), count * classes)
        winners[rows] = votes.reshape(count, classes).argmax(1)
    return winners
