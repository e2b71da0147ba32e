"""Ranks, and the errors of predicted latents, images and points."""

import tracemalloc

import numpy as np
import pytest
import torch
import torch_world.metrics as peer
from scipy.spatial.distance import cdist
from skimage.metrics import structural_similarity
from torch.testing import assert_close

from wmscore import metrics
from wmscore.errors import Refused
from wmscore.metrics import chamfer, prediction, ranks


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize(
    ("rows", "rank", "width"), [(600, 40, 40), (20, 20, 600), (600, 3, 200), (50, 50, 50)]
)
def test_rankme_agrees_with_torch_world(monkeypatch, center, rows, rank, width):
    monkeypatch.setattr(ranks, "BLOCK_VALUES", 100)
    z = (torch.randn(rows, rank) * torch.logspace(0, -3, rank)) @ torch.randn(rank, width) + 1
    assert metrics.rankme(z, center) == pytest.approx(peer.rankme(z, center), rel=1e-4)


@pytest.mark.parametrize("shape", [(100, 3, 24), (8, 2, 24)])
def test_lidar_agrees_with_torch_world(monkeypatch, shape):
    monkeypatch.setattr(ranks, "BLOCK_VALUES", 500)
    z = torch.randn(shape) + torch.randn(shape[0], 1, 24) * torch.logspace(1, -1, 24)
    assert metrics.lidar(z) == pytest.approx(peer.lidar(z), rel=1e-6)


def test_lidar_refuses_views_that_do_not_vary_without_a_delta():
    with pytest.raises(Refused, match="delta=0 is too small"):
        metrics.lidar(torch.randn(9, 1, 4).expand(9, 2, 4), delta=0)


@pytest.mark.parametrize("scale", [0.0, 0.1])
def test_total_collapse_has_rank_one(scale):
    z = (scale * torch.randn(16, dtype=torch.float64)).expand(30, 3, 16)
    assert metrics.rankme(z[:, 0], center=True) == metrics.lidar(z) == 1
    assert metrics.rankme(z[:, 0]) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("p", [1, 2, 3, 0.5])
@pytest.mark.parametrize("shape", [(3, 5, 8), (3, 5, 4, 6)])
def test_rollout_error_agrees_with_torch_world(monkeypatch, p, shape):
    monkeypatch.setattr(prediction, "BLOCK_VALUES", 80)
    pred, target = torch.randn(shape, requires_grad=True), torch.randn(shape)
    assert_close(metrics.rollout_error(pred, target, p), peer.rollout_error(pred, target, p))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_rollout_error_does_not_overflow_half_precision(dtype):
    pred = torch.full((2, 3, 4), 512, dtype=dtype)
    assert metrics.rollout_error(pred, -pred, p=2).tolist() == [1024**2] * 3
    assert metrics.rollout_error(np.full((1, 1, 1), 512, np.float16), [[[0]]], p=2) == 512**2


def images(*shape):
    target = torch.rand(shape)
    return (target + torch.randn(shape) / 10).clamp(0, 1), target


@pytest.mark.parametrize("shape", [(3, 20, 31), (2, 3, 1, 20, 31), (2, 3, 300, 320)])
def test_psnr_and_ssim_agree_with_torch_world(shape):
    pred, target = images(*shape)
    assert_close(metrics.psnr(pred, target), peer.psnr(pred, target))
    assert_close(metrics.ssim(pred, target), peer.ssim(pred, target), atol=2e-5, rtol=0)


def test_ssim_takes_another_range_and_window():
    pred, target = (2 * x - 1 for x in images(2, 3, 20, 31))
    assert_close(metrics.ssim(pred, target, 2, 7, 1.0), peer.ssim(pred, target, 2, 7, 1.0), atol=2e-5, rtol=0)


@pytest.mark.parametrize("measure", [metrics.psnr, metrics.ssim])
@pytest.mark.parametrize("name", ["pred", "target"])
@pytest.mark.parametrize("part", [np.s_[:], np.s_[0], np.s_[-1, -1]])
@pytest.mark.parametrize(("low", "high"), [(-1, 1), (-0.5, 0.5), (0, 2), (0, 255)])
def test_floats_on_another_scale_are_refused_wherever_they_lie(measure, name, part, low, high):
    given = dict(zip(("pred", "target"), images(3, 3, 20, 31), strict=True))
    given[name][part] = low + (high - low) * given[name][part]
    with pytest.raises(Refused, match=f"^{name} runs from .* data_range"):
        measure(**given)


def test_signed_images_with_their_range_have_the_psnr_of_unsigned_ones():
    pred, target = images(2, 3, 20, 31)
    assert_close(metrics.psnr(2 * pred - 1, 2 * target - 1, data_range=2), peer.psnr(pred, target))


def test_a_decoders_overshoot_is_scored_as_it_is():
    pred, target = (1.4 * x - 0.2 for x in images(2, 3, 20, 31))
    assert_close(metrics.psnr(pred, target), peer.psnr(pred, target))
    assert_close(metrics.ssim(pred, target), peer.ssim(pred, target), atol=2e-5, rtol=0)


def test_bytes_take_their_range_from_the_dtype():
    pred, target = ((255 * x).byte() for x in images(3, 20, 31))
    expected = structural_similarity(
        pred.numpy(), target.numpy(), channel_axis=0, gaussian_weights=True, use_sample_covariance=False
    )
    assert metrics.ssim(pred, target) == pytest.approx(expected, abs=2e-5)
    assert_close(metrics.psnr(pred, target), peer.psnr(pred / 255, target / 255))
    assert metrics.psnr(pred, pred) == 100


@pytest.mark.parametrize("tree_points", [0, chamfer.TREE_POINTS])
@pytest.mark.parametrize("dimensions", [1, 2, 3, 5, 40])
@pytest.mark.parametrize(
    ("offset", "dtype"), [(0, torch.float32), (1e4, torch.float32), (1e9, torch.float64)]
)
def test_every_way_to_chamfer_is_exact_far_from_the_origin(
    monkeypatch, tree_points, dimensions, offset, dtype
):
    monkeypatch.setattr(chamfer, "TREE_POINTS", tree_points)
    monkeypatch.setattr(chamfer, "BLOCK_PAIRS", 1)
    x, y = (torch.rand(2, count, dimensions, dtype=dtype) + offset for count in (150, 77))
    squares = [cdist(a, b, "sqeuclidean") for a, b in zip(x.double(), y.double(), strict=True)]
    expected = [square.min(0).mean() + square.min(1).mean() for square in squares]
    np.testing.assert_allclose(metrics.chamfer_distance(x, y), expected, rtol=1e-6)
    assert metrics.chamfer_distance(x, x).tolist() == [0, 0]


def test_chamfer_agrees_with_torch_world():
    x, y = torch.randn(3, 200, 3), torch.randn(3, 50, 3)
    assert_close(metrics.chamfer_distance(x, y), peer.chamfer_distance(x, y))


@pytest.mark.parametrize(("points", "dimensions"), [(30_000, 3), (8_000, 8)])
def test_chamfer_keeps_no_table_of_all_pairs(points, dimensions):
    x, y = torch.rand(2, 1, points, dimensions)
    metrics.chamfer_distance(x[:, :9], y[:, :9])  # compiles
    tracemalloc.start()
    metrics.chamfer_distance(x, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * points**2 / 10
