"""Convolution by oneDNN, called as torch's compiler calls it: weights laid out once, and the ReLU fused.

Left to itself, torch gives a single thread's 1×1 convolutions to MKL, at half the speed on AMD processors.
"""

import platform

import torch
from torch import Tensor

AVAILABLE = torch.backends.mkldnn.is_available() and platform.machine() == "x86_64"

# For fewer channels, the layout that torch prepares is not the one that oneDNN then runs on.
_PACKED_MIN_CHANNELS = 8


class Convolution:
    """Of (N, C, H, W) or (N, C, T, H, W), channels last."""

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None,
        stride: tuple[int, ...],
        padding: tuple[int, ...],
        relu: bool = False,
        groups: int = 1,
    ) -> None:
        self._weight, self._bias, self._activation = weight, bias, "relu" if relu else "none"
        self._geometry = padding, stride, [1] * len(stride), groups

    def __call__(self, x: Tensor) -> Tensor:
        operations = torch.ops.mkldnn
        if not self._weight.is_mkldnn and x.shape[1] >= _PACKED_MIN_CHANNELS:
            self._weight = operations._reorder_convolution_weight(self._weight, *self._geometry, x.shape)
        return operations._convolution_pointwise(
            x, self._weight, self._bias, *self._geometry, self._activation, [], ""
        )
