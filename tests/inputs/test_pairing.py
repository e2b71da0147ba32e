import unicodedata
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.clips import noisy, save, scenery
from tests.support.sweeps import score
from wmscore import storage
from wmscore.analyze.listing import find_videos
from wmscore.errors import Refused
from wmscore.inputs.checkpoints import generations_in
from wmscore.inputs.generations import Pairing
from wmscore.inputs.layouts import Layout
from wmscore.inputs.names import path_pattern, select
from wmscore.inputs.sample import Sample
from wmscore.storage import File


def robot(camera="01"):
    return Sample(
        id=f"droid/a__b:c/{camera}", dataset="droid", episode="a__b:c", camera=camera, embodiment="robot"
    )


def paired(samples, paths, layout=None):
    files = {path: File(f"/{path}", 1, "", 0) for path in paths}
    found = {}
    for match in generations_in(files, Pairing(samples, layout)).matches:
        id = match.sample.id + f"@{match.start}" * (match.start is not None)
        name = match.checkpoint + f"#{match.seed}" * (match.seed is not None)
        found.setdefault(name, {})[id] = match.source.uri[1:]
    return found


@pytest.mark.parametrize("checkpoint", ["step_1", "run/step_1"])
@pytest.mark.parametrize(
    "path",
    [
        "droid/a__b:c/01.mp4",
        "droid/a__b:c/01/gen.MKV",
        "droid/a__b:c/01/rgb.gif",
        "droid/a__b:c/gen.mp4",
        "robot/droid/a__b:c/gen.mp4",
        "robot/droid/a__b:c/01/gen.npy",
        "robot__droid__a__b:c__01.mp4",
    ],
)
def test_every_layout(checkpoint, path):
    clutter = ["droid/a__b:c/01/overlay.mp4", "droid/a__b:c/01/gen.mp4.tmp", "logs/droid/a__b:c/01.mp4"]
    paths = [f"{checkpoint}/{name}" for name in (path, *clutter)]
    assert paired([robot()], paths) == {checkpoint: {robot().id: paths[0]}}


def test_frames_in_a_folder_but_not_thumbnails_or_arrays_beside_a_video():
    frames = [f"{name}/{robot().id}/{n}.png" for name in "ab" for n in (1, 2)]
    found = paired([robot()], [*frames, f"b/{robot().id}/gen.mp4", f"b/{robot().id}/gen.npz"])
    assert found == {"a": {robot().id: f"a/{robot().id}"}, "b": {robot().id: f"b/{robot().id}/gen.mp4"}}


def test_averaged_weights_inside_a_checkpoint_are_another():
    found = paired([Sample(id="a", episode="a")], ["step_1/a.mp4", "step_1/ema/a.mp4", "step_1/small/a.mp4"])
    assert found == {"step_1": {"a": "step_1/a.mp4"}, "step_1/ema": {"a": "step_1/ema/a.mp4"}}


def test_ambiguity_is_refused_by_name():
    with pytest.raises(Refused, match=r"01\.mp4 and .*01/gen\.mp4"):
        paired([robot()], ["c/droid/a__b:c/01.mp4", "c/droid/a__b:c/01/gen.mp4"])
    with pytest.raises(Refused, match=r"gen\.mp4 could be .*/01 or of .*/02"):
        paired([robot("01"), robot("02")], ["c/droid/a__b:c/gen.mp4"])


def test_a_layout_template():
    assert paired([robot()], ["c/pred_01.mkv"], "pred_{camera}.mp4") == {"c": {robot().id: "c/pred_01.mkv"}}
    with pytest.raises(Refused, match=r"fields are .*\{camera\}"):
        Pairing([robot()], "{kamera}.mp4")


def test_an_accent_spelt_the_other_way():
    path = unicodedata.normalize("NFD", "c/café.mp4")
    assert paired([Sample(id="café", episode="")], [path]) == {"c": {"café": path}}


@given(st.sets(st.text("ab07 ,:[]*é視", min_size=1, max_size=4), min_size=1), st.randoms())
def test_pairing_is_by_id_whatever_is_missing(ids, random):
    kept = random.sample(sorted(ids), random.randint(1, len(ids)))
    samples = [Sample(id=name, episode=name) for name in ids]
    assert paired(samples, [f"c/{name}.mp4" for name in kept]) == {
        "c": {name: f"c/{name}.mp4" for name in kept}
    }


