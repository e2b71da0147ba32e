"""A bad input fails alone."""

import os
import pickle
import time
from pathlib import Path

import numpy as np
import pytest

import wmscore
from tests.support.clips import as_flags, noisy, same_rows, sample_id, save, scenery, write_sweep
from tests.support.faults import job_of, run_with
from tests.support.small_models import write_small_models
from wmscore import storage
from wmscore.cli import main
from wmscore.engine import driver
from wmscore.engine.executors.ray.executor import RayExecutor
from wmscore.engine.executors.ray.ledger import MAX_ATTEMPTS
from wmscore.engine.plan import Plan
from wmscore.inputs.sample import files_in
from wmscore.results.model import where


def generation(settings, step, index):
    return Path(settings["generations"], f"step_{step}", sample_id(index), "gen.mp4")


def troubles(results):
    rows = (row for row in results.samples.to_pylist() if not row["checkpoint"].startswith("("))
    return {
        (r["checkpoint"], r["sample"]): (r["status"], r["reason"], r["psnr"])
        for r in rows
        if r["status"] != "ok"
    }


def sound_rows_are_unchanged(results, clean):
    expected = {(row["checkpoint"], row["sample"]): row["psnr"] for row in clean.samples.to_pylist()}
    rows = [row for row in results.samples.to_pylist() if row["status"] == "ok"]
    return rows and all(row["psnr"] == expected[row["checkpoint"], row["sample"]] for row in rows)


def test_missing_short_and_undecodable_generations(scored, on_ray, tmp_path, capsys):
    settings = write_sweep(tmp_path) | {"workers": 1}
    generation(settings, 1, 0).unlink()
    save(generation(settings, 1, 1), scenery(1)[:4])
    generation(settings, 2, 2).write_bytes(b"not a video")
    for expected in ({"computed": 3, "reused": 0}, {"computed": 0, "reused": 3}):
        with pytest.raises(SystemExit, match="3"):
            main(["run", *as_flags(settings)])
        results = wmscore.load(settings["out"])
        assert results.run["counts"] == expected | {"missing": 1, "failed": 2}
    undecodable = "gen.mp4 cannot be decoded (Invalid data found when processing input)"
    assert troubles(results) == {
        ("step_1", sample_id(0)): ("missing", "no generation was found", None),
        ("step_1", sample_id(1)): (
            "failed",
            "it has 4 frames, and 9 are needed; --window 4 scores that many of every clip",
            None,
        ),
        ("step_2", sample_id(2)): ("failed", undecodable, None),
    }
    assert sound_rows_are_unchanged(results, scored[1])
    assert "step_2" in capsys.readouterr().out


def test_a_damaged_reference_costs_its_sample_only(scored, tmp_path):
    settings = write_sweep(tmp_path)
    Path(settings["benchmark"], sample_id(1), "rgb.mp4").write_bytes(b"")
    results = wmscore.score(**settings)
    fault = "failed", "the reference cannot be used: rgb.mp4 is empty", None
    assert troubles(results) == {("step_1", sample_id(1)): fault, ("step_2", sample_id(1)): fault}
    assert results.best == "step_2"


