"""A clip is a view of a file, and its frames are exactly those that decoding the whole file gives."""

import json
import random
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.clips import ffmpeg, noisy, save, scenery
from tests.support.sweeps import column, decoded, encode, pictures, psnr, score
from wmscore import storage
from wmscore.errors import BadInput, Refused
from wmscore.inputs import containers
from wmscore.inputs.benchmarks import read_benchmark
from wmscore.inputs.decoding import decode
from wmscore.inputs.sources import source_at
from wmscore.inputs.views import View
from wmscore.scorers.robot_state import state_scores
from wmscore.storage import blocks

FRAMES = scenery(length=120, size=(64, 64))
B_FRAMES = {"preset": "veryfast", "x264-params": "keyint=25:bframes=3:b-adapt=0:b-pyramid=normal:scenecut=0"}
OPEN_GOP = {"preset": "veryfast", "x264-params": B_FRAMES["x264-params"] + ":open-gop=1"}
UNEVEN = np.cumsum(np.random.default_rng(0).integers(10, 200, len(FRAMES))).tolist()
FILES = {
    "b-frames.mp4": {"codec": "libx264", "options": B_FRAMES},
    "b-frames.mkv": {"codec": "libx264", "options": B_FRAMES, "rate": 30},
    "open-gop.mp4": {"codec": "libx264", "options": OPEN_GOP},
    "open-gop.mkv": {"codec": "libx264", "options": OPEN_GOP},
    "uneven.mp4": {"codec": "libx264", "options": B_FRAMES, "times": UNEVEN},
    "fragments.mp4": {"codec": "libx264", "options": B_FRAMES, "container": {"movflags": "frag_keyframe"}},
    "empty-moov.mp4": {
        "codec": "libx264",
        "options": B_FRAMES,
        "container": {"movflags": "frag_keyframe+empty_moov"},
    },
    "no-edit-list.mp4": {"codec": "libx264", "options": B_FRAMES, "container": {"use_editlist": "0"}},
    "hevc.mp4": {
        "codec": "libx265",
        "options": {"preset": "ultrafast", "x265-params": "keyint=25:log-level=none"},
    },
    "av1.mp4": {"codec": "libsvtav1", "options": {"preset": "12", "g": "33"}},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"cpu-used": "8", "g": "25"}},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"g": "25"}},
}


def seen(path, **view):
    return np.stack([frame.pixels for frame in decode(source_at(str(path)).seen(**view))])


def check_windows(path, monkeypatch, seeks=True):
    whole, chance = decoded(path), random.Random(0)
    if seeks:
        monkeypatch.setattr(View, "span", lambda *_: pytest.fail("it was decoded from its start"))
    for start in (
        1,
        22,
        23,
        24,
        25,
        26,
        33,
        49,
        50,
        len(whole) - 7,
        *chance.sample(range(1, len(whole) - 7), 6),
    ):
        stride = chance.choice((1, 3))
        found = seen(path, start=start, frames=3, stride=stride)
        np.testing.assert_array_equal(found, whole[start::stride][:3], f"from frame {start}")


@pytest.mark.parametrize("name", FILES)
def test_seeking_is_exact(tmp_path, monkeypatch, name):
    check_windows(
        encode(tmp_path / name, FRAMES, **FILES[name]), monkeypatch, seeks=not name.endswith(".avi")
    )


def test_seeking_in_a_file_that_was_cut_without_encoding(tmp_path, monkeypatch):
    whole = encode(tmp_path / "whole.mp4", FRAMES, **FILES["b-frames.mp4"])
    ffmpeg("-ss", 3.1, "-i", whole, "-c", "copy", tmp_path / "cut.mp4")
    check_windows(tmp_path / "cut.mp4", monkeypatch)


@pytest.mark.parametrize(
    "name", ["b-frames.mp4", "b-frames.mkv", "open-gop.mp4", "no-edit-list.mp4", "mpeg4.avi"]
)
def test_times_name_the_nearest_frames(tmp_path, name):
    path, rate = encode(tmp_path / name, FRAMES, **FILES[name]), FILES[name].get("rate", 10)
    for first, last in ((0, 4), (23, 27), (25, 50), (51, 52), (110, 120)):
        found = seen(path, seconds=(float(np.float32(first / rate)), last / rate + 0.001))
        np.testing.assert_array_equal(found, decoded(path)[first:last])


