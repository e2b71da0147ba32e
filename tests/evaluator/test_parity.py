"""An Evaluator gives what a sweep of the same frames gives."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import wmscore
from tests.formats.write_archive import write_clips
from tests.support.clips import read
from tests.support.small_models import write_small_models
from tests.support.tables import assert_same_table
from wmscore.scorers.registry import VIDEO_METRICS


@pytest.mark.slow
def test_every_metric(weights, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_clips()
    write_small_models(tmp_path / "weights")
    for path in weights.iterdir():
        (tmp_path / "weights" / path.name).symlink_to(path)
    settings = {"metrics": "all,latent_l2", "weights": "weights", "size": "32x48", "force_loop": True}
    swept = wmscore.score(
        benchmark="benchmark", generations="generations", out="out", protocol="native", **settings
    )

    evaluator = wmscore.Evaluator(**settings)
    folders = sorted(Path("benchmark").glob("*/*/*"))
    ids = [str(folder.relative_to("benchmark")) for folder in folders]
    for checkpoint in ("step_1", "step_2"):
        evaluator.update(
            [read(f"generations/{checkpoint}/{id}.mp4") for id in ids],
            [read(folder / "rgb.mp4") for folder in folders],
            ids=ids,
            episodes=[0, 1],
            checkpoint=checkpoint,
            datasets="droid",
            masks=[read(folder / "gripper_scenario.mp4") for folder in folders],
            poses=[folder / "episode_meta.npz" for folder in folders],
            prompts="a room",
            episode_metas=[folder / "episode_meta.npz" for folder in folders],
        )
    results = evaluator.compute()

    assert results.run["metrics"] == swept.run["metrics"]
    # Diversity needs seeds, `all` leaves out vjepa without a GPU, and arrays have no codecs to differ in.
    scored = {score.metric for score in results.scores.values()}
    assert scored >= VIDEO_METRICS.built_in.keys() - {"diversity", "vjepa"}
    findings = [text for text in swept.run["verdict"]["findings"] if "different codecs" not in text]
    assert results.run["verdict"] == swept.run["verdict"] | {"findings": findings}
    for table in ("frames", "comparisons", "terms"):
        assert_same_table(getattr(results, table), getattr(swept, table))
    # The sweep knows the robot too.
    assert_same_table(*(r.samples.drop_columns(["embodiment", "robot"]) for r in (results, swept)))
    assert results.scalars("step_1") == swept.scalars("step_1")


RANK = """
import pickle, sys
import torch, torch.distributed as dist
import wmscore
from tests.support.clips import noisy, scenery

folder, rank, ranks = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
if ranks > 1:
    dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=ranks)
sampler = list(torch.utils.data.DistributedSampler(range(7), ranks, rank, seed=1))
evaluator, found = wmscore.Evaluator("psnr,ssim,tests.evaluator.test_parity:COLOURS"), {}
for case in ("ids", "no ids", "each rank counts"):
    evaluator.reset()
    for turn, index in enumerate(sampler):
        # A model that samples makes something else of the repeated clip.
        seed = index + 100 * (ranks * turn + rank >= 7)
        for name, level in (("good", 5), ("bad", 20)):
            ids = {"ids": index, "no ids": None, "each rank counts": turn}[case]
            evaluator.update(noisy(scenery(index), level, seed), scenery(index), ids, checkpoint=name)
    try:
        found[case] = evaluator.compute()
    except wmscore.Refused as error:
        found[case] = str(error)
found["own"] = evaluator.compute(gather=False).run["verdict"]["samples"]
pickle.dump(found, open(f"{folder}/{rank} of {ranks}", "wb"))
"""
COLOURS = wmscore.Metric(
    name="colours",
    score=lambda pair: wmscore.Record(arrays={"means": next(pair.generation.chunks(9)).mean((1, 2))}),
    feature_sets=(wmscore.FeatureSet("means", "Mean colours", frechet="fd_colour", kernel="kd_colour"),),
)


@pytest.mark.slow
def test_two_ranks_with_a_padded_sampler_equal_one_process(tmp_path):
    places = [(0, 1), (0, 2), (1, 2)]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    runs = [
        subprocess.Popen([sys.executable, "-c", RANK, tmp_path, *map(str, p)], env=environment)
        for p in places
    ]
    assert [run.wait(120) for run in runs] == [0, 0, 0]
    alone, *ranks = (pickle.loads((tmp_path / f"{rank} of {count}").read_bytes()) for rank, count in places)
    for rank in ranks:
        for case in ("ids", "no ids"):
            assert (rank[case].run["verdict"]["samples"], rank[case].best) == (7, "good")
            for table in ("samples", "summary", "comparisons"):
                assert_same_table(getattr(rank[case], table), getattr(alone[case], table))
        assert "was given again with another real clip" in rank["each rank counts"]
        assert rank["own"] == 4
    assert alone["ids"].scalars()["fd_colour"] == pytest.approx(alone["no ids"].scalars()["fd_colour"])
