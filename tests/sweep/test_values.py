"""Every WM4VLA metric through the real pipeline."""

import shutil
from collections import Counter
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import scipy.linalg

import wmscore
from benchmarks import reference as stock
from benchmarks.sweep import TOLERANCES, misses
from tests.support.clips import read, same_rows, sample_id, write_sweep
from tests.support.faults import run_with

SEVEN = "psnr,ssim,lpips,tlpips,fvd,fid,latent_l2"
COUNTING = {
    "alexnet": "CountingLpips",
    "i3d": "CountingI3d",
    "inception": "CountingInception",
    "wan_vae": "CountingWanEncoder",
}

pytestmark = pytest.mark.filterwarnings(
    "ignore::UserWarning:torchvision", "ignore::scipy.linalg.LinAlgWarning"
)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory, weights):
    root = tmp_path_factory.mktemp("values")
    shutil.copytree(weights, root / "weights")
    settings = write_sweep(root, samples=2, size=(32, 48)) | {"metrics": SEVEN, "weights": root / "weights"}
    results = run_with(settings | {"workers": 1, "baselines": False}, COUNTING)
    log = [line.split() for line in (root / "weights" / "log").read_text().splitlines()]
    return SimpleNamespace(root=root, settings=settings, results=results, log=log)


def test_values_are_the_stock_libraries(sweep, weights, monkeypatch):
    monkeypatch.setattr(stock, "read_clip", read)
    arguments = SimpleNamespace(weights=weights, device="cpu", no_tf32=True, metrics=SEVEN.split(","))
    ids = [sample_id(0), sample_id(1)]
    references = [sweep.root / "benchmark" / id / "rgb.mp4" for id in ids]
    real = [stock.score(arguments, path, None) for path in references]
    rows = [
        stock.score(arguments, path, sweep.root / "generations/step_1" / id / "gen.mp4")
        for id, path in zip(ids, references, strict=True)
    ]
    overall = {name: np.mean([row[name] for row in rows]) for name in TOLERANCES}
    for name in ("fid", "fvd"):
        x, y = (np.concatenate([row[name] for row in side]) for side in (real, rows))
        # The distance is the same in any basis, and `sqrtm` is slow in 2048 dimensions.
        basis = np.linalg.qr(np.vstack([x, y]).T.astype(float))[0]
        # Each side's covariance is singular there, on which an older `sqrtm` fails by the luck of rounding.
        with patch.object(scipy.linalg, "sqrtm", lambda m: np.diag(np.sqrt(np.linalg.eigvals(m) + 0j))):
            overall[name] = stock.frechet_distance(x @ basis, y @ basis)
    samples = {
        id: {k: v for k, v in row.items() if k not in ("fid", "fvd")}
        for id, row in zip(ids, rows, strict=True)
    }
    errors = misses(sweep.results, {"step_1": {"overall": overall, "samples": samples}})
    assert errors.keys() == TOLERANCES.keys()
    assert {name: error for name, error in errors.items() if not error <= TOLERANCES[name]} == {}


def test_each_network_loads_once_and_sees_each_frame_once(sweep):
    assert sorted(name for event, name, _ in sweep.log if event == "load") == [
        "I3d",
        "Inception",
        "Lpips",
        "WanEncoder",
    ]
    frames = Counter()
    for event, name, count in sweep.log:
        frames[name] += int(count) * (event == "pass")
    # Two references and four generations of nine frames.
    assert frames == dict.fromkeys(frames, 6 * 9)


def test_reporting_levels(sweep):
    levels = {(row["metric"], row["level"]) for row in sweep.results.summary.to_pylist()}
    assert {
        ("psnr", "dataset"),
        ("latent_l2", "embodiment"),
        ("fvd", "robot"),
        ("fvd_pooled", "overall"),
    } <= levels
    assert not {("fvd", "dataset"), ("fid", "dataset")} & levels
    metrics = sweep.results.run["metrics"]
    assert [metrics[name]["canonical"] for name in ("lpips", "fvd", "fid", "latent_l2")] == [
        True,
        True,
        False,
        False,
    ]
    assert same_rows(wmscore.load(sweep.settings["out"]), sweep.results)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("workers", "batch_size", "loaders"), [(2, 1, None), (3, 16, {"alexnet": "SmallMemoryLpips"})]
)
def test_any_workers_and_batch_size_even_when_memory_runs_out(
    sweep, on_ray, tmp_path, workers, batch_size, loaders
):
    changes = {"out": tmp_path, "workers": workers, "batch_size": batch_size, "baselines": False}
    results = run_with(sweep.settings | changes | {"metrics": "psnr,ssim,lpips,tlpips,fid"}, loaders)
    for table, keys in (
        ("frames", ("checkpoint", "sample", "frame")),
        ("summary", ("checkpoint", "group", "level", "metric")),
    ):
        expected = {tuple(row[k] for k in keys): row for row in getattr(sweep.results, table).to_pylist()}
        for row in getattr(results, table).to_pylist():
            for name in row.keys() - keys:
                value = expected[tuple(row[k] for k in keys)][name]
                assert row[name] == (pytest.approx(value, rel=1e-6) if isinstance(value, float) else value)
    assert results.run["counts"]["computed"] == 4
