import csv
import json
import pickle
from collections import OrderedDict

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.support.clips import sample_id, write_sweep
from wmscore import storage
from wmscore.errors import BadInput, Refused
from wmscore.inputs import rows
from wmscore.inputs.benchmarks import SPLIT_FILE, read_benchmark
from wmscore.inputs.captions import prompt_text

CLEAN = 'id,video,pose,prompt\n007,a.mp4,"w*2,a*1",café\n8,,w*1,\n'


def manifest(folder, name, text):
    (folder / "a.mp4").touch()
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_benchmark(str(folder / name))


def test_wm4vla_by_folder_by_split_file_and_without_one(tmp_path):
    folder = write_sweep(tmp_path, samples=2, checkpoints=0)["benchmark"]
    split = tmp_path / "benchmark" / SPLIT_FILE
    found = read_benchmark(folder)
    assert found.kind == "wm4vla"
    assert [(s.id, s.robot, s.camera) for s in found.samples] == [
        (sample_id(1), "AgiBot G1", "036"),
        (sample_id(0), "Franka", "036"),
    ]
    split.write_text(json.dumps(json.loads(split.read_text())["samples"]))
    assert read_benchmark(str(split)) == found
    (tmp_path / "benchmark" / sample_id(0) / "overlay.mp4").touch()
    split.unlink()
    assert read_benchmark(folder) == found


def test_a_missing_reference_is_that_samples_problem(tmp_path):
    folder = write_sweep(tmp_path, samples=2, checkpoints=0)["benchmark"]
    (tmp_path / "benchmark" / sample_id(0) / "rgb.mp4").unlink()
    assert [sample.problem for sample in read_benchmark(folder).samples] == [
        None,
        "the reference rgb.mp4 is missing",
    ]


def test_a_folder_of_videos_through_links(tmp_path):
    for name in (
        "blobs/1",
        "set/.DS_Store",
        "set/._b.mp4",
        "set/b.MP4",
        "set/b.npy",
        "set/notes.txt",
        "set/b.mp4.tmp",
    ):
        storage.write(str(tmp_path / name), b"x")
    (tmp_path / "set/in").mkdir()
    (tmp_path / "set/in/a.v2.mkv").symlink_to(tmp_path / "blobs/1")
    (tmp_path / "set/in/circle").symlink_to(tmp_path / "set")
    assert [sample.id for sample in read_benchmark(str(tmp_path / "set")).samples] == ["b", "in/a.v2"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.csv", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("m.CSV", "ID;Video;Pose;Prompt;\n\n007;a.mp4;w*2,a*1;café;\n;;;;\n8;;w*1\n"),
        (
            "m.csv",
            'sep=,\nMy clips\n id , video, pose, prompt, notes\n007 , ./a.mp4, "w*2,a*1", café, mine\n8,,w*1',
        ),
        ("m.tsv", "id\tvideo\tpose\tprompt\r007\ta.mp4\tw*2,a*1\tcafé\r8\t\tw*1\t"),
        (
            "m.jsonl",
            '{"id": "007", "video": "a.mp4", "pose": "w*2,a*1", "prompt": "café"}\r\n\r\n'
            '{"id": 8, "pose": "w*1"}',
        ),
        (
            "m.json",
            '\ufeff{"Samples": [{"ID": 8, "video": null, "pose": "w*1"}, '
            '{"id": "007", "video": "a.mp4", "pose": "w*2,a*1", "prompt": "café"}]}',
        ),
    ],
)
def test_manifests_as_people_save_them(tmp_path, name, text):
    expected = [
        (s.id, s.video and s.video.uri, s.pose, s.prompt)
        for s in manifest(tmp_path, "clean.csv", CLEAN).samples
    ]
    assert expected == [("007", f"{tmp_path}/a.mp4", "w*2,a*1", "café"), ("8", None, "w*1", None)]
    assert [
        (s.id, s.video and s.video.uri, s.pose, s.prompt) for s in manifest(tmp_path, name, text).samples
    ] == expected


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("m.csv", "id,pose\na,w*1\na,w*2\n", "'a' more than once"),
        ("m.csv", "id,pose\na,w*1,a*2\n", "line 2 has more cells.*quote"),
        ("m.csv", "id,vidoe\na,a.mp4\n", "did you mean 'video'"),
        ("m.csv", "name,video\na,a.mp4\n", "'id' column"),
        ("m.csv", "id,video\n,a.mp4\n", "line 2 has no 'id'"),
        ("m.csv", "id\n../up\n", "stays inside"),
        ("m.csv", "id\n/etc/up\n", "stays inside"),
        ("m.csv", "id\n", "no samples"),
        ("m.csv", 'id,prompt\na,"open\nb,c\n', "line 3"),
        ("m.csv", "id,intrinsics\na,530 530 640 360\n", "fractions of the frame's width"),
        ("m.csv", "id\ncafé\n".encode("cp1252"), "UTF-8"),
        ("m.json", '[{"id": "a",}]', "not valid JSON"),
        ("m.json", '[{"id": "a", "id": "b"}]', "twice"),
        ("m.jsonl", '{"id": "a"}\n["b"]', "line 2 must be an object"),
        ("m.xlsx", "", "JSON Lines or CSV"),
    ],
)
def test_bad_manifests_name_their_cause(tmp_path, name, text, cause):
    with pytest.raises(Refused, match=cause):
        manifest(tmp_path, name, text)


def test_an_oversized_manifest_is_refused_unread(tmp_path):
    with (tmp_path / "m.csv").open("wb") as file:
        file.truncate(rows.MAX_BYTES + 1)
    with pytest.raises(Refused, match="limit"):
        read_benchmark(str(tmp_path / "m.csv"))


words = st.text("ab07 ,;\"'=é視\n", min_size=1).map(str.strip).filter(bool)


@given(st.dictionaries(words, words, min_size=1), st.sampled_from(",;\t"))
def test_any_text_survives_a_manifest(tmp_path_factory, prompts, separator):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("id", "prompt"), *prompts.items()])
    assert {sample.id: sample.prompt for sample in read_benchmark(str(path)).samples} == prompts


def caption(tmp_path, value):
    (tmp_path / "caption.pickle").write_bytes(pickle.dumps(value))
    return prompt_text(storage.find(str(tmp_path / "caption.pickle")))


def test_captions_with_and_without_tensors(tmp_path):
    with_tensors = {"embedding": torch.ones(2, 3), "caption": "lift the cup"}
    for value in ("lift the cup", with_tensors, OrderedDict(with_tensors)):
        assert caption(tmp_path, value) == "lift the cup"


def test_a_caption_runs_no_code(tmp_path):
    class Hostile:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    assert caption(tmp_path, {"caption": "fine", "extra": Hostile()}) == "fine"
    with pytest.raises(BadInput, match="neither a string"):
        caption(tmp_path, Hostile())
    assert not (tmp_path / "made").exists()
