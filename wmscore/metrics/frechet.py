"""The Fréchet distance between Gaussians fitted to two sets of features, as in FID and FVD.

    d = ‖μx − μy‖² + tr Σx + tr Σy − 2 tr (Σx Σy)^½

With X and Y centred, the last trace is the sum of the singular values of X Yᵀ over the root of both
sides' N − 1. That holds for fewer rows than dimensions too, where a matrix square root goes complex.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import blas, lapack, solve_triangular

from wmscore.errors import Refused


def feature_rows(features: ArrayLike) -> np.ndarray:
    """Checks that the features are at least two finite rows."""
    rows = np.asarray(features)
    if rows.ndim != 2 or len(rows) < 2 or rows.shape[1] < 1:
        raise Refused(
            f"expected features of shape (rows, dimensions) with two rows or more, got {rows.shape}"
        )
    if not np.isfinite(rows).all():
        raise Refused("expected finite features, got NaN or infinity")
    return rows


def _squared_norms(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


class FrechetReference:
    """Real features, factored once as Y = Q R so that each generated set costs one decomposition."""

    def __init__(self, features: ArrayLike) -> None:
        self._rows = feature_rows(features)
        self._mean = self._rows.mean(axis=0, dtype=np.float64)
        centred = self._rows - self._mean
        self._norms = _squared_norms(centred)
        # Pivoting copes with a singular covariance: few rows, or features that are always zero.
        factor, pivots, self._rank, _ = lapack.dpstrf(centred.T @ centred)
        self._order = pivots - 1
        self._r = np.asfortranarray(np.triu(factor))
        self._r[self._rank :] = 0
        leading = centred.take(self._order[: self._rank], axis=1).T
        square = self._r[: self._rank, : self._rank]
        self._q = solve_triangular(square, leading, trans="T", overwrite_b=True).T.astype(np.float32)

    def distance(self, features: ArrayLike) -> float:
        shift, norms, cross = self._project(feature_rows(features))
        return self._total(shift, norms, _singular_values(np.linalg.eigvalsh(cross.T @ cross)))

    def distance_and_influence(self, features: ArrayLike) -> tuple[float, np.ndarray]:
        """The distance to features paired row by row with the real ones, and each pair's influence on it.

        The influences sum to zero; leaving a few pairs out lowers the distance by about their sum.
        """
        rows = feature_rows(features)
        count = len(self._rows)
        if len(rows) != count:
            raise Refused(f"expected {count} rows, one for each real row, got {len(rows)}")
        shift, norms, cross = self._project(rows)
        squares, vectors = np.linalg.eigh(cross.T @ cross)
        singular = _singular_values(squares)
        # The influences only set an interval's width, so float32 will do.
        cross, vectors = cross.astype(np.float32), vectors[:, singular > 0]
        roots = np.sqrt(singular[singular > 0])
        shared = _squared_norms(cross @ (vectors / roots).astype(np.float32))
        shared += _squared_norms(self._q @ (vectors * roots).astype(np.float32))
        influence = 2 * np.einsum("ij,j->i", rows - self._rows.astype(np.float32, copy=False), shift)
        influence += count / (count - 1) * (norms + self._norms - shared)
        return self._total(shift, norms, singular), (influence - influence.mean()) / count

    def _project(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The shift of the mean, each centred row's squared norm, and X Rᵀ: X Yᵀ but for a rotation."""
        if rows.shape[1] != len(self._mean):
            raise Refused(f"expected features of {len(self._mean)} dimensions, got {rows.shape[1]}")
        mean = rows.mean(axis=0, dtype=np.float64)
        centred = rows.take(self._order, axis=1) - mean[self._order]
        norms = _squared_norms(centred)
        cross = blas.dtrmm(1.0, self._r, centred.T, overwrite_b=True).T
        return mean - self._mean, norms, cross[:, : self._rank]

    def _total(self, shift: np.ndarray, norms: np.ndarray, singular: np.ndarray) -> float:
        n, m = len(norms) - 1, len(self._norms) - 1
        spread = norms.sum() / n + self._norms.sum() / m - 2 * singular.sum() / np.sqrt(n * m)
        return float(shift @ shift + max(spread, 0))


def _singular_values(squares: np.ndarray) -> np.ndarray:
    # A root would magnify the rounding noise that stands in for zero.
    noise = 8 * np.finfo(np.float64).eps * squares.max(initial=0)
    return np.sqrt(np.where(squares > noise, squares, 0))


def frechet_distance(generated: ArrayLike, real: ArrayLike) -> float:
    """The Fréchet distance of (N, D) and (M, D) features, in float64, with N − 1 covariances.

    It is zero or more, and biased upward: compare only distances from the same number of rows.

    >>> round(frechet_distance([[3.0], [5.0]], [[0.0], [2.0]]), 9)
    9.0
    """
    return FrechetReference(real).distance(generated)
