"""Every metric's records and every command's folder, as the first release stored them."""

import shutil
from pathlib import Path

import pytest

import wmscore
from tests.support.tables import assert_same_table
from wmscore.cli import main

SWEEPS = ["robots", "options", "rollouts", "probe"]


def succeeds(*arguments):
    with pytest.raises(SystemExit) as ending:
        main(arguments)
    return not ending.value.code


def records(folder):
    kinds = ("scores", "references")
    return {p: p.stat().st_mtime_ns for kind in kinds for p in Path(folder).glob(f"**/v1/{kind}/*/*.npz")}


@pytest.mark.parametrize("name", SWEEPS)
def test_the_folder_opens_and_gives_its_report_and_its_table(released, name, capsys):
    before = Path("out", name, "report.md").read_text()
    assert succeeds("report", f"out/{name}") and succeeds("table", f"out/{name}")
    assert Path("out", name, "report.md").read_text() == before
    assert wmscore.load(f"out/{name}").run["verdict"]["answer"] in capsys.readouterr().out


@pytest.mark.parametrize("keep_reductions", [True, False])
@pytest.mark.parametrize("name", SWEEPS)
def test_a_rerun_computes_nothing_and_gives_the_same_tables(released, name, keep_reductions):
    before, stored = wmscore.load(f"out/{name}"), records("out")
    if not keep_reductions:
        shutil.rmtree(f"out/{name}/records/v1/reductions", ignore_errors=True)
    assert succeeds(*released[name])
    after = wmscore.load(f"out/{name}")
    assert (after.run["counts"]["computed"], records("out")) == (0, stored)
    for table in ("samples", "frames", "summary"):
        # Another processor's matrix products round differently.
        assert_same_table(getattr(after, table), getattr(before, table), rel=1e-4)
    for key in ("verdict", "scores", "protocol", "metrics"):
        assert after.run[key] == before.run[key]
    assert after.exhibits == before.exhibits


def test_a_batch_is_not_scored_again(released):
    summary, stored = Path("out/batch/summary.csv").read_text(), records("out")
    assert succeeds(*released["batch"])
    assert (Path("out/batch/summary.csv").read_text(), records("out")) == (summary, stored)