def test_globs():
    names = ["a,b", "a", "b", "c[1]"]
    assert select("--samples", names, ["a,b"]) == {"a,b"}
    assert select("--samples", names, ["b, c*"]) == {"b", "c[1]"}
    with pytest.raises(Refused, match=r"--samples 'z\*' matches nothing"):
        select("--samples", names, ["c[1]", "z*"])


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("*.mp4", ["a1.mp4"]),
        ("**/*.mp4", ["a1.mp4", "x/b2.mp4", "x/y/a3.mp4"]),
        ("x/**/[!b]?.mp4", ["x/y/a3.mp4"]),
        ("*/[a-b]2.*", ["x/b2.mp4"]),
    ],
)
def test_a_star_stays_within_its_folder(glob, expected):
    assert list(filter(path_pattern(glob).fullmatch, ["a1.mp4", "x/b2.mp4", "x/y/a3.mp4"])) == expected


def plain(*ids):
    return [Sample(id=id, episode=id) for id in ids]


@pytest.mark.parametrize(
    ("path", "checkpoint"),
    [
        ("step_1/seed_2/a", "step_1#2"),
        ("step_1/Seed2/a/gen", "step_1#2"),
        ("step_1_seed2/a", "step_1#2"),
        ("step_1/a_seed2", "step_1#2"),
        ("step_1/a-seed=002", "step_1#2"),
        ("step_1/seed2_a", "step_1#2"),
        ("step_1/a/seed_2", "step_1#2"),
        ("step_1/a/gen_seed2", "step_1#2"),
        ("step_1/a/seed_2/gen", "step_1#2"),
        ("step_1/seed_2/ema/a", "step_1/ema#2"),
        ("step_1/ema/seed_2/a", "step_1/ema#2"),
        ("final/seed_2/a", "final#2"),
        # The seeds of training runs.
        ("seed_2/step_1/a", "seed_2/step_1"),
        ("lr3/seed_2/step_1/a", "lr3/seed_2/step_1"),
        ("model_seed2/a", "model_seed2"),
    ],
)
def test_seeds_in_paths(path, checkpoint):
    assert paired(plain("a"), [f"{path}.mp4"]) == {checkpoint: {"a": f"{path}.mp4"}}


def test_the_truth_and_latents_beside_generations_are_no_checkpoints():
    paths = ["step_1/gt/a.mp4", "step_1/pred/a.mp4", "step_1/test_latents/a.pt"]
    assert list(paired(plain("a"), paths)) == ["step_1/pred"]


def test_a_preview_of_an_episodes_cameras_is_passed_over():
    samples = [Sample(id=f"e1/{camera}", episode="e1", camera=camera) for camera in "ab"]
    assert paired(samples, ["c/e1.mp4", "c/e1_a.mp4"]) == {"c": {"e1/a": "c/e1_a.mp4"}}


def test_a_seed_in_a_samples_own_id_stays_there():
    assert list(paired(plain("a", "a_seed1"), ["c/a_seed1.mp4"])["c"]) == ["a_seed1"]


@given(st.sets(st.sampled_from(["a", "a_1", "1", "01", "1_a", "a_wrist"]), min_size=1), st.integers(0, 99))
def test_fields_may_hold_the_layouts_own_separator(episodes, start):
    samples = [Sample(id=f"{name}/wrist_cam", episode=name, camera="wrist_cam") for name in episodes]
    paths = {f"{sample.id}@{start}": f"c/{sample.episode}_wrist_cam_{start:03}.mp4" for sample in samples}
    assert paired(samples, paths.values(), "{episode}_{camera}_{start}.mp4") == {"c": paths}


@pytest.mark.parametrize(
    ("layout", "path", "fields"),
    [
        ("{episode}_{camera}_{start}", "ep_12_wrist_left_016", ("ep_12", "wrist_left", "016")),
        ("{episode}_{camera}_{start:03d}", "bridge_12_0_16", ("bridge_12", "0", "16")),
        ("{checkpoint}_{id}.mp4", "run/step_1000_clip_3", ("step_1000", "clip_3")),
        ("{checkpoint}{id}", "base12", ("base", "12")),
        ("t_*_traj_{episode}_{start}_*", "t_1_2_traj_899_8_5_lift_2_cups", ("899", "8")),
    ],
)
def test_the_likeliest_reading_without_a_benchmark(layout, path, fields):
    assert tuple(Layout(layout).readings(path)[0].fields.values()) == fields


