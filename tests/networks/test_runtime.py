"""Inside a training loop, the networks neither follow nor change the caller's state."""

import pickle
import random
import threading
from contextlib import ExitStack, contextmanager
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.networks.cases import CASES
from wmscore.networks.runtime import Runtime

HAS_LEVELS = hasattr(torch.backends, "fp32_precision")
OPERATORS = ["cudnn.conv", "cudnn.rnn", "cuda.matmul", "mkldnn.conv", "mkldnn.rnn", "mkldnn.matmul"]
PRECISIONS = [f"{operator}.fp32_precision" for operator in OPERATORS] if HAS_LEVELS else []
FLAGS = ["cudnn.benchmark", "cudnn.allow_tf32", "cuda.matmul.allow_tf32"]


def reading(read, *arguments):
    """torch refuses to read its older flags where the newer ones disagree with them."""
    try:
        return read(*arguments)
    except RuntimeError:
        return "mixed"


def backends():
    flags = {name: reading(attrgetter(name), torch.backends) for name in FLAGS + PRECISIONS}
    return flags | {"matmul": reading(torch.get_float32_matmul_precision)}


def state():
    from huggingface_hub.utils import are_progress_bars_disabled
    from transformers.utils import logging

    return backends() | {
        "new tensors": (torch.empty(0).dtype, torch.empty(0).device),
        "modes": (
            torch.is_grad_enabled(),
            torch.is_inference_mode_enabled(),
            torch.is_autocast_enabled("cpu"),
        ),
        "generators": (
            torch.get_rng_state().tolist(),
            pickle.dumps(np.random.get_state()),
            random.getstate(),
        ),
        "bars": (logging.is_progress_bar_enabled(), are_progress_bars_disabled(), logging.get_verbosity()),
        "dynamo": torch._dynamo.config.suppress_errors,
    }


@contextmanager
def setting(name, value):
    """Sets one of torch.backends, or the matrix products' precision, and returns all to the defaults."""
    *owners, flag = name.split(".")
    owner = attrgetter(".".join(owners))(torch.backends) if owners else torch.backends
    before = getattr(owner, flag, None)
    torch.set_float32_matmul_precision(value) if name == "matmul" else setattr(owner, flag, value)
    try:
        yield
    finally:
        if name != "matmul":
            setattr(owner, flag, before)
        torch.set_float32_matmul_precision("highest")
        if HAS_LEVELS:
            torch.backends.cuda.matmul.fp32_precision = torch.backends.mkldnn.matmul.fp32_precision = "none"


@contextmanager
def training_loop():
    with ExitStack() as stack:
        stack.enter_context(setting("matmul", "medium"))
        stack.enter_context(setting("cudnn.benchmark", True))
        stack.enter_context(torch.autocast("cpu", torch.bfloat16))
        stack.callback(torch.set_default_dtype, torch.float32)
        torch.set_default_dtype(torch.float64)
        stack.callback(torch.set_default_device, None)
        torch.set_default_device("meta")
        yield


@pytest.mark.parametrize("name", CASES)
def test_a_network_neither_follows_nor_changes_the_callers_state(paths, usual_values, name):
    from transformers.utils import logging

    case, expected = CASES[name], usual_values(name)
    logging.enable_progress_bar()
    with training_loop():
        before = state()
        with torch.inference_mode():
            network = case.loader(paths[name], Runtime.on())
        found = case.values(network)
        assert state() == before
    np.testing.assert_array_equal(found, expected)
    assert found.dtype == expected.dtype


def newer(*arguments):
    return pytest.param(*arguments, marks=pytest.mark.skipif(not HAS_LEVELS, reason="new in torch 2.9"))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("cudnn.benchmark", True),
        ("cuda.matmul.allow_tf32", True),
        ("matmul", "high"),
        ("matmul", "medium"),
        newer("fp32_precision", "tf32"),
        newer("fp32_precision", "ieee"),
        newer("cudnn.fp32_precision", "tf32"),
        newer("cuda.matmul.fp32_precision", "tf32"),
        newer("mkldnn.conv.fp32_precision", "bf16"),
        newer("cudnn.conv.fp32_precision", "tf32"),
    ],
)
def test_float32_is_exact_inside_and_as_the_caller_chose_afterwards(name, value):
    def with_each_general_precision():
        """A level that was following the general one must go on following it."""
        readings = [backends()]
        for general in ("ieee", "tf32", "none") if HAS_LEVELS else ():
            chosen, torch.backends.fp32_precision = torch.backends.fp32_precision, general
            readings.append(backends())
            torch.backends.fp32_precision = chosen
        return readings

    with setting(name, value):
        before = with_each_general_precision()
        with Runtime.on().inference():
            inside = backends()
        assert with_each_general_precision() == before
    assert {inside[precision] for precision in PRECISIONS} <= {"ieee"}
    assert HAS_LEVELS or inside["cudnn.allow_tf32"] is False
    assert inside["matmul"] == "highest"
    assert inside["cudnn.benchmark"] is inside["cuda.matmul.allow_tf32"] is False


def test_choosing_a_gpu_changes_no_setting():
    before = backends()
    Runtime.on("cuda")
    assert backends() == before


def test_a_users_loader_is_guarded_even_when_it_fails():
    runtime, seen = Runtime.on(), []

    def loader(*arguments):
        torch.manual_seed(5)
        np.random.rand(), random.random()
        output = torch.nn.Linear(2, 2)(torch.ones(1, 2))
        seen.append((*arguments, output.dtype, output.device.type, output.requires_grad))
        raise KeyError

    with training_loop():
        before = state()
        with pytest.raises(KeyError):
            runtime.load(loader, Path("weights"))
        assert state() == before
    assert seen == [(Path("weights"), runtime, torch.float32, "cpu", False)]


def test_the_generators_of_all_gpus_are_restored(monkeypatch):
    states = {0: "first", 1: "second"}
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(states))
    monkeypatch.setattr(torch.cuda, "get_rng_state", states.get)
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda value, gpu: states.update({gpu: value}))
    Runtime.on().load(lambda path, runtime: states.update({0: "drawn", 1: "drawn"}), Path())
    assert states == {0: "first", 1: "second"}


def test_the_settings_hold_until_the_last_user_leaves():
    entered, released = threading.Event(), threading.Event()

    def other_thread():
        with Runtime.inference():
            entered.set()
            released.wait(60)

    thread = threading.Thread(target=other_thread)
    with setting("matmul", "medium"):
        thread.start()
        entered.wait(60)
        with Runtime.inference():
            with Runtime.inference():
                released.set()
            thread.join()
            assert torch.get_float32_matmul_precision() == "highest"
            assert torch.is_inference_mode_enabled()
        assert torch.get_float32_matmul_precision() == "medium"
