"""Every function refuses what it cannot score, and names the argument."""

import doctest
import importlib
import inspect
import pkgutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch_world.metrics as peer

from wmscore import evaluation, metrics, plots
from wmscore.errors import Refused

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.random(shape, np.float32)


LABELS, FLAGS = np.arange(6) % 2, np.arange(6) % 2 == 0
CLASSES = {"train_x": floats(6, 8), "train_y": LABELS, "test_x": floats(6, 8), "test_y": LABELS}
IMAGES = {"pred": floats(2, 3, 12, 13), "target": floats(2, 3, 12, 13)}
VALID = {
    "linear_probe": CLASSES | {"train_y": floats(6, 2), "test_y": floats(6, 2)},
    "linear_probe of classes": CLASSES,
    "knn_accuracy": CLASSES,
    "attentive_probe": CLASSES | {"train_x": floats(6, 3, 8), "test_x": floats(6, 3, 8)},
    "r2_score": {"pred": floats(6, 2), "target": floats(6, 2)},
    "rankme": {"z": floats(6, 4)},
    "lidar": {"z": floats(6, 2, 4)},
    "rollout_error": {"pred": floats(2, 3, 4), "target": floats(2, 3, 4)},
    "psnr": IMAGES,
    "ssim": IMAGES,
    "chamfer_distance": {"x": floats(2, 5, 3), "y": floats(2, 4, 3)},
    "topk_accuracy": {"logits": floats(6, 3), "labels": LABELS},
    "recall_at_k": {"similarity": floats(6, 7), "targets": LABELS},
    "success_rate": {"success": FLAGS},
    "first_success": {"success": FLAGS.reshape(2, 3)},
    "progress": {"distances": floats(6, 3)},
    "path_length": {"positions": floats(6, 3, 2)},
    "smoothness": {"actions": floats(6, 3, 2)},
    "spl": {"success": FLAGS, "positions": floats(6, 3, 2), "goal": floats(6, 2)},
    "pusht_coverage": {"states": floats(6, 3, 5), "goal": floats(6, 5)},
}
ARGUMENTS = [(case, name) for case, arguments in VALID.items() for name in arguments]


def call(case, **changes):
    return getattr(metrics, case.split()[0])(**VALID[case] | changes)


def with_value(array, index, value):
    spoilt = array.astype(np.float32)
    spoilt.flat[index] = value
    return spoilt


@pytest.mark.parametrize(("case", "name"), ARGUMENTS)
@pytest.mark.parametrize("convert", [np.asarray, torch.as_tensor])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_bad_arrays_are_refused_by_name(case, name, convert):
    good = VALID[case][name]
    bad = [with_value(good, 0, np.nan), with_value(good, -1, np.nan), good[:0], good.flat[0], good + 1j]
    if name not in ("logits", "similarity"):  # where infinities mask candidates
        bad += [with_value(good, 0, np.inf), with_value(good, -1, -np.inf)]
    if len(VALID[case]) > 1:
        bad.append(good[:1])  # would broadcast
    for array in bad:
        with pytest.raises(Refused, match=rf"\b{name}\b"):
            call(case, **{name: convert(array)})


