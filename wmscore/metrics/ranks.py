"""Effective ranks of embeddings, which reveal collapse without labels."""

import math

import numpy as np
from scipy.linalg import eigh

from wmscore.errors import Refused
from wmscore.metrics.arguments import Array, as_array, check_finite, check_positive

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
    check_finite(z=rows)
    if center:
        rows = _centred(rows)
    # The eigenvalues of the smaller Gram matrix are the squared singular values, and far cheaper.
    gram = _gram(rows if len(rows) >= rows.shape[1] else rows.T)
    check_finite(gram.trace(), z=z)
    return _effective_rank(np.sqrt(_above_rounding(np.linalg.eigvalsh(gram))), eps)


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
    check_finite(z=views)
    means = views.mean(1, dtype=np.float64)
    step = max(1, BLOCK_VALUES // views[0].size)
    offsets = (views[i : i + step] - means[i : i + step, None] for i in range(0, inputs, step))
    within = sum(_gram(block.reshape(-1, width)) for block in offsets) / (inputs * (views_each - 1))
    try:
        spectrum = eigh(_gram(_centred(means)), within + delta * np.eye(width), eigvals_only=True)
    except np.linalg.LinAlgError:
        raise Refused(
            f"delta={delta} is too small for z, whose views do not vary in every direction"
        ) from None
    return _effective_rank(_above_rounding(spectrum), eps)


def _centred(rows: np.ndarray) -> np.ndarray:
    # Taking the first row off beforehand makes equal rows exactly zero, where rounding would have a rank.
    shifted = np.subtract(rows, rows[0], dtype=np.float64)
    shifted -= shifted.mean(0)
    return shifted


def _gram(rows: np.ndarray) -> np.ndarray:
    """XᵀX in float64, without a whole copy of X."""
    step = max(256, BLOCK_VALUES // rows.shape[1])
    blocks = (rows[i : i + step].astype(np.float64, copy=False) for i in range(0, len(rows), step))
    return np.asarray(sum(block.T @ block for block in blocks))


def _above_rounding(eigenvalues: np.ndarray) -> np.ndarray:
    return np.where(eigenvalues < ROUNDING * eigenvalues[-1], 0, eigenvalues)


def _effective_rank(spectrum: np.ndarray, eps: float) -> float:
    total = spectrum.sum()
    if total == 0:
        return 1.0
    shares = (spectrum if eps else spectrum[spectrum > 0]) / total + eps
    return min(max(math.exp(-(shares @ np.log(shares))), 1.0), float(len(spectrum)))
