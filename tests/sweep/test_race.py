"""Races on video files."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import wmscore
from tests.support.clips import as_flags, noisy, same_rows, save, scenery
from tests.support.commands import exit_code
from wmscore import Column, Metric, Record
from wmscore.networks.catalogue import Network
from wmscore.sweep import watch
from wmscore.sweep.api import sweep
from wmscore.sweep.settings import read_settings

EPISODES = 16
# The noise of each step. The last is sharpest, and stands still.
LEVELS = {"step_1": 60, "step_2": 40, "step_3": 25, "step_4": 12, "step_5": 16}
NAMES = [*LEVELS, "step_6"]


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    root = tmp_path_factory.mktemp("race")
    for index in range(EPISODES):
        frames = scenery(index, 5, (32, 48))
        save(root / "ref" / f"{index}.npy", frames)
        for name, level in LEVELS.items():
            save(root / "runs" / name / f"{index}.npy", noisy(frames, level, index))
        save(root / "runs" / "step_6" / f"{index}.npy", frames[:1].repeat(5, 0))
    return {"benchmark": root / "ref", "generations": root / "runs", "metrics": "motion,psnr,ssim"}


@pytest.fixture(scope="module")
def raced(settings, tmp_path_factory):
    out = tmp_path_factory.mktemp("raced")
    return out, wmscore.score(**settings, out=out, race=True, finalists=2)


def records(out, metric):
    return len(list(Path(out).glob(f"records/*/scores/{metric}/*")))


def test_a_race_finds_the_full_sweeps_choice_and_leaves_it_the_rest(settings, raced, tmp_path):
    out, results = raced
    race = results.run["race"]
    assert results.run["checkpoints"] == race["finalists"] == ["step_4", "step_5"]
    assert race["checkpoints"] == NAMES
    assert [(look["episodes"], look["checkpoints"]) for look in race["looks"]] == [(8, 6), (16, 2)]
    # The finalists and the frozen baseline have every metric.
    assert (race["clips"], records(out, "psnr"), records(out, "ssim")) == (64, 64 + 16, 3 * 16)
    assert "ahead of every other finalist" in results.run["verdict"]["answer"]
    assert "2 finalists from 6 checkpoints" in results.run["verdict"]["answer"]
    assert wmscore.load(out).run["race"] == race

    store = shutil.copytree(out / "records", tmp_path / "records")
    before = {path: path.stat().st_mtime_ns for path in store.rglob("*.npz")}
    full = wmscore.score(**settings, out=tmp_path)
    assert full.run["verdict"]["best"] == results.run["verdict"]["best"] == "step_4"
    assert full.run["counts"]["reused"] == 2 * EPISODES
    assert before == {path: path.stat().st_mtime_ns for path in before}
    assert full.scalars("step_5") == results.scalars("step_5")
    for name in ("step_1", "step_2", "step_3"):
        left = race["dropped"][name]
        assert left["partial"] and left["reason"] == "After 8 episodes it was clearly behind step_4 on psnr."
        assert left["estimates"]["psnr"]["value"] == pytest.approx(full.scalars(name)["psnr"], abs=0.1)
    assert "behind step_4 on stalled" in race["dropped"]["step_6"]["reason"]


def test_a_checkpoint_that_is_out_for_its_files_says_so(settings, raced, tmp_path):
    runs = shutil.copytree(settings["generations"], tmp_path / "runs")
    for path in (runs / "step_1").iterdir():
        np.save(path, np.load(runs / "step_4" / path.name)[..., ::-1])
    shutil.copytree(settings["benchmark"], runs / "step_7")
    store = shutil.copytree(raced[0] / "records", tmp_path / "store")
    given = settings | {"generations": runs, "out": tmp_path / "out", "store": store}
    run = wmscore.score(**given, race=True, finalists=2).run
    assert run["verdict"]["best"] == "step_4"
    assert "suspected channel swap" in run["race"]["dropped"]["step_1"]["reason"]
    assert "it copied the reference" in run["race"]["dropped"]["step_7"]["reason"]
    assert any("dropped step_1 and step_7" in warning for warning in run["warnings"])


def test_a_watch_ends_with_the_same_race(settings, raced, tmp_path, monkeypatch):
    live, store = tmp_path / "live", shutil.copytree(raced[0] / "records", tmp_path / "store")

    def write(*names):
        for name in names:
            shutil.copytree(settings["generations"] / name, live / name)

    write(*NAMES[:3])
    steps = [lambda: None, lambda: write(*NAMES[3:]), lambda: (live / "DONE").touch()]
    monkeypatch.setattr(watch, "sleep", lambda seconds: steps.pop(0)())
    given = {"generations": live, "out": tmp_path / "out", "store": store, "race": True, "finalists": 2}
    rounds = []
    results = sweep(read_settings(None, settings | given | {"watch": True}), rounds.append)
    assert [each.run["race"]["finalists"] for each in rounds] == [["step_2", "step_3"]]
    assert results.run["race"] == raced[1].run["race"] and same_rows(results, raced[1])
    assert not (tmp_path / "out" / "earlier").exists()


def test_the_next_score_picks_where_the_first_has_no_values(settings, tmp_path, weights):
    given = settings | {
        "metrics": "psnr,lpips",
        "size": "16x24",
        "checkpoints": "step_[1-4]",
        "out": tmp_path,
    }
    race = wmscore.score(**given, race=True, finalists=1, baselines=False).run["race"]
    assert (race["score"], race["finalists"], race["clips"]) == ("psnr", ["step_4"], 3 * 8 + 16)


def test_a_distance_between_sets_cannot_decide_a_race(settings, tmp_path, weights):
    with pytest.raises(wmscore.Refused, match="fvd is a distance between whole sets"):
        wmscore.score(**settings | {"metrics": "psnr,fvd"}, out=tmp_path, race=True, rank_by="fvd")
    assert not records(tmp_path, "psnr")


def test_check_says_what_a_race_would_save(settings, tmp_path, capsys):
    assert exit_code("check", *as_flags(settings), f"--out={tmp_path}", "--race", "--finalists=2") == 0
    said = capsys.readouterr().out
    assert "A race would cost" in said and "note:" not in said


def load_counted(path, runtime):
    (path.parent / f"loaded-{os.getpid()}-{os.urandom(4).hex()}").touch()


def closeness(pair):
    error = sum(np.abs(real.astype(float) - generated).mean() for real, generated in pair.chunks())
    return Record({"closeness": float(error)})


@pytest.mark.slow
def test_on_ray_the_race_is_the_same_at_any_workers_and_networks_load_once(settings, raced, on_ray, tmp_path):
    results = wmscore.score(**settings, out=tmp_path / "two", race=True, finalists=2, workers=2)
    assert results.run["race"] == raced[1].run["race"] and same_rows(results, raced[1])

    (tmp_path / "weights.bin").touch()
    network = Network(name="counted", loader=load_counted, path=str(tmp_path / "weights.bin"))
    column = Column("closeness", "lower", "Absolute error", aspect="appearance")
    metric = Metric(name="closeness", score=closeness, columns=(column,), networks=(network,))
    given = settings | {"metrics": [metric, "ssim"], "rank_by": "closeness", "out": tmp_path / "one"}
    race = wmscore.score(**given, race=True, finalists=2, workers=1).run["race"]
    assert len(race["looks"]) == 2 and race["clips"] < race["of_clips"]
    assert len([path for path in tmp_path.glob("loaded-*") if f"-{os.getpid()}-" not in path.name]) == 1
