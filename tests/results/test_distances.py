import doctest

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics.pairwise import polynomial_kernel

from wmscore.errors import Refused
from wmscore.metrics import frechet, frechet_distance, kernel, kernel_distance
from wmscore.metrics.frechet import FrechetReference, moments, outline
from wmscore.metrics.matrix_roots import MatrixRoot


def paired(rows, dimensions, seed=0):
    rng = np.random.default_rng(seed)
    real = 5 + rng.normal(size=(rows, dimensions)) / np.arange(1, dimensions + 1)
    return 0.8 * real + 0.2 * rng.normal(size=real.shape), real


def by_singular_values(x, y):
    a, b = ((side - side.mean(0)) / np.sqrt(len(side) - 1) for side in (x, y))
    shared = np.linalg.svd(a @ b.T, compute_uv=False).sum()
    return np.square(x.mean(0) - y.mean(0)).sum() + np.square(a).sum() + np.square(b).sum() - 2 * shared


def with_influences(generated, real, most=1000):
    """Of two lists of clips."""
    reference = FrechetReference(moments(real), [outline(clip, most) for clip in real])
    return reference.distance_and_influences(moments(generated), [outline(clip, most) for clip in generated])


@pytest.mark.parametrize("module", [frechet, kernel])
def test_the_docstrings_examples_hold(module):
    outcome = doctest.testmod(module)
    assert outcome.attempted and not outcome.failed


def test_frechet_equals_the_matrix_square_root_across_blocks_and_panels():
    x, y = paired(7000, 300)
    cov_x, cov_y = np.cov(x.T), np.cov(y.T)
    root = scipy.linalg.sqrtm(cov_x @ cov_y).real
    expected = np.square(x.mean(0) - y.mean(0)).sum() + np.trace(cov_x + cov_y - 2 * root)
    assert with_influences(np.split(x, 70), np.split(y, 70), 2)[0] == pytest.approx(expected, rel=1e-8)


def test_the_moments_of_parts_add_up():
    x = paired(60, 7)[0] + np.arange(60)[:, None]
    whole = moments([x[:5], x[5:10]], [moments([x[10:30]]), moments([x[30:]])])
    assert whole.scatter == pytest.approx(59 * np.cov(x.T)) and whole.mean == pytest.approx(x.mean(0))


@pytest.mark.parametrize(("size", "rank", "decay"), [(1, 1, 0), (300, 300, 0), (300, 300, 3), (140, 9, 1)])
def test_products_with_a_matrix_root_equal_those_by_eigenvectors(size, rank, decay):
    rng = np.random.default_rng(0)
    vectors, roots = (
        np.linalg.qr(rng.normal(size=(size, rank)))[0],
        50 / np.arange(1, rank + 1) ** (decay / 2),
    )
    a, b = vectors * roots @ rng.normal(size=(rank, 5)), rng.normal(size=(size, 4))
    root = MatrixRoot(vectors * roots**2 @ vectors.T)
    inverse, direct = root.forms(a.astype(np.float32), b.astype(np.float32))
    assert root.trace == pytest.approx(roots.sum())
    assert inverse == pytest.approx(1 / roots @ np.square(vectors.T @ a), rel=1e-4)
    assert direct == pytest.approx(roots @ np.square(vectors.T @ b), rel=1e-4)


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
    value, *influences = with_influences(np.split(frozen, 4), np.split(y, 4))
    assert value == pytest.approx(by_singular_values(frozen, y)) and np.isfinite(influences).all()


def test_a_frechet_distance_near_zero_keeps_its_digits():
    x, y = paired(900, 150)
    near = y + 1e-3 * (x - y)
    assert frechet_distance(near, y) == pytest.approx(by_singular_values(near, y), rel=1e-4)


@pytest.mark.parametrize(("counts", "rows", "dimensions"), [((20, 20), 1, 50), ((30, 12), 5, 10)])
def test_influence_is_the_derivative_by_a_clips_weight(counts, rows, dimensions):
    sides = [paired(count * rows, dimensions)[side] for side, count in enumerate(counts)]

    def weighted(side, clip, step):
        weights = [np.full(len(x), 1 / len(x)) for x in sides]
        weights[side] += step * (np.repeat(np.eye(counts[side])[clip], rows) / rows - weights[side])
        means = [w @ x for w, x in zip(weights, sides, strict=True)]
        a, b = (
            (x - mean) * np.sqrt(w * len(x) / (len(x) - 1))[:, None]
            for x, mean, w in zip(sides, means, weights, strict=True)
        )
        shared = np.linalg.svd(a @ b.T, compute_uv=False).sum()
        return np.square(means[0] - means[1]).sum() + np.square(a).sum() + np.square(b).sum() - 2 * shared

    _, *influences = with_influences(*map(np.split, sides, counts))
    for side, count in enumerate(counts):
        slopes = [(weighted(side, clip, 1e-6) - weighted(side, clip, 0)) / 1e-6 for clip in range(5)]
        assert count * influences[side][:5] == pytest.approx(slopes, rel=1e-3, abs=1e-3)


def test_a_few_rows_of_a_smooth_clip_give_nearly_its_influence():
    rng = np.random.default_rng(0)
    real, drift = rng.normal(size=(2, 40, 1, 30)) + 0.1 * rng.normal(size=(2, 40, 49, 30)).cumsum(2)
    exact, outlined = (sum(with_influences(list(real + drift / 2), list(real), most)[1:]) for most in (49, 8))
    assert 0 < np.linalg.norm(outlined - exact) < 0.05 * np.linalg.norm(exact)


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
