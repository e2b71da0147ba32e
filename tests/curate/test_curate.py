import hashlib
import io
import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wmscore
from tests.support.clips import read, save
from wmscore import storage
from wmscore.cli import main
from wmscore.curate.build import MANIFEST_FILE, OFFSETS_FILE
from wmscore.curate.export import export
from wmscore.curate.selection import Selection, shares
from wmscore.curate.settings import CurateSettings
from wmscore.curate.survey import Survivor, earliest_window
from wmscore.errors import BadInput
from wmscore.inputs.encoding import h264
from wmscore.inputs.sample import Sample

HEIGHT, WIDTH = 64, 160
STEADY = [3200] * 90
# Skeleton pixels in each frame, and where the window must start.
PLANTED = {
    "a/steady/007": (STEADY, 0),
    "a/enters late/007": ([0] * 17 + STEADY, 17),
    "a/starts small/007": ([2560] * 5 + STEADY, 5),
    "a/blinks/007": ([3200] * 20 + [0] + STEADY, 21),
    "a/looms/007": ([3200] * 9 + [10240] + [3200] * 2 + STEADY, 10),
    "a/short/007": ([3200] * 80, None),
    "a/too late/007": ([0] * 120 + STEADY, None),
    "b/just in time/007": ([0] * 119 + STEADY, 119),
    "b/absent/007": ([0] * 90, None),
}


