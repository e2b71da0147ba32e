"""A GPU must prove itself before it scores."""

import pytest

from tests.networks.cases import CASES
from tests.networks.pretend_cuda import PretendCuda, installed
from wmscore.errors import Fatal
from wmscore.networks import devices, wan_vae
from wmscore.networks.catalogue import ALEXNET, I3D, WAN_VAE
from wmscore.networks.devices import dtype_of, why_gpus_are_unusable
from wmscore.networks.runtime import Runtime
from wmscore.networks.self_check import proven


def loaded(name, paths, dtype="float32"):
    return proven(name, CASES[name].loader, paths[name], Runtime.on("cuda", dtype))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", CASES)
def test_a_sound_gpu_keeps_every_optimisation(paths, gpu, capsys, name, dtype):
    with gpu:
        assert loaded(name, paths, dtype)._runtime == Runtime.on("cuda", dtype)
    assert "runs without" not in capsys.readouterr().err


def test_a_wrong_compiled_kernel_is_dropped(paths, usual_values, gpu, monkeypatch, capsys):
    with gpu, monkeypatch.context() as planted:
        planted.setattr(wan_vae, "_compiled", lambda kernel: lambda x, *rest: kernel(1.01 * x, *rest))
        values = CASES["wan_vae"].values(loaded("wan_vae", paths))
    assert values == pytest.approx(usual_values("wan_vae"), abs=1e-4)
    assert "wan_vae runs without compiled kernels on this GPU" in capsys.readouterr().err


class WrongConvolutions(PretendCuda):
    def __init__(self, spoils, factor):
        super().__init__()
        self.spoils, self.factor = spoils, factor

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = super().__torch_function__(func, types, args, kwargs)
        is_wrong = func.__name__ == "conv2d" and getattr(result.untyped_storage(), "on_gpu", False)
        if is_wrong and self.spoils(args[1]):
            result[:, ::2] *= self.factor
        return result


def test_a_wrong_kernel_for_channels_last_is_avoided(paths, usual_values, capsys):
    with WrongConvolutions(lambda weight: not weight.is_contiguous(), 1.01):
        values = CASES["alexnet"].values(loaded("alexnet", paths))
    assert values == pytest.approx(usual_values("alexnet"), abs=1e-5)
    assert "without the channels-last layout" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("dtype", "factor"), [("float32", 1.002), ("bfloat16", 1.3), ("float32", float("nan"))]
)
def test_a_fault_that_nothing_avoids_stops_the_run(paths, dtype, factor):
    with (
        WrongConvolutions(lambda weight: True, factor),
        pytest.raises(Fatal, match="alexnet fails its self-check"),
    ):
        loaded("alexnet", paths, dtype)


@pytest.mark.parametrize(
    ("card", "precision", "dtypes"),
    [
        ("H100", "exact", ["float32", "bfloat16"]),
        ("H100", "fast", ["bfloat16", "bfloat16"]),
        ("H100", "float32", ["float32", "float32"]),
        ("T4", "exact", ["float32", "float32"]),
        ("T4", "fast", ["float32", "float32"]),
    ],
)
def test_the_dtype_follows_the_card(card, precision, dtypes):
    with installed(card):
        assert why_gpus_are_unusable() is None
        assert [dtype_of(network, "cuda", precision) for network in (ALEXNET, WAN_VAE)] == dtypes


def test_i3d_stays_in_float32_since_fvd_cannot_bear_less(monkeypatch):
    monkeypatch.setattr(devices, "cpu_has_bfloat16", lambda: True)
    with installed("H100"):
        for device in ("cpu", "cuda"):
            assert [dtype_of(network, device, "fast") for network in (ALEXNET, I3D)] == [
                "bfloat16",
                "float32",
            ]


def test_an_old_card_and_an_old_driver_are_named():
    with installed("H100", "V100"):
        assert "no kernels for the V100 (capability 7.0)" in why_gpus_are_unusable()
    with installed("H100", driver_fits=False):
        assert "driver on your system is too old" in why_gpus_are_unusable()
