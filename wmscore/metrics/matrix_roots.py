"""The square root of a positive semidefinite matrix G, without its eigenvectors, which would triple the cost.

G = Q J Qᵀ with J tridiagonal gives the eigenvalues. Products with G^½ and G^−½ follow from a few tridiagonal
solves, as 1 / √λ = (2 / π) ∫ dt / (λ + t²).
"""

import numpy as np
from scipy.linalg.lapack import dpttrf

from wmscore.metrics import lapack

# As a share of the largest eigenvalue. A root would magnify the rounding noise that stands in for zero.
_NOISE = 8 * np.finfo(np.float64).eps
_PANEL_ROWS = 128
# The trapezoid rule over log t is then right to 3e-6, with this step and this reach beyond the roots.
_STEP, _REACH = 0.7, 4.0


class MatrixRoot:
    def __init__(self, matrix: np.ndarray) -> None:
        """Reads the upper triangle, and overwrites it with the reflections that make up Q."""
        size = len(matrix)
        self._reflectors = matrix
        self._diagonal, self._beside, self._gains = np.zeros((3, size))
        work = np.empty(32 * size + 1)
        parts = self._diagonal, self._beside, self._gains
        lapack.call("dsytrd", b"L", size, matrix, max(size, 1), *parts, work, len(work))
        self._squares = self._diagonal.copy()
        if lapack.call("dsterf", size, self._squares, self._beside.copy()):
            raise np.linalg.LinAlgError("the eigenvalues did not converge")
        self._largest = self._squares.max(initial=0)

    @property
    def trace(self) -> float:
        return float(np.sqrt(self._squares[self._squares > _NOISE * self._largest]).sum())

    def forms(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """aᵀ G^−½ a and bᵀ G^½ b for each column of these, in float32. Those of `a` lie in G's range."""
        if not self._largest:
            return np.zeros(a.shape[1]), np.zeros(b.shape[1])
        scale = float(np.sqrt(self._largest))
        a, b = np.hsplit(self._rotated(np.hstack([a / scale, b])), [a.shape[1]])
        # Lifted above the noise, J is positive definite.
        smallest = self._squares[0] / self._largest
        lift = 8 * _NOISE + 2 * max(-smallest, 0)
        diagonal, beside = self._diagonal / self._largest + lift, self._beside / self._largest
        steps = np.exp(np.arange(np.log(smallest + lift) / 2 - _REACH, _REACH + _STEP, _STEP))
        # With J = Bᵀ B, bᵀ J^½ b is (B b)ᵀ (B Bᵀ)^−½ (B b), in which nothing cancels.
        pivots, below = _factors(diagonal, beside)
        on, above = np.sqrt(pivots), np.sqrt(pivots) * below
        b = on.astype(b.dtype)[:, None] * b + above.astype(b.dtype)[:, None] * np.roll(b, -1, axis=0)
        return (
            scale * _inverse_root_forms(diagonal, beside, a, steps),
            scale * _inverse_root_forms(on**2 + above**2, above * np.roll(on, -1), b, steps),
        )

    def _rotated(self, columns: np.ndarray) -> np.ndarray:
        """Qᵀ times them, in place. A panel of reflections is I − Vᵀ T V, which matrix products apply."""
        for first in range(0, len(columns) - 1, _PANEL_ROWS):
            rows = slice(first, min(first + _PANEL_ROWS, len(columns) - 1))
            v, gains = np.triu(self._reflectors[rows, first + 1 :], 1), self._gains[rows]
            np.fill_diagonal(v, 1)
            # Reflections that die away would fill the products with denormal numbers, which are slow.
            v = np.where(np.abs(v) > 1e-12, v, 0).astype(np.float32)
            t = np.linalg.solve(np.eye(len(v)) + gains[:, None] * np.triu(v @ v.T, 1), np.diag(gains))
            columns[first + 1 :] -= v.T @ (t.T.astype(np.float32) @ (v @ columns[first + 1 :]))
        return columns


def _factors(diagonal: np.ndarray, beside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """D and the entries below the diagonal of L, in J = L D Lᵀ. `beside` and those end with a zero."""
    pivots, below, failed = dpttrf(np.append(diagonal, 1), beside)
    if failed:
        raise np.linalg.LinAlgError("the matrix is not positive semidefinite")
    return pivots[:-1], below


def _inverse_root_forms(
    diagonal: np.ndarray, beside: np.ndarray, columns: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    weights = 2 / np.pi * _STEP * steps
    # The ends stand for the rest of the integral too, which falls off geometrically.
    weights[[0, -1]] /= 1 - np.exp(-_STEP)
    pivots, below = np.transpose([_factors(diagonal + t * t, beside) for t in steps], (1, 2, 0))
    shares, carries = (weights / pivots).astype(np.float32), -below.astype(np.float32)[..., None]
    solved, squares = np.zeros((2, len(steps), columns.shape[1]), np.float32)
    terms = np.empty(columns.shape, np.float32)
    for row, share, carry, term in zip(columns, shares, carries, terms, strict=True):
        solved += row
        np.dot(share, np.square(solved, out=squares), out=term)
        solved *= carry
    return terms.sum(axis=0, dtype=np.float64)
