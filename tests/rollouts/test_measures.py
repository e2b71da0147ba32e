"""Known answers and degenerate clips, measure by measure."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from tests.rollouts.support import SIZE, Scored, npy, pose_file
from tests.support.clips import read, save, scenery
from wmscore.demo.rollouts import Shoot
from wmscore.rollout.command import KEYS, MINWM_INTRINSICS, StepSizes, parse_pose_string, poses_from
from wmscore.rollout.drift import align_similar, path_errors, rms
from wmscore.rollout.flow import Flow, jitter
from wmscore.rollout.odometry import LOST, Odometry, recover, steps_between
from wmscore.rollout.revisits import revisits
from wmscore.schema import Null

FRAMES = np.arange(64)


@pytest.fixture
def scored(tmp_path):
    return lambda frames, *pose, **more: Scored(save(tmp_path / "clip.npy", np.array(frames)), *pose, **more)


def test_alignment_undoes_a_similarity_but_not_a_mirror():
    path = np.random.default_rng(0).normal(size=(20, 3))
    target = 2.5 * Rotation.from_rotvec((1, -2, 0.5)).apply(path) + 7
    aligned, scale = align_similar(path, target)
    assert scale == pytest.approx(2.5)
    np.testing.assert_allclose(aligned, target)
    assert np.abs(align_similar(-path, target)[0] - target).mean() > 1


def test_a_new_scale_is_not_the_models_error():
    c2w = parse_pose_string("w*5,l*5,d*5").c2w
    steps, stretch = steps_between(c2w), np.array([1] * 7 + [2] * 8)
    steps[:7, :3, 3] *= 3
    errors = path_errors(Odometry(steps, stretch), c2w)
    assert errors.rotation_deg.max() < 1e-6
    assert errors.position.drift.max() < 1e-9


@pytest.mark.parametrize("asked", "wsad")
def test_losing_the_picture_is_no_better_than_any_motion(asked):
    def drift(taken, stretch):
        steps = steps_between(parse_pose_string(f"w*16,{taken}*8").c2w)
        errors = path_errors(Odometry(steps, np.array(stretch)), parse_pose_string(f"w*16,{asked}*8").c2w)
        return rms(errors.position.drift_percent)

    lost = drift("idle", [1] * 16 + [LOST] * 8)
    assert lost > 15
    assert lost >= max(drift(key, [1] * 24) for key in ("w", "s", "a", "d", "idle")) - 1e-9


@given(st.lists(st.tuples(st.sampled_from(KEYS), st.integers(1, 9)), max_size=5))
def test_standing_still_scores_the_same_under_every_command(legs):
    c2w = parse_pose_string("w*2," + ",".join(f"{key}*{count}" for key, count in legs)).c2w
    still = Odometry(np.tile(np.eye(4), (len(c2w) - 1, 1, 1)), np.zeros(len(c2w) - 1, int))
    errors, straight = path_errors(still, c2w).position, np.linspace(0, 100, len(c2w))
    assert (rms(errors.drift_percent), errors.ate_percent) == pytest.approx((rms(straight), straight.std()))


def test_a_straight_path_is_measured_against_its_length():
    c2w = parse_pose_string("w*20").at_frames(81, 4)
    errors = path_errors(Odometry(steps_between(c2w), np.ones(80, int)), c2w).position
    assert (errors.drift_length, errors.ate_length) == pytest.approx((1.6, 1.6))


def test_the_figures_of_papers_by_hand():
    # Both reach 1 once scaled: (0,0,½), (0,0,1) against (½,0,0), (1,0,0), and the last is turned by 90°.
    asked, taken = parse_pose_string("w*2").c2w, parse_pose_string("d*2", StepSizes(7)).c2w
    taken[2, :3, :3] = Rotation.from_euler("y", 90, degrees=True).as_matrix()
    errors = path_errors(Odometry(steps_between(taken), np.ones(2, int)), asked)
    assert np.radians(errors.rotation_deg).sum() == pytest.approx(np.pi / 2)
    assert errors.position.transerr == pytest.approx(1.5 * np.sqrt(2))
    assert errors.position.cammc == pytest.approx(np.sqrt(0.5) + np.sqrt(2 + 4))


def test_errors_per_step():
    asked, taken = parse_pose_string("w*4,l*4").c2w, parse_pose_string("w*3,d*1,l*3,j*1").c2w
    errors = path_errors(Odometry(steps_between(taken), np.ones(8, int)), asked)
    assert errors.rpe_rot_deg == pytest.approx(6 / 8)
    np.testing.assert_allclose(errors.rotation_deg, [0] * 8 + [6], atol=1e-6)


def test_a_cut_is_one_step_that_was_not_obeyed(scored):
    first, second = (Shoot("w*8", seed, size=SIZE).faithful() for seed in (0, 1))
    scores = scored(first[:17] + second[17:], "w*8")
    assert (scores["unreliable_pairs"], scores["scale_breaks"]) == (1, 1)
    assert scores["rpe_percent"] > 100 * 2 / 32
    assert 1 < scores["drift_percent"] < 5
    assert scores["collapse_frame"] == Null("no collapse")
    assert np.flatnonzero(np.isnan(scores.record("drift").frames["drift_percent"])).tolist() == [17]


def test_a_short_rise_before_a_far_wall_is_not_taken_for_a_tilt(scored):
    pose = "i*6,k*6,u*4,dn*3"
    assert scored(Shoot(pose, frames_per_step=2, size=(256, 144)).faithful(), pose)["drift_percent"] < 2


def test_odometry_is_deterministic(forward):
    first, second = (recover(read(forward), MINWM_INTRINSICS) for _ in range(2))
    assert (first.stretch == 1).all()
    np.testing.assert_array_equal(first.steps, second.steps)


def test_a_warping_scene_shows_in_the_misfit(scored, forward):
    y, x = np.indices(SIZE[::-1], np.float32)
    frames = read(forward)
    warped = [
        cv2.remap(frame, x + 2 * np.sin(y / 15 + n / 2), y + 2 * np.sin(x / 15 - n / 3), cv2.INTER_CUBIC)
        for n, frame in enumerate(frames)
    ]
    assert scored(warped, "w*4")["reprojection_px"] > 5 * Scored(forward, "w*4")["reprojection_px"]


def jitter_of(lengths):
    return jitter(Flow(lengths, np.zeros((len(lengths), 4, 8, 2)), 0 * lengths))


def test_jitter_is_the_power_above_a_quarter_of_the_frame_rate():
    slow, fast = (np.cos(2 * np.pi * cycles * (FRAMES - 31.5) / 64) for cycles in (4, 24))
    found = jitter_of(5 + 0.1 * FRAMES + slow + 2 * fast)
    assert found.high_share == pytest.approx(4 / 5)
    assert found.high_rms_px == pytest.approx(np.sqrt(2))


@pytest.mark.parametrize("period", [2, 4, 12])
def test_a_seam_has_its_period_and_strength(period):
    noise = np.random.default_rng(period).normal(0, 0.02, 64)
    seam = jitter_of(3 + FRAMES / 50 + noise + 0.5 * (FRAMES % period == 0)).seam
    assert seam == (pytest.approx(0.5, abs=0.1), period)
    assert jitter_of(3 + noise).seam.period is None


def test_a_commanded_change_of_speed_is_no_shake(scored):
    frames = Shoot("l*3,j*3", size=SIZE).faithful()
    assert scored(frames, "l*3,j*3")["shake_px"] < scored(frames)["shake_px"] / 4


def test_a_commanded_wobble_is_no_shake_whether_followed_or_not(scored):
    turns = Rotation.from_rotvec(np.random.default_rng(0).normal(0, 0.3, (17, 3)), degrees=True)
    c2w = poses_from(turns.as_matrix(), np.zeros((17, 3)))
    frames, pose = list(map(Shoot("w*1", size=SIZE).view, c2w)), pose_file(npy(c2w))
    assert scored(frames, pose)["shake_px"] < scored(frames)["shake_px"] / 8
    assert scored(frames[:1] * 17, pose)["shake_px"] == 0


@pytest.mark.parametrize(
    ("pose", "expected"),
    [
        ("w*8,a*8,s*8,d*8", [(0, 32)]),
        ("l*120", [(0, 120)]),
        ("w*3,d*4,a*4,w*9", [(3, 11)]),
        ("w*8,a*8,s*8,d*7,l*1,d*1", []),
        ("w*8,s*8,l*5", [(4, 12), (3, 13), (2, 14), (1, 15), (0, 16)]),
        ("w*2,s*2", []),
    ],
)
def test_a_revisit_needs_position_heading_and_a_trip(pose, expected):
    assert revisits(parse_pose_string(pose).c2w) == expected


def test_a_forced_loop_compares_the_ends_and_needs_no_lpips(scored, forward):
    frames = read(forward)
    frames[-1] = frames[0] // 2 + 9
    scores = scored(frames, force_loop=True)
    assert scores["loop_mse"] == pytest.approx(
        np.square(frames[0] - frames[-1].astype(float)).mean(), rel=0.02
    )
    assert "weights are missing" in scores["loop_lpips"].reason


def test_quality_follows_its_definitions(scored):
    frames = np.array([scenery()[0] * 0.1 * gain + 4 * gain for gain in range(8, 0, -1)]).astype(np.uint8)
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames]
    sharpness = [cv2.Laplacian(grey, cv2.CV_64F).var() for grey in greys]
    scores = scored(frames)
    assert scores["quality_slope"] == pytest.approx(np.polyfit(range(8), sharpness, 1)[0])
    assert scores["quality_r"] == pytest.approx(np.corrcoef(range(8), sharpness)[0, 1])
    assert scores["brightness_drift"] == pytest.approx(greys[-1].mean() - greys[0].mean())


def test_a_passing_blur_is_no_collapse(scored, forward):
    frames = read(forward)
    frames[6:9] = [cv2.GaussianBlur(frame, (0, 0), 3) for frame in frames[6:9]]
    assert scored(frames)["collapse_frame"] == Null("no collapse")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("length", [1, 2, 3, 9])
@pytest.mark.parametrize("size", [(2, 2), (16, 300), (48, 64)])
@pytest.mark.parametrize("peak", [1, 256])
def test_black_noisy_tiny_and_short_clips_give_numbers_or_reasons(scored, length, size, peak):
    frames = np.random.default_rng(0).integers(peak, size=(length, *size, 3), dtype=np.uint8)
    pose = pose_file(npy(parse_pose_string("w*8").c2w[:length]))
    scores = scored(frames, pose, force_loop=True)
    assert isinstance(scores["drift_percent"], Null)
    for metric in ("drift", "jitter", "memory", "quality"):
        for value in scores.record(metric).scores.values():
            assert value.reason if isinstance(value, Null) else np.isfinite(value)