@pytest.mark.parametrize(
    ("case", "name", "value"),
    [
        ("linear_probe", "ridge", -1),
        ("linear_probe", "ridge", 0),
        ("linear_probe", "test_y", floats(6)),
        ("linear_probe", "test_y", np.ones((6, 2))),
        ("linear_probe", "test_x", floats(6, 1)),
        ("linear_probe of classes", "iterations", 0),
        ("linear_probe of classes", "test_y", LABELS * 1.0),
        ("linear_probe of classes", "train_y", np.eye(6, dtype=int)),
        ("knn_accuracy", "k", 2.5),
        ("knn_accuracy", "temperature", 0),
        ("attentive_probe", "num_heads", 3),
        ("attentive_probe", "epochs", 0),
        ("attentive_probe", "lr", 1e30),
        ("rankme", "z", floats(6, 2, 4)),
        ("rankme", "z", [[1, 2], [3]]),
        ("rankme", "z", [["a"]]),
        ("lidar", "z", floats(6, 1, 4)),
        ("rollout_error", "target", floats(2, 1, 4)),
        ("rollout_error", "p", 0),
        ("psnr", "target", 255 * IMAGES["target"]),
        ("psnr", "pred", np.zeros((2, 3, 12, 13), np.uint8)),
        ("ssim", "window", 13),
        ("ssim", "window", 4),
        ("ssim", "data_range", np.nan),
        ("chamfer_distance", "y", floats(2, 4, 2)),
        ("topk_accuracy", "labels", LABELS - 1),
        ("topk_accuracy", "labels", LABELS + 2),
        ("topk_accuracy", "k", 4),
        ("recall_at_k", "k", (1, 0)),
        ("recall_at_k", "similarity", np.full((7, 6), np.nan).T),
        ("success_rate", "confidence", 95),
        ("success_rate", "success", FLAGS.reshape(2, 3)),
        ("success_rate", "success", floats(6)),
        ("progress", "distances", -floats(6, 3)),
        ("path_length", "positions", [floats(3, 2), floats(3, 3)]),
        ("path_length", "positions", [floats(3, 2), np.full((1, 2), np.nan)]),
        ("smoothness", "actions", [floats(3, 2), floats(1, 2)]),
        ("first_success", "success", []),
        ("spl", "goal", floats(2)),
        ("pusht_coverage", "states", floats(6, 3, 4)),
    ],
)
def test_wrong_settings_and_shapes_are_refused_by_name(case, name, value):
    with pytest.raises(Refused, match=rf"\b{name}\b"):
        call(case, **{name: value})


def test_images_with_channels_last_are_refused():
    with pytest.raises(Refused, match="channels last"):
        metrics.psnr(floats(16, 16, 3), floats(16, 16, 3))


@pytest.mark.parametrize("case", VALID)
def test_tensors_arrays_and_strided_views_give_the_same(case):
    def result(convert):
        torch.manual_seed(0)
        found = call(case, **{name: convert(value) for name, value in VALID[case].items()})
        return (
            found if isinstance(found, (float, dict, metrics.Rate)) else getattr(found, "predictions", found)
        )

    before = {name: value.copy() for name, value in VALID[case].items()}
    of_arrays, of_tensors = result(np.asarray), result(torch.as_tensor)
    assert isinstance(of_tensors, torch.Tensor) == isinstance(of_arrays, np.ndarray)
    for other in (of_tensors, result(np.asfortranarray), result(lambda a: a.repeat(2, -1)[..., ::2])):
        assert (other.numpy() if isinstance(other, torch.Tensor) else other) == pytest.approx(of_arrays)
    np.testing.assert_equal(VALID[case], before)


@pytest.mark.parametrize("name", peer.__all__)
def test_changing_the_import_is_enough(name):
    def parameters(module):
        found = inspect.signature(getattr(module, name)).parameters.values()
        return [(p.name, None if p.name == "data_range" else p.default) for p in found]

    assert parameters(metrics) == parameters(peer)


def test_only_classifiers_load_torch():
    script = """
import sys
from wmscore import evaluation, metrics, plots
for name in set(metrics.__all__) - {"AttentiveProbe", "attentive_probe", "knn_accuracy"}:
    assert callable(getattr(metrics, name))
metrics.linear_probe([[0], [1]], [0.0, 1.0], [[0], [1]], [0.0, 1.0])
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_rollout_measures_and_the_renderer_import_without_poselib():
    script = """
import importlib, pkgutil, sys
sys.modules["poselib"] = None
import wmscore.demo.scene, wmscore.rollout
for module in pkgutil.iter_modules(wmscore.rollout.__path__, "wmscore.rollout."):
    importlib.import_module(module.name)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_examples_in_the_docstrings_run():
    names = [
        m.name for p in (metrics, evaluation) for m in pkgutil.iter_modules(p.__path__, f"{p.__name__}.")
    ]
    results = [doctest.testmod(module) for module in (plots, *map(importlib.import_module, names))]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) >= len(VALID)
