import platform

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from wmscore.networks import devices
from wmscore.networks.cpu import onednn, swap_convolutions
from wmscore.networks.cpu.winograd import FILTER_SIZES, Winograd
from wmscore.networks.layers import Conv, MaxPool

sides = st.integers(7, 45)
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the fast convolutions are for x86")


def normal(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator) for shape in shapes]


@on_x86
@given(
    st.sampled_from([(), (1,), (3,)]),
    st.sampled_from(FILTER_SIZES),
    st.tuples(st.integers(3, 6), sides, sides),
    st.integers(1, 2),
    st.booleans(),
    st.booleans(),
)
def test_winograd_is_convolution(in_time, in_space, shape, batch, padded, relu):
    kernel = (*in_time, *in_space)
    x, weight, bias = normal((batch, 5, *shape[-len(kernel) :]), (11, 5, *kernel), (11,))
    padding = tuple(taps // 2 * padded for taps in kernel)
    expected = (F.conv3d if in_time else F.conv2d)(x.double(), weight.double(), bias.double(), 1, padding)
    torch.testing.assert_close(
        Winograd(weight, bias, padding, relu)(x),
        (expected.relu() if relu else expected).float(),
        rtol=0,
        atol=2e-4 * weight[0].numel() ** 0.5,
    )


@given(
    st.tuples(*[st.integers(1, 3)] * 3), st.tuples(*[st.integers(1, 2)] * 3), st.tuples(sides, sides, sides)
)
def test_max_pool_is_torchs(kernel, stride, shape):
    (x,) = normal((1, 2, *shape))
    assert torch.equal(MaxPool(kernel, stride)(x), F.max_pool3d(x, kernel, stride))


def kinds_after_swapping(dtype=torch.float32):
    wide, narrow = (Conv(*normal((32, channels, 3, 3), (32,))) for channels in (32, 3))
    network = nn.Sequential(narrow, nn.Sequential(wide)).to(dtype)
    swap_convolutions(network)
    return [type(network[0]), type(network[1][0])]


@on_x86
@pytest.mark.parametrize("missing", ["_convolution_pointwise", "_get_mkldnn_serialized_md"])
def test_without_a_private_operator_the_stock_convolutions_stay(monkeypatch, missing):
    assert kinds_after_swapping() == [onednn.Convolution, Winograd]
    operators = torch.ops.mkldnn

    class Lacking:
        def __getattr__(self, name):
            if name == missing:
                raise AttributeError(name)
            return getattr(operators, name)

    monkeypatch.setattr(torch.ops, "mkldnn", Lacking())
    assert kinds_after_swapping() == [Conv, Conv]


@on_x86
@pytest.mark.parametrize(("supported", "kind"), [(True, onednn.Convolution), (False, Conv)])
def test_bfloat16_reaches_onednn_only_where_the_processor_runs_it(monkeypatch, supported, kind):
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: supported)
    assert kinds_after_swapping(torch.bfloat16) == [kind, kind]


@pytest.mark.parametrize("variable", ["ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA"])
@pytest.mark.parametrize(
    ("flags", "limit", "expected"),
    [
        ("avx2 avx512_bf16", "", True),
        ("avx2 avx512_bf16", "AVX512_CORE_BF16", True),
        ("avx2 avx512_bf16", "AVX2", False),
        ("avx2 amx_bf16", "avx512_core", False),
        ("avx2", "ALL", False),
    ],
)
def test_bfloat16_needs_the_instructions_and_leave_to_use_them(
    monkeypatch, tmp_path, variable, flags, limit, expected
):
    (tmp_path / "cpuinfo").write_text(f"flags : {flags}\n")
    monkeypatch.setattr(devices, "Path", lambda _: tmp_path / "cpuinfo")
    monkeypatch.delenv("ONEDNN_MAX_CPU_ISA", raising=False)
    monkeypatch.setenv(variable, limit)
    assert devices.cpu_has_bfloat16() == expected
