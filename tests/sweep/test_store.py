"""Only what is new is computed."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import wmscore
from tests.support.clips import as_flags, noisy, same_rows, sample_id, save, scenery
from wmscore.schema import Damaged, Null, Record


@pytest.fixture
def copy(scored, tmp_path):
    """The scored sweep, moved elsewhere with its store."""
    shutil.copytree(Path(scored[0]["out"]).parent, tmp_path, dirs_exist_ok=True)
    return scored[0] | {name: tmp_path / name for name in ("benchmark", "generations", "out")}


def records(settings):
    return {path: path.stat().st_mtime_ns for path in (settings["out"] / "records").rglob("scores/*/*")}


def rescored(settings):
    """The results, and the metric of each record that was written."""
    before = records(settings)
    results = wmscore.score(**settings)
    return results, sorted(path.parent.name for path, _ in records(settings).items() - before.items())


def test_a_rerun_computes_nothing_and_loads_neither_ray_nor_torch(scored, copy):
    program = "import atexit, sys; from wmscore.cli import main\n"
    program += "atexit.register(lambda: print({'ray', 'torch'} & sys.modules.keys())); main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "run", *as_flags(copy)], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "set()")
    results = wmscore.load(copy["out"])
    assert results.run["counts"] == {"computed": 0, "reused": 6, "missing": 0, "failed": 0}
    assert same_rows(results, scored[1])


def test_a_subset_a_renamed_copy_or_another_confidence_computes_nothing(copy):
    shutil.copytree(copy["generations"] / "step_2", copy["generations"] / "step_10")
    results, written = rescored(copy | {"samples": "droid/*", "confidence": 0.9, "metrics": "ssim"})
    assert (written, results.run["counts"]["reused"]) == ([], 6)
    assert results.run["checkpoints"] == ["step_1", "step_2", "step_10"]
    assert "step_10 has the same files as step_2." in results.run["warnings"]


def test_replacing_one_file_computes_one_pair(scored, copy):
    save(copy["generations"] / "step_1" / sample_id(0) / "gen.mp4", noisy(scenery(0), 1))
    results, written = rescored(copy)
    assert written == ["psnr", "ssim", "video"]
    assert results.run["counts"] == {"computed": 1, "reused": 5, "missing": 0, "failed": 0}
    changed = [row for row in results.samples.to_pylist() if row not in scored[1].samples.to_pylist()]
    assert [(row["checkpoint"], row["sample"]) for row in changed] == [("step_1", sample_id(0))]


def test_a_new_metric_or_option_computes_only_that_metric(copy):
    _, written = rescored(
        copy | {"metrics": "psnr,ssim,quality", "ssim_window": "uniform", "baselines": False}
    )
    assert written == ["quality"] * 6 + ["ssim"] * 6


def test_damaged_records_are_made_again(scored, copy):
    store = copy["out"] / "records"
    emptied, flipped = sorted(store.rglob("scores/psnr/*"))[:2]
    emptied.write_bytes(b"")
    content = bytearray(flipped.read_bytes())
    content[len(content) // 4] ^= 1
    flipped.write_bytes(content)
    for reduction in store.rglob("reductions/*/*"):
        reduction.write_bytes(reduction.read_bytes()[:-9])
    results, written = rescored(copy)
    assert written == ["psnr", "psnr"]
    assert same_rows(results, scored[1])


def test_no_flipped_bit_changes_a_record_unnoticed():
    record = Record(
        {"a": 1.5, "b": Null("why", True)},
        {"a": scenery()[0, 0, 0] / 2},
        {"x": scenery()[0, 0, 1]},
        {"n": "é"},
    )
    content = record.to_bytes()
    for position in range(len(content)):
        spoiled = bytearray(content)
        spoiled[position] ^= 1 << position % 8
        try:
            assert Record.from_bytes(bytes(spoiled)).to_bytes() == content
        except Damaged:
            continue
