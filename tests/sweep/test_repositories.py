"""What other repositories write is scored by one command, with the values of the same frames cut by hand."""

import json
import shutil

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wmscore
from tests.support.clips import noisy, save, scenery
from tests.support.commands import exit_code
from tests.support.sweeps import animation, column, decoded, encode, made, pictures, psnr, score
from wmscore.errors import Refused
from wmscore.inputs.benchmarks import read_benchmark
from wmscore.scorers.checks import CHECKS

MODELS = {"sharp": 3, "blurry": 1.5}


@pytest.fixture(params=["rendered", pytest.param("droid", marks=pytest.mark.slow)])
def episodes(request):
    """By number, each one's three cameras."""
    if request.param == "rendered":
        return {
            number: [scenery(number + camera, 30, (32, 48)) for camera in range(3)] for number in (199, 899)
        }
    folder = request.getfixturevalue("real_data") / "droid"
    return {n: [decoded(folder / f"val-{n}/{camera}.mp4")[:30] for camera in range(3)] for n in (199, 899)}


def predicted(frames, model):
    if model == "sharp":
        return noisy(frames, 3)
    return np.stack([cv2.GaussianBlur(np.ascontiguousarray(frame), (0, 0), 1.5) for frame in frames])


def gray(frames):
    return np.stack([cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames])[..., None]


