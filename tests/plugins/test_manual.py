"""The manual's package, installed apart from wmscore, through each interface."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import wmscore
from tests.results.sweeps import comparison
from tests.support.clips import as_flags, read, sample_id, write_sweep
from tests.support.commands import exit_code
from wmscore.results.model import where

SAMPLES = 6


def clips(settings, checkpoint, index):
    paths = f"{settings['generations']}/{checkpoint}/", f"{settings['benchmark']}/"
    return read(f"{paths[0]}{sample_id(index)}/gen.mp4"), read(f"{paths[1]}{sample_id(index)}/rgb.mp4")


def expected_mae(settings):
    pairs = (clips(settings, "step_2", index) for index in range(SAMPLES))
    return np.mean([np.abs(generated[1:].astype(float) - real[1:]).mean() for generated, real in pairs])


def assert_is_reported(settings):
    results = wmscore.load(settings["out"])
    assert results.scalars("step_2")["mae"] == pytest.approx(expected_mae(settings))
    assert comparison(results, "step_2", "step_1", "mae")["verdict"] == "better"
    assert results.run["verdict"]["answer"].startswith("step_2 is best on mae")
    assert where(results.frames, checkpoint="step_2")["mae"].null_count == 0
    for name in ("report.html", "report.md"):
        report = Path(settings["out"], name).read_text()
        assert "mae ↓" in report and "mae measures, in levels, the mean absolute error" in report


@pytest.fixture
def settings(tmp_path):
    return write_sweep(tmp_path, samples=SAMPLES) | {"metrics": "psnr,mae", "rank_by": "mae"}


@pytest.mark.slow
def test_an_embedded_run(site, settings):
    command = [sys.executable, "-m", "wmscore", "run", *as_flags(settings)]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(site)}, capture_output=True, text=True)
    assert (done.returncode, "mae ↓" in done.stdout) == (0, True), done.stderr
    assert_is_reported(settings)


@pytest.mark.slow
def test_under_ray_job_submit(site, head, checkout, settings):
    variables = f'{{"env_vars": {{"PYTHONPATH": "{site}"}}}}'
    entrypoint = "--", sys.executable, "-m", "wmscore.run", *as_flags(settings)
    done = head[0]("submit", "--working-dir", ".", "--runtime-env-json", variables, *entrypoint, cwd=checkout)
    assert done.returncode == 0, done.stdout + done.stderr
    assert_is_reported(settings)


def test_in_the_evaluator(site, importable, settings):
    importable(site)
    evaluator = wmscore.Evaluator(["psnr", "mae"], rank_by="mae")
    for checkpoint in ("step_1", "step_2"):
        for index in range(SAMPLES):
            evaluator.update(*clips(settings, checkpoint, index), ids=index, checkpoint=checkpoint)
    evaluator.compute().save(settings["out"])
    assert_is_reported(settings)


def test_every_way_to_name_it_finds_the_same_records(site, importable, settings, capsys):
    importable(site)
    from my_package.scores import mae

    wmscore.score(**settings)
    for metrics in ("my_package.scores:mae", [mae], mae, "MAE"):
        assert wmscore.score(**settings | {"metrics": metrics}).run["counts"]["computed"] == 0
    assert mae(*np.uint8([0, 3]).reshape(2, 1, 1, 1, 1)) == 3
    assert exit_code("table", settings["out"], "--format", "latex") == 0
    assert "mae" in capsys.readouterr().out


@pytest.mark.parametrize("executor", ["inline", pytest.param("ray", marks=pytest.mark.slow)])
def test_the_full_form(site, importable, settings, tmp_path, monkeypatch, executor):
    importable(site)
    monkeypatch.setenv("PYTHONPATH", f"{site}:{os.environ['PYTHONPATH']}")
    torch.manual_seed(0)
    network = torch.nn.Conv2d(3, 8, 8, 8).requires_grad_(False)
    torch.save(network.state_dict(), tmp_path / "encoder.pt")
    settings |= {"metrics": "my_package.features:ENCODER", "rank_by": "fd_encoder"}
    flags = [*as_flags(settings), "--encoder", tmp_path / "encoder.pt", "--cells", "3"]
    if executor == "inline":
        assert exit_code("run", *flags) == 0
    else:
        subprocess.run([sys.executable, "-m", "wmscore.run", *flags], check=True)

    def features(frames):
        maps = network(torch.from_numpy(frames).permute(0, 3, 1, 2) / 127.5 - 1).relu()
        return torch.nn.functional.adaptive_avg_pool2d(maps, 3).flatten(1).numpy()

    generated, real = np.swapaxes(
        [list(map(features, clips(settings, "step_2", i))) for i in range(SAMPLES)], 0, 1
    )
    results = wmscore.load(settings["out"])
    assert results.scalars("step_2") == pytest.approx(
        {
            "encoder_l1": np.abs(generated - real)[:, 1:].mean(),
            "fd_encoder": wmscore.metrics.frechet_distance(np.vstack(generated), np.vstack(real)),
        },
        rel=1e-3,
    )
    assert (results.best, results.run["metrics"]["encoder"]["variant"]) == ("step_2", "pooled to 3×3")
    again = wmscore.score(**settings, encoder=str(tmp_path / "encoder.pt"), cells=3)
    assert again.run["counts"]["computed"] == 0
