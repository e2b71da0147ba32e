"""Every metric's records and every command's folder, as the first release stored them."""

import shutil
from pathlib import Path

import pytest

import wmscore
from tests.support.commands import exit_code
from tests.support.tables import assert_same_table

SWEEPS = ["robots", "options", "rollouts", "probe"]


def figures_of(report):
    """Its findings, and its leaderboard's figures. Which are bold is the present release's judgement."""
    lines = report.read_text().partition("## Is the lead real?")[0].replace("**", "").splitlines()
    rows = [line.split(" | ") for line in lines if line.startswith("|")]
    return {(row[0], cell) for row in rows for cell in row[1:-1]} | {x for x in lines if x.startswith("- ")}


def records(folder):
    kinds = ("scores", "references")
    return {p: p.stat().st_mtime_ns for kind in kinds for p in Path(folder).glob(f"**/v1/{kind}/*/*.npz")}


@pytest.mark.parametrize("name", SWEEPS)
def test_the_folder_opens_and_gives_its_report_and_its_table(released, name, capsys):
    before = figures_of(Path("out", name, "report.md"))
    assert exit_code("report", f"out/{name}") == 0 and exit_code("table", f"out/{name}") == 0
    assert figures_of(Path("out", name, "report.md")) >= before
    assert wmscore.load(f"out/{name}").run["verdict"]["answer"] in capsys.readouterr().out


@pytest.mark.parametrize("keep_reductions", [True, False])
@pytest.mark.parametrize("name", SWEEPS)
def test_a_rerun_computes_nothing_and_gives_the_same_tables(released, name, keep_reductions):
    before, stored = wmscore.load(f"out/{name}"), records("out")
    if not keep_reductions:
        shutil.rmtree(f"out/{name}/records/v1/reductions", ignore_errors=True)
    assert exit_code(*released[name], "--rank-by", before.run["verdict"]["rank_by"]) == 0
    after = wmscore.load(f"out/{name}")
    assert (after.run["counts"]["computed"], records("out")) == (0, stored)
    for table in ("samples", "frames", "summary"):
        # Another processor's matrix products round differently.
        assert_same_table(getattr(after, table), getattr(before, table), rel=1e-4)
    for key in ("protocol", "metrics"):
        assert after.run[key] == before.run[key]
    assert list(after.scores) == list(before.scores)
    for key in ("rank_by", "best", "order", "copies", "samples", "dropped"):
        assert after.run["verdict"][key] == before.run["verdict"][key]


def test_a_batch_is_not_scored_again(released):
    summary, stored = Path("out/batch/summary.csv").read_text(), records("out")
    assert exit_code(*released["batch"]) == 0
    assert (Path("out/batch/summary.csv").read_text(), records("out")) == (summary, stored)


@pytest.mark.parametrize("name", SWEEPS)
def test_format_1_is_read_as_the_same_sweep_is_written_now(released, name):
    migrated = wmscore.load(f"out/{name}")
    assert exit_code(*released[name]) == 0
    assert migrated.terms["faults"].to_pylist() == wmscore.load(f"out/{name}").terms["faults"].to_pylist()
    assert any(migrated.terms["faults"].to_pylist()) == (name in ("robots", "rollouts"))


@pytest.mark.parametrize("written_again", [False, True])
def test_a_table_of_two_folders_ranks_whom_the_run_ranked(released, capsys, written_again):
    if written_again:
        assert exit_code(*released["rollouts"]) == 0
    shutil.copytree("out/rollouts", "out/copy")
    capsys.readouterr()
    for score, is_ranked in (("jitter_score", True), ("direction_err_deg", False)):
        assert exit_code("table", "out/rollouts", "out/copy", "--metrics", score) == 0
        assert (
            "Not ranked where samples are lacking: rollouts/stalls" not in capsys.readouterr().out
        ) == is_ranked


def test_a_passing_fault_that_was_stored_as_a_null_is_scored_again(released):
    expected = wmscore.load("out/rollouts").samples
    shutil.rmtree("out/rollouts/records/v1/reductions")
    spoiled = next(Path("out/rollouts/records").glob("v1/scores/quality/*"))
    reason = "poses.txt was replaced during the run; the next run scores the new file"
    spoiled.write_bytes(wmscore.Record({"quality_slope": wmscore.Null(reason)}).to_bytes())
    assert exit_code(*released["rollouts"]) == 0
    assert_same_table(wmscore.load("out/rollouts").samples, expected, rel=1e-4)
