"""The Fréchet distance between Gaussians fitted to two sets of features, as in FID and FVD.

    d = ‖μx − μy‖² + tr Σx + tr Σy − 2 tr (Σx Σy)^½

With Σy = Rᵀ R, the last trace is that of the root of R Σx Rᵀ, which is symmetric. That holds for fewer rows
than dimensions too, where the root of Σx Σy goes complex.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from wmscore.errors import Refused
from wmscore.metrics import lapack
from wmscore.metrics.arguments import Array, as_floats, check_finite
from wmscore.metrics.matrix_roots import MatrixRoot

_BLOCK_ROWS = 6144
_PANEL_ROWS = 256


def feature_rows(name: str, features: Array) -> np.ndarray:
    """Checks that the features are at least two finite rows."""
    rows = as_floats(name, features, "N, D")
    if len(rows) < 2:
        raise Refused(f"{name} must have two rows or more")
    check_finite(**{name: rows})
    return rows


class Moments(NamedTuple):
    """Of a set of rows. Those of parts add up to those of the whole, so each row is multiplied once."""

    size: int
    mean: np.ndarray
    # The sum of the centred rows' outer products.
    scatter: np.ndarray


def moments(clips: Sequence[np.ndarray], parts: Sequence[Moments] = ()) -> Moments:
    """Of the clips, each a finite array of (rows, dimensions), together with the parts."""
    if len(parts) == 1 and not clips:
        return parts[0]
    size = sum(map(len, clips)) + sum(part.size for part in parts)
    sums = [rows.sum(axis=0, dtype=np.float64) for rows in clips] + [part.size * part.mean for part in parts]
    mean = np.sum(sums, axis=0) / size
    return Moments(size, mean, reduce(iadd, _scatters(clips, parts, mean)))


def _scatters(
    clips: Sequence[np.ndarray], parts: Sequence[Moments], mean: np.ndarray
) -> Iterator[np.ndarray]:
    """They add up to the scatter about the mean. The first is a new array."""
    # In blocks: all of FID's rows at once would take 200 MB.
    step = max(_BLOCK_ROWS // max(map(len, clips), default=1), 1)
    for first in range(0, len(clips), step):
        block = np.concatenate(clips[first : first + step], dtype=np.float64)
        block -= mean
        yield block.T @ block
    if parts:
        offsets = np.array([part.mean - mean for part in parts])
        yield offsets.T * [part.size for part in parts] @ offsets
        yield from (part.scatter for part in parts)


class Outline(NamedTuple):
    """What stands for a clip in the influences: its mean, and a few rows that have its scatter."""

    size: int
    mean: np.ndarray
    contrasts: np.ndarray


@lru_cache(64)
def _contrasts(size: int, count: int) -> np.ndarray:
    """The cosines over time, dealt to `count` rows and added up with random signs.

    With a row for each, a clip's scatter is kept exactly. With fewer, it is kept on average: the error makes
    an interval wider, and is small where the rows change slowly, as the frames of a clip do.
    """
    frequencies = np.arange(1, size)
    cosines = np.sqrt(2 / size) * np.cos(np.pi / size * np.outer(frequencies, np.arange(size) + 0.5))
    signs = np.random.RandomState(0).choice([-1, 1], size - 1)
    dealt = np.arange(count)[:, None] == (frequencies - 1) % max(count, 1)
    return ((dealt * signs) @ cosines).astype(np.float32)


def outline(rows: np.ndarray, most: int) -> Outline:
    """In at most that many rows, counting the mean. It is exact where the clip has no more."""
    moved = np.subtract(rows, rows[0], dtype=np.result_type(rows, np.float32)).astype(np.float32, copy=False)
    contrasts = _contrasts(len(rows), min(len(rows), most) - 1) @ moved
    return Outline(len(rows), rows.mean(axis=0, dtype=np.float64), contrasts)


class _Spread:
    """Outlines as columns whose outer products add up to their set's scatter, in an order of dimensions."""

    def __init__(self, outlines: Sequence[Outline], mean: np.ndarray, order: np.ndarray) -> None:
        self._sizes = np.array([each.size for each in outlines])
        self._offsets = np.array([each.mean for each in outlines]) - mean
        rows = [np.sqrt(self._sizes)[:, None] * self._offsets, *(each.contrasts for each in outlines)]
        clips = np.arange(len(outlines))
        self._clips = np.r_[clips, np.repeat(clips, [len(each.contrasts) for each in outlines])]
        self.rows = np.concatenate(rows, dtype=np.float32).take(order, axis=1)
        self._norms = np.square(self.rows).sum(axis=1).astype(np.float64)

    def influences(self, shift: np.ndarray, shared: np.ndarray, degrees: int) -> np.ndarray:
        """Each clip's, given each row's part in the trace of the root."""
        count = self._sizes.sum()
        spread = np.bincount(self._clips, self._norms - shared) / degrees
        return 2 * self._sizes * (self._offsets @ shift) / count + spread - self._sizes * spread.sum() / count


