"""The linear probe, and what all probes share."""

from dataclasses import dataclass

import numpy as np

from wmscore.errors import Refused
from wmscore.metrics.arguments import (
    Array,
    as_array,
    as_labels,
    check_count,
    check_positive,
    float_type,
    like,
)
from wmscore.metrics.regression import explained_share, ridge_predictions, standardised


@dataclass(frozen=True)
class Probe:
    """A probe's `score` on the test split, accuracy or R², and its `predictions` for that split."""

    score: float
    predictions: Array


class Classes:
    """The labels of both splits. Any integers will do: a probe sees indices into those met in training."""

    def __init__(self, train_y: Array, train_rows: int, test_y: Array, test_rows: int) -> None:
        train = as_labels("train_y", train_y, train_rows, "train_x")
        self.test = as_labels("test_y", test_y, test_rows, "test_x")
        self.labels = np.unique(train)
        self.train_indices = self.labels.searchsorted(train)

    def scored(self, indices: np.ndarray, test_x: Array) -> Probe:
        predictions = self.labels[indices]
        hits = int(np.count_nonzero(predictions == self.test))
        return Probe(hits / len(self.test), like(test_x, predictions))


def check_same_width(train_x: Array, test_x: Array) -> None:
    if train_x.shape[-1] != test_x.shape[-1]:
        raise Refused(f"train_x has {train_x.shape[-1]} features but test_x has {test_x.shape[-1]}")


def linear_probe(
    train_x: Array, train_y: Array, test_x: Array, test_y: Array, ridge: float = 1e-3, iterations: int = 100
) -> Probe:
    """Fits a linear map from standardised features (N, D) to targets, and scores it on the test split.

    Float targets (N,) or (N, K) get ridge regression with the penalty ridge·N·‖W‖², and the mean R² of the
    columns. Integer targets (N,) are classes: they get multinomial logistic regression, with ridge·‖W‖²
    added to the mean loss and at most `iterations` steps of L-BFGS, and accuracy.

    >>> x = np.arange(10.0)[:, None]
    >>> round(linear_probe(x[::2], 1000 + 3 * x[::2], x[1::2], 1000 + 3 * x[1::2]).score, 4)
    1.0
    >>> linear_probe(x, x[:, 0] > 4, [[1.0], [8.0]], [False, False])
    Probe(score=0.5, predictions=array([False,  True]))
    """
    train, test = as_array("train_x", train_x, "N, D"), as_array("test_x", test_x, "N, D")
    check_same_width(train, test)
    check_positive("ridge", ridge, or_zero=True)
    check_count("iterations", iterations)
    if len(train) < 2:
        raise Refused("train_x has one row, and a fit needs two")
    taught, truth = as_array("train_y", train_y, "N, ..."), as_array("test_y", test_y, "N, ...")
    if taught.dtype.kind != "f":
        from wmscore.metrics.logistic import logistic_predictions  # loads torch

        classes = Classes(taught, len(train), truth, len(test))
        train, test = standardised(train, test, float_type(train, test))
        indices = logistic_predictions(like(train_x, train), classes.train_indices, test, ridge, iterations)
        return classes.scored(indices, test_x)

    if len(taught) != len(train):
        raise Refused(f"train_y has {len(taught)} rows but train_x has {len(train)}")
    if truth.shape != (wanted := (len(test), *taught.shape[1:])):
        raise Refused(f"test_y must have shape {wanted}, to match test_x and train_y, not {truth.shape}")
    predictions = ridge_predictions(train, taught.reshape(len(train), -1), test, ridge).reshape(wanted)
    score = explained_share(predictions, truth, "test_y")
    return Probe(score, like(test_x, predictions.astype(float_type(taught), order="C")))