def write_sample(folder, pixels, tint=0):
    """Frame t shows t in binary, and its metadata holds t."""
    t = np.arange(len(pixels))
    rgb = np.zeros((len(t), HEIGHT, WIDTH, 3), np.uint8) + np.uint8(tint)
    rgb[:, :16, :128] = (t[:, None] >> np.arange(8) & 1).repeat(16, axis=1)[:, None, :, None] * 255
    skeleton = np.zeros_like(rgb)
    for frame, count in zip(skeleton, pixels, strict=True):
        frame[:, : count // HEIGHT] = 255
    meta = io.BytesIO()
    np.savez(
        meta,
        ee_pose_left=t[:, None, None] * np.eye(4),
        gripper_openness_right=t,
        camera_extrinsic=t[:, None, None] * np.eye(4),
        camera_intrinsic=np.eye(3),
        camera_is_per_frame=True,
    )
    files = {
        "rgb.mp4": h264(rgb),
        "gripper_scenario.mp4": h264(skeleton),
        "episode_meta.npz": meta.getvalue(),
    }
    files |= {"overlay.mp4": files["rgb.mp4"], "caption.pickle": pickle.dumps("a cup")}
    for name, content in files.items():
        storage.write(f"{folder}/{name}", content)


def numbers_shown(path):
    return ((read(path)[:, 8, 8:128:16, 0] > 128) @ (1 << np.arange(8))).tolist()


def contents(folder):
    return {name: hashlib.sha256(f.read()).hexdigest() for name, f in storage.list_files(str(folder)).items()}


def curate(pool, out, samples):
    with pytest.raises(SystemExit) as ending:
        main(["curate", str(pool), "--out", str(out), "--samples", str(samples)])
    return ending.value.code or 0


@pytest.fixture(scope="module")
def curated(tmp_path_factory, ray_session):
    root = tmp_path_factory.mktemp("curated")
    for name, (pixels, _) in PLANTED.items():
        write_sample(root / "pool" / name, pixels)
    before = contents(root / "pool")
    assert curate(root / "pool", root / "out", 6) == 0
    assert contents(root / "pool") == before
    return root


def test_the_planted_windows_are_found_and_every_stream_follows(curated):
    starts = {name: start for name, (_, start) in PLANTED.items() if start is not None}
    assert json.loads((curated / "out" / OFFSETS_FILE).read_text()) == starts
    assert contents(curated / "out/a/steady") == contents(curated / "pool/a/steady")
    for name, start in starts.items():
        if start:
            folder, expected = curated / "out" / name, list(range(start, start + 81))
            assert numbers_shown(folder / "rgb.mp4") == numbers_shown(folder / "overlay.mp4") == expected
            assert (read(folder / "gripper_scenario.mp4")[:, 0, 0, 0] > 128).tolist() == [True] * 81
            meta = np.load(folder / "episode_meta.npz")
            assert (
                meta["ee_pose_left"][:, 0, 0].tolist() == meta["gripper_openness_right"].tolist() == expected
            )
            assert meta["camera_extrinsic"][:, 0, 0].tolist() == expected
            assert (meta["camera_intrinsic"].shape, (folder / "caption.pickle").exists()) == ((3, 3), True)
    rejected = json.loads((curated / "out" / MANIFEST_FILE).read_text())["rejected"]
    assert rejected.keys() == PLANTED.keys() - starts.keys()
    assert rejected["a/short/007"] == "it has 80 frames, and 81 are needed"


def test_the_benchmark_is_scored_by_a_sweep(curated, tmp_path):
    save(tmp_path / "model/a/blinks/007/gen.mp4", read(curated / "pool/a/blinks/007/rgb.mp4")[21:])
    results = wmscore.score(
        benchmark=curated / "out",
        checkpoint={"model": tmp_path / "model"},
        out=tmp_path / "scores",
        metrics="psnr",
        samples="*blinks*",
    )
    assert (results.run["protocol"]["name"], results.run["counts"]["computed"]) == ("wm4vla", 1)
    assert results.samples["psnr"][0].as_py() > 35


def test_the_same_benchmark_again_from_s3_to_s3(curated, bucket):
    for name, file in storage.list_files(str(curated / "pool")).items():
        storage.write(f"{bucket}/pool/{name}", file.read())
    assert curate(f"{bucket}/pool", f"{bucket}/out", 6) == 0
    # The manifest names its pool.
    assert contents(f"{bucket}/out") | {MANIFEST_FILE: ""} == contents(curated / "out") | {MANIFEST_FILE: ""}


def test_a_damaged_medoid_is_replaced_by_the_next_nearest(ray_session, tmp_path):
    for tint in (40, 90, 100, 250):
        write_sample(tmp_path / f"pool/a/{tint}/0", STEADY, tint)
    assert curate(tmp_path / "pool", tmp_path / "first", 1) == 0
    (medoid,) = json.loads((tmp_path / "first" / OFFSETS_FILE).read_text())
    assert medoid in ("a/90/0", "a/100/0")
    overlay = tmp_path / "pool" / medoid / "overlay.mp4"
    overlay.write_bytes(overlay.read_bytes()[:999])
    assert curate(tmp_path / "pool", tmp_path / "second", 1) == 0
    (swap,) = json.loads((tmp_path / "second" / MANIFEST_FILE).read_text())["replacements"]
    assert ({swap["failed"], swap["by"]}, "overlay.mp4" in swap["reason"]) == ({"a/90/0", "a/100/0"}, True)
    assert [path.name for path in (tmp_path / "second/a").iterdir()] == [swap["by"].split("/")[1]]


@pytest.mark.parametrize(
    ("out", "samples", "message"),
    [
        ("pool/out", 1, "must be apart"),
        ("new", 10, "only 9 clips"),
        ("new", 7, "only 6 of the 9 clips pass"),
        ("out", 5, "choose an empty folder"),
    ],
)
def test_refusals(curated, capsys, out, samples, message):
    assert curate(curated / "pool", curated / out, samples) == 2
    assert message in capsys.readouterr().err


def exported_metadata(folder, length, window, **arrays):
    storage.write(f"{folder}/in/rgb.mp4", h264(np.zeros((length, 16, 16, 3), np.uint8)))
    np.savez(folder / "in/episode_meta.npz", **arrays)
    export(storage.list_files(f"{folder}/in"), window, f"{folder}/out")
    with np.load(folder / "out/episode_meta.npz") as archive:
        return {name: array.tolist() for name, array in archive.items()}, len(read(folder / "out/rgb.mp4"))


@pytest.mark.parametrize(("start", "frames"), [(0, 10), (1, 6), (3, 6), (4, 6)])
@pytest.mark.parametrize("name", ["actions", "joint_angles"])
@pytest.mark.parametrize("surplus", [-1, 0, 1])
def test_an_array_keeps_its_relation_to_the_frames_wherever_the_window_lies(
    tmp_path, start, frames, name, surplus
):
    arrays = {name: np.arange(10 + surplus), "limits": np.arange(7)}
    expected = {name: list(range(start, start + frames + surplus)), "limits": list(range(7))}
    assert exported_metadata(tmp_path, 10, range(start, start + 6), **arrays) == (expected, frames)


def test_a_fixed_camera_is_not_taken_for_rows_of_a_short_clip(tmp_path):
    arrays = {"camera_intrinsic": np.eye(3).tolist(), "camera_extrinsic": np.eye(4).tolist()}
    assert exported_metadata(tmp_path, 4, range(1, 3), **arrays) == (arrays, 2)


def test_a_state_that_fits_no_frames_is_rejected(tmp_path):
    with pytest.raises(BadInput, match=r"joint_angles of shape \(8,\) for a clip of 10 frames"):
        exported_metadata(tmp_path, 10, range(1, 7), joint_angles=np.arange(8))
    assert not (tmp_path / "out").exists()


def test_the_limits_of_a_window_are_strict():
    settings = CurateSettings(pool="a", out="b", samples=1, frames=2)
    cases = {(3001, 1001): 0, (3000, 3000): None, (3003, 1001): None, (3001, 9003): None}
    assert {pixels: earliest_window(np.array(pixels), settings) for pixels in cases} == cases


def test_shares_follow_the_square_root():
    assert shares({"a": 400, "b": 100, "c": 25}, 10) == {"a": 6, "b": 3, "c": 1}
    assert shares({"a": 100, "b": 1}, 60) == {"a": 59, "b": 1}


@given(st.lists(st.integers(1, 400), min_size=1, max_size=7), st.floats(0, 1))
def test_shares_hand_out_exactly_the_count(sizes, part):
    total = max(1, round(part * sum(sizes)))
    counts = shares(dict(zip("abcdefg", sizes, strict=False)), total)
    assert sum(counts.values()) == total
    assert all(0 <= counts[name] <= size for name, size in zip("abcdefg", sizes, strict=False))


def survivors(dataset, values):
    samples = (Sample(id=f"{dataset}{i}", episode="", dataset=dataset) for i in range(len(values)))
    return [
        Survivor(sample, 0, np.array([value], float)) for sample, value in zip(samples, values, strict=True)
    ]


def test_each_cluster_gives_its_medoid_and_twins_are_no_obstacle():
    chosen = Selection(survivors("a", [0, 1, 2, 50, 51, 52, 100, 101, 102]), 3, seed=0).medoids
    assert sorted(survivor.features[0] for survivor in chosen) == [1, 51, 101]
    assert (
        len({survivor.sample.id for survivor in Selection(survivors("a", [5] * 4), 3, seed=0).medoids}) == 3
    )


def test_another_dataset_steps_in_when_one_runs_out():
    selection = Selection(survivors("a", [0]) + survivors("b", [0, 9]), 2, seed=0)
    spare = selection.instead_of(selection.medoids[0])
    assert (spare.sample.dataset, selection.instead_of(spare)) == ("b", None)
