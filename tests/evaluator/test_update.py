"""What `update` takes and refuses, and what it leaves behind."""

import copy
import gc
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import wmscore
from tests.conftest import ROOT
from tests.networks.pretend_cuda import PretendCuda, installed
from tests.results.sweeps import figure
from tests.support.clips import noisy, same_rows, save, scenery
from wmscore.evaluator.entries import counted_once
from wmscore.networks.lpips import Lpips

REAL = np.stack([scenery(seed, length=5, size=(32, 40)) for seed in range(2)])
GENERATED = noisy(REAL, 9)
PSNR = (
    10 * np.log10(255**2 / np.square(GENERATED[:, 1:] - REAL[:, 1:].astype(float)).mean((2, 3, 4)))
).mean()


def centred(clips):
    return torch.from_numpy(clips) / 127.5 - 1


@pytest.mark.parametrize(
    "form",
    [
        lambda clips: clips,
        lambda clips: torch.from_numpy(clips).permute(0, 1, 4, 2, 3),
        lambda clips: centred(clips).permute(0, 4, 1, 2, 3).requires_grad_(),
        lambda clips: centred(clips).half(),
        lambda clips: clips / 127.5 - 1,
        lambda clips: list(centred(clips)),
        lambda clips: [list(map(Image.fromarray, clip)) for clip in clips],
    ],
)
@pytest.mark.parametrize("batched", [True, False])
def test_every_form_of_a_clip(form, batched):
    evaluator = wmscore.Evaluator("psnr", array_range=(-1, 1))
    if batched:
        evaluator.update(form(GENERATED), REAL, ids=torch.tensor([7, 8]), episodes="one")
    for generated, real, id in zip(GENERATED, form(REAL), (7, [8]), strict=True) if not batched else ():
        evaluator.update(generated, real, ids=id, episodes="one")
    results = evaluator.compute()
    assert results.scalars() == {"psnr": pytest.approx(PSNR)}
    assert (set(results.samples["sample"].to_pylist()), figure(results, "model", "psnr")["episodes"]) == (
        {"7", "8"},
        1,
    )


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"generated": centred(GENERATED)}, "holds float32; give its range"),
        ({"array_range": (0, 1)}, {"generated": centred(GENERATED)}, "values from -.* not 0 to 1"),
        ({"array_range": (0, 1)}, {"real": REAL.astype("f")}, "real has values"),
        ({}, {"generated": GENERATED[0, 0]}, "has 3 axes"),
        ({}, {"generated": GENERATED[:, :3].transpose(0, 1, 4, 2, 3)}, "could be the channels"),
        ({}, {"generated": GENERATED[..., :2]}, "must be a clip"),
        ({}, {"generated": [GENERATED[0], GENERATED[1, :4]]}, "it has 4 frames, and 5 are needed"),
        ({}, {"real": REAL[:1]}, "an entry for each of the 2 generated clips, and has 1"),
        ({}, {"real": None}, "psnr needs a real clip"),
        ({}, {"ids": "same"}, "given again with another real clip"),
        ({}, {"checkpoint": "(frozen)"}, "name of a baseline"),
        ({"window": 9}, {}, "the reference cannot be used: it has 5 frames"),
    ],
)
def test_a_refused_batch_adds_nothing(settings, arguments, message):
    evaluator = wmscore.Evaluator("psnr", **settings)
    with pytest.raises(wmscore.Refused, match=message):
        evaluator.update(**{"generated": GENERATED, "real": REAL} | arguments)
    with pytest.raises(wmscore.Refused, match="nothing to compute"):
        evaluator.compute()


@pytest.mark.parametrize(
    "protocol", [{}, {"window": 3}, {"size": "16x24"}, {"crop": "0,0,0.9,1"}, {"context": 2, "window": 4}]
)
def test_a_protocol_cuts_arrays_as_it_cuts_files(tmp_path, protocol):
    longer = np.concatenate([GENERATED[0], GENERATED[1]]) / 127.5 - 1
    save(tmp_path / "real/clip.npy", REAL[0])
    save(tmp_path / "runs/model/clip.npy", longer)
    settings = {"metrics": "psnr,ssim", "array_range": (-1, 1), **protocol}
    swept = wmscore.score(
        benchmark=tmp_path / "real", generations=tmp_path / "runs", out=tmp_path / "out", **settings
    )
    evaluator = wmscore.Evaluator(**settings)
    evaluator.update(longer, REAL[0], ids="clip")
    assert same_rows(evaluator.compute(), swept)


