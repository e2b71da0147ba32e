"""The error of predicted latents, step by step."""

import math

import numba
import numpy as np

from wmscore.metrics.arguments import (
    Array,
    as_floats,
    check_positive,
    check_same_shape,
    like,
    refuse_non_finite,
)


def rollout_error(pred: Array, target: Array, p: float = 1) -> Array:
    """The mean of |pred − target|ᵖ at each step of latents (B, T, ...), with shape (T,).

    >>> rollout_error([[[1.0, 1.0], [1.0, 3.0]]], [[[1.0, 1.0], [0.0, 0.0]]], p=2)
    array([0., 5.])
    """
    predicted, real = as_floats("pred", pred, "B, T, ..."), as_floats("target", target, "B, T, ...")
    check_same_shape(predicted, real)
    check_positive("p", p)
    shape = (*predicted.shape[:2], -1)
    predicted, real = predicted.reshape(shape), real.reshape(shape)
    if p in (1, 2):
        errors = mean_errors(predicted, real, p == 2)
    else:
        with np.errstate(invalid="ignore", over="ignore"):
            powers = np.abs(predicted - real)
            errors = np.power(powers, p, out=powers).mean((0, 2), dtype=np.float64).astype(powers.dtype)
    if not errors.max() < math.inf:
        refuse_non_finite(pred=pred, target=target)
    return like(pred, errors)


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def mean_errors(pred: np.ndarray, target: np.ndarray, squared: bool) -> np.ndarray:
    """The mean absolute or squared error (T,) of floats (B, T, D), summed in float64."""
    batch, steps, width = pred.shape
    totals = np.zeros(steps)
    for item in range(batch):
        for step in range(steps):
            total = 0.0
            for i in range(width):
                error = np.float64(abs(pred[item, step, i] - target[item, step, i]))
                total += error * error if squared else error
            totals[step] += total
    return (totals / (batch * width)).astype(pred.dtype)
