import csv
import io
import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

from tests.results.sweeps import HOSTILE_NAMES, figure, make_sweep
from wmscore.cli import main


def wmscore(*arguments):
    return CliRunner().invoke(
        click.Command(None, callback=lambda: main(list(map(str, arguments)))), catch_exceptions=False
    )


def line_of(text, start):
    (line,) = (line for line in text.splitlines() if line.lstrip("| ").startswith(start))
    return line


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    sweep = make_sweep({"step_1": 2.0, "step_2": 1.0, "step_3": 1.0, "step_4": 0.9})
    sweep.lose("step_4", sweep.ids[-2:])
    return sweep.write(tmp_path_factory.mktemp("out"))


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    sweep = make_sweep({name: 1 + i for i, name in enumerate(HOSTILE_NAMES)}, metrics=["psnr"])
    return sweep.write(tmp_path_factory.mktemp("hostile"))


def test_report_rebuilds_the_same_files_from_the_folder(tmp_path):
    make_sweep({"a": 1, "b": 2}).write(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.glob("report.*")}
    for path in before:
        path.unlink()
    assert "a is best on lpips" in wmscore("report", tmp_path).stdout
    assert len(before) == 2 and {path: path.read_bytes() for path in before} == before


def test_the_leaderboard_prints_on_a_terminal_without_unicode(out):
    command = [sys.executable, "-m", "wmscore", "report", out]
    assert b" is best on " in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})


def test_a_table_has_the_best_and_its_ties_in_bold(out):
    text = wmscore("table", out, "--metrics", "PSNR, lpips").stdout
    assert "| checkpoint | N | psnr ↑ | lpips ↓ |" in text
    assert ["**" in line_of(text, f"step_{i}") for i in (1, 2, 3, 4)] == [False, True, True, False]
    assert "N = 24 samples" in text and "psnr: plain psnr" in text and "lacking: step_4" in text
    latex = wmscore("table", out, "--format", "latex", "--no-intervals", "--metrics", "psnr").stdout
    assert re.fullmatch(r"step\\_2 & 24 & \\textbf\{\d\d\.\d\d\} \\\\", line_of(latex, r"step\_2"))


def test_a_table_marks_weights_that_are_not_canonical(tmp_path):
    sweep = make_sweep({"a": 1})
    sweep.run["metrics"]["fvd"]["canonical"] = False
    text = wmscore("table", sweep.write(tmp_path)).stdout
    assert "| psnr ↑ | fvd† ↓ | kvd† ↓ |" in text and "not the canonical weights" in text


def test_a_table_of_two_folders_equals_that_of_one_sweep(tmp_path):
    sweep = make_sweep({"a": 1.0, "b": 1.01, "c": 2.0})
    together, outcomes = sweep.write(tmp_path / "all"), sweep.outcomes
    parts = []
    for left_out in (("c",), ("a", "b")):
        sweep.outcomes = {key: outcome for key, outcome in outcomes.items() if key[0] not in left_out}
        parts.append(sweep.write(tmp_path / f"without_{left_out[0]}"))
    assert wmscore("table", *parts).stdout == wmscore("table", together).stdout
    rows = list(csv.DictReader(io.StringIO(wmscore("table", *parts, "--format", "csv").stdout)))
    assert (rows[2]["checkpoint"], rows[2]["rank"]) == ("c", "3")
    assert float(rows[2]["fvd"]) == figure(sweep.results(), "c", "fvd")["value"]


def test_names_stay_text_in_the_terminal_markdown_latex_and_csv(hostile):
    terminal = wmscore("report", hostile).stdout
    assert all(name in terminal for name in HOSTILE_NAMES)

    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    for text in (wmscore("table", hostile).stdout, Path(hostile, "report.md").read_text(encoding="utf-8")):
        pieces = [child for token in parser.parse(text) for child in token.children or ()]
        assert {piece.type for piece in pieces} <= {"text", "strong_open", "strong_close"}
        assert set(HOSTILE_NAMES) <= {piece.content for piece in pieces}

    latex = wmscore("table", hostile, "--format", "latex").stdout
    assert r"a\_b\$c\textbar{}d & 24" in latex and r"\textless{}script\textgreater{} & 24" in latex
    assert "\n'=1+1," in wmscore("table", hostile, "--format", "csv").stdout


@pytest.mark.parametrize(
    ("old", "new", "code", "said"),
    [
        ("step_1", "step_2", 0, "better"),
        ("step_2", "step_3", 0, "tied"),
        ("step_2", "step_1", 4, "step_1 is significantly worse than step_2 on lpips"),
        ("step_3", "step_4", 4, "step_4 lacks lpips"),
        ("step_4", "step_9", 2, "unknown checkpoint 'step_9'"),
    ],
)
def test_the_gate_between_two_checkpoints(out, old, new, code, said):
    outcome = wmscore("compare", old, new, "--out", out, "--fail-on-regression")
    assert outcome.exit_code == code and said in outcome.output


def test_two_folders_are_compared_by_namesakes(tmp_path):
    old = make_sweep({"a": 1, "b": 2}).write(tmp_path / "old")
    new = make_sweep({"a": 1, "b": 2.6}, seed=1).write(tmp_path / "new")
    assert wmscore("compare", old, new).exit_code == 0
    outcome = wmscore("compare", old, new, "--fail-on-regression", "--metrics", "psnr")
    assert (outcome.exit_code, outcome.stderr.count("Regression")) == (4, 1) and "new: b" in outcome.stderr
    chosen = wmscore(
        "compare", old, new, "--old-checkpoint", "b", "--new-checkpoint", "a", "--fail-on-regression"
    )
    assert chosen.exit_code == 0 and "better" in line_of(chosen.stdout, "fvd")


def test_a_folder_without_its_hardest_clips_fails_the_gate(tmp_path):
    sweep = make_sweep({"model": 1})
    old = sweep.write(tmp_path / "old")
    sweep.lose("model", sweep.ids[-4:])
    outcome = wmscore("compare", old, sweep.write(tmp_path / "new"), "--fail-on-regression")
    assert outcome.exit_code == 4 and "not on the same samples" in line_of(outcome.stdout, "fvd")


def test_a_gate_that_could_not_fail_does_not_pass(tmp_path):
    out = make_sweep({"a": 1, "b": 5}, episodes=3).write(tmp_path)
    outcome = wmscore("compare", "a", "b", "--out", out, "--fail-on-regression")
    assert outcome.exit_code == 2 and "too few episodes" in outcome.stderr


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda run: run["protocol"].update(window=17), "protocol.window"),
        (lambda run: run["metrics"]["fvd"].update(dtype="bfloat16"), "fvd.dtype"),
        (lambda run: run["metrics"]["lpips"].update(weights={"alexnet": "beef"}), "lpips.weights.alexnet"),
    ],
)
def test_results_under_other_settings_are_refused(out, tmp_path, change, named):
    sweep = make_sweep({"a": 1})
    change(sweep.run)
    other = sweep.write(tmp_path)
    for command in ("compare", "table"):
        outcome = wmscore(command, out, other)
        assert outcome.exit_code == 2 and named in outcome.stderr


def test_a_folder_without_results_is_refused(tmp_path):
    outcome = wmscore("report", tmp_path)
    assert outcome.exit_code == 2 and "has no run.json" in outcome.stderr