def test_arrays_and_frame_folders_have_views_too(tmp_path):
    view = {"start": 3, "frames": 4, "stride": 2, "box": (8, 4, 16, 32)}
    for path in (save(tmp_path / "a.npy", FRAMES), pictures(tmp_path / "frames", FRAMES[:12])):
        np.testing.assert_array_equal(seen(path, **view), FRAMES[3:11:2, 4:36, 8:24])
        with pytest.raises(BadInput, match="no frame rate"):
            seen(path, seconds=(1, 2))
        with pytest.raises(BadInput, match="reaches outside"):
            seen(path, box=(60, 0, 16, 16))


@pytest.mark.parametrize(("view", "count"), [({"start": 118, "frames": 5}, 2), ({"start": 500}, 0)])
def test_a_view_beyond_the_end_fails(tmp_path, view, count):
    with pytest.raises(BadInput, match=f"has {count} frames from frame"):
        seen(encode(tmp_path / "a.mp4", FRAMES), **view)


@given(*[st.integers(0, 9), st.none() | st.integers(1, 9), st.integers(1, 3)] * 2)
def test_a_window_of_a_window_is_a_slice_of_a_slice(start, frames, stride, later, fewer, sparser):
    view = View(start=start, frames=frames, stride=stride).window(later, fewer, sparser)
    span = view.span("", None)
    assert (
        range(60)[span.start : span.stop : span.step]
        == range(60)[start::stride][:frames][later::sparser][:fewer]
    )


def write_manifest(folder, *rows):
    (folder / "manifest.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "manifest.jsonl"


def test_rows_that_share_a_file_are_scored_against_their_own_frames(tmp_path):
    encode(tmp_path / "file.mp4", FRAMES)
    rows = {
        "a": ({"start": 17, "frames": 5}, FRAMES[17:22]),
        "b": ({"Start_Frame": "40.0", "num_frames": 4, "stride": 3}, FRAMES[40:52:3]),
        "c": ({"from_timestamp": 1.7 * 3, "to_timestamp": 1.7 * 3 + 0.6}, FRAMES[51:57]),
        "d": ({"frames": 3, "box": [0.5, 0, 0.5, 1]}, FRAMES[:3, :, 32:]),
        "e": ({"start": 117}, FRAMES[117:]),
    }
    manifest = write_manifest(
        tmp_path, *(dict(id=id, video="file.mp4", **row) for id, (row, _) in rows.items())
    )
    for id, (_, frames) in rows.items():
        save(tmp_path / f"runs/model/{id}.npy", noisy(frames, 5))
    expected = {("model", id): psnr(frames, noisy(frames, 5)) for id, (_, frames) in rows.items()}
    assert column(score(tmp_path, benchmark=manifest)) == pytest.approx(expected)
    write_manifest(tmp_path, {"id": "a", "video": "file.mp4", "start": 18, "frames": 5})
    assert column(score(tmp_path, benchmark=manifest))["model", "a"] == pytest.approx(
        psnr(FRAMES[18:23], noisy(FRAMES[17:22], 5))
    )


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"start": -1}, "whole number of frames"),
        ({"start": 1.5}, "whole number of frames"),
        ({"start": "1.000"}, "whole number of frames"),
        ({"from_timestamp": "1,5"}, "decimal point"),
        ({"from_timestamp": 2, "to_timestamp": 1}, "must come after"),
        ({"start": 3, "from_timestamp": 2}, "keep one"),
        ({"start": 3, "start_frame": 4}, "twice"),
        ({"start": 3, "end_frame": 9}, "give 'frames'"),
        ({"box": "0.5,0,0.7,1"}, "LEFT,TOP,WIDTH,HEIGHT"),
        ({"strat": 3}, "did you mean 'start'"),
        ({"start_frames": 3}, "did you mean 'start'"),
        ({"mask_path": "m.mp4"}, "did you mean 'mask'"),
    ],
)
def test_a_wrong_view_is_refused_by_its_row(tmp_path, row, cause):
    with pytest.raises(Refused, match=f"line 1.*{cause}"):
        read_benchmark(str(write_manifest(tmp_path, dict(id="a", video="a.mp4", **row))))


