"""The networks as a GPU runs them, against the same networks as an x86 processor does."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
import torch

from tests.networks.cases import CASES, FRAMES
from wmscore.networks import wan_vae
from wmscore.networks.cpu import onednn
from wmscore.networks.layers import Conv
from wmscore.networks.runtime import Runtime

CONVOLUTIONAL = ["alexnet", "inception", "i3d", "wan_vae"]


def convolutions(network):
    return [layer for layer in network.modules() if isinstance(layer, Conv)]


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the fast convolutions are for x86")
@pytest.mark.parametrize("name", CONVOLUTIONAL)
def test_stock_convolutions_equal_the_swapped_ones(paths, usual_values, monkeypatch, name):
    case, swapped = CASES[name], usual_values(name)
    monkeypatch.setattr(onednn, "supports", lambda dtype: False)
    stock = case.values(Runtime.on().load(case.loader, paths[name]))
    # Equal bits would mean that the same convolutions ran twice.
    assert 0 < error(stock, swapped) < 1e-5


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 3e-2)])
@pytest.mark.parametrize("name", CASES)
def test_a_gpu_gives_the_values_of_a_cpu(paths, usual_values, gpu, name, dtype, tolerance):
    case, expected, inputs = CASES[name], usual_values(name), []
    with gpu:
        network = Runtime.on("cuda", dtype).load(case.loader, paths[name])
        assert {(p.device.type, p.dtype) for p in network.parameters()} == {("cuda", getattr(torch, dtype))}
        for conv in convolutions(network):
            conv.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0].stride(1)))
        found = case.values(network)
    assert error(found, expected) < tolerance
    # cuDNN transposes any input whose channels are not last.
    assert set(inputs) == ({1} if name in CONVOLUTIONAL else set())


def test_the_vae_neither_waits_for_the_gpu_nor_compiles_for_each_size(paths, gpu):
    # Other tests' compilations count towards dynamo's limit.
    torch.compiler.reset()
    with gpu:
        network = Runtime.on("cuda").load(wan_vae.WanEncoder, paths["wan_vae"])
        gpu.waits = 0
        network.latents(FRAMES[:5, :16, :16])
        compiled = gpu.compiled
        network.latents(FRAMES[:5, :24, :32])
    assert gpu.waits == 0
    assert gpu.compiled == compiled > 0


def test_a_clip_that_fails_leaves_nothing_in_the_vae(paths, usual_values):
    def failing():
        yield from FRAMES[:6, :16, :24]
        raise OSError

    network = Runtime.on().load(wan_vae.WanEncoder, paths["wan_vae"])
    with pytest.raises(OSError):
        network.latents(failing())
    np.testing.assert_array_equal(CASES["wan_vae"].values(network), usual_values("wan_vae"))


def test_frames_may_have_any_strides(paths):
    network, flipped = Runtime.on().load(CASES["alexnet"].loader, paths["alexnet"]), FRAMES[..., ::-1]
    np.testing.assert_array_equal(network.between(flipped, FRAMES), network.between(flipped.copy(), FRAMES))


@pytest.mark.parametrize("size", [(40, 56), (37, 21)])
def test_clip_resizes_as_torchvision_does(paths, size):
    from torchvision.transforms.v2 import InterpolationMode
    from torchvision.transforms.v2.functional import resize

    network = Runtime.on().load(CASES["clip"].loader, paths["clip"])
    frames = FRAMES[:, : size[0], : size[1]].copy()
    resized = resize(torch.from_numpy(frames).movedim(-1, 1), [32], InterpolationMode.BICUBIC)
    expected = network.encode_frames(resized.movedim(1, -1).numpy())
    np.testing.assert_array_equal(network.encode_frames(frames), expected)


ON_A_PLAIN_MACHINE = """
import sys
from pathlib import Path

sys.modules["torchvision"] = sys.modules["lpips"] = None
import numpy as np
from tests.networks.cases import CASES
from wmscore.networks.runtime import Runtime

saved, *paths = map(Path, sys.argv[1:])
dtypes = {"alexnet": "bfloat16", "clip": "float32", "dino": "float32"}
networks = {n: Runtime.on("cpu", dtypes[n]).load(CASES[n].loader, path) for n, path in zip(dtypes, paths)}
np.savez(saved, **{name: CASES[name].values(network) for name, network in networks.items()})
"""


@pytest.mark.slow
def test_networks_run_without_torchvision_lpips_or_avx512(paths, usual_values, tmp_path):
    saved = tmp_path / "values.npz"
    command = [
        sys.executable,
        "-c",
        ON_A_PLAIN_MACHINE,
        saved,
        paths["alexnet"],
        paths["clip"],
        paths["dino"],
    ]
    subprocess.run(command, check=True, env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"})
    found = np.load(saved)
    assert error(found["alexnet"], usual_values("alexnet")) < 0.02
    for name in ("clip", "dino"):
        np.testing.assert_allclose(found[name], usual_values(name), rtol=0, atol=1e-6)
