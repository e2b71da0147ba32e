"""Classification by the vote of the nearest training features."""

import numpy as np
import torch
from torch import Tensor

from wmscore.metrics.arguments import Array, check_count, check_finite, check_positive
from wmscore.metrics.probes import Classes, Probe, check_same_width
from wmscore.metrics.tensors import as_tensor, without_autocast

# Rows of each split that are compared at once. They bound the memory, whatever the splits' sizes.
TRAIN_BLOCK = 16384
TEST_BLOCK = 256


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
    return classes.scored(_winners(cosines, classes.train_indices[rows], temperature), test_x)


def _nearest(train: Tensor, test: Tensor, k: int, center: bool) -> tuple[np.ndarray, np.ndarray]:
    """The cosines and training rows (test rows, k) of the nearest neighbours, in no order."""
    blocks = train.split(TRAIN_BLOCK)
    dtype = torch.promote_types(train.dtype, torch.float32)
    mean = sum(block.sum(0, dtype=dtype) for block in blocks) / len(train) if center else None

    def directions(features: Tensor) -> Tensor:
        features = features.to(train.device, dtype)
        features = features if mean is None else features - mean
        norms = torch.linalg.vector_norm(features, dim=1, keepdim=True)
        check_finite(norms.max().item(), train_x=train, test_x=test)
        return (features / norms.clamp_min_(1e-30)).float()

    queries = [directions(block) for block in test.split(TEST_BLOCK)]
    cosines, rows = torch.empty(len(test), 0).to(queries[0]), train.new_empty(len(test), 0, dtype=torch.long)
    for index, keys in enumerate(map(directions, blocks)):
        found = [(query @ keys.T).topk(min(k, len(keys)), sorted=False) for query in queries]
        cosines = torch.hstack([cosines, torch.cat([top.values for top in found])])
        rows = torch.hstack([rows, torch.cat([top.indices for top in found]) + index * TRAIN_BLOCK])
        if cosines.shape[1] > k:
            cosines, kept = cosines.topk(k, sorted=False)
            rows = rows.gather(1, kept)
    return cosines.numpy(force=True), rows.numpy(force=True)


def _winners(cosines: np.ndarray, voters: np.ndarray, temperature: float) -> np.ndarray:
    """The class with most votes for each test row, and the lowest of those that tie."""
    # Counting from the nearest neighbour changes no vote's share, and cannot overflow.
    weights = np.exp((cosines - cosines.max(1, keepdims=True)).astype(np.float64) / temperature)
    # Only the classes that got a vote are counted, since there can be as many classes as training rows.
    classes = voters.max() + 1
    _, tally = np.unique((voters + classes * np.arange(len(voters))[:, None]).ravel(), return_inverse=True)
    votes = np.bincount(tally, weights.ravel())[tally].reshape(voters.shape)
    return np.where(votes == votes.max(1, keepdims=True), voters, classes).min(1)