def test_other_columns_are_kept_named_once_and_grouped_by(tmp_path):
    rows = [
        {"id": f"c{i}", "video": f"{i}.npy", "task": "ab"[i % 2], "status": "x", "date": "today"}
        for i in range(4)
    ]
    for i in range(4):
        save(tmp_path / f"{i}.npy", FRAMES[i : i + 3])
        save(tmp_path / f"runs/model/c{i}.npy", noisy(FRAMES[i : i + 3], 2 + i))
    manifest = write_manifest(tmp_path, *rows)
    (warning,) = score(tmp_path, benchmark=manifest).run["warnings"]
    assert "'date', 'status' and 'task'" in warning
    results = score(tmp_path, benchmark=manifest, group_by="task")
    values = list(column(results).values())
    assert (list(column(results, "task").values()), set(column(results, "label_status").values())) == (
        list("abab"),
        {"x"},
    )
    by_task = {row["group"]: row["value"] for row in results.summary.to_pylist() if row["level"] == "task"}
    assert by_task == pytest.approx({"a": np.mean(values[::2]), "b": np.mean(values[1::2])})
    with pytest.raises(Refused, match="did you mean 'task'"):
        score(tmp_path, benchmark=manifest, group_by="tasks")


@pytest.mark.parametrize("suffix", ["npy", "npz", "json", "parquet"])
def test_the_state_is_cut_as_the_video_is_and_reaches_the_probe(tmp_path, suffix):
    # The last is an angle that passes π.
    smooth = np.stack([np.sin(np.arange(120) / 3), np.arange(120) / 10, np.arange(120) / 20], axis=1)
    stored, path = smooth.copy(), tmp_path / f"state.{suffix}"
    stored[:, 2] = (stored[:, 2] + np.pi) % (2 * np.pi) - np.pi
    {
        "npy": lambda: np.save(path, stored),
        "npz": lambda: np.savez(path, states=stored),
        "json": lambda: path.write_text(json.dumps({"state": stored.tolist()})),
        "parquet": lambda: pq.write_table(pa.table({"observation.state": stored.tolist()}), path),
    }[suffix]()
    manifest = write_manifest(tmp_path, {"id": "a", "state": path.name, "start": 20, "stride": 2})
    (sample,), features = read_benchmark(str(manifest)).samples, smooth[20::2]
    np.testing.assert_allclose(sample.meta.read(50), features)
    assert state_scores(sample.meta, features, features, 1)["state_r2"] > 0.99
    with pytest.raises(BadInput, match="each of the 51 frames"):
        sample.meta.read(51)


def test_windows_on_s3_cost_their_own_bytes_once(tmp_path, bucket, monkeypatch):
    frames = np.random.default_rng(0).integers(256, size=(300, 32, 32, 3), dtype=np.uint8)
    path = encode(tmp_path / "a.mp4", frames, options={"qp": "0", "preset": "ultrafast", "g": "10"})
    storage.write(f"{bucket}/a.mp4", path.read_bytes())
    monkeypatch.setenv("WMSCORE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 32 << 10)
    fetched, read = [], storage.File.read
    monkeypatch.setattr(storage.File, "read", lambda *call: fetched.append(read(*call)) or fetched[-1])
    source = source_at(f"{bucket}/a.mp4")

    def check(start):
        window = replace(source, view=View(start=start, frames=10)).fetched()
        np.testing.assert_array_equal([frame.pixels for frame in decode(window)], frames[start:][:10])

    check(205)
    assert sum(map(len, fetched)) < path.stat().st_size / 4
    for start in range(0, 300, 10):
        # As another worker would, which has only the machine's cache.
        containers._remembered_index.cache_clear()
        check(start)
    assert sum(map(len, fetched)) == path.stat().st_size


def test_the_cache_of_blocks_is_bounded(tmp_path, monkeypatch):
    for name, value in (("_BLOCK_BYTES", 10), ("CACHE_BYTES", 50), ("_SHARDS", 1)):
        monkeypatch.setattr(blocks, name, value)
    content = bytes(range(205))
    assert blocks.Blocks(lambda start, end: content[start:end], 205, "v", tmp_path).read() == content
    assert 0 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= 50
