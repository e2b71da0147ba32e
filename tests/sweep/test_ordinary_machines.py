"""Folders that are long, full, read-only or in the way."""

import os
import re
import shlex
import subprocess
import sys
import time

import pytest

import wmscore
from tests.support.clips import as_flags, noisy, run_command, same_rows, sample_id, save, scenery, write_sweep
from tests.support.commands import exit_code
from tests.support.programs import lacking, require


def with_small_disk(folder, size, command, full=False, **environment):
    """Runs the command where the folder is a disk of that size."""
    require("unshare")
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        lacking("a mount namespace of its own")
    script = f"mkdir -p {folder} && mount -t tmpfs -o size={size} none {folder} && "
    script += (
        f"(cat /dev/zero > {folder}/filler 2>/dev/null; true) && " * full + f"exec {shlex.join(command)}"
    )
    return subprocess.run(
        ["unshare", "-rm", "sh", "-c", script], env=os.environ | environment, capture_output=True, text=True
    )


@pytest.mark.slow
def test_a_long_tmpdir_and_a_cache_that_cannot_be_written(scored, tmp_path):
    long = tmp_path / ("slurm-job-" * 8)
    long.mkdir()
    environment = os.environ | {"TMPDIR": str(long), "WMSCORE_CACHE": "/proc/read-only"}
    done = subprocess.run(
        run_command(scored[0] | {"out": tmp_path / "out"}), env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert same_rows(wmscore.load(tmp_path / "out"), scored[1])
    assert all(
        line.startswith(("2 checkpoints", "Progress", "Pairs")) for line in done.stderr.splitlines()
    ), done.stderr


def test_a_damaged_cache_costs_only_time(scored, tmp_path, monkeypatch):
    monkeypatch.setenv("WMSCORE_CACHE", str(tmp_path))
    (tmp_path / "hashes.sqlite").write_bytes(b"damaged" * 1000)
    assert same_rows(wmscore.score(**scored[0] | {"out": tmp_path / "out"}), scored[1])
    assert (tmp_path / "hashes.sqlite").read_bytes().startswith(b"SQLite")


def test_check_knows_a_full_disk(scored, tmp_path):
    command = [sys.executable, "-m", "wmscore", "check", *as_flags(scored[0] | {"out": tmp_path / "out"})]
    done = with_small_disk(tmp_path, "64k", command, full=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "No space left" in done.stderr


@pytest.mark.slow
def test_a_full_temporary_folder_is_one_line(scored, tmp_path):
    command = run_command(scored[0] | {"out": tmp_path})
    done = with_small_disk("/mnt", "64k", command, full=True, TMPDIR="/mnt")
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert (
        "the temporary folder /mnt is unusable" in done.stderr
        and "No space left" in done.stderr.splitlines()[-1]
    )


@pytest.mark.slow
def test_a_store_that_fills_up_is_one_line(tmp_path):
    settings = write_sweep(tmp_path, samples=4, checkpoints=4)
    done = with_small_disk(settings["out"], "80k", run_command(settings))
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert (
        f"cannot write {settings['out']}/records" in done.stderr.splitlines()[-1]
        and "No space left" in done.stderr
    )


@wmscore.metric(better="lower")
def dear(generated, real):
    """Takes half a core-second whatever the size, as a network that resizes its input does."""
    until = time.process_time() + 0.5
    while time.process_time() < until:
        pass
    return 0


def test_the_estimate_knows_what_a_metric_costs_on_small_clips(tmp_path, capsys):
    settings = write_sweep(tmp_path, samples=20, checkpoints=9, length=2, size=(16, 16))
    assert exit_code("check", *as_flags(settings | {"metrics": f"{__name__}:dear", "workers": 1})) == 0
    amount, unit = re.search(r"200 clips.* about ([\d.]+) core-(\w+)", capsys.readouterr().out).groups()
    assert 100 <= float(amount) * {"seconds": 1, "minutes": 60}[unit] < 200


def test_output_folders_inside_the_benchmark_are_no_samples(tmp_path):
    for i in range(2):
        save(tmp_path / f"real/{i}.npy", scenery(i))
        save(tmp_path / f"runs/a/{i}.npy", noisy(scenery(i), 4))
    places = {"benchmark": tmp_path / "real", "generations": tmp_path / "runs", "metrics": "psnr,motion"}
    for out in ("real/scores", "real/scores", "runs/scores", "real/other"):
        verdict = wmscore.score(**places, out=tmp_path / out).run["verdict"]
        assert (verdict["samples"], verdict["dropped"], verdict["order"]) == (2, {}, ["a"])
        assert "left out" not in str(verdict["findings"])


def test_a_users_own_report_is_refused_before_any_work(tmp_path):
    settings = write_sweep(tmp_path, samples=1, checkpoints=1)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/report.md").write_text("# Mine")
    assert exit_code("run", *as_flags(settings)) == 2
    assert not list((tmp_path / "out").rglob("*.npz"))


@pytest.mark.parametrize(("command", "name"), [("analyze", "report.md"), ("batch", "summary.csv")])
def test_nor_do_the_rollout_commands_overwrite_it(tmp_path, command, name):
    clip = save(tmp_path / "clips/a.mp4", scenery())
    (tmp_path / name).write_text("mine")
    target = clip if command == "analyze" else clip.parent
    assert exit_code(command, str(target), "--metrics", "jitter", "--output", str(tmp_path)) == 2
    assert (tmp_path / name).read_text() == "mine"


def test_a_rerun_with_the_videos_unmounted_replaces_nothing(tmp_path, capsys):
    settings = write_sweep(tmp_path)
    before = wmscore.score(**settings)
    for path in tmp_path.glob("benchmark/*/*/*/rgb.mp4"):
        path.unlink()
    assert exit_code("run", *as_flags(settings)) == 3
    assert same_rows(wmscore.load(settings["out"]), before)
    assert "out/unscored/report.html" in capsys.readouterr().err


@pytest.mark.parametrize("on_s3", [False, True])
def test_compare_and_table_notice_a_changed_reference_but_not_a_moved_one(tmp_path, request, capsys, on_s3):
    first = write_sweep(tmp_path / "a")
    moved = write_sweep(request.getfixturevalue("bucket") if on_s3 else tmp_path / "b")
    for settings in (first, moved):
        wmscore.score(**settings)
    assert exit_code("table", first["out"], moved["out"]) == 0
    changed = save(tmp_path / "changed.mp4", noisy(scenery(1), 2)).read_bytes()
    wmscore.storage.write(f"{moved['benchmark']}/{sample_id(1)}/rgb.mp4", changed)
    wmscore.score(**moved)
    assert [exit_code(command, first["out"], moved["out"]) for command in ("table", "compare")] == [2, 2]
    assert capsys.readouterr().err.count(f"the reference of {sample_id(1)} changed between") == 2
