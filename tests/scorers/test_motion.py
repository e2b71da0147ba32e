"""The motion metric, on rendered and on real clips."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wmscore
from benchmarks import motion as faults
from benchmarks.gauntlet import read
from tests.support.clips import noisy, pair_of, save, scenery
from wmscore.demo.robots import Episode
from wmscore.protocol import Protocol
from wmscore.rollout import point_tracks
from wmscore.rollout.point_tracks import follow_points
from wmscore.rollout.track_errors import track_errors
from wmscore.schema import Null
from wmscore.scorers import motion

PAN = scenery(length=33, size=(96, 160))
REAL, TIME = PAN[16:], np.arange(17)


@pytest.fixture
def scores(tmp_path):
    def of(generated, real=REAL, context=1):
        return motion.score(pair_of(tmp_path, real, generated, protocol=Protocol(context=context))).scores

    return of


@pytest.mark.parametrize(
    ("generated", "error", "ratio", "lag"),
    [
        (REAL, 0, 1, 0),
        (REAL[0 * TIME], 1, 0, None),
        (PAN[16::-1], 1, 1, None),
        (REAL[np.maximum(TIME - 3, 0)], 0.17, 0.8, 3),
        (REAL[np.minimum(TIME + 2, 16)], 0.02, 0.87, -2),
        (REAL[np.minimum(TIME + 2 * (TIME > 0), 16)], 0.08, 1, -2),
    ],
    ids=["right", "frozen", "backwards", "late", "starts ahead", "jumps ahead"],
)
def test_known_motions(scores, generated, error, ratio, lag):
    found = scores(generated)
    assert (found["motion_error"], found["motion_ratio"]) == pytest.approx((error, ratio), abs=0.04)
    assert found["motion_lag"] == lag if lag is not None else isinstance(found["motion_lag"], Null)
    assert (found["stalled"], found["scene_lost"]) == (ratio == 0, False)


def test_half_and_double_speed_are_a_third_off(scores):
    slow, fast = scores(REAL[TIME // 2]), scores(PAN[::2], PAN[:17])
    assert (slow["motion_error"], fast["motion_error"]) == pytest.approx((1 / 3, 1 / 3), abs=0.04)
    assert (slow["motion_ratio"], fast["motion_ratio"]) == pytest.approx((0.5, 2), rel=0.06)


def test_the_points_start_in_the_last_context_frame(scores):
    assert scores(REAL[np.minimum(TIME, 7)], context=8)["motion_error"] == 1
    assert scores(np.concatenate([0 * REAL[:7], REAL[7:]]), context=8)["motion_error"] == 0
    assert isinstance(scores(REAL[:8], REAL[:8], context=8)["motion_error"], Null)


@pytest.mark.parametrize(
    "tail",
    [
        0 * REAL,
        0 * REAL + 255,
        np.random.default_rng(0).integers(0, 256, REAL.shape, np.uint8),
        np.random.default_rng(0).integers(0, 256, (17, 12, 20, 3), np.uint8).repeat(8, 1).repeat(8, 2),
        np.random.default_rng(0).integers(0, 256, (1, *REAL.shape[1:]), np.uint8).repeat(17, 0),
        (REAL * np.clip(1 - (TIME - 8) / 5, 0, 1)[:, None, None, None]).astype(np.uint8),
    ],
    ids=["black", "white", "noise", "coarse noise", "still noise", "fade"],
)
def test_a_dead_tail_loses_the_scene(scores, tail):
    found = scores(faults.second_half(REAL, tail))
    assert found["scene_lost"] and found["motion_error"] > 0.3


def test_one_black_frame_costs_little_more_than_that_frame(scores):
    found = scores(REAL * (TIME != 5)[:, None, None, None].astype(np.uint8))
    assert found["scene_lost"] and not found["stalled"] and found["motion_error"] < 0.15


def test_a_cut_in_the_reference_is_no_fault_of_the_model(scores):
    real = faults.second_half(REAL, scenery(5, 17, (96, 160)))
    found = scores(noisy(real, 8), real)
    assert not found["scene_lost"] and found["motion_error"] < 0.05


def test_where_the_reference_stands_still_so_should_the_model(scores):
    still = REAL[0 * TIME]
    found = scores(noisy(still, 20), noisy(still, 3, 1))
    assert (found["motion_error"], found["stalled"]) == (0, False) and isinstance(found["motion_ratio"], Null)
    assert scores(REAL, still)["motion_error"] == 1
    assert scores(faults.second_half(still, 0 * still), still)["motion_error"] > 0.3


def test_a_slow_reference_at_a_high_frame_rate_still_moves():
    def creeping(speed):
        shifts = (np.float32([[1, 0, -speed * t], [0, 1, 0]]) for t in range(60))
        return follow_points(cv2.warpAffine(PAN[0], shift, (140, 96)) for shift in shifts)

    found = track_errors(creeping(0.15), creeping(0.1))
    assert found.stalled_from is None and 0.1 < found.error < 0.35


@settings(max_examples=12)
@given(st.integers(1, 90), st.integers(1, 300), st.integers(2, 5), st.integers(0, 9))
def test_any_clips_have_an_error_from_0_to_1_and_none_against_themselves(height, width, length, seed):
    clips = np.random.default_rng(seed).integers(0, 256, (2, length, height, width, 3), np.uint8)
    a, b = map(follow_points, clips)
    assert 0 <= track_errors(a, b).error <= 1 and track_errors(a, a).error == 0


def test_a_thin_arm_on_a_still_table_counts_whatever_it_looks_like(scores):
    episode = Episode(0, 9, (120, 160))
    real = np.stack(episode.frames())
    assert scores(np.stack(episode.flickering()), real)["motion_error"] < 0.05
    assert scores(np.stack(episode.heedless()), real)["motion_error"] > 0.8


def test_the_references_tracks_are_computed_once(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(point_tracks, "follow_points", lambda x: calls.append(1) or follow_points(x))
    save(tmp_path / "real/a.npy", REAL)
    for step in (1, 2, 3):
        save(tmp_path / f"runs/step_{step}/a.npy", noisy(REAL, step))
        places = {"benchmark": tmp_path / "real", "generations": tmp_path / "runs", "out": tmp_path / "out"}
        wmscore.score(**places, metrics="motion", baselines=False)
    assert len(calls) == 1 + 3


def test_appearance_hardly_counts_on_real_clips(real_data):
    clips = [read(path)[:25] for path in sorted(real_data.glob("droid/val-199/*.mp4"))]
    dead = {name: faults.MOTION[name] for name in ("half speed", "a black second half")}
    for name, found in faults.errors(clips, faults.APPEARANCE | dead).items():
        errors = [each.error for each in found]
        assert np.median(errors) > 0.3 if name in dead else np.median(errors) < 0.06 and max(errors) < 0.2, (
            name
        )


def test_real_models(real_data):
    def error(real, generated):
        return track_errors(follow_points(real), follow_points(generated)).error

    for name in ("1.mp4", "2.mp4"):
        real, base, tuned = (read(real_data / "rlvr" / model / name) for model in ("gt", "base", "rlvr"))
        assert error(real, tuned) < 0.1 and error(real, base) > 0.2
    for path in real_data.glob("side-by-side/*.gif"):
        was_given_actions = path.name.startswith(("bair-ac", "robonet"))
        assert (error(*np.split(read(path), 2, axis=2)) < 0.6) == was_given_actions, path.name
