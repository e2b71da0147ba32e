import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from wmscore.networks.cpu.winograd import FILTER_SIZES, Winograd
from wmscore.networks.layers import max_pool

sides = st.integers(7, 45)


@given(
    st.sampled_from([1, 3]),
    st.sampled_from(FILTER_SIZES),
    st.tuples(st.integers(3, 6), sides, sides),
    st.booleans(),
    st.booleans(),
)
def test_winograd_is_convolution(t, size, shape, padded, relu):
    h, w = size
    generator = torch.Generator().manual_seed(0)
    x, weight, bias = (torch.randn(s, generator=generator) for s in ((*shape, 5), (11, 5, t, h, w), (11,)))
    padding = (t // 2, h // 2, w // 2) if padded else (0, 0, 0)
    expected = F.conv3d(x.permute(3, 0, 1, 2).double(), weight.double(), bias.double(), padding=padding)
    expected = (expected.relu() if relu else expected).permute(1, 2, 3, 0).float()
    torch.testing.assert_close(
        Winograd(weight, bias, padding, relu)(x), expected, rtol=0, atol=2e-4 * (5 * t * h * w) ** 0.5
    )


@given(
    st.tuples(*[st.integers(1, 3)] * 3), st.tuples(*[st.integers(1, 2)] * 3), st.tuples(sides, sides, sides)
)
def test_max_pool_is_torchs(kernel, stride, shape):
    x = torch.randn(*shape, 2, generator=torch.Generator().manual_seed(0))
    assert torch.equal(
        max_pool(x, kernel, stride), F.max_pool3d(x.permute(3, 0, 1, 2), kernel, stride).permute(1, 2, 3, 0)
    )
