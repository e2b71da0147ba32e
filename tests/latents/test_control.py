import numpy as np
import pytest
import torch
import torch_world.metrics as peer
from scipy.optimize import linprog
from scipy.spatial import ConvexHull, HalfspaceIntersection
from scipy.stats import binomtest
from torch.testing import assert_close
from torch_world.envs.push_t import PushT

from wmscore import metrics

PER_EPISODE = {
    "first_success": lambda: torch.rand(40, 9) > 0.85,
    "progress": lambda: torch.rand(40, 9),
    "path_length": lambda: torch.randn(40, 9, 3),
    "smoothness": lambda: torch.randn(40, 9, 3),
}


@pytest.mark.parametrize("name", PER_EPISODE)
def test_measures_agree_with_torch_world_and_take_episodes_of_any_length(name):
    ours, theirs, episodes = getattr(metrics, name), getattr(peer, name), PER_EPISODE[name]()
    assert_close(ours(episodes), theirs(episodes))
    ragged = [episode[: 2 + i % 8] for i, episode in enumerate(episodes)]
    assert_close(ours(ragged), torch.cat([theirs(episode[None]) for episode in ragged]))


@pytest.mark.parametrize("confidence", [0.5, 0.95, 0.999])
@pytest.mark.parametrize(("wins", "n"), [(0, 1), (0, 16), (8, 16), (16, 16), (3, 1000)])
def test_the_wilson_interval_agrees_with_scipy_and_torch_world(confidence, wins, n):
    flags = torch.arange(n) < wins
    rate = metrics.success_rate(flags, confidence)
    expected = binomtest(wins, n).proportion_ci(confidence, "wilson")
    assert (float(rate), rate.low, rate.high, rate.n) == pytest.approx((wins / n, *expected, n), abs=1e-12)
    assert vars(rate) == pytest.approx(vars(peer.success_rate(flags, confidence)))


def test_spl_agrees_with_torch_world():
    arguments = torch.rand(40) > 0.5, torch.randn(40, 3, 2), 3 * torch.randn(40, 2)
    assert metrics.spl(*arguments) == pytest.approx(peer.spl(*arguments))


def test_staying_at_a_goal_that_was_the_start_has_full_spl():
    assert (
        metrics.spl([1, 1], [[[5.0], [5.0], [5.0]], [[0.0], [2.0], [1.0]]], [[5.0], [1.0]]) == (1 + 1 / 3) / 2
    )


def test_an_episode_that_starts_at_the_goal_has_no_progress():
    np.testing.assert_array_equal(metrics.progress([[0, 1], [2, 1]]), [np.nan, 0.5])


def half_planes(pose, box):
    left, right, bottom, top = box
    cos, sin = np.cos(pose[2]), np.sin(pose[2])
    normals = np.array([[-cos, -sin], [cos, sin], [sin, -cos], [-sin, cos]])
    return np.column_stack([normals, -np.array([-left, right, -bottom, top]) - normals @ pose[:2]])


def area_by_qhull(planes):
    deepest = linprog(
        [0, 0, -1], np.column_stack([planes[:, :2], np.ones(8)]), -planes[:, 2], bounds=(None, None)
    )
    if deepest.x[2] < 1e-9:
        return 0
    return ConvexHull(HalfspaceIntersection(planes, deepest.x[:2]).intersections).volume


def test_pusht_coverage_is_exact():
    states, goals = np.random.default_rng(0).normal(size=(2, 30, 5)) * [1, 1, 0.02, 0.02, 1]
    states[:10, 4] = goals[:10, 4] + np.pi / 2 * np.arange(10)  # parallel edges
    boxes = [(-0.06, 0.06, -0.03, 0), (-0.015, 0.015, -0.12, -0.03)]
    areas = [
        sum(
            area_by_qhull(np.vstack([half_planes(s[2:], a), half_planes(g[2:], b)]))
            for a in boxes
            for b in boxes
        )
        for s, g in zip(states, goals, strict=True)
    ]
    np.testing.assert_allclose(metrics.pusht_coverage(states, goals), np.divide(areas, 0.0063), atol=1e-9)
    np.testing.assert_allclose(metrics.pusht_coverage(goals, goals), 1, atol=1e-12)


def test_pusht_coverage_agrees_with_torch_worlds_grid_and_takes_episodes_of_any_length():
    states, goals = torch.randn(6, 9, 5) / 40, torch.randn(6, 5) / 40
    coverage = metrics.pusht_coverage(states, goals)
    assert_close(coverage, PushT.coverage(None, states, goals), atol=0.03, rtol=0)
    ragged = metrics.pusht_coverage([episode[: i + 1] for i, episode in enumerate(states)], goals)
    assert_close(ragged, [episode[: i + 1] for i, episode in enumerate(coverage)])
