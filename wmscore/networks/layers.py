"""Inference-only layers on activations laid out as (T, H, W, C): frames of a clip, or a batch of images."""

from collections.abc import Callable, Mapping
from functools import reduce
from pathlib import Path
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from wmscore.networks.cpu import onednn, winograd
from wmscore.networks.runtime import Runtime

Triple = tuple[int, int, int]
Layer = Callable[[Tensor], Tensor]

# With fewer channels, moving tiles in and out costs more than Winograd's method saves.
_WINOGRAD_MIN_CHANNELS = 24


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

    def folded(self, convolution: str, norm: str, epsilon: float) -> tuple[Tensor, Tensor]:
        """The weight and bias that equal a convolution followed by batch normalisation."""
        weight, (gain, bias) = self.take(f"{convolution}.weight"), self.affine(norm)
        scale = gain / (self.take(f"{norm}.running_var") + epsilon).sqrt()
        shift = bias - scale * self.take(f"{norm}.running_mean")
        return weight * scale.view(-1, *[1] * (weight.ndim - 1)), shift

    def finish(self) -> None:
        if self._tensors:
            raise ValueError(f"it has tensors of another network, such as {next(iter(self._tensors))}")


class Conv:
    """A 2-D or 3-D convolution with its bias and ReLU. By default it pads to keep the size."""

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor,
        runtime: Runtime,
        stride: Triple = (1, 1, 1),
        padding: tuple[int, ...] | None = None,
        relu: bool = True,
    ) -> None:
        weight = weight[:, :, None] if weight.ndim == 4 else weight
        self.kernel = tuple(weight.shape[2:])
        padding = padding or tuple(taps // 2 for taps in self.kernel)
        fast_cpu = runtime.device.type == "cpu" and onednn.AVAILABLE
        wide = min(weight.shape[:2]) >= _WINOGRAD_MIN_CHANNELS
        suits = wide and stride == (1, 1, 1) and self.kernel[1:] in winograd.FILTER_SIZES
        self._layer: Layer
        if fast_cpu and suits and runtime.dtype == torch.float32:
            self._layer = winograd.Winograd(weight, bias, padding, relu)
            return
        # Without taps over time, the frames are a batch of images.
        flat = self.kernel[0] == 1
        weight, bias = runtime.place(weight[:, :, 0] if flat else weight), runtime.place(bias)
        convolve = (onednn.Convolution if fast_cpu else _stock)(
            weight, bias, stride[flat:], padding[flat:], relu
        )
        self._layer = lambda x: (
            convolve((x if flat else x[None]).movedim(-1, 1)).movedim(1, -1).flatten(0, -4)
        )

    def __call__(self, x: Tensor) -> Tensor:
        return self._layer(x.contiguous())


def _stock(
    weight: Tensor, bias: Tensor, stride: tuple[int, ...], padding: tuple[int, ...], relu: bool
) -> Layer:
    convolve = F.conv2d if weight.ndim == 4 else F.conv3d
    return chain(lambda x: convolve(x, weight, bias, stride, padding), *[torch.relu_] * relu)


def pad_same(x: Tensor, kernel: tuple[int, ...], stride: Triple) -> Tensor:
    """TensorFlow's SAME padding with zeros: where it is uneven, the end gets more."""
    sides = [0, 0]
    for size, taps, step in reversed(list(zip(x.shape, kernel, stride, strict=False))):
        total = max(taps - (size % step or step), 0)
        sides += [total // 2, total - total // 2]
    return F.pad(x, sides) if any(sides) else x


def max_pool(x: Tensor, kernel: Triple, stride: Triple) -> Tensor:
    """Without padding. One axis at a time is several times faster than torch's, which also finds indices."""
    for axis, (taps, step) in enumerate(zip(kernel, stride, strict=True)):
        x = reduce(torch.maximum, x.unfold(axis, taps, step).unbind(-1))
    return x


def max_pool_same(x: Tensor, kernel: Triple, stride: Triple = (1, 1, 1)) -> Tensor:
    """For activations after a ReLU, where padding with zeros changes no maximum."""
    return max_pool(pad_same(x, kernel, stride), kernel, stride)


def chain(*layers: Layer) -> Layer:
    return lambda x: reduce(lambda value, layer: layer(value), layers, x)


def branches(*layers: Layer) -> Layer:
    return lambda x: torch.cat([layer(x) for layer in layers], dim=-1)