@pytest.mark.slow
def test_inputs_that_crash_hang_or_raise(scored, on_ray, tmp_path):
    settings = write_sweep(tmp_path) | {"stall_seconds": 4, "workers": 2}
    crashes, hangs, raises, once = (str(generation(settings, *p)) for p in ((1, 0), (2, 1), (2, 2), (1, 2)))
    attempts = tmp_path / "attempts"

    def misbehave(pair):
        uri = pair.generation.source.uri
        with attempts.open("a") as file:
            print(uri, file=file)
        if uri == crashes or (uri == once and attempts.read_text().count(once) == 1):
            os.abort()
        if uri == hangs:
            time.sleep(3600)
        if uri == raises:
            raise KeyError("a bug")

    results = run_with(settings, before_psnr=misbehave)
    gave_up = "failed", f"it crashed or hung its actor {MAX_ATTEMPTS} times", None
    assert troubles(results) == {
        ("step_1", sample_id(0)): gave_up,
        ("step_2", sample_id(1)): gave_up,
    }
    (raised,) = where(results.samples, checkpoint="step_2", sample=sample_id(2)).to_pylist()
    assert (raised["psnr"], raised["ssim"] > 0) == (None, True)
    assert raised["nulls"].startswith("psnr, arm_psnr, arm_share: unexpected KeyError: 'a bug'")
    assert [attempts.read_text().count(uri) for uri in (crashes, hangs, raises)] == [3, 3, 1]
    again = wmscore.score(**settings)
    assert again.run["counts"] == {"computed": 3, "reused": 3, "missing": 0, "failed": 0}
    assert same_rows(again, scored[1])


@pytest.mark.parametrize("on_s3", [False, True])
def test_a_file_replaced_during_the_run_is_not_scored_under_its_old_key(
    scored, tmp_path, request, monkeypatch, on_s3
):
    settings = write_sweep(request.getfixturevalue("bucket") if on_s3 else tmp_path)
    place = f"{settings['generations']}/step_1/{sample_id(0)}/gen.mp4"

    def plan_then_replace(job):
        plan = Plan(job)
        storage.write(place, save(tmp_path / "other.mp4", noisy(scenery(0), 1)).read_bytes())
        return plan

    monkeypatch.setattr(driver, "Plan", plan_then_replace)
    ((pair, (status, reason, _)),) = troubles(wmscore.score(**settings)).items()
    assert (pair, status) == (("step_1", sample_id(0)), "failed")
    assert "replaced during the run" in reason


@pytest.mark.parametrize("name", ["gripper_scenario.mp4", "episode_meta.npz", "caption.pickle"])
def test_a_samples_file_that_is_away_for_a_moment_is_not_stored_as_a_null(tmp_path, monkeypatch, name):
    write_small_models(tmp_path / "weights")
    settings = write_sweep(tmp_path, samples=2, checkpoints=1) | {"metrics": "psnr,jitter,clip,dino"}
    settings |= {"weights": tmp_path / "weights", "baselines": False}
    for index in range(2):
        folder = Path(settings["benchmark"], sample_id(index))
        save(folder / "gripper_scenario.mp4", scenery())
        np.savez(
            folder / "episode_meta.npz", camera_extrinsic=np.eye(4), ee_pose=np.tile(np.eye(4), (9, 1, 1))
        )
        (folder / "caption.pickle").write_bytes(pickle.dumps("a room"))
    expected = wmscore.score(**settings | {"out": tmp_path / "expected"})

    with monkeypatch.context() as patched:
        patched.setattr(driver, "Plan", lambda job: (Plan(job), (folder / name).rename(folder / "away"))[0])
        during = wmscore.score(**settings)
    reason = f"the reference cannot be used: {name} was removed during the run"
    assert during.run["verdict"]["dropped"] == {sample_id(1): reason}
    assert not any(b"during the run" in path.read_bytes() for path in Path(settings["out"]).rglob("*.npz"))
    (folder / "away").rename(folder / name)
    assert same_rows(wmscore.score(**settings), expected)


def test_units_finish_checkpoints_in_order_and_hold_no_frames(tmp_path):
    with RayExecutor() as executor:
        plan = Plan(job_of(write_sweep(tmp_path, samples=2, checkpoints=10, length=2), executor))
    units = plan.units({key for task in plan.tasks.values() for key in task.keys.values()}, {})
    first = [*(f"step_{n}" for n in range(1, 9)), "(frozen)"]
    assert [[task.checkpoint for task in unit.tasks] for unit in units] == [first] * 2 + [
        ["step_9", "step_10"]
    ] * 2
    assert all(
        file.content is None for unit in units for task in unit.tasks for file in files_in(task.source)
    )
