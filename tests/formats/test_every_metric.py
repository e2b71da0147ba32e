"""Every metric's records and every command's folder, as the first release stored them."""

import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import wmscore
from tests.support.commands import exit_code
from tests.support.tables import assert_same_table

SWEEPS = ["robots", "options", "rollouts", "probe"]
# Their versions were raised since, so they alone are computed again.
REVISED = {"drift", "jitter", "memory", "quality"}


def without_revised(command):
    return [",".join(name for name in word.split(",") if name not in REVISED) for word in command]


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


def of_scores(table, scores):
    """Without the columns or rows of other scores, and what is said of them."""
    if "metric" in table.column_names:
        return table.filter(pc.is_in(table["metric"], pa.array(scores)))
    names = [
        name for name in table.column_names if name in (*scores, "checkpoint", "sample", "frame", "status")
    ]
    rows = table.select(names).to_pylist()
    return pa.Table.from_pylist([row for row in rows if "status" in row or any(map(row.get, scores))])


@pytest.mark.parametrize("keep_reductions", [True, False])
@pytest.mark.parametrize("name", ["robots", "options", "probe"])
def test_a_rerun_computes_nothing_and_gives_the_same_tables(released, name, keep_reductions):
    before, stored = wmscore.load(f"out/{name}"), records("out")
    if not keep_reductions:
        shutil.rmtree(f"out/{name}/records/v1/reductions", ignore_errors=True)
    rank_by = before.run["verdict"]["rank_by"]
    assert exit_code(*without_revised(released[name]), "--rank-by", rank_by) == 0
    after = wmscore.load(f"out/{name}")
    assert (after.run["counts"]["computed"], records("out")) == (0, stored)
    assert list(after.scores) == [
        name for name, score in before.scores.items() if score.metric not in REVISED
    ]
    for table in ("samples", "frames", "summary"):
        tables = (of_scores(getattr(results, table), list(after.scores)) for results in (after, before))
        # Another processor's matrix products round differently.
        assert_same_table(*tables, rel=1e-4)
    assert after.run["protocol"] == before.run["protocol"]
    assert after.run["metrics"] == {k: v for k, v in before.run["metrics"].items() if k not in REVISED}
    for key in ("rank_by", "best", "order", "copies", "samples", "dropped"):
        assert after.run["verdict"][key] == before.run["verdict"][key]


@pytest.mark.parametrize("name", ["rollouts", "batch"])
def test_revised_metrics_alone_are_computed_again_and_only_once(released, name):
    def unchanged_scores():
        folder = "out/batch/_sweep" if name == "batch" else f"out/{name}"
        return wmscore.load(folder).samples.select(["motion_px", "quality_slope"]).to_pandas().to_numpy()

    before, stored = unchanged_scores(), records("out")
    assert exit_code(*released[name]) == 0
    renewed = records("out")
    assert renewed.items() > stored.items()
    assert {"drift", "jitter", "quality"} <= {path.parent.name for path in renewed.keys() - stored} <= REVISED
    assert unchanged_scores() == pytest.approx(before, rel=1e-4, nan_ok=True)
    assert (exit_code(*released[name]), records("out")) == (0, renewed)


@pytest.mark.parametrize("name", SWEEPS)
def test_format_1_is_read_as_the_same_sweep_is_written_now(released, name):
    migrated = wmscore.load(f"out/{name}")
    # The revised metrics that need networks cannot be computed here.
    assert exit_code(*(released[name] if name == "rollouts" else without_revised(released[name]))) == 0
    now = wmscore.load(f"out/{name}")
    shared = migrated.scores.keys() & now.scores.keys()
    then, since = (
        [shared & set(row) for row in each.terms["faults"].to_pylist()] for each in (migrated, now)
    )
    assert then == since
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
    stored = records("out")
    assert exit_code(*released["rollouts"]) == 0
    expected = wmscore.load("out/rollouts").samples
    shutil.rmtree("out/rollouts/records/v1/reductions")
    spoiled = next(path for path in records("out").keys() - stored if path.parent.name == "quality")
    reason = "poses.txt was replaced during the run; the next run scores the new file"
    spoiled.write_bytes(wmscore.Record({"quality_slope": wmscore.Null(reason)}).to_bytes())
    assert exit_code(*released["rollouts"]) == 0
    assert_same_table(wmscore.load("out/rollouts").samples, expected, rel=1e-4)
