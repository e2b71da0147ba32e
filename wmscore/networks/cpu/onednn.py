"""Convolution by oneDNN, called as torch's compiler calls it: weights laid out once, and the ReLU fused.

Left to itself, torch gives a single thread's 1×1 convolutions to MKL, at half the speed on AMD processors.
"""

import platform

import torch
from torch import Tensor, nn

from wmscore.networks.layers import Sizes

_OPERATORS = (
    "_convolution_pointwise",
    "_reorder_convolution_weight",
    "_get_mkldnn_serialized_md",
    "_is_mkldnn_bf16_supported",
)
# For fewer channels, the layout that torch prepares is not the one that oneDNN then runs on.
_PACKED_MIN_CHANNELS = 8


def supports(dtype: torch.dtype) -> bool:
    if platform.machine() != "x86_64" or not all(hasattr(torch.ops.mkldnn, name) for name in _OPERATORS):
        return False
    return dtype == torch.float32 or (
        dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


class Convolution(nn.Module):
    """As `layers.Conv`, and fastest with channels last."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, stride: Sizes, padding: Sizes, relu: bool, groups: int = 1
    ) -> None:
        super().__init__()
        self._weight, self._bias, self._activation = weight, bias, "relu" if relu else "none"
        self._geometry = padding, stride, [1] * len(stride), groups
        self._by_shape: dict[torch.Size, Tensor] = {}
        self._by_layout: dict[bytes, Tensor] = {}

    def forward(self, x: Tensor) -> Tensor:
        weight = self._packed(x.shape) if x.shape[1] >= _PACKED_MIN_CHANNELS else self._weight
        return torch.ops.mkldnn._convolution_pointwise(
            x, weight, self._bias, *self._geometry, self._activation, [], ""
        )

    def _packed(self, shape: torch.Size) -> Tensor:
        """The input's shape decides the layout. Any other is converted, slowly, at each call."""
        if shape not in self._by_shape:
            plain = self._weight.to_dense()
            weight = torch.ops.mkldnn._reorder_convolution_weight(plain, *self._geometry, shape)
            layout = torch.ops.mkldnn._get_mkldnn_serialized_md(weight).numpy().tobytes()
            self._weight = self._by_shape[shape] = self._by_layout.setdefault(layout, weight)
        return self._by_shape[shape]