def test_a_name_that_reads_as_two_samples_is_refused():
    with pytest.raises(Refused, match="could be the generation of"):
        paired(plain("clip", "clip_2"), ["c/clip_2_text.mp4"], "{id}_*")


def test_cameras_that_the_benchmark_does_not_name_are_refused():
    with pytest.raises(Refused, match="cameras 0 and 1"):
        paired(plain("7"), ["c/7_0_0.mp4", "c/7_1_16.mp4"], "{episode}_{camera}_{start}")


def test_what_is_not_scored_is_named_with_its_reason(tmp_path):
    for name in (
        "ref/a",
        "ref/b",
        "runs/good/a",
        "runs/good/b",
        "runs/good/c",
        "runs/good/cfg_3/a",
        "runs/a",
        "runs/typo/A_",
    ):
        save(tmp_path / f"{name}.npy", noisy(scenery(), len(name)))
    for name in (
        "mpeg/a.mpg",
        "exr/a/0001.exr",
        "good/a.json",
        "good/model.pt",
        "good/loss_1.png",
        "good/loss_2.png",
    ):
        storage.write(f"{tmp_path}/runs/{name}", b"x")
    results = score(tmp_path)
    assert results.run["checkpoints"] == ["good"]
    assert sorted(
        warning.partition(" left out: ")[::2][0] + warning.partition("out:")[2][:20]
        for warning in results.run["warnings"]
    ) == [
        "a.npy was it lies beside the ",
        "exr (such as exr/a/0001.exr) was .exr is not a forma",
        "good/cfg_3 was it lies inside anot",
        "mpeg (such as mpeg/a.mpg) was .mpg is not a forma",
        "typo (such as typo/A_.npy) and good/c.npy were no sample has such ",
    ]


@pytest.mark.parametrize(
    ("name", "episodes", "layout"),
    [
        ("e{0}/cam{1}", 3, None),
        ("set/episode_{0}/{0}-{1}", 3, None),
        ("e{0}/cam{1}/rgb", 3, None),
        ("ep{0}_w{1}", 12, "{episode}_{camera}"),
        ("scene_{0}_left_{1}6", 12, "{episode}_{camera}_{start}"),
        ("clip_{0}{1}", 12, None),
        ("test/{0}{1}", 12, None),
    ],
)
def test_clips_of_one_episode_are_grouped_or_the_layout_is_given(tmp_path, name, episodes, layout):
    for episode, window in product(range(3), range(4)):
        for folder, level in (("ref", 0), ("runs/a", 3), ("runs/b", 9)):
            save(
                tmp_path / folder / f"{name.format(episode, window)}.npy",
                noisy(scenery(episode, 2, (8, 8)), level),
            )

    def verdicts(**settings):
        results = score(tmp_path, **settings)
        return {
            (row["episodes"], row["verdict"] == "too few") for row in results.comparisons.to_pylist()
        }, results.run["warnings"]

    found, warnings = verdicts()
    assert (found, len(warnings)) == ({(episodes, episodes == 3)}, bool(layout))
    if layout:
        assert f"3 episodes; --reference-layout '{layout}'" in warnings[0]
        assert verdicts(reference_layout=layout) == ({(3, True)}, [])


def test_a_requested_score_without_a_column_says_why(tmp_path):
    for folder in ("ref", "runs/a"):
        save(tmp_path / folder / "a.npy", noisy(scenery(size=(4, 4)), len(folder)))
    warnings = score(tmp_path, metrics="psnr,ssim", rank_by="arm_psnr").run["warnings"]
    assert [text[:38] for text in warnings] == [
        "ssim has no column: frames of 4×4 are ",
        "arm_psnr has no column: it needs a mas",
    ]
    with pytest.raises(Refused, match="arm_psnr is a score of the metric psnr"):
        score(tmp_path, metrics="arm_psnr")


def test_a_batch_takes_a_layout(tmp_path):
    for name in ("a/pred_1.mp4", "a/gt_1.mp4", "b/pred_1.mp4"):
        storage.write(str(tmp_path / name), b"x")
    assert list(find_videos(f"{tmp_path}/{{checkpoint}}/pred_{{id}}.mp4", "")[1]) == ["a/1", "b/1"]