class FrechetReference:
    """Real features, factored once so that each generated set costs one decomposition.

    Covariances divide by the number of rows less `ddof`. Only influences need the `outlines` of the clips.
    """

    def __init__(self, real: Moments, outlines: Sequence[Outline] = (), ddof: int = 1) -> None:
        self._mean, self._ddof, self._degrees = real.mean, ddof, real.size - ddof
        self._variance = np.trace(real.scatter) / self._degrees
        # Pivoting copes with a singular covariance: few rows, or features that are always zero.
        r, size = real.scatter.copy(), len(real.mean)
        pivots, rank = np.zeros(size, np.intc), np.zeros(1, np.intc)
        lapack.call("dpstrf", b"L", size, r, size, pivots, rank, -1.0, np.empty(2 * size))
        self._order, self._rank = pivots.astype(np.intp) - 1, int(rank[0])
        # R is triangular: each panel of its rows leaves out the zeros before it.
        self._panels = {
            i: np.triu(r[i : min(i + _PANEL_ROWS, self._rank), i:]) for i in range(0, self._rank, _PANEL_ROWS)
        }
        if outlines:
            self._spread = _Spread(outlines, real.mean, self._order)
            q = self._spread.rows[:, : self._rank].astype(np.float64)
            lapack.call("dtrtrs", b"L", b"N", b"N", self._rank, len(q), r, size, q, max(self._rank, 1))
            self._whitened = np.ascontiguousarray(q.T, np.float32)
            del self._spread.rows

    def distance(self, generated: Moments) -> float:
        return self._total(generated, self._root(generated))

    def distance_and_influences(
        self, generated: Moments, outlines: Sequence[Outline]
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The distance, and the influence on it of each generated clip and of each real one.

        A side's influences sum to zero; leaving a few clips out lowers the distance by about their sum.
        """
        root, spread = self._root(generated), _Spread(outlines, generated.mean, self._order)
        # The influences only set an interval's width, so float32 will do.
        projected = np.empty((self._rank, len(spread.rows)), np.float32)
        for i, panel in self._panels.items():
            np.matmul(panel.astype(np.float32), spread.rows[:, i:].T, out=projected[i : i + len(panel)])
        own, real = root.forms(projected, self._whitened)
        shift, degrees = generated.mean - self._mean, generated.size - self._ddof
        ratio = np.sqrt(degrees / self._degrees)
        return (
            self._total(generated, root),
            spread.influences(shift, own * ratio, degrees),
            self._spread.influences(-shift, real / ratio, self._degrees),
        )

    def _root(self, generated: Moments) -> MatrixRoot:
        """Of R S Rᵀ, whose upper triangle needs no more than that of R S."""
        half = generated.scatter.take(self._order, axis=0)
        scatter, product = half.take(self._order, axis=1, mode="clip"), np.zeros((self._rank, self._rank))
        for i, panel in self._panels.items():
            end = i + len(panel)
            np.matmul(panel, scatter[i:, i:], out=half[i:end, i:])
            np.matmul(half[:end, i:], panel.T, out=product[:end, i:end])
        return MatrixRoot(product)

    def _total(self, generated: Moments, root: MatrixRoot) -> float:
        shift, degrees = generated.mean - self._mean, generated.size - self._ddof
        shared = root.trace / np.sqrt(degrees * self._degrees)
        spread = np.trace(generated.scatter) / degrees + self._variance - 2 * shared
        return float(shift @ shift + max(spread, 0))


def frechet_distance(generated: Array, real: Array) -> float:
    """The Fréchet distance of (N, D) and (M, D) features, in float64, with N − 1 covariances.

    It is zero or more, and biased upward: compare only distances from the same number of rows.

    >>> round(frechet_distance([[3.0], [5.0]], [[0.0], [2.0]]), 9)
    9.0
    """
    x, y = feature_rows("generated", generated), feature_rows("real", real)
    if x.shape[1] != y.shape[1]:
        raise Refused(f"expected features of equal dimensions, got {x.shape[1]} and {y.shape[1]}")
    return FrechetReference(moments([y])).distance(moments([x]))
