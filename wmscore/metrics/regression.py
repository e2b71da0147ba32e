"""Ridge regression on standardised features, and its score."""

import numba
import numpy as np
from scipy.linalg import blas, lapack

from wmscore.errors import Refused
from wmscore.metrics.arguments import Array, as_array, check_finite, check_same_shape, float_type

# Below this penalty the rounding of float32 products would show in the fit.
SMALLEST_FLOAT32_RIDGE = 1e-4


def r2_score(pred: Array, target: Array) -> float:
    """The coefficient of determination of predictions (N,) or (N, K), averaged over the K columns.

    A constant column of `target` has no variance to explain, and is left out.

    >>> r2_score([1.0, 2.0, 2.0], [1.0, 2.0, 3.0])
    0.5
    """
    predicted, real = as_array("pred", pred, "N, ..."), as_array("target", target, "N, ...")
    check_same_shape(predicted, real)
    return explained_share(predicted, real, "target")


def explained_share(pred: np.ndarray, target: np.ndarray, target_name: str) -> float:
    columns = (np.ascontiguousarray(a, float_type(a)).reshape(len(a), -1) for a in (pred, target))
    unexplained, varying = _unexplained_shares(*columns)
    check_finite(unexplained, **{target_name: target}, pred=pred)
    if not varying:
        raise Refused(f"{target_name} is constant, so R² is undefined")
    return 1 - unexplained / varying


@numba.njit(cache=True)
def _unexplained_shares(pred: np.ndarray, target: np.ndarray) -> tuple[float, int]:
    """The sum of residual over total squares of the columns that vary, and their number."""
    rows, columns = target.shape
    residuals, sums, squares = np.zeros(columns), np.zeros(columns), np.zeros(columns)
    for row in range(rows):
        for column in range(columns):
            value = np.float64(target[row, column])
            residuals[column] += (value - pred[row, column]) ** 2
            # Measured from the first row, so that a constant column is exactly zero.
            value -= target[0, column]
            sums[column] += value
            squares[column] += value * value
    unexplained, varying = 0.0, 0
    for column in range(columns):
        total = squares[column] - sums[column] ** 2 / rows
        varying += total > 0
        unexplained += residuals[column] / total if total > 0 else 0 * residuals[column]  # keeps a NaN
    return unexplained, varying


def standardised(
    train_x: np.ndarray, test_x: np.ndarray, dtype: type[np.floating]
) -> tuple[np.ndarray, np.ndarray]:
    """Both splits in units of the training split's deviation from its mean. A feature that is constant in
    training teaches nothing, and becomes zero in both."""
    with np.errstate(invalid="ignore", over="ignore"):
        # Subtracting a row first keeps the digits of features far from zero.
        train, test = (np.subtract(x, train_x[0], dtype=dtype, order="C") for x in (train_x, test_x))
        mean = (np.einsum("nd->d", train) / len(train)).astype(dtype)
        train -= mean
        test -= mean
        deviation = np.sqrt(np.einsum("nd,nd->d", train, train) / max(len(train) - 1, 1))
        check_finite(deviation.sum() + test.sum(), train_x=train_x, test_x=test_x)
    # What varies only in its last bit is constant too.
    varies = deviation > np.finfo(float_type(train_x)).eps * np.abs(train_x[0])
    scale = np.divide(1, deviation, out=np.zeros_like(deviation), where=varies)
    train *= scale
    test *= scale
    return train, test


def ridge_predictions(
    train_x: np.ndarray, train_y: np.ndarray, test_x: np.ndarray, ridge: float
) -> np.ndarray:
    """Fits features (N, D) to targets (N, K) with the penalty ridge·N·‖W‖², which spares the intercept."""
    dtype = float_type(train_x, test_x) if ridge >= SMALLEST_FLOAT32_RIDGE else np.float64
    train, test = standardised(train_x, test_x, dtype)
    check_finite(train_y=train_y)
    intercept = train_y.mean(0, dtype=np.float64)
    targets = (train_y - intercept).astype(dtype)
    syrk, gemm = (blas.ssyrk, blas.sgemm) if dtype is np.float32 else (blas.dsyrk, blas.dgemm)
    # With fewer rows than features, the N × N system has the same solution.
    dual = len(train) < train.shape[1]
    gram = syrk(1.0, train.T, trans=dual, lower=True).astype(np.float64)
    gram.flat[:: len(gram) + 1] += ridge * len(train)
    _, solution, failed = lapack.dposv(gram, targets if dual else gemm(1.0, train.T, targets), lower=True)
    if failed:
        raise Refused(f"ridge={ridge} is too small for train_x, whose features depend on each other")
    weights = gemm(1.0, train.T, solution) if dual else solution
    return gemm(1.0, test.T, weights, trans_a=True) + intercept
