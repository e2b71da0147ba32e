"""Verdicts on video files, through the whole pipeline."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import wmscore
from tests.results.sweeps import comparison, figure
from tests.support.clips import noisy, read, sample_id, save, scenery, write_sweep
from wmscore.demo.rollouts import Shoot
from wmscore.results.model import where
from wmscore.schema import FROZEN

SAMPLES = 12


def score(root, benchmark="benchmark", **settings):
    return wmscore.score(
        benchmark=root / benchmark, generations=root / "generations", out=root / "out", **settings
    )


def manifest(root, rows):
    (root / "manifest.json").write_text(json.dumps(rows))
    return "manifest.json"


def findings(results):
    return "\n".join(results.run["verdict"]["findings"])


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture
def steps(tmp_path, store):
    """The settings of a sweep in which step_3 is best. Its tests share their records."""
    return write_sweep(tmp_path, SAMPLES, checkpoints=3) | {"store": store}


def generation(settings, checkpoint, index):
    return Path(settings["generations"], checkpoint, sample_id(index), "gen.mp4")


def test_the_ranking_follows_the_steps_and_a_copy_is_tied(steps):
    shutil.copytree(f"{steps['generations']}/step_3", f"{steps['generations']}/twin")
    results = wmscore.score(**steps)
    verdict = results.run["verdict"]
    assert (verdict["order"], verdict["tied"]) == (["step_3", "twin", "step_2", "step_1"], ["twin"])
    for metric in ("psnr", "ssim"):
        found = [comparison(results, a, "step_3", metric)["verdict"] for a in ("step_1", "step_2", "twin")]
        assert found == ["worse", "worse", "tied"]
    assert "twin has the same files as step_3." in findings(results)


def test_a_subset_with_a_damaged_reference_is_still_ranked(steps):
    damaged = Path(steps["benchmark"], sample_id(0), "rgb.mp4")
    damaged.write_bytes(damaged.read_bytes()[:500])
    for step in (1, 2, 3):
        for index in (1, 2, 3):
            generation(steps, f"step_{step}", index).unlink()
    results = wmscore.score(**steps)
    verdict = results.run["verdict"]
    assert [figure(results, f"step_{step}", "psnr")["rank"] for step in (1, 2, 3)] == [3, 2, 1]
    assert set(verdict["dropped"]) == set(map(sample_id, range(4)))
    assert "reference" in verdict["dropped"][sample_id(0)] and "a subset, 8 of 12" in findings(results)
    assert set(where(results.summary, level="overall")["n"].to_pylist()) == {8}


def test_deleting_the_hardest_clips_does_not_win(tmp_path):
    for index in range(SAMPLES):
        real, hard = scenery(index), index >= 8
        save(tmp_path / f"benchmark/{index}.npy", real)
        save(tmp_path / f"generations/honest/{index}.npy", noisy(real, 40 if hard else 8))
        if not hard:
            save(tmp_path / f"generations/sly/{index}.npy", noisy(real, 10))
    results = score(tmp_path, metrics="psnr")
    sly, honest = (figure(results, name, "psnr") for name in ("sly", "honest"))
    assert sly["value"] > honest["value"]
    assert (results.best, sly["rank"], sly["n"]) == ("honest", None, 8)
    assert comparison(results, "sly", "honest", "psnr")["verdict"] == "worse"


def test_an_untrackable_clip_does_not_win(tmp_path):
    easy, hard = (Shoot("w*3", seed, size=(192, 108)) for seed in (0, 1))
    films = {
        "honest": (easy.faithful(), hard.straying(from_frame=2)),
        "foggy": (easy.faithful(), np.full_like(hard.faithful(), 128)),
    }
    for name, clips in films.items():
        for id, frames in zip(("easy", "hard"), clips, strict=True):
            save(tmp_path / f"generations/{name}/{id}.npy", frames)
    rows = [{"id": id, "pose": "w*3"} for id in ("easy", "hard")]
    results = score(tmp_path, manifest(tmp_path, rows), metrics="drift")
    foggy, honest = (figure(results, name, "drift_percent") for name in ("foggy", "honest"))
    assert foggy["value"] < honest["value"]
    assert (results.best, foggy["rank"], foggy["n"]) == ("honest", None, 1)
    assert "foggy (lacks 1 sample)" in findings(results)


def test_the_arms_scores_see_a_fault_in_the_arm_and_none_in_the_background(tmp_path):
    real = scenery(size=(96, 128))
    mask = np.zeros_like(real)
    mask[:, 30:60, 20:22] = 255
    save(tmp_path / "real.npy", real)
    save(tmp_path / "mask.npy", mask)
    for name, columns in {"clean": slice(0), "arm": slice(17, 25), "background": slice(90, 98)}.items():
        frames = noisy(real, 6)
        frames[:, 30:60, columns] ^= 16
        save(tmp_path / f"generations/{name}/clip.npy", frames)
    rows = [{"id": "clip", "video": "real.npy", "mask": "mask.npy"}]
    results = score(tmp_path, manifest(tmp_path, rows), metrics="psnr,ssim")

    def loss(name, metric):
        return figure(results, "clean", metric)["value"] - figure(results, name, metric)["value"]

    for metric in ("psnr", "ssim"):
        assert loss("arm", f"arm_{metric}") > 5 * loss("arm", metric) > 0
        assert loss("background", f"arm_{metric}") == 0 < loss("background", metric)
    # The line of 30×2 pixels, grown by 5 on each side.
    assert figure(results, "clean", "arm_share")["value"] == pytest.approx(40 * 12 / (96 * 128))


def test_a_real_checkpoint_that_loses_to_the_frozen_frame_is_flagged(real_data, tmp_path):
    clips = real_data / "rlvr"
    checkpoints = [f"{name}={clips / name}" for name in ("base", "rlvr")]
    results = wmscore.score(benchmark=clips / "gt", checkpoint=checkpoints, out=tmp_path, metrics="psnr")
    assert results.best == "rlvr" and "Does not beat the frozen frame: base (psnr)." in findings(results)
    assert results.run["verdict"]["flags"] == {"rlvr": [], "base": ["does not beat (frozen)"]}
    real = read(clips / "gt" / "1.mp4")
    (row,) = where(results.samples, checkpoint=FROZEN, sample="1").to_pylist()
    assert row["psnr"] == pytest.approx(np.mean([cv2.PSNR(real[0], frame) for frame in real[1:]]))
