"""Inference-only layers, made from a file's tensors, for images (N, C, H, W) and clips (N, C, T, H, W)."""

from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Sizes = tuple[int, ...]


class Parameters:
    """A checkpoint's tensors, each of which must be taken exactly once."""

    def __init__(self, tensors: Mapping[str, Tensor], unused: tuple[str, ...] = ()) -> None:
        self._tensors = {
            name: tensor
            for name, tensor in tensors.items()
            if not name.startswith(unused) and not name.endswith("num_batches_tracked")
        }

    @classmethod
    def read(cls, path: Path, unused: tuple[str, ...] = ()) -> Self:
        return cls(torch.load(path, map_location="cpu", weights_only=True), unused)

    def has(self, prefix: str) -> bool:
        return any(name.startswith(prefix) for name in self._tensors)

    def take(self, name: str) -> Tensor:
        if name not in self._tensors:
            raise ValueError(f"it has no tensor {name}")
        return self._tensors.pop(name).float()

    def affine(self, name: str) -> tuple[Tensor, Tensor]:
        return self.take(f"{name}.weight"), self.take(f"{name}.bias")

    def folded(self, convolution: str, norm: str, epsilon: float = 1e-3) -> tuple[Tensor, Tensor]:
        """The weight and bias that equal a convolution and a batch normalisation, by default TensorFlow's."""
        weight, (gain, bias) = self.take(f"{convolution}.weight"), self.affine(norm)
        scale = gain / (self.take(f"{norm}.running_var") + epsilon).sqrt()
        shift = bias - scale * self.take(f"{norm}.running_mean")
        return weight * scale.view(-1, *[1] * (weight.ndim - 1)), shift

    def finish(self) -> None:
        if self._tensors:
            raise ValueError(f"it has tensors of another network, such as {next(iter(self._tensors))}")


class Conv(nn.Module):
    """A 2-D or 3-D convolution with its bias and ReLU. By default it pads to keep the size."""

    def __init__(
        self, weight: Tensor, bias: Tensor, stride: Sizes = (), padding: Sizes = (), relu: bool = True
    ) -> None:
        super().__init__()
        self.weight, self.bias, self.relu = nn.Parameter(weight), nn.Parameter(bias), relu
        self.stride = stride or (1,) * (weight.ndim - 2)
        self.padding = padding or tuple(taps // 2 for taps in weight.shape[2:])

    def forward(self, x: Tensor) -> Tensor:
        x = (F.conv2d if x.ndim == 4 else F.conv3d)(x, self.weight, self.bias, self.stride, self.padding)
        return x.relu_() if self.relu else x


def pad_same(x: Tensor, kernel: Sizes, stride: Sizes) -> Tensor:
    """TensorFlow's SAME padding with zeros: where it is uneven, the end gets more."""
    sides: list[int] = []
    for size, taps, step in zip(x.shape[2:], kernel, stride, strict=True):
        total = max(taps - (size % step or step), 0)
        sides = [total // 2, total - total // 2, *sides]
    return F.pad(x, sides) if any(sides) else x


class MaxPool(nn.Module):
    """`same` pads with zeros, which changes no maximum after a ReLU."""

    def __init__(self, kernel: Sizes, stride: Sizes, same: bool = False) -> None:
        super().__init__()
        self.kernel, self.stride, self.same = kernel, stride, same

    def forward(self, x: Tensor) -> Tensor:
        x = pad_same(x, self.kernel, self.stride) if self.same else x
        # One axis at a time is several times faster than torch's pooling, which also finds indices.
        for axis, (taps, step) in enumerate(zip(self.kernel, self.stride, strict=True), start=2):
            x = reduce(torch.maximum, x.unfold(axis, taps, step).unbind(-1))
        return x


class Branches(nn.Sequential):
    """Gives each layer the same input, and joins their channels."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([layer(x) for layer in self], dim=1)
