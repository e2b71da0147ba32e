"""The error of predicted latents, step by step."""

import numpy as np

from wmscore.metrics.arguments import Array, as_floats, check_finite, check_positive, check_same_shape, like

BLOCK_VALUES = 1 << 17


def rollout_error(pred: Array, target: Array, p: float = 1) -> Array:
    """The mean of |pred − target|ᵖ at each step of latents (B, T, ...), with shape (T,).

    >>> rollout_error([[[1.0, 1.0], [1.0, 3.0]]], [[[1.0, 1.0], [0.0, 0.0]]], p=2)
    array([0., 5.])
    """
    predicted, real = as_floats("pred", pred, "B, T, ..."), as_floats("target", target, "B, T, ...")
    check_same_shape(predicted, real)
    check_positive("p", p)
    totals, step = np.zeros(real.shape[1]), max(BLOCK_VALUES // real[0].size, 1)
    with np.errstate(invalid="ignore", over="ignore"):
        for start in range(0, len(real), step):
            powers = predicted[start : start + step] - real[start : start + step]
            np.abs(powers, out=powers)
            powers **= p
            totals += powers.reshape(*powers.shape[:2], -1).sum((0, 2), np.float64)
    errors = (totals * len(totals) / real.size).astype(predicted.dtype)
    check_finite(errors, pred=pred, target=target)
    return like(pred, errors)
