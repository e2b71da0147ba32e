import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wmscore.errors import Refused
from wmscore.inputs.checkpoints import generations_in
from wmscore.inputs.generations import Pairing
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
