"""`wmscore batch`: which pose goes with which video, and a run with bad files."""

import pytest

from tests.rollouts.support import Scored, rows_of
from tests.support.commands import exit_code
from wmscore import storage
from wmscore.analyze.listing import find_videos, samples_of
from wmscore.errors import Refused


@pytest.fixture
def paired(tmp_path):
    """Writes the files, and gives the samples of those in `videos` by id."""

    def pair(files, target="videos", **flags):
        for name, text in files.items():
            storage.write(f"{tmp_path}/{name}", text.encode())
        given = {name: f"{tmp_path}/{v}" if name.endswith("s") else v for name, v in flags.items()}
        found = find_videos(f"{tmp_path}/{target}", f"{tmp_path}/out")
        samples = samples_of(*found, **dict.fromkeys(("pose", "poses", "prompt", "prompts")) | given)
        return {sample.id: sample for sample in samples}

    return pair


def videos(*names):
    return {f"videos/{name}.mp4": "never read" for name in names}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r\n\r\n"])
def test_minwm_outputs_pair_by_name(paired, ending):
    prompts = ["A hall, lit by «candles». " * 6, "Zebra/road", "An alley"]
    lists = {"prompts.txt": prompts, "poses.txt": ["a*10,s*9", "w-4, left-8,", "dn*19"]}
    files = {name: "\ufeff" + ending.join(lines) + ending for name, lines in lists.items()}
    names = [f"{prompts[0][:100]}_a10s9", "Zebra_road_w4left8", "sample_002_dn19", "sample_002_w19"]
    samples = paired(files | videos(*names), poses="poses.txt", prompts="prompts.txt")
    for name, pose, prompt in zip(names[:3], lists["poses.txt"], prompts, strict=True):
        assert (samples[name].pose, samples[name].prompt) == (pose, prompt.strip())
    assert "its name fits no pose" in samples["sample_002_w19"].problem


def test_a_pose_file_pairs_with_the_video_of_its_name(paired):
    files = dict.fromkeys(("videos/a.txt", "videos/b.txt", "videos/b.json"), "w*4")
    samples = paired(files | videos("a", "b", "c"))
    assert samples["a"].pose.name == "a.txt"
    assert samples["b"].problem == "both b.json and b.txt could be its pose file"
    assert (samples["c"].pose, samples["c"].problem) == (None, None)


def test_a_manifest_gives_poses_to_the_videos_of_a_glob(paired):
    files = {"poses.csv": 'id,pose\nb1.mp4,"w*2,a*2"\nb2,s*4\n'} | videos("a", "b1", "b2", "deep/b3")
    samples = paired(files, target="videos/b*.mp4", poses="poses.csv")
    assert {id: sample.pose for id, sample in samples.items()} == {"b1": "w*2,a*2", "b2": "s*4"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"poses": "two.txt", "prompts": "one.txt"}, "got 2 poses and 1 prompts"),
        ({"poses": "one.txt"}, "one.txt, pose 1: cannot read 'A hall'"),
        ({"poses": "two.txt"}, "no video has a pose"),
        ({"poses": "two.txt", "pose": "w*4"}, "not both"),
        ({"prompts": "one.txt"}, "--prompts goes with --poses"),
        ({"target": "videos/*.gif"}, "there are no videos"),
    ],
)
def test_refusals(paired, flags, message):
    with pytest.raises(Refused, match=message):
        paired({"two.txt": "w*4\na*4\n", "one.txt": "A hall\n"} | videos("a"), **flags)


def test_bad_files_fail_alone(forward, tmp_path):
    video = forward.read_bytes()
    files = {"a/good": (video, "w*4"), "cut": (video[:900], "w*4"), "misfit": (video, "w*5")}
    for name, (content, pose) in files.items():
        storage.write(f"{tmp_path}/{name}.mp4", content)
        storage.write(f"{tmp_path}/{name}.txt", pose.encode())
    out = tmp_path / "out"
    assert exit_code("batch", tmp_path, "--output", out, "--workers", 1) == 3

    good, cut, misfit = rows_of(out / "summary.csv")
    assert (good["video"], good["status"], good["n_frames"]) == ("a/good.mp4", "ok", "17")
    assert float(good["drift_percent"]) == pytest.approx(Scored(forward, "w*4")["drift_percent"], rel=1e-4)
    assert rows_of(out / "a/good/metrics.csv")[0]["drift_percent"] == good["drift_percent"]
    assert (cut["status"], cut["motion_px"], bool(cut["reason"])) == ("failed", "", True)
    assert (misfit["status"], misfit["drift_percent"]) == ("failed", "")
    assert "but the video has 17" in misfit["reason"]
    assert misfit["motion_px"] == good["motion_px"]
