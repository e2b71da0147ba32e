"""Checkpoints' names as trainers write them."""

import random

import pytest

from wmscore.results.runs import in_training_order, predecessors, series_and_step, steps


@pytest.mark.parametrize(
    ("name", "series", "step"),
    [
        ("step_1000", "step_N", 1000),
        ("step_0", "step_N", 0),
        ("checkpoint-1000", "checkpoint-N", 1000),
        ("run2/step_1000", "run2/step_N", 1000),
        ("epoch=3-step=1000", "step=N", 1000),
        ("epoch=3-step=1000-val_loss=0.12", "step=N", 1000),
        ("iter_0001000", "iter_N", 1000),
        ("global_step1000", "global_stepN", 1000),
        ("step_1000_lr0.1", "step_N_lr0.1", 1000),
        ("step_1000_480p", "step_N_480p", 1000),
        ("step1000masked", "stepNmasked", 1000),
        ("ddim_steps50_checkpoint-1000", "ddim_steps50_checkpoint-N", 1000),
        ("step_2k", "step_N", 2000),
        ("step_4.1M", "step_N", 4_100_000),
        ("1.5M", "N", 1_500_000),
        ("0050000", "N", 50_000),
        ("step_1000_ema", "step_N_ema", 1000),
        ("model_1000", "model_N", 1000),
        ("epoch_3", "epoch_N", 3),
        ("a/step_1000/ema", "a/step_N/ema", 1000),
        ("2000/ema", "N/ema", 2000),
        ("step_1000/cfg_3", "step_N/cfg_3", 1000),
        ("wm_5000", "wm_N", 5000),
        ("wm_250", "wm_N", 250),
        ("wm_4999", "wm_N", 4999),
        ("wm_20k", "wm_N", 20_000),
        ("wm_0003", "wm_N", 3),
        ("step_100_loss0.32", "step_N", 100),
        ("step_100_20270104_1530", "step_N", 100),
    ],
)
def test_steps_are_read_as_trainers_write_them(name, series, step):
    assert series_and_step(name) == (series, step)


@pytest.mark.parametrize(
    "name",
    [
        "final",
        "run2/best",
        "seed_1",
        "lr0.1",
        "0.5",
        "model_300M",
        "step_1_000",
        "step_1e5",
        "dit_7b",
        "model_v2",
        "cfg_7",
        "dit_512",
        "resnet50",
        "baseline_2026",
    ],
)
def test_other_numbers_are_not_steps(name):
    assert series_and_step(name) == (name, None)


@pytest.mark.parametrize(
    "names",
    [
        "step_500 step_2k step_10k step_1.5M final",
        "step_500 step_500_ema step_1000 step_1000_ema final final_ema",
        "a/step_900 a/step_1k b/step_2 a/last",
        "500 2k 1.5M checkpoint-last",
        "base tuned_2 tuned_10",
    ],
)
def test_the_order_is_that_of_training(names):
    assert in_training_order(random.Random(0).sample(names.split(), len(names.split()))) == names.split()


@pytest.mark.parametrize(
    ("names", "pairs"),
    [
        ("step_500 step_2k final", "step_500>step_2k step_2k>final"),
        ("step_1 step_1_ema step_2 step_2_ema", "step_1>step_2 step_1_ema>step_2_ema"),
        (
            "step_1 step_1/ema step_2/ema final final/ema",
            "step_1/ema>step_2/ema step_2/ema>final/ema step_1>final",
        ),
        ("step_1 step_1_ema ema_final", "step_1_ema>ema_final"),
        ("wm_step_1 wm_step_1_ema final", "wm_step_1>final"),
        ("a/step_1 b/step_2 b/model_final.pt", "b/step_2>b/model_final.pt"),
        ("a_step_1 b_step_2 final", ""),
        ("step_1 final last best", "step_1>final step_1>last"),
        ("step_1 step_2 baseline", "step_1>step_2"),
        ("step_1k step_1000", ""),
        ("base rlvr final model_v1 model_v2 cfg_3 cfg_7", ""),
    ],
)
def test_the_one_before_is_of_the_same_series(names, pairs):
    assert {f"{before}>{after}" for after, before in predecessors(names.split()).items()} == set(
        pairs.split()
    )


def test_a_sweep_has_an_axis_of_steps_only_if_every_name_has_a_place_on_it():
    assert steps(["step_1k", "step_1k_ema", "step_2k", "final"]) == {
        "step_1k": 1000,
        "step_1k_ema": 1000,
        "step_2k": 2000,
        "final": 3000,
    }
    assert steps(["step_1", "baseline"]) is None
