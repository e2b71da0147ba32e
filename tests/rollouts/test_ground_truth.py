"""Rendered rollouts, after H.264: each fault moves its own metric and leaves the others alone.

WMSCORE_TEST_SEEDS=10 runs more rooms than the default.
"""

import os
from functools import cache

import numpy as np
import pytest

from tests.rollouts.support import SIZE, Scored, npz, pose_file
from tests.support.clips import save
from wmscore.demo.rollouts import Shoot
from wmscore.schema import Null

SEEDS = range(int(os.environ.get("WMSCORE_TEST_SEEDS", "2")))
SQUARE, LOOK_ASIDE = "w*8,a*8,s*8,d*8", "l*30,j*30"
FIXED = pose_file(npz(camera_extrinsic=np.eye(4)))
FRAMES_PER_STEP = {"w*19": 4, "l*19": 4}
# The root mean square of a straight path's distance from its start, over its length.
STANDING_STILL_PERCENT = 100 / np.sqrt(3)


@pytest.fixture(scope="module", params=SEEDS)
def seed(request):
    return request.param


@pytest.fixture(scope="module")
def shoot(seed):
    return cache(lambda pose: Shoot(pose, seed, FRAMES_PER_STEP.get(pose, 1), SIZE))


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    return lambda frames, pose: Scored(save(tmp_path_factory.mktemp("clip") / "a.mp4", frames), pose)


@pytest.fixture(scope="module")
def clean(shoot, scored):
    return cache(lambda pose: scored(shoot(pose).faithful(), pose))


def no_collapse(scores):
    return scores["collapse_frame"] == Null("no collapse")


@pytest.mark.parametrize("pose", ["w*19", "d*19", SQUARE, "a*2,d*4,a*4,d*4,a*4,d*2"])
def test_a_faithful_camera_does_not_drift(clean, pose):
    scores = clean(pose)
    assert scores["drift_percent"] < 2
    assert scores["direction_err_deg"] < 2
    assert scores["rot_err_mean_deg"] < 1
    assert (scores["tracked_share"], scores["scale_breaks"]) == (1, 0)
    assert no_collapse(scores)
    assert all(isinstance(scores[name], Null) for name in ("flat_frame", "zoom_frame", "still_frame"))


def test_a_forward_dolly_does_not_read_as_blur(clean):
    assert abs(clean("w*19")["quality_slope_unzoomed"]) < 0.1


def test_a_yaw_of_57_degrees(clean):
    scores = clean("l*19")
    assert scores["rot_err_max_deg"] < 1
    assert scores["focal_length"] == pytest.approx(0.505, rel=0.01)
    assert isinstance(scores["flat_frame"], Null) and isinstance(scores["zoom_frame"], Null)
    assert scores["drift_percent"] == scores["ate_mean"] == Null("the command has no translation")


@pytest.mark.parametrize(("rendered", "angle"), [("s*19", 180), ("d*19", 90)])
def test_the_wrong_way_is_as_bad_as_standing_still(shoot, scored, rendered, angle):
    scores = scored(shoot(rendered).faithful(), "w*19")
    assert scores["direction_err_deg"] == pytest.approx(angle, abs=3)
    assert scores["drift_percent"] == pytest.approx(STANDING_STILL_PERCENT, abs=2)
    # Which is why Sim(3) error is not the headline.
    assert scores["ate_percent"] < 1


def test_a_frozen_video_is_tracked_and_wrong(shoot, scored):
    scores = scored(shoot("w*19").frozen(), "w*19")
    assert scores["drift_percent"] == pytest.approx(STANDING_STILL_PERCENT, abs=1)
    assert scores["tracked_share"] == 1
    assert scores["direction_err_deg"] == Null("the camera never moved", own_fault=True)
    assert scores["motion_px"] < 0.01
    assert scores["frozen_share"] > 0.95
    assert scores["freeze_frame"] < 5
    assert scores["still_frame"] == 1


def test_a_frozen_loop_has_no_memory_score(shoot, scored):
    scores = scored(shoot(SQUARE).frozen(), SQUARE)
    assert scores["loop_ssim"] == Null("the picture never left the view that it was to return to", True)
    assert scores["drift_percent"] == pytest.approx(STANDING_STILL_PERCENT, abs=1)


def test_drift_is_flat_until_the_camera_leaves_the_path(shoot, scored):
    scores = scored(shoot("w*19").straying(from_frame=50), "w*19")
    per_frame = scores.record("drift").frames["drift_percent"]
    assert per_frame[:51].max() < 2
    assert per_frame[-1] > 20
    assert scores["rot_err_max_deg"] == pytest.approx(0.3 * 26, abs=0.5)
    assert no_collapse(scores)


@pytest.mark.parametrize("alternating", [False, True])
def test_a_shake(shoot, scored, clean, alternating):
    scores = scored(shoot("w*19").shaking(3, alternating), "w*19")
    assert scores["shake_px"] > 10 * clean("w*19")["shake_px"]
    assert no_collapse(scores)
    # The picture does move, by about 1.8° for 3 of these pixels, so this much is not a side effect.
    assert scores["drift_percent"] < 5


def test_growing_blur(shoot, scored, clean):
    scores, start = scored(shoot("w*19").blurring(), "w*19"), 0.4 * 76
    assert start <= scores["collapse_frame"] <= start + 10
    assert scores["quality_slope_unzoomed"] < -0.5
    assert scores["shake_px"] < 2 * clean("w*19")["shake_px"]
    assert scores["jitter_hf_rms"] < clean("w*19")["jitter_hf_rms"] + 0.01
    assert scores["drift_percent"] < 2


def test_a_wall_that_changes_while_out_of_view(shoot, scored, clean):
    scores, remembered = scored(shoot(LOOK_ASIDE).forgetting(), LOOK_ASIDE), clean(LOOK_ASIDE)
    assert scores["loop_mse"] > 5 * remembered["loop_mse"]
    assert 1 - scores["loop_ssim"] > 5 * (1 - remembered["loop_ssim"])
    assert remembered["loop_ssim"] > 0.9 > 0.3 > remembered["away_ssim"]
    assert scores["rot_err_mean_deg"] < 1
    assert no_collapse(scores)


def test_a_fixed_camera_before_a_moving_arm(shoot, scored):
    room = shoot("w*19")
    tips = [np.array([0.6 - 0.02 * frame, 0.1 * np.sin(frame / 6), 1.0]) for frame in range(49)]
    frames = [room.view(np.eye(4), room.scene.with_box(tip, np.add(tip, (1.5, 0.3, 0.2)))) for tip in tips]
    scores = scored(frames, FIXED)
    assert scores["rot_err_mean_deg"] < 0.2
    assert scores["stray_percent"] == 0


def test_a_camera_that_should_have_stood_still(shoot, scored, clean):
    scores = scored(shoot("w*19").faithful(), FIXED)
    # The path is 1.52 long, and drift_scale is the scene's depth in the same units.
    assert scores["stray_percent"] == pytest.approx(100 * 1.52 / clean("w*19")["drift_scale"], rel=0.02)
    assert 25 < scores["stray_percent"] < 100


def test_a_blank_wall_has_no_drift_and_says_why(scored, seed):
    noise = np.random.default_rng(seed).normal(140, 1, (17, SIZE[1], SIZE[0], 3))
    scores = scored(list(noise.astype(np.uint8)), "w*4")
    assert scores["drift_percent"].own_fault
    assert "tracking was lost on 16 of 16" in scores["rot_err_mean_deg"].reason
    assert (scores["tracked_share"], scores["unreliable_pairs"]) == (0, 16)
