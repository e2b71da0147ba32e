"""The report's clips: which are chosen, what they hold, and that they are made once."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import wmscore
from tests.results.footage import BRIGHT, DARKEST, LENGTH, numbered, numbers_in, tiles_of
from tests.results.sweeps import make_sweep
from tests.support.clips import noisy, save
from wmscore.report import footage, video
from wmscore.results.exhibit import worst_frame
from wmscore.schema import FROZEN, Record


def shown(results, *checkpoints):
    return next(clip for clip in results.exhibits["clips"] if clip["checkpoints"] == list(checkpoints))


def test_a_clip_has_every_frame_in_its_colours_and_opens_at_the_worst(flickering):
    clip = shown(flickering[1], "step_3", "step_2")
    tiles = tiles_of(clip)
    assert all(numbers_in(tiles[name]) == list(range(LENGTH)) for name in ("real", "0", "1"))
    real = numbered(sample=int(clip["sample"]))
    assert tiles["real"][:, -20:].mean((0, 1, 2)) == pytest.approx(real[0, -1, 0], abs=5)
    brightest = tiles["0"][:, -20:].mean((1, 2)).max(axis=1) / BRIGHT
    assert brightest == pytest.approx(
        [0.4 if t == DARKEST else 0.7 if t % 2 else 1 for t in range(LENGTH)], abs=0.04
    )
    assert worst_frame(clip) == DARKEST == tiles["error 0"].mean((1, 2, 3)).argmax()


def test_a_rerun_encodes_nothing_and_needs_no_clip(flickering, tmp_path, monkeypatch):
    settings, results = flickering
    monkeypatch.setattr(video, "side_by_side", None)
    again = wmscore.score(**settings | {"out": tmp_path, "store": f"{settings['out']}/records"})
    assert again.exhibits == results.exhibits and all(clip["video"] for clip in again.exhibits["clips"])


def test_a_changed_file_gets_a_new_clip(flickering, tmp_path):
    settings, results = flickering
    shutil.copytree(Path(settings["out"]).parent, tmp_path, dirs_exist_ok=True)
    sample = shown(results, "step_2")["sample"]
    frames = numbered(sample=int(sample))
    frames[3, 32:] = 0
    save(tmp_path / f"generations/step_2/{sample}.mp4", noisy(frames, 8))
    again = wmscore.score(
        **settings | {name: tmp_path / name for name in ("benchmark", "generations", "out")}
    )
    clip = shown(again, "step_2")
    assert (clip["sample"], worst_frame(clip)) == (sample, 3) and tiles_of(clip)["0"][3, -20:].mean() < 15


@pytest.mark.slow
def test_a_long_clip_is_cut_around_its_worst_frame_and_never_thinned(tmp_path):
    real = numbered(footage.MOST_FRAMES + 120, size=(16, 16))
    generated = noisy(real, 2)
    generated[400, 8:] = 0
    save(tmp_path / "benchmark/long.mp4", real)
    save(tmp_path / "generations/model/long.npy", generated)
    places = {name: tmp_path / name for name in ("benchmark", "generations", "out")}
    clip = shown(wmscore.score(**places, metrics="psnr"), "model")
    assert (worst_frame(clip), clip["video"]["first"], clip["video"]["frames"]) == (
        400,
        120,
        footage.MOST_FRAMES,
    )
    tiles = tiles_of(clip)
    assert numbers_in(tiles["real"]) == numbers_in(tiles["0"]) == [t % 14 for t in range(120, len(real))]


def test_the_protocols_window_and_crop_and_the_frozen_frame_are_as_scored(tmp_path):
    real = numbered()
    late = np.concatenate([real[:2], real[1:2].repeat(LENGTH - 2, 0) // 2])
    save(tmp_path / "benchmark/a.npy", real)
    save(tmp_path / "generations/model/a.npy", np.concatenate([np.full_like(real, 255), late], axis=2))
    places = {name: tmp_path / name for name in ("benchmark", "generations", "out")}
    results = wmscore.score(**places, metrics="psnr", window=6, context=2, crop="0.5,0,0.5,1")
    tiles = tiles_of(shown(results, "model", FROZEN))
    assert [numbers_in(tiles[name]) for name in ("real", "0", "1")] == [
        [0, 1, 2, 3, 4, 5],
        [0, 1, 0, 0, 0, 0],
        [0, 1, 1, 1, 1, 1],
    ]


def test_every_finding_has_evidence_and_every_named_regression_its_clip():
    sweep = make_sweep({f"step_{i}": 1 + i % 2 * (1 + i / 10) for i in range(8)} | {"ablation": 4})
    sweep.lose("ablation", sweep.ids[:1])
    sweep.note("step_2", sweep.ids[5:6], lag="it is late")
    for id in sweep.ids:
        features = sweep.records["(reference)", "fvd", id].arrays["logits"] + 0.01
        sweep.records["step_1", "fvd", id] = Record(arrays={"logits": features})
    results = sweep.results()
    verdict, evidence = results.run["verdict"], results.exhibits["evidence"]
    assert list(evidence) == verdict["findings"] and all(evidence.values())
    clips = {(frozenset(clip["checkpoints"]), clip["sample"]) for clip in results.exhibits["clips"]}
    (regressions,) = (links for text, links in evidence.items() if "checkpoint before" in text)
    assert [link["checkpoints"][0] for link in regressions] == ["step_7", "step_5", "step_3", "step_1"]
    (realism,) = results.exhibits["leaders"]
    assert (realism["checkpoints"], realism["score"]) == ([results.best, "step_1"], "fvd")
    firsts = [links[0] for links in evidence.values() if "sample" in links[0]]
    assert all(
        (frozenset(link["checkpoints"]), link["sample"]) in clips for link in (*regressions, realism, *firsts)
    )
    assert (frozenset(["step_2"]), sweep.ids[5]) in clips
    own = {id: sweep.records[results.best, "lpips", id].scores["lpips"] for id in sweep.ids}
    assert results.exhibits["clips"][0]["sample"] == max(own, key=own.get)
