"""The Inception-v3 of FID: TensorFlow's 2015-12-05 graph, with pytorch-fid's weights."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wmscore.networks.layers import Conv, Layer, Parameters, branches, chain, max_pool, max_pool_same
from wmscore.networks.runtime import Runtime

_UNPADDED = (0, 0, 0)


def _halve(x: Tensor) -> Tensor:
    return max_pool(x, (1, 3, 3), (1, 2, 2))


def _average(x: Tensor) -> Tensor:
    # Unlike torchvision's, this graph's average leaves the padding out.
    return F.avg_pool2d(x.permute(0, 3, 1, 2), 3, 1, 1, count_include_pad=False).permute(0, 2, 3, 1)


class _Block:
    """Builds the layers under one name of the checkpoint."""

    def __init__(self, parameters: Parameters, runtime: Runtime, prefix: str = "") -> None:
        self._parameters, self._runtime, self._prefix = parameters, runtime, prefix

    def conv(self, name: str, step: int = 1, padded: bool = True, relu: bool = True) -> Conv:
        weight, bias = self._parameters.folded(f"{self._prefix}{name}.conv", f"{self._prefix}{name}.bn", 1e-3)
        padding = None if padded and step == 1 else _UNPADDED
        return Conv(weight, bias, self._runtime, (1, step, step), padding, relu)

    def series(self, name: str, count: int, last_step: int = 1) -> Layer:
        return chain(*(self.conv(f"{name}_{i}", last_step if i == count else 1) for i in range(1, count + 1)))

    def averaged(self) -> Layer:
        # The average commutes with a 1×1 convolution, and is cheaper on that one's few channels.
        return chain(self.conv("branch_pool", relu=False), _average, torch.relu_)

    def at_35(self) -> Layer:
        towers = self.series("branch5x5", 2), self.series("branch3x3dbl", 3)
        return branches(self.conv("branch1x1"), *towers, self.averaged())

    def to_17(self) -> Layer:
        return branches(self.conv("branch3x3", step=2), self.series("branch3x3dbl", 3, last_step=2), _halve)

    def at_17(self) -> Layer:
        towers = self.series("branch7x7", 3), self.series("branch7x7dbl", 5)
        return branches(self.conv("branch1x1"), *towers, self.averaged())

    def to_8(self) -> Layer:
        towers = self.series("branch3x3", 2, last_step=2), self.series("branch7x7x3", 4, last_step=2)
        return branches(*towers, _halve)

    def at_8(self, last: bool) -> Layer:
        def forked(name: str, depth: int) -> Layer:
            ends = (self.conv(f"{name}_{depth + 1}{side}") for side in "ab")
            return chain(self.series(name, depth), branches(*ends))

        # The last block of the original graph takes a maximum where the paper has an average.
        pool = (
            chain(lambda x: max_pool_same(x, (1, 3, 3)), self.conv("branch_pool"))
            if last
            else self.averaged()
        )
        return branches(self.conv("branch1x1"), forked("branch3x3", 1), forked("branch3x3dbl", 2), pool)


class Inception:
    def __init__(self, path: Path, runtime: Runtime) -> None:
        self._runtime = runtime
        parameters = Parameters.read(path, unused=("fc.",))
        stem = _Block(parameters, runtime)

        def mixed(name: str) -> _Block:
            return _Block(parameters, runtime, f"Mixed_{name}.")

        self._layers = chain(
            stem.conv("Conv2d_1a_3x3", step=2),
            stem.conv("Conv2d_2a_3x3", padded=False),
            stem.conv("Conv2d_2b_3x3"),
            _halve,
            stem.conv("Conv2d_3b_1x1"),
            stem.conv("Conv2d_4a_3x3", padded=False),
            _halve,
            *(mixed(name).at_35() for name in ("5b", "5c", "5d")),
            mixed("6a").to_17(),
            *(mixed(name).at_17() for name in ("6b", "6c", "6d", "6e")),
            mixed("7a").to_8(),
            mixed("7b").at_8(last=False),
            mixed("7c").at_8(last=True),
        )
        parameters.finish()

    @torch.inference_mode()
    def features(self, frames: np.ndarray) -> Tensor:
        """(N, 2048) float32 on the device, of (N, H, W, 3) uint8."""
        x = self._runtime.activations(self._runtime.resized(frames, (299, 299)))
        return self._layers(x).mean((1, 2), dtype=torch.float32)
