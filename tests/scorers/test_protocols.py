"""The options that other papers' protocols need, each against the stock libraries."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import wmscore
from benchmarks import distance_gauntlet, gauntlet, presets, recipes
from benchmarks import reference as stock
from tests.support.clips import loaded, noisy, pair_of, scenery
from tests.support.sweeps import psnr
from wmscore.networks import weights as weight_files
from wmscore.networks.catalogue import VGG16
from wmscore.protocol import Protocol
from wmscore.schema import Identity
from wmscore.scorers import dino, fid, fvd
from wmscore.scorers.setup import set_up

REAL = scenery(length=4, size=(33, 40))
GENERATED = noisy(REAL, 30)


def scalars(generated, real, metrics, **settings):
    evaluator = wmscore.Evaluator(metrics, baselines=False, **settings)
    evaluator.update(generated, real)
    return evaluator.compute().scalars()


@pytest.mark.slow
def test_lpips_on_vgg_equals_the_lpips_package(tmp_path):
    torch.manual_seed(0)
    widths = pairwise([3, 64, 64, 128, 128, *[256] * 3, *[512] * 6])
    state = {"head.fc.bias": torch.zeros(3)}
    for place, (before, after) in zip((0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28), widths, strict=True):
        state[f"features.{place}.weight"] = torch.randn(after, before, 3, 3) / (4.5 * before) ** 0.5
        state[f"features.{place}.bias"] = 0.1 * torch.randn(after)
    (tmp_path / VGG16.path).mkdir()
    save_file(state, tmp_path / VGG16.path / "model.safetensors")
    found = scalars(GENERATED, REAL, "lpips,tlpips", lpips_net="vgg", weights=tmp_path)
    sides = {"lpips": (REAL[1:], GENERATED[1:]), "tlpips": (GENERATED[:-1], GENERATED[1:])}
    assert found == pytest.approx(
        {n: recipes.lpips_of("lpips_vgg", tmp_path, *s) for n, s in sides.items()}, abs=1e-5
    )


def test_the_context_counts_when_asked_and_a_copied_frame_scores_the_cap():
    copying = np.concatenate([REAL[:2], GENERATED[2:]])
    predicted = psnr(REAL, copying, context=2)
    assert scalars(copying, REAL, "psnr", context=2)["psnr"] == pytest.approx(predicted)
    counted = scalars(copying, REAL, "psnr", context=2, count_context=True, psnr_cap=80)
    assert counted["psnr"] == pytest.approx((predicted + 80) / 2)


def test_gray_equals_scikit_image(monkeypatch):
    monkeypatch.setattr(recipes, "fvd_of", lambda *sides, ddof: None)
    expected = recipes.irasim(None, [REAL], [GENERATED])
    found = scalars(GENERATED, REAL, "psnr,ssim", channels="gray", ssim_window="uniform")
    assert found == pytest.approx({name: expected[name] for name in found}, abs=1e-5)


def test_fid_leaves_out_the_context_when_asked(weights, tmp_path):
    networks = loaded(weights, "fid")

    def features(frames, **options):
        pair = pair_of(tmp_path, frames, frames, options=options, networks=networks)
        return fid.score(pair).arrays.get("inception")

    assert features(REAL[:2], fid_context=False) == pytest.approx(features(REAL[1:2]), abs=1e-4)
    assert features(REAL[:1], fid_context=False) is None


class Means:
    """Stands in for I3D, and tells which frames it was given."""

    MIN_FRAMES = 9

    def features(self, chunks, length, crop):
        means = torch.tensor(np.concatenate(list(chunks))).float().mean((1, 2, 3))
        return means, means


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({}, [range(21)]),
        ({"fvd_context": False}, [range(2, 21)]),
        ({"fvd_frames": 10}, [range(10), range(10, 20)]),
        ({"fvd_frames": 10, "fvd_context": False}, [range(2, 12)]),
        ({"fvd_frames": 20, "fvd_context": False}, []),
    ],
)
def test_the_frames_that_i3d_sees(tmp_path, options, rows):
    frames = np.arange(21, dtype=np.uint8)[:, None, None, None] + np.zeros((8, 8, 3), np.uint8)
    pair = pair_of(tmp_path, frames, frames, None, Protocol(context=2), options, networks={"i3d": Means()})
    record = fvd.score(pair)
    assert record.arrays.get("i3d", np.array([])).tolist() == list(map(list, rows))
    assert (
        rows
        or record.scores["i3d"].reason == "a segment needs 20 frames, and the clip has 19 after its context"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{"fvd_network": "port"}, {"fvd_resize": "crop128", "fvd_covariance": "population"}]
)
def test_fvds_variants_equal_the_stock_network(weights, options):
    real = np.stack([scenery(seed, 9, (40, 70)) for seed in range(2)])
    network = {"epsilon": 1e-5} if "fvd_network" in options else {"small": True}
    sides = (recipes.logits_of(weights, side, **network) for side in (noisy(real, 40), real))
    expected = stock.frechet_distance(*sides, ddof=int("fvd_covariance" not in options))
    assert scalars(noisy(real, 40), real, "fvd", **options)["fvd"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ivideogpt", "irasim", "stylegan-v"])
def test_a_preset_equals_its_recipe_on_real_clips(name, real_data, weights, tmp_path, monkeypatch):
    monkeypatch.setattr(presets, "CLIPS", 2)
    (folder := tmp_path / "weights").mkdir()
    for path in weights.iterdir():
        (folder / path.name).symlink_to(path)
    if name == "ivideogpt":
        (folder / VGG16.path).symlink_to(weight_files.locate(VGG16, None).uri)
    for score, found, expected, error in presets.compared(name, real_data, folder, tmp_path):
        assert error <= presets.TOLERANCES[score], (score, found, expected)


@pytest.mark.slow
def test_fvd_sees_shuffled_frames_and_fd_dino_does_not(real_data, weights, tmp_path, monkeypatch):
    monkeypatch.setattr(distance_gauntlet, "FRAMES", 9)
    clips = [(name, gauntlet.read(real_data / f"droid/{name}/2.mp4")) for name in ("val-199", "val-899")]
    samples, ratios = [Identity(id=str(i), episode=str(i)) for i in range(2)], {}
    for scorer in (set_up(metric, str(weights)) for metric in (fvd.METRIC, dino.METRIC)):
        records = distance_gauntlet.records_of(scorer, clips, tmp_path)
        for name, found in distance_gauntlet.responses(scorer, records, samples).items():
            ratios[name] = found["shuffled"].value / found["blurred"].value
    assert ratios["fvd"] > 0.2 and ratios["fd_dino"] < 1e-4
