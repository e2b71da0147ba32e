"""The diagnostics as metrics of a sweep."""

import pickle

import numpy as np
import pytest

import wmscore
from tests.rollouts.support import Scored, npz, pose_file
from tests.support.clips import read, save
from wmscore import storage
from wmscore.demo.rollouts import write_rollouts
from wmscore.demo.scene import Scene
from wmscore.protocol import Protocol
from wmscore.rollout.command import Intrinsics, parse_pose_string
from wmscore.schema import Null


def by_pair(results):
    return {(row["checkpoint"], row["sample"]): row for row in results.samples.to_pylist()}


@pytest.mark.slow
def test_each_fault_of_the_demo_is_worst_on_its_own_metric(tmp_path, weights):
    manifest, generations = write_rollouts(tmp_path, n_samples=1)
    results = wmscore.score(benchmark=manifest, generations=generations, out=tmp_path / "out", workers=1)
    rows = {checkpoint: row for (checkpoint, _), row in by_pair(results).items()}
    assert rows.keys() == {"faithful", "strays", "shakes", "blurs", "forgets"}
    assert rows["faithful"]["drift_percent"] < 2
    assert max(rows, key=lambda name: rows[name]["drift_percent"]) == "strays"
    assert max(rows, key=lambda name: rows[name]["shake_px"]) == "shakes"
    assert [name for name, row in rows.items() if row["collapse_frame"] is not None] == ["blurs"]
    assert rows["forgets"]["loop_lpips"] > 3 * rows["faithful"]["loop_lpips"]
    assert rows["forgets"]["rot_err_mean_deg"] < 1


def test_a_wm4vla_sample_is_commanded_by_its_metadata(tmp_path, tiny_clip):
    scene, camera, size = Scene.random(0), Intrinsics(0.7, 1.2, 0.45, 0.5), (256, 144)
    moving = parse_pose_string("d*2,l*3").at_frames(21, 4)
    still = np.tile(np.eye(4), (21, 1, 1))
    # The robot's base is elsewhere, and its metadata is in pixels of the reference.
    base = parse_pose_string("l*9,w*7,i*4").c2w[-1]
    matrix = np.array([[0.7 * 256, 0, 0.45 * 256], [0, 1.2 * 144, 72], [0, 0, 1]])
    metas = {
        "agibot/two-arms/head": npz(
            camera_extrinsic=np.linalg.inv(base @ moving),
            camera_intrinsic=np.tile(matrix, (21, 1, 1)),
            camera_is_per_frame=True,
            ee_pose_left=still,
            ee_pose_right=still,
        ),
        "droid/fixed/0": npz(camera_extrinsic=base, camera_intrinsic=matrix, camera_is_per_frame=False),
        "droid/damaged/0": b"PK",
    }
    for (id, meta), c2w in zip(metas.items(), (moving, still, still), strict=True):
        storage.write(f"{tmp_path}/benchmark/{id}/episode_meta.npz", meta)
        storage.write(f"{tmp_path}/benchmark/{id}/caption.pickle", pickle.dumps({"caption": "a room"}))
        save(tmp_path / f"benchmark/{id}/rgb.mp4", [scene.render(pose, camera, size) for pose in c2w])
        # Always moving, and shorter and smaller than its reference.
        save(tmp_path / f"runs/a/{id}.mp4", [scene.render(pose, camera, (192, 144)) for pose in moving[:19]])
    places = {"benchmark": tmp_path / "benchmark", "generations": tmp_path / "runs", "out": tmp_path / "out"}
    results = wmscore.score(
        **places, metrics="drift,jitter,quality,clip", clip_model=str(tiny_clip), window=17, size="144x192"
    )
    rows = by_pair(results)
    followed, unasked, damaged = (rows["a", id] for id in metas)
    for row in (followed, rows["(reference)", "agibot/two-arms/head"]):
        assert row["drift_percent"] < 2
        assert row["rot_err_max_deg"] < 0.3
    assert unasked["drift_percent"] is None
    assert unasked["rot_err_max_deg"] == pytest.approx(6, abs=0.3)
    assert rows["(reference)", "droid/fixed/0"]["rot_err_max_deg"] < 0.01
    assert (damaged["rot_err_max_deg"], damaged["motion_px"]) == (None, followed["motion_px"])
    assert "episode_meta.npz: cannot read" in damaged["nulls"]
    assert damaged["clip_mean"] == pytest.approx(followed["clip_mean"])


def test_poses_are_cut_to_a_window_only_if_they_fit_the_whole_clip(forward):
    cut = Scored(forward, "w*4", Protocol(window=9))
    assert cut["drift_percent"] < 2
    assert "cut from 17 frames to the first 9" in cut.record("drift").notes["poses"]
    assert "but the video has 17" in Scored(forward, "w*5", Protocol(window=9))["drift_percent"].reason


def test_metadata_with_too_few_poses_is_not_stretched(forward, tmp_path):
    meta = pose_file(npz(camera_extrinsic=np.linalg.inv(parse_pose_string("w*4").c2w)))
    assert Scored(forward, meta)["drift_percent"] == Null(
        "5 poses (4 steps) need 5 frames (1 a step), but the video has 17", own_fault=True
    )
    assert Scored(save(tmp_path / "short.npy", read(forward)[::4]), meta)["drift_percent"] < 2
