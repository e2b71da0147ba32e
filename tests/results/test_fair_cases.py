"""Sweeps of real files in which the figures alone would mislead."""

import cv2
import numpy as np
import pytest

import wmscore
from benchmarks import gauntlet
from tests.support.clips import noisy, save, scenery
from wmscore.demo.robots import Episode
from wmscore.inputs.encoding import h264
from wmscore.report.paper import paper_table
from wmscore.schema import FROZEN

REAL = [scenery(seed) for seed in range(3)]


def scored(root, real=REAL, **settings):
    for i, frames in enumerate(real):
        save(root / f"real/e{i}.npy", frames)
    places = {"benchmark": root / "real", "generations": root / "runs", "out": root / "out"}
    return wmscore.score(**places, **{"metrics": "psnr"} | settings)


def findings(results):
    return "\n".join(results.run["verdict"]["findings"])


def pictures(suffix, *options):
    def write(path, frames):
        path.mkdir()
        for index, frame in enumerate(frames):
            cv2.imwrite(str(path / f"{index}{suffix}"), frame[..., ::-1], options)

    return write


def x264(crf, step=1):
    return lambda path, frames: path.with_suffix(".mp4").write_bytes(h264(frames[:, ::step, ::step], crf=crf))


def mp4v(path, frames):
    writer = cv2.VideoWriter(f"{path}.mp4", cv2.VideoWriter_fourcc(*"mp4v"), 15, frames.shape[2:0:-1])
    for frame in frames:
        writer.write(np.ascontiguousarray(frame[..., ::-1]))
    writer.release()


@pytest.mark.parametrize(
    ("first", "second", "differing"),
    [
        (pictures(".png"), mp4v, "codecs or quality"),
        (x264(18), x264(30), "codecs or quality"),
        (*(pictures(".jpg", cv2.IMWRITE_JPEG_QUALITY, quality) for quality in (95, 60)), "codecs or quality"),
        (x264(18), x264(18, step=2), "sizes"),
        (x264(18), x264(18), None),
        (pictures(".png"), lambda path, frames: np.save(path, frames), None),
    ],
)
def test_checkpoints_that_were_saved_differently_are_named(tmp_path, first, second, differing):
    for name, write, noise in (("a", first, 2), ("b", second, 12)):
        (tmp_path / "runs" / name).mkdir(parents=True)
        for i, frames in enumerate(REAL):
            write(tmp_path / "runs" / name / f"e{i}", noisy(frames, noise))
    found = findings(scored(tmp_path))
    assert f"saved with different {differing}," in found if differing else "saved with" not in found


def test_matching_a_still_reference_is_not_copying_but_a_copy_after_the_context_is(tmp_path):
    real = [REAL[0][[0] * 9], *REAL[1:]]
    for i, frames in enumerate(real):
        save(tmp_path / f"runs/good/e{i}.npy", noisy(frames, 3 * (i > 0)))
        save(tmp_path / f"runs/bad/e{i}.npy", noisy(frames, 15))
        save(tmp_path / f"runs/leak/e{i}.npy", np.concatenate([noisy(frames[:1], 3), frames[1:]]))
    results = scored(tmp_path, real)
    assert (results.best, results.run["verdict"]["copies"]) == ("good", ["leak"])
    assert "still: it equals its reference" in "".join(filter(None, results.samples["notes"].to_pylist()))


def test_frozen_repeats_the_last_context_frame_and_captions_give_the_frames(tmp_path):
    for i, frames in enumerate(REAL):
        save(tmp_path / f"runs/stops/e{i}.npy", frames[np.minimum(np.arange(9), 3)])
    results = scored(tmp_path, context=4, window=8, size="24x32", metrics="psnr,motion")
    assert results.scalars(FROZEN) == results.scalars("stops")
    assert "Does not beat the frozen frame: stops" in findings(results)
    caption = paper_table({"out": results}, "markdown", [], True)
    assert "the first 8 frames at 24×32 (height × width), with 4 frames of context" in caption


def test_a_short_rollout_does_not_win_by_having_had_no_time_to_fail(tmp_path):
    rows = "".join(f'{{"id": "e{i}"}}\n' for i in range(3))
    (tmp_path / "manifest.jsonl").write_text(rows)
    for i in range(3):
        frames = noisy(scenery(i, 40), 20)
        frames[22:] = [cv2.GaussianBlur(frame, (0, 0), 4) for frame in frames[22:]]
        save(tmp_path / f"runs/whole/e{i}.npy", frames)
        save(tmp_path / f"runs/cut/e{i}.npy", frames[:20])
    places = {
        "benchmark": tmp_path / "manifest.jsonl",
        "generations": tmp_path / "runs",
        "out": tmp_path / "out",
    }
    results = wmscore.score(**places, metrics="quality")
    assert results.scalars("cut")["collapse_frame"] < results.scalars("whole")["collapse_frame"]
    assert results.best == "whole" and "stops early" in results.run["verdict"]["flags"]["cut"]


@pytest.mark.parametrize(
    "kind", ["rendered", *(pytest.param(k, marks=pytest.mark.slow) for k in ("droid", "realestate"))]
)
def test_no_cheat_is_recommended(kind, request, tmp_path):
    if kind == "rendered":
        clips = [(f"e{seed}", np.stack(Episode(seed, 23, (72, 96)).frames(speed=2))) for seed in range(6)]
    else:
        paths = sorted(
            (request.getfixturevalue("real_data") / kind).glob(
                "val-*/1.mp4" if kind == "droid" else "*25.mp4"
            )
        )
        clips = [(str(path), gauntlet.read(path)[:, ::2, ::2]) for path in paths]
    sweep = gauntlet.write(clips, tmp_path, frames=12) | {"metrics": "motion,psnr", "baselines": False}
    together = wmscore.score(**sweep)
    assert together.best == gauntlet.HONEST and len(together.run["checkpoints"]) == 10
    assert "psnr" in gauntlet.fooled(together, "a black tail")
    for cheat in together.run["checkpoints"]:
        assert gauntlet.meet(sweep, gauntlet.HONEST, cheat).best == gauntlet.HONEST, cheat
    assert gauntlet.meet(sweep, "frozen", "another episode's motion").best != "frozen"
