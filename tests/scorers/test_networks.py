"""The networks and their scorers against the stock libraries, and against published values."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from benchmarks import reference as stock
from tests.support.clips import loaded, noisy, pair_of, scenery
from wmscore.inputs.video import Frozen
from wmscore.metrics import frechet_distance
from wmscore.networks import i3d
from wmscore.scorers import fid, fvd, latent_l2, lpips, psnr, ssim
from wmscore.scorers.setup import set_up

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:torchvision")


@pytest.fixture(scope="module")
def networks(weights):
    return loaded(weights, "lpips", "fvd", "fid", "latent_l2")


@pytest.fixture
def pair(tmp_path, networks):
    wanted = frozenset({"lpips", "tlpips"})
    return lambda *clips, **fields: pair_of(tmp_path, *clips, networks=networks, wanted=wanted, **fields)


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def tensor(frames):
    return torch.from_numpy(frames).permute(0, 3, 1, 2).contiguous() / 127.5 - 1


def test_lpips_of_black_against_white(pair):
    black = np.zeros((2, 64, 64, 3), np.uint8)
    assert lpips.score_lpips(pair(black, black + 255)).scores["lpips"] == pytest.approx(0.81395, abs=1e-5)


@pytest.mark.parametrize(("length", "expected"), [(30, 151.392), (10, 569.77), (17, 357.85)])
def test_fvd_of_black_against_white(pair, length, expected):
    black = np.zeros((length, 64, 64, 3), np.uint8)
    x, y = (fvd.score(pair(black, clip)).arrays["i3d"].repeat(2, 0) for clip in (black, black + 255))
    assert frechet_distance(x, y) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("size", [(31, 31), (67, 101)])
def test_lpips_and_tlpips_are_the_packages(pair, weights, size):
    real = scenery(length=6, size=size)
    generated = noisy(real, 25)
    package, clips = stock.network("lpips", weights, "cpu"), pair(real, generated, batch_size=4)
    against = package(tensor(real[1:]), tensor(generated[1:])).flatten()
    between = package(tensor(generated[:-1]), tensor(generated[1:])).flatten()
    np.testing.assert_allclose(lpips.score_lpips(clips).frames["lpips"], [np.nan, *against], atol=1e-5)
    np.testing.assert_allclose(lpips.score_tlpips(clips).frames["tlpips"], [np.nan, *between], atol=1e-5)


def test_lpips_of_a_reference_too_long_to_share(pair, monkeypatch):
    clips = scenery(), noisy(scenery(), 25)
    expected = lpips.score_lpips(pair(*clips, batch_size=2)).frames["lpips"]
    monkeypatch.setattr(lpips, "_SHARED_BYTES", 300_000)
    again = pair(*clips, batch_size=2)
    for _ in range(2):
        np.testing.assert_array_equal(lpips.score_lpips(again).frames["lpips"], expected)
    assert 0 < len(again.reference.once(lpips._shared, "features", 2, "alex")) < 5


def test_inception_is_pytorch_fids(pair, weights):
    frames = noisy(scenery(length=2), 20)
    expected = stock.network("inception", weights, "cpu")((tensor(frames) + 1) / 2)[0].flatten(1)
    np.testing.assert_allclose(fid.score(pair(frames, frames)).arrays["inception"], expected, atol=1e-4)


@pytest.mark.parametrize("resize", ["stretch", "crop"])
def test_i3d_is_the_plain_port(pair, weights, resize):
    frames = scenery(size=(112, 160))
    size = (224, 224) if resize == "stretch" else (224, 320)
    small = F.interpolate(tensor(frames), size, mode="bilinear")[..., (size[1] - 224) // 2 :][..., :224]
    expected = stock.network("i3d", weights, "cpu")(small.transpose(0, 1)[None])
    record = fvd.score(pair(frames, frames, options={"fvd_resize": resize}))
    np.testing.assert_allclose(record.arrays["i3d"], expected, atol=2e-4)
    assert record.arrays["i3d_pooled"].shape == (1, 1024)


@pytest.mark.parametrize("length", [203, 320])
def test_i3d_in_sections_equals_i3d_at_once(networks, monkeypatch, length):
    monkeypatch.setattr(i3d, "_SIDE", 32)
    frames = noisy(scenery(length=length), 40)
    in_sections = networks["i3d"].features([frames], length)[0]
    monkeypatch.setattr(i3d, "_SECTION", 800)
    np.testing.assert_allclose(in_sections, networks["i3d"].features([frames], length)[0], atol=1e-4)


@pytest.mark.parametrize(("length", "size"), [(9, (32, 48)), (7, (36, 44)), (1, (16, 16))])
def test_latent_l2_is_diffusers(pair, weights, length, size):
    real = scenery(length=length, size=size)
    generated = noisy(real, 40)
    vae = stock.network("vae", weights, "cpu")
    expected = F.mse_loss(*(stock.wan_latents(vae, tensor(clip)) for clip in (real, generated))).item()
    record = latent_l2.score(pair(real, generated))
    assert record.scores["latent_l2"] == pytest.approx(expected, rel=1e-4)
    assert ("0–4" in record.notes.get("encoded", "")) == (length == 7)


def test_bfloat16_stays_close(weights):
    found = set_up(lpips.LPIPS, str(weights)).weights | set_up(latent_l2.METRIC, str(weights)).weights
    real, generated = scenery(length=5, size=(32, 32)), noisy(scenery(length=5, size=(32, 32)), 40)

    def values(dtype):
        alexnet, vae = (found[name].load("cpu", dtype) for name in ("alexnet", "wan_vae"))
        return alexnet.between(real, generated).mean(), F.mse_loss(
            vae.latents(real), vae.latents(generated)
        ).item()

    assert values("bfloat16") == pytest.approx(values("float32"), rel=0.02)


def test_the_frozen_baseline_equals_a_frozen_file(pair):
    real = scenery(length=5)
    for score in (lpips.score_lpips, lpips.score_tlpips, fid.score):
        baseline = pair(real, real, batch_size=2)
        baseline.generation = Frozen(baseline.reference)
        found, expected = score(baseline), score(pair(real, real[:1].repeat(5, 0), batch_size=2))
        assert found.scores == pytest.approx(expected.scores, abs=1e-7)
        for name, array in expected.arrays.items():
            np.testing.assert_allclose(found.arrays[name], array, atol=1e-5)


def test_too_short_or_too_small_is_null(pair):
    tiny = pair(scenery(length=8, size=(16, 16)), scenery(length=8, size=(16, 16)))
    assert "9 frames" in fvd.score(tiny).scores["i3d"].reason
    assert "16×16" in lpips.score_lpips(tiny).scores["lpips"].reason


def test_the_arms_scores_follow_the_arm(pair):
    real = scenery(length=3, size=(120, 240))
    mask = np.zeros_like(real)
    mask[:, 30:90, 30] = 255
    slight, heavy = noisy(real, 2), noisy(real, 60)
    in_arm, in_background = slight.copy(), slight.copy()
    in_arm[:, 30:90, 26:35], in_background[:, :, 200:] = heavy[:, 30:90, 26:35], heavy[:, :, 200:]

    def scores(generated):
        clips = pair(real, generated, mask)
        return {**psnr.score(clips).scores, **ssim.score(clips).scores, **lpips.score_lpips(clips).scores}

    clean, arm, background = scores(slight), scores(in_arm), scores(in_background)
    assert clean["arm_share"] == pytest.approx(72 * 13 / (120 * 240))
    assert clean["arm_psnr"] - arm["arm_psnr"] > clean["psnr"] - arm["psnr"] + 10
    for name in ("ssim", "lpips"):
        assert abs(arm[f"arm_{name}"] - clean[f"arm_{name}"]) > 3 * abs(arm[name] - clean[name])
    for name in ("arm_psnr", "arm_ssim", "arm_lpips"):
        assert background[name] == pytest.approx(clean[name], abs=1e-5)
