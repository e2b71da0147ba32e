"""Filmed and generated clips. `pytest -s` prints the figures that docs/rollouts.md quotes."""

from functools import cache

import cv2
import numpy as np
import pytest

from tests.rollouts.support import Scored, npz, pose_file
from tests.support.clips import read, save
from wmscore import storage
from wmscore.protocol import PROTOCOLS
from wmscore.rollout.decay import frame_statistics, quality_decay
from wmscore.rollout.drift import path_errors
from wmscore.rollout.odometry import recover
from wmscore.rollout.pose_files import parse_pose_file


@pytest.fixture(scope="module")
def decoded():
    return cache(read)


def clips(folder, pattern, count):
    found = sorted(folder.glob(pattern))
    assert len(found) == count
    return found


@pytest.mark.parametrize("step", [1, -1, 2, 3, -3])
@pytest.mark.slow
def test_odometry_on_filmed_rooms(real_data, decoded, step):
    ate_percent, rotation_deg = [], []
    for video in clips(real_data, "realestate/*.mp4", 10):
        command = parse_pose_file(video.with_suffix(".txt").read_bytes())
        c2w, odometry = command.c2w[::step], recover(decoded(video)[::step], command.intrinsics)
        assert (odometry.stretch == 1).all(), video.name
        errors = path_errors(odometry, np.linalg.inv(c2w[0]) @ c2w)
        ate_percent.append(errors.position.ate_percent)
        rotation_deg.append(errors.rotation_deg.mean())
    print(f"\n{step}: {np.median(ate_percent):.2f}% ({max(ate_percent):.2f}), {np.median(rotation_deg):.3f}°")
    assert max(ate_percent) <= 1.5
    if step == 1:
        assert np.median(ate_percent) <= 0.4
        assert np.median(rotation_deg) <= 0.16


@pytest.mark.slow
def test_blurred_robot_clips_collapse_where_the_blur_starts(real_data, tmp_path):
    rng, delays = np.random.default_rng(0), []
    for video in clips(real_data, "droid/*/*.mp4", 33):
        frames, start = read(video, window=33), rng.integers(5, 26)
        frames[start:] = [cv2.GaussianBlur(frame, (0, 0), 2) for frame in frames[start:]]
        statistics = frame_statistics(read(save(tmp_path / "blurred.mp4", frames[: start + 8])))
        # Zoom can only excuse a slow loss, and costs more than the rest.
        found = quality_decay(statistics, np.zeros(start + 7)).collapse_frame
        delays.append(np.inf if found is None else found - start)
    print(f"\ndelays: {sorted(map(float, delays))}")
    assert np.mean(np.abs(delays) <= 2) >= 0.95


@pytest.mark.slow
def test_fixed_robot_cameras_read_as_fixed_and_wrist_cameras_do_not(real_data):
    fixed = pose_file(npz(camera_extrinsic=np.eye(4)))
    scores = [Scored(video, fixed) for video in clips(real_data, "droid/*/[01].mp4", 22)]
    rotation_deg, stray = (
        np.sort([s[name] for s in scores]) for name in ("rot_err_mean_deg", "stray_percent")
    )
    print(f"\n{np.median(rotation_deg):.3f}° ({rotation_deg[-1]:.3f}), straying {stray[-3:].round(2)}%")
    assert rotation_deg[-1] < 0.2
    assert stray[-1] < 1
    assert Scored(real_data / "droid/val-199/2.mp4", fixed)["rot_err_mean_deg"] > 5


def test_the_wm4vla_sample_has_a_fixed_camera(real_data):
    video, meta = (real_data / "wm4vla-sample" / name for name in ("rgb.mp4", "episode_meta.npz"))
    scores = Scored(video, storage.find(str(meta)), PROTOCOLS["wm4vla"], reference=video)
    assert scores.record("drift").notes == {"poses": "a fixed camera"}
    assert scores["rot_err_max_deg"] < 0.2
    assert (scores["tracked_share"], scores["stray_percent"]) == (1, 0)


@pytest.mark.parametrize("name", ["0bf152ef-16", "0f47577a-16"])
def test_a_generated_room_is_far_above_the_floor(real_data, name):
    pose = storage.find(f"{real_data}/realestate/{name}.txt")
    generated, filmed = (
        Scored(real_data / path, pose) for path in (f"rollouts/{name}.gif", f"realestate/{name}.mp4")
    )
    assert generated["drift_percent"] > 10 * filmed["drift_percent"]
    assert generated["reprojection_px"] > 2 * filmed["reprojection_px"]
    # In the last two frames one room dissolves, and rounding decides whether the first of them is held.
    assert np.isfinite(generated.record("drift").frames["rot_err_deg"][:-2]).all()
