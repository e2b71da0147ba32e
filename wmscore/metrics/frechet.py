"""The Fréchet distance between Gaussians fitted to two sets of features, as in FID and FVD.

    d = ‖μx − μy‖² + tr Σx + tr Σy − 2 tr (Σx Σy)^½

With X and Y centred, the last trace is the sum of the singular values of X Yᵀ over the root of both
sides' N − 1. That holds for fewer rows than dimensions too, where a matrix square root goes complex.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from wmscore.errors import Refused
from wmscore.metrics.arguments import Array, as_floats, check_finite, squared_norms

_BLOCK_ROWS = 3072
_PANEL_ROWS = 256


def feature_rows(name: str, features: Array) -> np.ndarray:
    """Checks that the features are at least two finite rows."""
    rows = as_floats(name, features, "N, D")
    if len(rows) < 2:
        raise Refused(f"{name} must have two rows or more")
    check_finite(**{name: rows})
    return rows


def _mean(clips: Sequence[np.ndarray]) -> np.ndarray:
    return np.sum([rows.sum(axis=0, dtype=np.float64) for rows in clips], axis=0) / sum(map(len, clips))


def _centred(clips: Sequence[np.ndarray], mean: np.ndarray, columns: np.ndarray) -> Iterator[np.ndarray]:
    """These columns of the centred rows, in blocks: all of FID's rows at once would take 200 MB a copy."""
    step = max(_BLOCK_ROWS // max(map(len, clips)), 1)
    for first in range(0, len(clips), step):
        yield np.concatenate(clips[first : first + step]).take(columns, axis=1) - mean[columns]


class _Projection(NamedTuple):
    shift: np.ndarray
    # For each centred row: its squared norm, and its product with the shift of the mean.
    norms: np.ndarray
    along_shift: np.ndarray
    # X Rᵀ, which is X Yᵀ but for a rotation: in float32 blocks, and its Gram matrix in float64.
    blocks: list[np.ndarray]
    gram: np.ndarray


class FrechetReference:
    """Real features, factored once as Y = Q R so that each generated set costs one decomposition.

    Both sides are given as one finite array of (rows, dimensions) for each clip.
    """

    def __init__(self, clips: Sequence[np.ndarray]) -> None:
        self._mean = _mean(clips)
        gram, norms = np.zeros(2 * self._mean.shape), []
        for block in _centred(clips, self._mean, np.arange(len(gram))):
            gram += block.T @ block
            norms.append(squared_norms(block))
        self._norms = np.concatenate(norms)
        # Pivoting copes with a singular covariance: few rows, or features that are always zero.
        factor, pivots, self._rank, _ = lapack.dpstrf(gram.T, overwrite_a=True)
        self._order, r = pivots - 1, np.triu(factor[: self._rank])
        # R is triangular: leaving out the zeros of each panel of rows nearly halves the products with it.
        self._panels = {i: r[i : i + _PANEL_ROWS, i:].copy() for i in range(0, self._rank, _PANEL_ROWS)}
        self._q = [
            solve_triangular(r[:, : self._rank], block.T, trans="T", overwrite_b=True).T.astype(np.float32)
            if self._rank  # older SciPy fails on an empty system
            else block
            for block in _centred(clips, self._mean, self._order[: self._rank])
        ]

    def distance(self, clips: Sequence[np.ndarray]) -> float:
        projection = self._project(clips)
        return self._total(projection, _singular_values(np.linalg.eigvalsh(projection.gram)))

    def distance_and_influence(self, clips: Sequence[np.ndarray]) -> tuple[float, np.ndarray]:
        """The distance to features paired row by row with the real ones, and each pair's influence on it.

        The influences sum to zero; leaving a few pairs out lowers the distance by about their sum.
        """
        projection = self._project(clips)
        squares, vectors = np.linalg.eigh(projection.gram)
        singular = _singular_values(squares)
        # The influences only set an interval's width, so float32 will do.
        vectors, roots = (x[..., singular > 0].astype(np.float32) for x in (vectors, np.sqrt(singular)))
        generated, real = (
            np.concatenate([squared_norms(block @ weights) for block in blocks])
            for blocks, weights in ((projection.blocks, vectors / roots), (self._q, vectors * roots))
        )
        real_shift = self._times_r(projection.shift[None])[0].astype(np.float32)
        along_shift = projection.along_shift - np.concatenate([q @ real_shift for q in self._q])
        count = len(self._norms)
        influence = 2 * along_shift + count / (count - 1) * (
            projection.norms + self._norms - generated - real
        )
        return self._total(projection, singular), (influence - influence.mean()) / count

    def _times_r(self, rows: np.ndarray) -> np.ndarray:
        product = np.empty((len(rows), self._rank))
        for first, panel in self._panels.items():
            np.matmul(rows[:, first:], panel.T, out=product[:, first : first + len(panel)])
        return product

    def _project(self, clips: Sequence[np.ndarray]) -> _Projection:
        mean = _mean(clips)
        shift = (mean - self._mean)[self._order]
        gram, norms, along_shift, blocks = np.zeros((self._rank, self._rank)), [], [], []
        for block in _centred(clips, mean, self._order):
            norms.append(squared_norms(block))
            along_shift.append(block @ shift)
            block = self._times_r(block)
            gram += block.T @ block
            blocks.append(block.astype(np.float32))
        return _Projection(shift, np.concatenate(norms), np.concatenate(along_shift), blocks, gram)

    def _total(self, projection: _Projection, singular: np.ndarray) -> float:
        n, m = len(projection.norms) - 1, len(self._norms) - 1
        spread = projection.norms.sum() / n + self._norms.sum() / m - 2 * singular.sum() / np.sqrt(n * m)
        return float(projection.shift @ projection.shift + max(spread, 0))


def _singular_values(squares: np.ndarray) -> np.ndarray:
    # A root would magnify the rounding noise that stands in for zero.
    noise = 8 * np.finfo(np.float64).eps * squares.max(initial=0)
    return np.sqrt(np.where(squares > noise, squares, 0))


def frechet_distance(generated: Array, real: Array) -> float:
    """The Fréchet distance of (N, D) and (M, D) features, in float64, with N − 1 covariances.

    It is zero or more, and biased upward: compare only distances from the same number of rows.

    >>> round(frechet_distance([[3.0], [5.0]], [[0.0], [2.0]]), 9)
    9.0
    """
    x, y = feature_rows("generated", generated), feature_rows("real", real)
    if x.shape[1] != y.shape[1]:
        raise Refused(f"expected features of equal dimensions, got {x.shape[1]} and {y.shape[1]}")
    return FrechetReference([y]).distance([x])