def run(root, command, expected):
    """Runs the command in that folder, as the manual has it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        assert (
            exit_code("run", *command.split(), "--out", "scores", "--metrics", "psnr", "--no-baselines") == 0
        )
    results = wmscore.load(root / "scores")
    assert column(results) == pytest.approx(expected, abs=1e-9)
    assert not any(set(CHECKS.flags.values()) & set(own) for own in results.run["verdict"]["flags"].values())
    return results


def test_ctrl_world(episodes, tmp_path):
    expected = {}
    for model in MODELS:
        for number, cameras in episodes.items():
            for start in (0, 8):
                columns = [
                    np.concatenate([x[start:][:9], predicted(x[start:][:9], model)], 1) for x in cameras
                ]
                name = f"time_20251004_1{len(model)}0000_traj_{number}_{start}_5_move_2_towels_3_cm.mp4"
                path = save(tmp_path / f"runs/{model}/video/{name}", np.concatenate(columns, 2))
                for camera, both in enumerate(np.split(decoded(path), 3, axis=2)):
                    expected[model, f"{number}/{camera}@{start}"] = psnr(*np.split(both, 2, axis=1))
    results = run(tmp_path, "--preset ctrl-world --generations runs", expected)
    assert set(column(results, "episode").values()) == {"199", "899"}
    assert results.scalars("sharp")["psnr"] > results.scalars("blurry")["psnr"]


def test_ivideogpt_predictions(episodes, tmp_path):
    expected = {}
    for model in MODELS:
        for number, (real, *_) in episodes.items():
            values = []
            for seed in range(2):
                both = np.concatenate([real[:6], noisy(predicted(real[:6], model), 4, seed)], 2)
                path = animation(tmp_path / f"outputs/{model}/{number}/pred-samples-{seed}.gif", both, 250)
                values.append(psnr(*np.split(decoded(path), 2, axis=2), context=0))
            expected[model, str(number)] = max(values)
    run(tmp_path, "--preset ivideogpt --generations outputs", expected)
    # One level of folders holds samples or checkpoints, as the truth in them shows.
    one_model = {pair: value for pair, value in expected.items() if pair[0] == "sharp"}
    run(tmp_path, "--preset ivideogpt --generations outputs/sharp", one_model)
    for model in MODELS:
        shutil.copytree(tmp_path / f"outputs/{model}/199", tmp_path / f"one/{model}")
    run(tmp_path, "--preset ivideogpt --generations one", {(m, "clip"): expected[m, "199"] for m in MODELS})


def test_ivideogpt_in_training(episodes, tmp_path):
    expected = {}
    for step, model in ((500, "blurry"), (1000, "sharp")):
        for number, (real, *_) in episodes.items():
            generated = predicted(real[:6], model)
            stacked = np.concatenate(
                [real[:6], generated, np.abs(real[:6] - 1.0 * generated).astype(np.uint8)], 1
            )
            path = tmp_path / f"log/images/val-samples-{step}/val-samples-{step}-{number}.gif"
            parts = np.split(decoded(animation(path, stacked, 250)), 3, axis=1)
            expected[str(step), str(number)] = psnr(*parts[:2], context=0)
    run(tmp_path, "--preset ivideogpt --generations log", expected)


def write_bridge(root, episodes):
    for number, (real, *_) in episodes.items():
        for split, frames in (("train", real[::-1]), ("test", real)):
            encode(root / f"bridge/videos/{split}/{number}/rgb.mp4", frames, rate=5)
            save(root / f"bridge/videos/{split}/{number}/state.npy", np.arange(210.0).reshape(30, 7))


def test_irasim(episodes, tmp_path):
    write_bridge(tmp_path, episodes)
    expected = {}
    for step, model in (("0100000", "blurry"), ("0300000", "sharp")):
        for number, (real, *_) in episodes.items():
            for start in (0, 13):
                generated, name = predicted(real[start:][:16], model), f"{number}_0_{start}"
                encode(tmp_path / f"checkpoints/{step}/test_sample_videos/{name}.mp4", generated, rate=4)
                pictures(tmp_path / f"checkpoints/{step}/test_sample_frames/{name}", generated[1:3])
                encode(tmp_path / f"truth/{name}.mp4", real[start:][:16])
                expected[step, f"{number}@{start}"] = psnr(gray(real[start:][:16]), gray(generated))
    results = run(tmp_path, "--preset irasim --benchmark bridge --generations checkpoints", expected)
    assert {row["episodes"] for row in results.summary.to_pylist()} == {2}
    by_window = {(step, id.replace("@", "/0@")): value for (step, id), value in expected.items()}
    run(tmp_path, "--preset irasim --benchmark truth --generations checkpoints", by_window)


def test_cosmos(episodes, tmp_path):
    write_bridge(tmp_path, episodes)
    expected = {}
    for model in MODELS:
        for number, (real, *_) in episodes.items():
            generated = predicted(real, model)
            encode(
                tmp_path / f"outputs/{model}/{number}_chunk.mp4",
                generated[np.arange(37).clip(0, 29)],
                rate=20,
            )
            expected[model, str(number)] = psnr(real, generated)
    run(tmp_path, "--preset cosmos --benchmark bridge --generations outputs", expected)
    (sample, _) = read_benchmark(str(tmp_path / "bridge"), "test/{id}/rgb.mp4").samples
    np.testing.assert_array_equal(sample.window(4, 3, 2).meta.read(3)[:, 0], [28, 42, 56])


PAGE = "--benchmark page --reference-layout gt{id}.mp4 --generations page --layout {checkpoint}{id}.mp4"


def test_a_project_page(tmp_path):
    expected = {}
    for number in (1, 2, 12):
        real = decoded(encode(tmp_path / f"page/gt{number}.mp4", scenery(number)))
        for model in MODELS:
            encode(tmp_path / f"page/{model}{number}.mp4", predicted(real, model))
            expected[model, str(number)] = psnr(real, predicted(real, model))
    run(tmp_path, PAGE, expected)


def test_a_real_project_page(real_data, tmp_path):
    for path in real_data.glob("rlvr/*/*.mp4"):
        shutil.copy(path, made(tmp_path / f"page/{path.parent.name}{path.name}"))
    frames = {path.stem: decoded(path) for path in (tmp_path / "page").iterdir()}
    expected = {(m, n): psnr(frames[f"gt{n}"], frames[m + n]) for m in ("base", "rlvr") for n in "12"}
    assert list(expected.values()) == pytest.approx([18.43, 19.06, 23.76, 25.75], abs=0.005)
    run(tmp_path, PAGE, expected)


def test_real_side_by_side_files(real_data, tmp_path):
    folder = real_data / "side-by-side"
    results = wmscore.score(
        generations=folder, tiles="real,gen", out=tmp_path, metrics="psnr", baselines=False
    )
    expected = {
        ("side-by-side", p.stem): psnr(*np.split(decoded(p), 2, axis=2)) for p in folder.glob("*.gif")
    }
    assert column(results) == pytest.approx(expected)


def write_lerobot(root, version, episodes, cameras):
    """As the lerobot package lays it out. Returns each episode's decoded frames by camera."""
    keys, frames = [f"observation.images.{camera}" for camera in cameras], {}
    features = {key: {"dtype": "video"} for key in keys} | {"observation.state": {"dtype": "float32"}}
    rows = [{"episode_index": i, "tasks": [f"task {i}"], "length": 30} for i in range(len(episodes))]
    states = pa.table(
        {
            "episode_index": np.repeat(range(len(rows)), 30),
            "observation.state": [[t, 0.0] for t in range(30 * len(rows))],
        }
    )
    info = {"codebase_version": version, "fps": 30, "chunks_size": 1000, "features": features}
    if version == "v2.1":
        info["data_path"] = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
        info["video_path"] = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
        for i, clips in enumerate(episodes):
            pq.write_table(states[30 * i :][:30], made(root / f"data/chunk-000/episode_{i:06d}.parquet"))
            for camera, key, clip in zip(cameras, keys, clips, strict=False):
                frames[i, camera] = decoded(save(root / f"videos/chunk-000/{key}/episode_{i:06d}.mp4", clip))
        made(root / "meta/info.json")
        (root / "meta/episodes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        info["data_path"] = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
        info["video_path"] = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
        pq.write_table(states, made(root / "data/chunk-000/file-000.parquet"))
        for index, (camera, key) in enumerate(zip(cameras, keys, strict=True)):
            joined = np.concatenate([clips[index] for clips in episodes]).repeat(2, 1).repeat(2, 2)
            path = encode(
                root / f"videos/{key}/chunk-000/file-000.mp4",
                joined,
                "libsvtav1",
                {"g": "2", "preset": "12"},
                30,
            )
            for i, (row, clip) in enumerate(zip(rows, np.split(decoded(path), len(rows)), strict=True)):
                frames[i, camera] = clip
                row |= {
                    f"{part}/{name}_index": 0
                    for part in ("data", f"videos/{key}")
                    for name in ("chunk", "file")
                }
                row |= {f"videos/{key}/from_timestamp": float(i), f"videos/{key}/to_timestamp": i + 1.0}
        pq.write_table(pa.Table.from_pylist(rows), made(root / "meta/episodes/chunk-000/file-000.parquet"))
    (root / "meta/info.json").write_text(json.dumps(info))
    return frames


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_lerobot(episodes, tmp_path, version):
    frames = write_lerobot(tmp_path / "data", version, list(episodes.values()), ["left", "wrist_2"])
    whole, windows = {}, {}
    for (index, camera), real in frames.items():
        names = {"a": f"{index}/{camera}", "b": f"episode_{index:06}_observation.images.{camera}"}
        for model, name in names.items():
            save(tmp_path / f"runs/{model}/{name}.npy", noisy(real, 3))
            whole[model, f"{index:06}/{camera}"] = psnr(real, noisy(real, 3))
        # The second runs past its episode's end, where the next episode must not stand in.
        for start in (7, 26):
            generated = noisy(real[np.arange(start, start + 8).clip(0, 29)], 3)
            save(tmp_path / f"windows/a/{index}_{camera}_{start}.npy", generated)
            windows["a", f"{index:06}/{camera}@{start}"] = psnr(real[start:][:8], generated[: 30 - start])
    results = run(tmp_path, "--benchmark data --generations runs --group-by task", whole)
    assert {row["group"] for row in results.summary.to_pylist() if row["level"] == "task"} == {
        "task 0",
        "task 1",
    }
    run(tmp_path, "--benchmark data --generations windows --layout {episode}_{camera}_{start}", windows)
    last = read_benchmark(str(tmp_path / "data")).samples[-1]
    assert (last.prompt, last.window(7).meta.read(2).tolist()) == ("task 1", [[37, 0], [38, 0]])


def test_a_lone_camera_need_not_be_named(tmp_path):
    frames = write_lerobot(tmp_path / "ref", "v2.1", [[scenery(i, 30)] for i in range(2)], ["top"])
    for (index, _), real in frames.items():
        save(tmp_path / f"runs/model/episode_{index}.npy", noisy(real, 3))
    expected = [psnr(real, noisy(real, 3)) for real in frames.values()]
    assert list(column(score(tmp_path)).values()) == pytest.approx(expected)


def test_a_window_that_stops_early_fails_and_is_not_scored_on_less(tmp_path):
    real = scenery(length=30)
    save(tmp_path / "ref/7.npy", real)
    for model, length in (("a", 4), ("b", 9)):
        save(tmp_path / f"runs/{model}/7_10.npy", noisy(real[10:][:length], 3))
    reasons = column(score(tmp_path, layout="{episode}_{start}"), "reason")
    assert reasons["b", "7@10"] is None and "--window 4" in reasons["a", "7@10"]


def test_files_whose_truths_differ_are_not_compared(tmp_path):
    for model, seed in (("a", 0), ("b", 1)):
        save(tmp_path / f"runs/{model}/clip.npy", np.concatenate([scenery(seed), noisy(scenery(seed), 3)], 2))
    reasons = column(score(tmp_path, benchmark=None, tiles="real,gen"), "reason")
    assert reasons["a", "clip"] is None and "another clip" in reasons["b", "clip"]


def test_a_spoiled_or_short_file_with_the_truth_in_it_fails_alone(tmp_path):
    both = np.concatenate([scenery(), noisy(scenery(), 3)], 2)
    save(tmp_path / "runs/step_1/clip.npy", both).write_bytes(b"")
    for step, length in ((2, 4), (3, 9)):
        save(tmp_path / f"runs/step_{step}/clip.npy", both[:length])
    assert list(column(score(tmp_path, benchmark=None, tiles="real,gen"), "status").values()) == [
        "failed",
        "failed",
        "ok",
    ]


def test_tiles_without_truth_take_the_benchmarks_cameras(tmp_path):
    expected = {}
    for episode in ("ep1", "ep2"):
        clips = {camera: scenery(len(camera) + int(episode[2])) for camera in ("left", "wrist")}
        save(tmp_path / f"runs/a/{episode}.npy", np.concatenate([noisy(x, 3) for x in clips.values()], 2))
        for camera, real in clips.items():
            save(tmp_path / f"ref/{episode}/{camera}.npy", real)
            expected["a", f"{episode}/{camera}"] = psnr(real, noisy(real, 3))
    assert column(score(tmp_path, tiles="gen:left,gen:wrist")) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"tiles": "real,gen/gen"}, "as many tiles"),
        ({"tiles": "real,fake"}, "real, gen or -"),
        ({"tiles": "real:a,gen:b"}, "a gen tile for each camera"),
        ({"tiles": "gen,gen"}, "name the cameras"),
        ({"tiles": "-,gen", "benchmark": None}, "--benchmark is required"),
        ({"preset": "sora"}, "ctrl-world"),
    ],
)
def test_wrong_settings_are_refused(tmp_path, settings, cause):
    with pytest.raises(Refused, match=cause):
        score(tmp_path, **settings)
