"""Whole sweeps on pretended GPUs."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import wmscore
from tests.networks.pretend_cuda import PretendCuda, installed
from tests.support.clips import as_flags, noisy, scenery, write_sweep
from tests.support.commands import exit_code
from wmscore.networks.lpips import Lpips
from wmscore.networks.wan_vae import WanEncoder, _compiled


@pytest.fixture
def settings(tmp_path, weights):
    yield write_sweep(tmp_path, samples=2, size=(32, 48)) | {
        "metrics": "psnr,lpips,latent_l2",
        "baselines": "false",
    }
    _compiled.cache_clear()


def flags(settings):
    return as_flags({name: value for name, value in settings.items() if name != "baselines"})


def swept(cards, card, fault, settings, *more):
    command = [
        sys.executable,
        "-m",
        "tests.support.pretend_sweep",
        cards,
        card,
        fault,
        "run",
        *flags(settings),
        *more,
    ]
    return subprocess.run([*command, "--no-baselines", "--device=cuda"], capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("card", "dtype", "tolerance"), [("H100", "bfloat16", 0.05), ("T4", "float32", 1e-4)]
)
def test_two_gpus_give_the_cpus_figures_in_the_dtype_of_the_workers_card(
    settings, tmp_path, card, dtype, tolerance
):
    done = swept("H100,H100", card, "none", settings)
    assert done.returncode == 0, done.stderr
    # A worker's warning reaches the terminal.
    assert set(re.findall(r"UserWarning: ready on GPU (\d)", done.stderr)) == {"0", "1"}
    results, expected = wmscore.load(settings["out"]), wmscore.score(**settings | {"out": tmp_path / "cpu"})
    assert [results.run["metrics"][name]["dtype"] for name in ("lpips", "latent_l2")] == ["float32", dtype]
    assert results.scalars() == pytest.approx(expected.scalars(), rel=tolerance)
    assert results.scalars()["lpips"] == pytest.approx(expected.scalars()["lpips"], rel=1e-4)


@pytest.mark.slow
def test_a_race_starts_again_in_float32_where_a_workers_card_lacks_bfloat16(settings):
    done = swept("H100", "T4", "none", settings, "--race", "--finalists=1")
    assert done.returncode == 0, done.stderr
    run = wmscore.load(settings["out"]).run
    assert (run["race"]["finalists"], run["metrics"]["latent_l2"]["dtype"]) == (["step_2"], "float32")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("card", "fault", "cause"),
    [("H100", "wrong", "alexnet fails its self-check"), ("V100", "none", "no kernels for the V100")],
)
def test_a_worker_that_cannot_be_trusted_stops_the_run_and_stores_nothing(settings, card, fault, cause):
    done = swept("H100", card, fault, settings | {"metrics": "psnr,lpips"})
    assert done.returncode == 1 and cause in done.stderr.splitlines()[-1] and "Traceback" not in done.stderr
    assert not list(Path(settings["out"]).glob("records/*/scores/lpips/*"))


def test_an_old_card_is_refused_or_passed_over(settings, capsys):
    with installed("V100"):
        assert exit_code("run", *flags(settings), "--device=cuda") == 2
        assert wmscore.score(**settings | {"metrics": "lpips", "device": "auto"}).run["device"] == "cpu"
    assert capsys.readouterr().err.count("no kernels for the V100") == 2


def test_check_tries_the_gpu_and_gives_its_rate(settings, capsys):
    with installed("T4"), PretendCuda():
        assert exit_code("check", *flags(settings | {"metrics": "lpips"}), "--device=cuda") == 0
    assert re.search(r"CPU's answers, and scores [\d.]+ clips a second", capsys.readouterr().out)


def test_running_out_of_memory_costs_only_that_metric_at_that_size(weights, monkeypatch):
    batches, attempts, features = [], [], Lpips.features

    def limited(self, frames):
        if frames.size > 2 * 64 * 64 * 3:
            raise torch.OutOfMemoryError
        batches.append((frames.shape[1], len(frames)))
        return features(self, frames)

    def too_large(self, frames):
        attempts.append(1)
        raise torch.OutOfMemoryError

    evaluator = wmscore.Evaluator("latent_l2,lpips", batch_size=8, baselines=False)
    monkeypatch.setattr(Lpips, "features", limited)
    monkeypatch.setattr(WanEncoder, "latents", too_large)
    for side in (64, 32):
        real = scenery(length=8, size=(side, side))
        evaluator.update(noisy(real, 5), real)
    results = evaluator.compute()
    assert set(batches) == {(64, 2), (32, 8)} and len(attempts) == 2 * 2
    assert "lpips" in results.scalars() and "too little memory for frames of" in str(results.run["warnings"])
