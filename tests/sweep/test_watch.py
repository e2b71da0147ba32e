import shutil
from pathlib import Path

import pytest

import wmscore
from tests.results.test_trackers import read_tensorboard
from tests.support.clips import same_rows, sample_id, write_sweep
from wmscore.sweep import watch
from wmscore.sweep.api import sweep
from wmscore.sweep.settings import read_settings


def test_checkpoints_are_ranked_as_they_become_whole(scored, tmp_path, monkeypatch):
    settings = write_sweep(tmp_path)
    finished, live = Path(settings["generations"]), tmp_path / "live"
    last = Path("step_2", sample_id(2), "gen.mp4")
    whole = (finished / last).read_bytes()

    # What training does between one look and the next.
    steps = [
        lambda: shutil.copytree(finished / "step_1", live / "step_1"),
        lambda: (
            shutil.copytree(finished / "step_2", live / "step_2"),
            (live / last).write_bytes(whole[:100]),
        ),
        lambda: (live / last).write_bytes(whole[:200]),
        lambda: (live / last).write_bytes(whole),
        lambda: None,
        lambda: (live / "DONE").touch(),
    ]
    monkeypatch.setattr(watch, "sleep", lambda seconds: steps.pop(0)())
    rounds = []
    logged = []

    def on_round(results):
        rounds.append(results)
        logged.append(
            {chart: points for _, chart, points in read_tensorboard(tmp_path / "logs")}["wmscore/psnr"]
        )

    settings |= {"generations": live, "watch": True, "log": f"tensorboard:{tmp_path}/logs"}
    results = sweep(read_settings(None, settings), on_round)
    curve = [(step, pytest.approx(results.scalars(f"step_{step}")["psnr"])) for step in (1, 2)]
    assert logged == [curve[:1], curve]
    assert [(r.run["checkpoints"], r.run["counts"]["failed"]) for r in rounds] == [
        (["step_1"], 0),
        (["step_1", "step_2"], 0),
    ]
    assert (steps, results.run["counts"]["computed"]) == ([], 6)
    assert same_rows(results, scored[1])


def test_the_idle_limit_ends_a_watch(scored, tmp_path):
    idle = {"watch": True, "watch_seconds": 0.01, "watch_idle_minutes": 0.001}
    results = wmscore.score(**scored[0] | idle | {"out": tmp_path, "store": f"{scored[0]['out']}/records"})
    assert same_rows(results, scored[1])


def test_a_subset_is_whole_once_a_later_checkpoint_of_its_run_begins():
    now = {"a/step_9": {"x": 1}, "a/step_10": {"x": 2}, "b/step_1": {"x": 3}}
    assert list(watch.finished(now, now, clip_count=2)) == ["a/step_9"]