def test_a_forgotten_reset_is_refused_and_the_same_clip_counts_once():
    evaluator = wmscore.Evaluator("psnr")
    for _ in range(2):
        evaluator.update(GENERATED, REAL, ids=["a", "b"])
    with pytest.raises(wmscore.Refused, match="another generation of 'a' already"):
        evaluator.update(noisy(REAL, 3), REAL, ids=["a", "b"])
    assert figure(evaluator.compute(), "model", "psnr")["n"] == 2
    evaluator.reset()
    evaluator.update(noisy(REAL, 3), REAL, ids=["a", "b"])
    assert evaluator.compute().scalars()["psnr"] > PSNR + 5


def test_without_ids_checkpoints_pair_by_the_real_clip_and_its_generations_are_one_episode():
    evaluator = wmscore.Evaluator("psnr")
    for seed in range(3):
        evaluator.update(noisy(REAL, 9, seed), REAL, checkpoint="a")
        evaluator.update(noisy(REAL, 9, seed)[::-1], REAL[::-1], checkpoint="b")
    results = evaluator.compute()
    assert [figure(results, "a", "psnr")[key] for key in ("n", "episodes")] == [6, 2]
    assert results.run["verdict"]["tied"] == ["b"]


def test_repeats_that_padding_cannot_explain_are_refused():
    evaluator = wmscore.Evaluator("jitter")
    evaluator.update(GENERATED, ids=[0, 1])
    assert len(counted_once([evaluator._entries, evaluator._entries[:1]])) == 2
    with pytest.raises(wmscore.Refused, match="the 4 clips of model are only 2 samples"):
        counted_once([evaluator._entries] * 2)


def test_a_generation_with_nan_fails_alone_and_its_checkpoint_is_not_ranked():
    evaluator = wmscore.Evaluator("psnr", array_range=(-1, 1))
    diverged = centred(noisy(REAL, 2))
    diverged[1, 3] = torch.nan
    evaluator.update(GENERATED, REAL, checkpoint="sound")
    evaluator.update(diverged, REAL, checkpoint="diverged")
    results = evaluator.compute()
    assert (results.best, results.run["counts"]["failed"]) == ("sound", 1)
    assert results.scalars() == {"psnr": pytest.approx(PSNR)}
    with pytest.raises(wmscore.Refused, match="did you mean 'sound'"):
        results.scalars("sund")


def test_a_metric_that_raises_loses_only_its_column():
    evaluator = wmscore.Evaluator(["psnr", wmscore.metric(better=None, name="odd")(lambda clip: {}["key"])])
    evaluator.update(GENERATED, REAL)
    results = evaluator.compute()
    assert (results.scalars(), results.run["errors"]) == ({"psnr": pytest.approx(PSNR)}, {"odd": 2})
    assert "KeyError: 'key'" in figure(results, "model", "odd")["reason"]


@pytest.mark.parametrize(
    "mask", [lambda m: m, lambda m: m.astype("f"), lambda m: m[..., None] * np.uint8(255)]
)
def test_a_mask_is_bright_or_true(mask):
    arm = np.zeros(REAL.shape[:4], bool)
    arm[:, :, 10:20, 10] = True
    evaluator = wmscore.Evaluator("psnr", array_range=(-1, 1))
    evaluator.update(GENERATED, REAL, masks=mask(arm))
    assert evaluator.compute().scalars()["arm_share"] == pytest.approx(14 * 5 / (32 * 40))


def test_tensors_and_networks_on_a_pretended_gpu(weights):
    def scalars(device, clips):
        evaluator = wmscore.Evaluator("psnr,lpips", array_range=(-1, 1), device=device, baselines=False)
        evaluator.update(centred(clips[0]).to(device), centred(clips[1]).to(device))
        return evaluator.compute().scalars()

    expected = scalars("cpu", (GENERATED, REAL))
    with installed("H100"), PretendCuda() as gpu:
        assert scalars("cuda", (GENERATED, REAL)) == pytest.approx(expected, rel=1e-4)
    assert gpu.waits > 0


