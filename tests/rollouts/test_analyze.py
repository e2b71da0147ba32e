"""`wmscore analyze` and `wmscore compare`."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch

from benchmarks import reference as stock
from tests.rollouts.support import METRICS, SIZE, Scored, rows_of
from tests.support.clips import read, save
from tests.support.commands import exit_code
from wmscore.demo.rollouts import Shoot
from wmscore.schema import Null
from wmscore.scorers.setup import set_up

PLOTS = {"drift_curve", "rotation_error", "camera_paths", "jitter_spectrum", "quality_trajectory"}


def plots_in(folder):
    return {path.stem for path in folder.glob("*.png") if cv2.imread(str(path)).std() > 5}


@pytest.fixture(scope="module")
def analyzed(forward, tmp_path_factory):
    """The output folder, and the modules that a process of its own loaded to write it."""
    out = tmp_path_factory.mktemp("analyzed")
    script = (
        "import atexit, sys, wmscore.cli; atexit.register(lambda: print(*sys.modules)); wmscore.cli.main()"
    )
    flags = ["--pose", "w*4", "--fps", "24", "--device", "cpu", "--output", out]
    printed = subprocess.check_output([sys.executable, "-c", script, "analyze", forward, *flags], text=True)
    return out, set(printed.split())


def test_it_loads_neither_ray_nor_torch(analyzed):
    assert analyzed[1] & {"ray", "torch", "poselib"} == {"poselib"}


def test_the_folder_holds_the_scores_or_the_reasons(analyzed, forward):
    out, expected = analyzed[0], Scored(forward, "w*4")
    (row,) = rows_of(out / "metrics.csv")
    assert (row["video"], row["n_frames"], row["fps"]) == ("forward.mp4", "17", "24")
    for metric in ("drift", "jitter", "memory", "quality"):
        for name, value in expected.record(metric).scores.items():
            if isinstance(value, Null):
                assert row[name] == ""
                assert any(name in each and value.reason in each for each in row["nulls"].split("|"))
            else:
                assert float(row[name]) == pytest.approx(value, rel=1e-4)
    per_frame = [float(each["drift_percent"]) for each in rows_of(out / "per_frame.csv")]
    np.testing.assert_allclose(per_frame, expected.record("drift").frames["drift_percent"], atol=1e-4)
    assert plots_in(out) == PLOTS
    assert "assumed minWM's training camera" in (out / "report.md").read_text()


def test_a_second_run_leaves_nothing_of_the_first(forward, tmp_path):
    assert exit_code("analyze", forward, "--metrics", "jitter", "--output", tmp_path) == 0
    assert exit_code("analyze", forward, "--metrics", "quality", "--output", tmp_path) == 0
    assert plots_in(tmp_path) == {"quality_trajectory"}
    assert "shake_px" not in rows_of(tmp_path / "metrics.csv")[0]


@pytest.mark.filterwarnings("ignore::UserWarning:torchvision")
def test_a_loop_gets_the_lpips_of_the_stock_library(there_and_back, weights, tmp_path):
    assert exit_code("analyze", there_and_back, "--pose", "l*4,j*4", "--output", tmp_path) == 0
    (row,) = rows_of(tmp_path / "metrics.csv")
    assert "revisits: frames 0 and 16" in row["notes"]
    frames = torch.from_numpy(read(there_and_back)).permute(0, 3, 1, 2) / 127.5 - 1
    distances = (
        stock.network("lpips", weights, "cpu")(frames[:1].expand_as(frames), frames).flatten().tolist()
    )
    assert float(row["loop_lpips"]) == pytest.approx(distances[16], abs=1e-4)
    assert min(abs(float(row["away_lpips"]) - each) for each in distances[3:14]) < 1e-4


def test_a_name_stays_text(forward, tmp_path):
    video = tmp_path / "=<b>$x^$|[a](b).mp4"
    video.write_bytes(forward.read_bytes())
    assert exit_code("analyze", video, "--metrics", "quality", "--output", tmp_path) == 0
    assert rows_of(tmp_path / "metrics.csv")[0]["video"] == f"'{video.name}"
    assert (tmp_path / "report.md").read_text().startswith(r"# =\<b\>\$x^\$\|\[a\](b).mp4")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--pose w*4,q*2", "cannot read 'q*2' as a pose: expected comma-separated KEY*COUNT"),
        ("--pose w*5", "21 frames (4 a step), but the video has 17"),
        ("--pose w*4 --frames-per-step 3", "need 13 frames (3 a step)"),
        ("--pose absent.json", "there is no pose file at absent.json"),
        ("--intrinsics 420,431,416,240", "fractions of the frame's width and height"),
        ("--metrics drift", "drift needs --pose"),
        ("--metrics jiter", "did you mean 'jitter'?"),
        ("--pose w*4 --estimate absent.txt", "there is no pose file at absent.txt"),
        ("--pose-convention unity", "--pose-convention: expected c2w or w2c"),
        ("--overlay-mask absent.png", "--overlay-mask: there is no picture"),
        ("--fps 0", "--fps cannot be '0'"),
        ("--reference absent.mp4", "there is no video"),
    ],
)
def test_a_refusal_is_one_line_and_writes_nothing(forward, tmp_path, capsys, flags, message):
    assert exit_code("analyze", forward, *flags.split(), "--output", tmp_path / "out") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()


def test_a_file_that_is_no_video_is_refused(tmp_path, capsys):
    (tmp_path / "cut.mp4").write_bytes(b"no video")
    assert exit_code("analyze", tmp_path / "cut.mp4", "--output", tmp_path) == 2
    assert capsys.readouterr().err.startswith("wmscore: cut.mp4: ")


def cells(markdown, name):
    (line,) = (line for line in markdown.splitlines() if line.replace("`", "").startswith(f"| {name} "))
    return line.split("|")[2:-1]


@pytest.fixture(scope="module")
def backward(tmp_path_factory):
    return save(tmp_path_factory.mktemp("clips") / "backward.mp4", Shoot("s*4", size=SIZE).faithful())


def test_a_reference_stands_beside_the_scores(forward, backward, tmp_path):
    flags = ["--pose", "w*4", "--metrics", "drift", "--output", tmp_path]
    assert exit_code("analyze", backward, "--reference", forward, *flags) == 0
    value, floor, _ = cells((tmp_path / "report.md").read_text(), "direction_err_deg")
    assert (float(value), float(floor)) == pytest.approx((180, 0), abs=3)


def test_compare_takes_a_folder_and_a_video(analyzed, backward, tmp_path, capsys):
    flags = ["--pose", "w*4", "--metrics", "drift", "--output", tmp_path]
    assert exit_code("compare", analyzed[0], backward, *flags) == 0
    table = capsys.readouterr().out
    *numbers, better = cells(table, "direction_err_deg")
    assert list(map(float, numbers)) == pytest.approx([0, 180, 180], abs=5)
    assert better.strip() == "lower"
    assert (tmp_path / "compare.md").read_text() == table
    assert rows_of(tmp_path / "new/metrics.csv")[0]["video"] == "backward.mp4"


def test_compare_warns_of_another_tools_folder_and_refuses_a_missing_one(analyzed, tmp_path, capsys):
    (tmp_path / "metrics.csv").write_text("video,ate_mean\na.mp4,0.5\n")
    assert exit_code("compare", tmp_path, analyzed[0]) == 0
    assert "was not written by wmscore" in capsys.readouterr().out
    assert exit_code("compare", tmp_path / "absent", analyzed[0]) == 2
    assert "absent is neither" in capsys.readouterr().err


def drift_of(video, out, *flags):
    assert exit_code("analyze", video, "--pose", "w*4", "--metrics", "drift", "--output", out, *flags) == 0
    return rows_of(out / "metrics.csv")[0]


def test_the_recovered_path_can_be_read_back_as_an_estimate(analyzed, backward, tmp_path):
    (own,), path = rows_of(analyzed[0] / "metrics.csv"), analyzed[0] / "recovered_path.tum"
    np.testing.assert_allclose(np.loadtxt(path)[-1], [16, 0, 0, 0.32, 0, 0, 0, 1], atol=0.01)
    # The video goes backward, and the estimate says otherwise.
    given = drift_of(backward, tmp_path, "--estimate", path)
    for name in ("drift_percent", "roterr", "transerr", "cammc"):
        assert float(given[name]) == pytest.approx(float(own[name]), rel=1e-3)


def test_frames_that_an_estimate_leaves_out_are_lost(forward, tmp_path, capsys):
    path = tmp_path / "other.txt"

    def write(frames, rate):
        path.write_text("".join(f"{n / rate} 0 0 {3 * n} 0 0 0 1\n" for n in frames))

    write(range(13), rate=Scored(forward).pair.generation.header.fps)
    row = drift_of(forward, tmp_path, "--estimate", path)
    assert (row["unreliable_pairs"], float(row["rpe_percent"])) == ("4", pytest.approx(50))
    write(range(0, 17, 4), rate=1)
    assert float(drift_of(forward, tmp_path, "--estimate", path)["drift_percent"]) < 1e-6
    write(range(13), rate=7.3)
    assert exit_code("analyze", forward, "--pose", "w*4", "--estimate", path, "--output", tmp_path) == 2
    assert "other.txt: it has 13 poses for 17 frames" in capsys.readouterr().err


def test_a_command_can_be_spread_over_any_length(there_and_back):
    scores = Scored(there_and_back, "l*3,j*3", spread_poses=True, step_degrees=4)
    assert scores["rot_err_max_deg"] < 0.5
    assert "frames_per_step 2.667" in scores.record("drift").notes["poses"]


def test_a_masks_content_is_in_the_key_and_its_name_is_not(tmp_path):
    def identity(name, columns):
        mask = np.zeros((20, 30), np.uint8)
        mask[:, :columns] = 255
        cv2.imwrite(str(tmp_path / name), mask)
        return set_up(METRICS["drift"].with_options(overlay_mask=tmp_path / name), None).identity()

    assert identity("b.png", 5) == identity("a.png", 5) != identity("a.png", 6)
