"""The Chamfer distance between point sets, in memory that grows with N + M."""

import numba
import numpy as np
from scipy.spatial import KDTree

from wmscore.errors import Refused
from wmscore.metrics.arguments import Array, as_array, check_finite, float_type, like, squared_norms

# A k-d tree pays off in few dimensions, once N·M / (N + M) is above this.
TREE_POINTS = 6000
TREE_DIMENSIONS = 6
BLOCK_PAIRS = 1 << 21


def chamfer_distance(x: Array, y: Array) -> Array:
    """The mean squared distance to the nearest point of the other set, added over both directions.

    Point sets (B, N, D) and (B, M, D) give distances (B,).

    >>> chamfer_distance([[[0.0, 0.0], [2.0, 0.0]]], [[[0.0, 1.0]]])  # (1 + 5) / 2 + 1
    array([4.])
    """
    xs, ys = as_array("x", x, "B, N, D"), as_array("y", y, "B, M, D")
    (batch, n, dimensions), m = xs.shape, ys.shape[1]
    if ys.shape != (batch, m, dimensions):
        raise Refused(f"x has shape {xs.shape}, so y must have ({batch}, M, {dimensions}), not {ys.shape}")
    dtype = float_type(xs, ys)
    xs, ys = np.ascontiguousarray(xs, dtype), np.ascontiguousarray(ys, dtype)
    check_finite(x=xs, y=ys)
    if dimensions <= TREE_DIMENSIONS and n * m > TREE_POINTS * (n + m):
        distances = np.array(list(map(_by_trees, xs, ys)), dtype)
    elif dimensions <= 3:
        distances = _by_all_pairs(xs, ys, np.empty((2, m), f"i{xs.itemsize}"))
    else:
        distances = np.array(list(map(_by_products, xs, ys)), dtype)
    return like(x, distances)


def _by_trees(x: np.ndarray, y: np.ndarray) -> float:
    def mean_square(points: KDTree, others: KDTree) -> float:
        # In their own tree's order, consecutive queries visit the same leaves.
        return np.square(others.query(points.data[points.indices], workers=-1)[0]).mean()

    x_tree, y_tree = (KDTree(points, balanced_tree=False, compact_nodes=False) for points in (x, y))
    return mean_square(x_tree, y_tree) + mean_square(y_tree, x_tree)


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _by_all_pairs(xs: np.ndarray, ys: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """Up to three dimensions. Each distance serves both directions, and only one row of them is kept.

    `bits` (2, M) is room for integers as wide as the floats. Squares order as their bit patterns do, and the
    minima of integers vectorise where those of floats do not.
    """
    (batch, n, dimensions), m = xs.shape, ys.shape[1]
    distances, point, y = np.empty(batch, xs.dtype), np.zeros(3, xs.dtype), np.zeros((3, m), xs.dtype)
    square_bits, y_nearest_bits = bits[0], bits[1]
    squares, y_nearest = square_bits.view(xs.dtype), y_nearest_bits.view(xs.dtype)
    for item in range(batch):
        for j in range(m):
            y_nearest[j] = np.inf
            for axis in range(dimensions):
                y[axis, j] = ys[item, j, axis]
        x_total = y_total = 0.0
        for i in range(n):
            for axis in range(dimensions):
                point[axis] = xs[item, i, axis]
            a, b, c = point[0], point[1], point[2]
            for j in range(m):
                squares[j] = (a - y[0, j]) ** 2 + (b - y[1, j]) ** 2 + (c - y[2, j]) ** 2
            least = square_bits[0]
            for j in range(m):
                least = min(least, square_bits[j])
                y_nearest_bits[j] = min(y_nearest_bits[j], square_bits[j])
            square_bits[0] = least
            x_total += squares[0]
        for j in range(m):
            y_total += y_nearest[j]
        distances[item] = x_total / n + y_total / m
    return distances


def _by_products(x: np.ndarray, y: np.ndarray) -> float:
    """Matrix products only choose the neighbours. They lose digits, so distances are then taken directly."""
    centre, step = x.mean(0), max(64, BLOCK_PAIRS // max(len(x), len(y)))

    def mean_square(points: np.ndarray, others: np.ndarray) -> float:
        # The nearest has the largest p·o − |o|² / 2, which one more column makes a single product.
        queries = np.column_stack([points - centre, np.ones(len(points), x.dtype)])
        keys = np.column_stack([others - centre, squared_norms(others - centre) / -2]).T
        nearest = [(queries[i : i + step] @ keys).argmax(1) for i in range(0, len(points), step)]
        return squared_norms(points - others[np.concatenate(nearest)]).mean(dtype=np.float64)

    return mean_square(x, y) + mean_square(y, x)
