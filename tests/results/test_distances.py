import doctest

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics.pairwise import polynomial_kernel

from wmscore.errors import Refused
from wmscore.metrics import frechet, frechet_distance, kernel, kernel_distance
from wmscore.metrics.frechet import FrechetReference


def paired(rows, dimensions, seed=0):
    rng = np.random.default_rng(seed)
    real = 5 + rng.normal(size=(rows, dimensions)) / np.arange(1, dimensions + 1)
    return 0.8 * real + 0.2 * rng.normal(size=real.shape), real


def by_singular_values(x, y):
    a, b = ((side - side.mean(0)) / np.sqrt(len(side) - 1) for side in (x, y))
    shared = np.linalg.svd(a @ b.T, compute_uv=False).sum()
    return np.square(x.mean(0) - y.mean(0)).sum() + np.square(a).sum() + np.square(b).sum() - 2 * shared


@pytest.mark.parametrize("module", [frechet, kernel])
def test_the_docstrings_examples_hold(module):
    outcome = doctest.testmod(module)
    assert outcome.attempted and not outcome.failed


def test_frechet_equals_the_matrix_square_root_across_blocks_and_panels():
    x, y = paired(3500, 300)
    cov_x, cov_y = np.cov(x.T), np.cov(y.T)
    root = scipy.linalg.sqrtm(cov_x @ cov_y).real
    expected = np.square(x.mean(0) - y.mean(0)).sum() + np.trace(cov_x + cov_y - 2 * root)
    reference = FrechetReference(np.split(y, 70))
    assert reference.distance_and_influence(np.split(x, 70))[0] == pytest.approx(expected, rel=1e-8)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(2, 30), st.integers(2, 30), st.integers(1, 40), st.booleans())
def test_frechet_equals_the_singular_values_at_any_shape(n, m, dimensions, dead_feature):
    x, y = paired(n, dimensions, n)[0], paired(m, dimensions, 100 + m)[1]
    if dead_feature:
        y[:, 0] = 0
    assert frechet_distance(x, y) == pytest.approx(by_singular_values(x, y), rel=1e-7)
    assert frechet_distance(y, x) == pytest.approx(by_singular_values(x, y), rel=1e-7)


def test_frechet_of_degenerate_sets():
    x, y = paired(12, 400)
    assert 0 <= frechet_distance(y, y) < 1e-9
    assert frechet_distance(np.zeros((3, 4)), np.full((3, 4), 2.0)) == 16
    frozen = np.repeat(x[:1], 12, axis=0)
    value, influence = FrechetReference([y]).distance_and_influence([frozen])
    assert value == pytest.approx(by_singular_values(frozen, y)) and np.isfinite(influence).all()


@pytest.mark.parametrize(("rows", "dimensions"), [(20, 50), (200, 10)])
def test_influence_is_the_derivative_by_a_pairs_weight(rows, dimensions):
    x, y = paired(rows, dimensions)

    def weighted(weights):
        sides = [(side - weights @ side) * np.sqrt(weights * rows / (rows - 1))[:, None] for side in (x, y)]
        shared = np.linalg.svd(sides[0] @ sides[1].T, compute_uv=False).sum()
        return np.square(weights @ (x - y)).sum() + np.square(sides).sum() - 2 * shared

    even, step = np.full(rows, 1 / rows), 1e-6
    slopes = [(weighted(even + step * (np.eye(rows)[i] - even)) - weighted(even)) / step for i in range(5)]
    influence = FrechetReference([y]).distance_and_influence([x])[1]
    assert rows * influence[:5] == pytest.approx(slopes, rel=1e-3, abs=1e-3)


def test_kernel_distance_leaves_out_pairs_of_one_episode():
    x, y = paired(30, 8)
    episodes = np.random.default_rng(0).integers(7, size=30)
    apart = episodes[:, None] != episodes
    xx, yy, xy = (polynomial_kernel(a, b)[apart].mean() for a, b in ((x, x), (y, y), (x, y)))
    assert kernel_distance(x, y, episodes) == pytest.approx(xx + yy - 2 * xy)
    assert kernel_distance(y, y, episodes) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("distance", [frechet_distance, kernel_distance])
@pytest.mark.parametrize(
    ("generated", "complaint"),
    [
        (np.ones((1, 3)), "two rows"),
        (np.ones(3), "shape"),
        (np.full((4, 3), np.nan), "NaN"),
        (np.ones((4, 5)), "5"),
    ],
)
def test_unusable_features_are_refused(distance, generated, complaint):
    with pytest.raises(Refused, match=complaint):
        distance(generated, np.ones((4, 3)))
