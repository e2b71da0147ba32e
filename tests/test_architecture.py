"""The rules of the layout that the import contracts cannot hold."""

import ast
import re
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.support.clips import as_flags, write_sweep
from tests.support.programs import require
from wmscore.scorers.registry import VIDEO_METRICS

GENERIC = ("engine", "results", "report", "sweep", "evaluator", "storage", "inputs", "cli")
CORE = ("base", "pair", "registry", "setup", "function", "plugins", "fingerprint")
# Everyday words, and the name of a Python argument and of an attribute too.
PLAIN_WORDS = {"clip", "memory"}


def test_no_generic_module_names_a_metric():
    metrics = VIDEO_METRICS.built_in.values()
    names = {name for metric in metrics for name in (metric.name, *metric.score_names, *metric.camera_paths)}
    paths = [path for package in GENERIC for path in (ROOT / "wmscore" / package).rglob("*.py")]
    found = set()
    for path in paths + [ROOT / f"wmscore/scorers/{name}.py" for name in CORE]:
        for node in ast.walk(ast.parse(path.read_text())):
            words = [getattr(node, field, None) for field in ("id", "attr", "name", "value", "module")]
            last = {word.rpartition(".")[2] for word in words if isinstance(word, str) and " " not in word}
            found |= {(path.name, name) for name in last & names - PLAIN_WORDS}
    # The library's function for any feature set's rank, and a fact about what format 1 stored.
    assert found == {("set_scores.py", "rankme"), ("migrations.py", "reprojection_px")}


def test_a_built_in_metric_is_one_file(tmp_path):
    shutil.copytree(ROOT / "wmscore", tmp_path / "wmscore")
    (tmp_path / "wmscore/scorers/length.py").write_text(
        """
from wmscore import Column, Metric, Options, Record

class LengthOptions(Options):
    extra_frames: int = 0

METRIC = Metric(
    name="length",
    score=lambda pair: Record({"length": pair.generation.length + pair.options.extra_frames}),
    columns=(Column("length", "higher", "Frames"),),
    options=LengthOptions(),
)
"""
    )
    command = [sys.executable, "-m", "wmscore", "check"]
    assert re.search(
        rb"length;\s+all.*--extra-frames", subprocess.check_output([*command, "--help"], cwd=tmp_path), re.S
    )
    flags = as_flags(write_sweep(tmp_path) | {"metrics": "length", "extra_frames": 2})
    assert b"To compute: 9 clips" in subprocess.check_output([*command, *flags], cwd=tmp_path)


@pytest.mark.parametrize(("ci", "outcome"), [("true", pytest.fail.Exception), ("", pytest.skip.Exception)])
def test_a_missing_program_fails_in_ci_and_skips_elsewhere(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception), match="no-such-program") as raised:
        require("no-such-program")
    assert raised.type is outcome
