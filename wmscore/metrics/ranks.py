"""Effective ranks of embeddings, which reveal collapse without labels."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas, lapack

from wmscore.errors import Refused
from wmscore.metrics.arguments import Array, as_array, check_positive, refuse_non_finite

BLOCK_VALUES = 1 << 20
ROUNDING = 4 * np.finfo(np.float64).eps


def rankme(z: Array, center: bool = False, eps: float = 1e-7) -> float:
    """The exponential of the entropy of the normalised singular values of embeddings (N, D).

    It runs from 1, total collapse, to min(N, D). `center` removes the mean embedding first.
    Garrido et al., "RankMe", ICML 2023.

    >>> rankme(np.eye(4))
    4.0
    >>> rankme(np.ones((100, 4)), center=True)
    1.0
    """
    rows = as_array("z", z, "N, D")
    check_positive("eps", eps, or_zero=True)
    if center:
        with np.errstate(invalid="ignore"):
            rows = _centred(rows)
    # The eigenvalues of the smaller Gram matrix are the squared singular values, and far cheaper.
    gram = _gram(_blocks(rows if len(rows) >= rows.shape[1] else rows.T))
    if not math.isfinite(gram.trace()):
        refuse_non_finite(z=z)
    return _effective_rank(np.sqrt(_eigenvalues(gram)), eps)


def lidar(z: Array, delta: float = 1e-4, eps: float = 1e-7) -> float:
    """The effective rank of the discriminant matrix of embeddings (N, Q, D): Q views of each of N inputs.

    Only directions that tell inputs apart better than they tell views apart count. `delta` is added to the
    diagonal of the covariance among views. Thilak et al., "LiDAR", ICLR 2024.

    >>> corners = np.array([[1.0, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]])
    >>> round(lidar(np.stack([corners, corners], axis=1)), 3)
    2.0
    """
    views = as_array("z", z, "N, Q, D")
    check_positive("delta", delta, or_zero=True)
    check_positive("eps", eps, or_zero=True)
    inputs, views_each, width = views.shape
    if inputs < 2 or views_each < 2:
        raise Refused(f"z needs at least 2 inputs with 2 views each, (N, Q, D), but has shape {views.shape}")
    with np.errstate(invalid="ignore"):
        means = views.mean(1, dtype=np.float64)
    if not np.isfinite(means).all():
        refuse_non_finite(z=z)
    step = max(1, BLOCK_VALUES // views[0].size)
    within = _gram(
        (views[i : i + step] - means[i : i + step, None]).reshape(-1, width) for i in range(0, inputs, step)
    )
    within /= inputs * (views_each - 1)
    within.flat[:: width + 1] += delta
    factor, failed = lapack.dpotrf(within, lower=True)
    if failed:
        raise Refused(f"delta={delta} is too small for z, whose views do not vary in every direction")
    whitened, _ = lapack.dsygst(_gram(_blocks(_centred(means))), factor, lower=True)
    return _effective_rank(_eigenvalues(whitened), eps)


def _centred(rows: np.ndarray) -> np.ndarray:
    # Taking the first row off beforehand makes equal rows exactly zero, where rounding would have a rank.
    shifted = np.subtract(rows, rows[0], dtype=np.float64)
    shifted -= shifted.mean(0)
    return shifted


def _blocks(rows: np.ndarray) -> Iterator[np.ndarray]:
    step = max(256, BLOCK_VALUES // rows.shape[1])
    return (rows[i : i + step].astype(np.float64, copy=False) for i in range(0, len(rows), step))


def _gram(blocks: Iterator[np.ndarray]) -> np.ndarray:
    """The lower triangle of XᵀX, from blocks of the rows of X."""
    gram = blas.dsyrk(1.0, next(blocks).T, lower=True)
    for block in blocks:
        gram = blas.dsyrk(1.0, block.T, beta=1.0, c=gram, lower=True, overwrite_c=True)
    return gram


def _eigenvalues(lower: np.ndarray) -> np.ndarray:
    # The default workspace is too small for LAPACK's blocked algorithm.
    values = lapack.dsyev(lower, compute_v=False, lower=True, lwork=66 * len(lower), overwrite_a=True)[0]
    values[values < ROUNDING * values[-1]] = 0
    return values


def _effective_rank(spectrum: np.ndarray, eps: float) -> float:
    total = spectrum.sum()
    if total == 0:
        return 1.0
    shares = (spectrum if eps else spectrum[spectrum > 0]) / total + eps
    return min(max(math.exp(-(shares @ np.log(shares))), 1.0), float(len(spectrum)))
