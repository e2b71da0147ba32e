import csv
import io
import json

import numpy as np
import pyarrow as pa
import pytest

import wmscore
from tests.results.sweeps import make_sweep
from wmscore import storage
from wmscore.errors import Refused
from wmscore.report.formats import FILES


@pytest.fixture(scope="module")
def results():
    sweep = make_sweep({"=1+1": 1, "b": 2}, episodes=5)
    sweep.lose("b", sweep.ids[:3])
    return sweep.results()


def test_a_folder_reads_back_as_written(results, tmp_path, monkeypatch):
    written, write = [], storage.write
    monkeypatch.setattr(storage, "write", lambda uri, content: written.append(uri) or write(uri, content))
    results.save(tmp_path)
    assert wmscore.load(tmp_path) == results
    assert written[-1] == f"{tmp_path}/run.json"
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(FILES)


def test_what_is_unknown_is_null_and_never_nan(results):
    for table in (results.samples, results.frames, results.summary, results.comparisons):
        for column in table.columns:
            assert column.type != pa.float64() or np.isfinite(column.drop_null()).all()
    assert results.samples["psnr"].null_count and results.comparisons["p_value"].null_count


def test_the_csv_has_the_summarys_numbers_and_no_formula(results, tmp_path):
    results.save(tmp_path)
    rows = list(csv.DictReader(io.StringIO((tmp_path / "summary.csv").read_text())))
    assert rows[0]["checkpoint"] == "'=1+1"
    for column in ("value", "ci_low"):
        assert [float(row[column]) if row[column] else None for row in rows] == results.summary[
            column
        ].to_pylist()


@pytest.mark.parametrize(
    ("name", "change", "complaint"),
    [
        ("summary.parquet", lambda content: content[:-1], "summary.parquet is not the file"),
        ("run.json", lambda content: content[:-9], "run.json is damaged"),
        (
            "run.json",
            lambda content: json.dumps(json.loads(content) | {"format": 99}).encode(),
            "format 99.*upgrade wmscore",
        ),
        ("frames.parquet", None, "no frames.parquet"),
    ],
)
def test_a_broken_folder_is_refused(results, tmp_path, name, change, complaint):
    results.save(tmp_path)
    path = tmp_path / name
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(Refused, match=complaint):
        wmscore.load(tmp_path)


@pytest.mark.parametrize("lost", [0, 2])
def test_a_sweep_with_next_to_nothing_still_writes_its_folder(lost, tmp_path):
    sweep = make_sweep({"a": 1}, episodes=2, cameras=1)
    sweep.lose("a", sweep.ids[:lost])
    assert wmscore.load(sweep.write(tmp_path)).best == (None if lost else "a")
