import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from tests.support.clips import noisy, pair_of, scenery
from wmscore.inputs.video import Frozen
from wmscore.metrics.pixel_kernels import WINDOWS, similarities
from wmscore.protocol import Protocol
from wmscore.scorers import checks, psnr, ssim

BLACK = np.zeros((3, 32, 32, 3), np.uint8)
STOCK = {"gaussian": {"gaussian_weights": True, "use_sample_covariance": False}, "uniform": {}}


def test_known_answers(tmp_path):
    assert psnr.score(pair_of(tmp_path, BLACK, BLACK + 16)).scores["psnr"] == pytest.approx(24.0484, abs=1e-4)
    assert psnr.score(pair_of(tmp_path, BLACK, BLACK)).scores["psnr"] == 100
    assert ssim.score(pair_of(tmp_path, BLACK, BLACK + 255)).scores["ssim"] == pytest.approx(
        9.999e-5, abs=1e-7
    )
    assert ssim.score(pair_of(tmp_path, scenery(), scenery())).scores["ssim"] == 1


@given(st.integers(11, 40), st.integers(11, 40), st.integers(0, 255), st.sampled_from(list(WINDOWS)))
def test_ssim_is_scikit_images_at_any_size(height, width, level, window):
    real = scenery(level, 1, (height, width))
    generated = noisy(real, level)
    expected = structural_similarity(real[0], generated[0], channel_axis=2, **STOCK[window])
    assert similarities(real, generated, window=WINDOWS[window])[0][0] == pytest.approx(expected, abs=2e-5)


def test_the_context_is_skipped_and_frames_weigh_equally(tmp_path):
    real = scenery()
    generated = np.stack([noisy(frame, 3 * t + 1) for t, frame in enumerate(real)])
    expected = [peak_signal_noise_ratio(a, b) for a, b in zip(real, generated, strict=True)]
    record = psnr.score(pair_of(tmp_path, real, generated, protocol=Protocol(context=2), batch_size=4))
    np.testing.assert_allclose(record.frames["psnr"], [np.nan, np.nan, *expected[2:]], atol=1e-9)
    assert record.scores["psnr"] == pytest.approx(np.mean(expected[2:]))


def test_the_window_option(tmp_path):
    real, generated = scenery(length=2), noisy(scenery(length=2), 30)
    record = ssim.score(pair_of(tmp_path, real, generated, options={"ssim_window": "uniform"}))
    assert record.scores["ssim"] == pytest.approx(
        structural_similarity(real[1], generated[1], channel_axis=2), abs=2e-5
    )


def test_what_cannot_be_measured_is_null_with_a_reason(tmp_path):
    assert "8×8" in ssim.score(pair_of(tmp_path, BLACK[:, :8, :8], BLACK[:, :8, :8])).scores["ssim"].reason
    assert "context" in psnr.score(pair_of(tmp_path, BLACK[:1], BLACK[:1])).scores["psnr"].reason


def test_a_bad_mask_costs_only_the_arms_scores(tmp_path):
    for mask, reason in ((BLACK[:2], "has 2 frames"), (BLACK, "empty")):
        scores = psnr.score(pair_of(tmp_path, BLACK, BLACK + 16, mask)).scores
        assert scores["psnr"] == pytest.approx(24.0484, abs=1e-4)
        assert reason in scores["arm_psnr"].reason


@pytest.mark.parametrize(("clip", "expected"), [("1", (18.43, 23.76, 18.63)), ("2", (19.06, 25.75, 20.27))])
def test_published_checkpoints(real_data, tmp_path, clip, expected):
    real, base, tuned = (real_data / "rlvr" / name / f"{clip}.mp4" for name in ("gt", "base", "rlvr"))
    pairs = [pair_of(tmp_path, real, generated) for generated in (base, tuned, real)]
    pairs[2].generation = Frozen(pairs[2].reference)
    assert [psnr.score(pair).scores["psnr"] for pair in pairs] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    ("spoil", "notes"),
    [
        (lambda real: noisy(real, 20), set()),
        (lambda real: real[:1].repeat(len(real), 0), set()),
        (lambda real: real, {"copy"}),
        (lambda real: noisy(real[[0, *range(len(real) - 1)]], 5), {"lag"}),
        (lambda real: noisy(real[[*range(1, len(real)), -1]], 5), {"lag"}),
        (lambda real: real[..., ::-1], {"channels"}),
        (lambda real: scenery(seed=5), {"first_frame"}),
        (lambda real: noisy(real, 5).repeat(2, 1).repeat(2, 2), {"resized"}),
    ],
)
def test_likely_mistakes_are_noted(tmp_path, spoil, notes):
    found = checks.score(pair_of(tmp_path, scenery(), spoil(scenery()))).notes
    assert found.keys() - checks.CHECKS.conditions.keys() == notes
