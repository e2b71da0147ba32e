"""Quick versions of the benchmarks of cheats and of revisits, in rendered rooms."""

import numpy as np
import pytest

import wmscore
from benchmarks import revisits, rollout_gauntlet
from benchmarks.gauntlet import HONEST, meet
from tests.rollouts.support import SIZE, Scored, rows_of
from tests.support.clips import loaded
from tests.support.commands import exit_code
from wmscore.demo.rollouts import Shoot
from wmscore.schema import Null

POSE = "w*8,w+l*8"


def test_no_cheat_is_recommended_and_every_command_agrees(tmp_path, weights):
    clips = {"room": (np.array(Shoot(POSE, 0, 1, SIZE).faithful()), POSE)}
    sweep = rollout_gauntlet.write(clips, tmp_path) | {"metrics": "drift,quality"}
    results = wmscore.score(**sweep)
    assert results.best == HONEST
    assert meet(sweep, HONEST, "a zoom of a still").best == HONEST

    video, flags = tmp_path / "runs/a tail of noise/room.mp4", ["--pose", POSE, "--metrics", "drift,quality"]
    assert exit_code("analyze", video, *flags, "--output", tmp_path / "one") == 0
    assert exit_code("batch", video.parent, *flags, "--output", tmp_path / "all") == 0
    (swept,) = (row for row in results.samples.to_pylist() if row["checkpoint"] == video.parent.name)
    assert swept["collapse_frame"] == 11
    for (row,) in (rows_of(tmp_path / "one/metrics.csv"), rows_of(tmp_path / "all/summary.csv")):
        measured = {name: swept[name] for name in results.scores if swept[name] is not None}
        found = {name: float(row[name]) for name in results.scores if row[name]}
        assert found == pytest.approx(measured, rel=1e-5, abs=1e-9)


@pytest.mark.parametrize("seeds", [range(2), pytest.param(range(20), marks=pytest.mark.slow)])
def test_a_changed_object_is_worse_than_a_return_that_is_slightly_off(weights, seeds):
    networks = loaded(weights, "memory")
    rooms = [revisits.returns(seed, networks) for seed in seeds]
    offs = [room.pop("off") for room in rooms]
    for off, room in zip(offs, rooms, strict=True):
        for changed in room.values():
            assert changed["loop_change"] > max(each["loop_change"] for each in offs)
            assert all(sign * changed[name] > sign * off[name] for name, sign in revisits.SCORES.items())


def test_without_a_command_revisits_come_from_the_recovered_path(there_and_back, forward):
    record = Scored(there_and_back).record("memory")
    assert record.notes["revisits"].endswith("0 and 16")
    assert record.scores["loop_ssim"] > 0.9 > record.scores["away_ssim"]
    never = Scored(forward)["loop_ssim"]
    assert isinstance(never, Null) and "never returns" in never.reason and not never.own_fault
