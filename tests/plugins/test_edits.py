"""An edited metric never finds its old records, and an unedited one always does."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import wmscore
from tests.support.clips import write_sweep
from tests.support.commands import exit_code

FILES = {
    "mine/__init__.py": "",
    "mine/scores.py": """
import json
from pathlib import Path

import wmscore
from . import helpers

TABLE = json.loads(Path(__file__).with_name("table.json").read_text())
NAMES = {"a", "b", "c", "d"}

@wmscore.metric(better="lower")
def total(generated, real):
    import beside
    return 1 + helpers.part() + beside.PART + TABLE["part"] + len(NAMES)
""",
    "mine/helpers.py": "from mine.deep.constants import PART\ndef part(): return PART + 10",
    "mine/deep/constants.py": "PART = 100",
    "mine/table.json": '{"part": 10000}',
    "mine/unrelated.py": "RATE = 1",
    "beside.py": "PART = 1000",
}
TOTAL = 11115


@pytest.fixture
def settings(tmp_path):
    for name, text in FILES.items():
        (tmp_path / "code" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "code" / name).write_text(text)
    return write_sweep(tmp_path, samples=1, checkpoints=1) | {"metrics": "psnr,mine.scores:total"}


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def psnr_records(settings):
    return {path: path.stat().st_mtime_ns for path in Path(settings["out"]).rglob("scores/psnr/*")}


@pytest.mark.parametrize(
    ("name", "old", "new", "change"),
    [
        ("mine/scores.py", "return 1", "return 2", 1),
        ("mine/helpers.py", "10", "20", 10),
        ("mine/deep/constants.py", "1", "2", 100),
        ("beside.py", "1", "2", 1000),
        ("mine/table.json", "1", "2", 10000),
        ("mine/unrelated.py", "1", "2", 0),
    ],
)
def test_an_edit_computes_that_metric_again(settings, importable, tmp_path, name, old, new, change):
    importable(tmp_path / "code")
    assert wmscore.score(**settings).scalars()["total"] == TOTAL
    others = psnr_records(settings)
    edit(tmp_path / "code" / name, old, new)
    importable(tmp_path / "code")
    results = wmscore.score(**settings)
    assert (results.scalars()["total"], results.run["counts"]["computed"]) == (TOTAL + change, bool(change))
    assert psnr_records(settings) == others


def test_another_process_and_another_place_find_the_records(settings, importable, tmp_path):
    importable(tmp_path / "code")
    wmscore.score(**settings)
    moved = (tmp_path / "code").rename(tmp_path / "moved")
    program = f"import wmscore; print(wmscore.score(**{settings}).run['counts']['computed'])"
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        assert subprocess.check_output([sys.executable, "-c", program], cwd=moved, env=environment) == b"0\n"


def in_a_notebook(value):
    cell = {"__name__": "__main__", "OFFSET": np.array([value])}
    exec("def helper(): return OFFSET[0]\ndef mine(generated, real): return helper()", cell)
    return cell["mine"]


def behind_a_cache(value):
    code = (
        f"import functools\n@functools.cache\ndef helper(): return {value}\ndef mine(clip): return helper()"
    )
    exec(code, cell := {"__name__": "__main__"})
    return cell["mine"]


def retyped(value):
    exec(f"def mine(generated, real): return {value}", cell := {"__name__": "__main__"})
    return cell["mine"]


def constant(generated, real, value):
    return value


class Holder:
    def __init__(self, value):
        self.value = value

    def __call__(self, generated, real):
        return self.value


@pytest.mark.parametrize(
    "make",
    [
        in_a_notebook,
        behind_a_cache,
        retyped,
        Holder,
        lambda value: Holder(value).__call__,
        lambda value: lambda generated, real: value,
        lambda value: lambda generated, real, value=value: value,
        lambda value: partial(constant, value=value),
    ],
)
def test_what_a_function_holds_counts_as_its_code(settings, make):
    def scored(value):
        metric = wmscore.metric(better="lower", name="mine")(make(value))
        results = wmscore.score(**settings | {"metrics": [metric]})
        return results.scalars()["mine"], results.run["counts"]["computed"]

    assert [scored(value) for value in (1, 2, 1)] == [(1, 1), (2, 1), (1, 0)]


def test_folders_from_before_and_after_an_edit_are_not_compared(settings, importable, tmp_path, capsys):
    for out in ("before", "after"):
        importable(tmp_path / "code")
        wmscore.score(**settings | {"out": tmp_path / out})
        edit(tmp_path / "code/beside.py", "1", "2")
    assert exit_code("table", tmp_path / "before", tmp_path / "after") == 2
    assert "total.code is" in capsys.readouterr().err


@pytest.mark.slow
def test_an_edit_during_the_run_is_not_stored_under_the_old_key(settings, tmp_path):
    program = f"""
import pathlib, wmscore
from wmscore.engine import driver
plan = driver.Plan
driver.Plan = lambda job: pathlib.Path("beside.py").write_text("PART = 0") and plan(job)
print(wmscore.score(**{settings}).run["verdict"]["findings"])
"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path / "code", text=True)
    assert "total failed on 1 clip: beside was edited during the run" in printed
    assert psnr_records(settings) and not list(Path(settings["out"]).rglob("scores/total/*"))