def test_networks_stay_loaded_and_real_clips_are_not_scored_again(weights, monkeypatch):
    evaluator, events = wmscore.Evaluator("tlpips"), []
    for name in ("__init__", "features"):
        method = getattr(Lpips, name)
        monkeypatch.setattr(Lpips, name, lambda *given, m=method: events.append(m.__name__) or m(*given))
    rounds = []
    for seed in range(3):
        evaluator.reset()
        evaluator.update(noisy(REAL[0], 9, seed), REAL[0])
        evaluator.compute()
        evaluator.reset()
        rounds.append((events.count("__init__"), events.count("features")))
        events.clear()
    # Five frames are two passes, and the frozen frame is one.
    assert rounds == [(1, 5), (0, 2), (0, 2)]


def test_memory_stays_level_and_the_records_go_with_it():
    rows = wmscore.Metric(
        name="rows",
        score=lambda pair: wmscore.Record(arrays={"rows": np.zeros((5, 2048), "f")}),
        feature_sets=(wmscore.FeatureSet("rows", "Rows", frechet="fd_rows"),),
    )
    evaluator = wmscore.Evaluator(["psnr", rows], baselines=False)
    evaluator.update(GENERATED, REAL)
    tracemalloc.start()
    for index in range(100):
        evaluator.update(noisy(REAL[0], 9, index), noisy(REAL[0], 1, index), ids=index)
    gc.collect()
    # Without the largest block: Python's table of interned strings grows now and then, by megabytes.
    kept = sum(sorted(trace.size for trace in tracemalloc.take_snapshot().traces)[:-1]) / 100
    tracemalloc.stop()
    # A pair's frames are 38 kB, and its features 82 kB.
    assert kept < 6000
    assert copy.deepcopy(evaluator)._entries == []
    folder = Path(evaluator._store.uri)
    del evaluator
    gc.collect()
    assert not folder.exists()


LOOP = """
import logging, os, random, sys
import numpy as np, torch
from tests.support.clips import noisy, same_rows, save, scenery
import wmscore

def state():
    return (
        random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist(),
        torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype(),
        torch.is_autocast_enabled("cpu"),
        torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark,
        logging.root.level, logging.root.handlers[:], dict(os.environ), sys.path[:],
    )

def scalars():
    evaluator = wmscore.Evaluator("psnr,ssim,lpips,fvd,jitter", baselines=False)
    evaluator.update(noisy(real, 9), real)
    return evaluator.compute().scalars()

real = np.stack([scenery(0), scenery(1)])
torch.set_float32_matmul_precision("medium")
torch.backends.cudnn.benchmark = True
torch.set_default_dtype(torch.float64)
with torch.autocast("cpu", torch.bfloat16):
    before = state()
    found = scalars()
    assert [index for index, value in enumerate(state()) if value != before[index]] == []
assert "ray" not in sys.modules
print(found)
"""


def test_it_leaves_the_callers_state_alone_and_does_not_depend_on_it(weights):
    printed = subprocess.check_output([sys.executable, "-c", LOOP], text=True)
    evaluator, real = (
        wmscore.Evaluator("psnr,ssim,lpips,fvd,jitter", baselines=False),
        np.stack([scenery(0), scenery(1)]),
    )
    evaluator.update(noisy(real, 9), real)
    assert eval(printed) == pytest.approx(evaluator.compute().scalars(), rel=1e-6)


def test_the_manuals_loop(weights, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    batch = {"video": centred(REAL), "id": ["a", "b"], "episode": torch.tensor([1, 2])}
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/evaluator.md").read_text(), re.DOTALL)[1]
    exec(code, {"validation_loader": [batch], "model": lambda batch: centred(GENERATED)})
    assert eval(capsys.readouterr().out) == wmscore.load("scores").scalars()
    assert wmscore.load("scores").scalars().keys() == {"psnr", "ssim", "lpips"}
