"""The Inception-v3 of FID: TensorFlow's 2015-12-05 graph, with pytorch-fid's weights."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from wmscore.networks.layers import Branches, Conv, MaxPool, Parameters
from wmscore.networks.runtime import Runtime


def _halving() -> MaxPool:
    return MaxPool((3, 3), (2, 2))


class _Block:
    """Builds the layers under one name of the checkpoint. 35, 17 and 8 are the sides of their outputs."""

    def __init__(self, parameters: Parameters, prefix: str = "") -> None:
        self._parameters, self._prefix = parameters, prefix

    def conv(self, name: str, step: int = 1, padded: bool = True, relu: bool = True) -> Conv:
        weight, bias = self._parameters.folded(f"{self._prefix}{name}.conv", f"{self._prefix}{name}.bn")
        return Conv(weight, bias, (step, step), () if padded and step == 1 else (0, 0), relu)

    def series(self, name: str, count: int, last_step: int = 1) -> nn.Module:
        steps = [1] * (count - 1) + [last_step]
        return nn.Sequential(*(self.conv(f"{name}_{i}", step) for i, step in enumerate(steps, start=1)))

    def averaged(self) -> nn.Module:
        # Unlike torchvision's, this graph's average leaves the padding out.
        average = nn.AvgPool2d(3, 1, 1, count_include_pad=False)
        # It commutes with a 1×1 convolution, and is cheaper on that one's few channels.
        return nn.Sequential(self.conv("branch_pool", relu=False), average, nn.ReLU(inplace=True))

    def at_35(self) -> Branches:
        towers = self.series("branch5x5", 2), self.series("branch3x3dbl", 3)
        return Branches(self.conv("branch1x1"), *towers, self.averaged())

    def to_17(self) -> Branches:
        return Branches(
            self.conv("branch3x3", step=2), self.series("branch3x3dbl", 3, last_step=2), _halving()
        )

    def at_17(self) -> Branches:
        towers = self.series("branch7x7", 3), self.series("branch7x7dbl", 5)
        return Branches(self.conv("branch1x1"), *towers, self.averaged())

    def to_8(self) -> Branches:
        towers = self.series("branch3x3", 2, last_step=2), self.series("branch7x7x3", 4, last_step=2)
        return Branches(*towers, _halving())

    def maximised(self) -> nn.Module:
        return nn.Sequential(MaxPool((3, 3), (1, 1), same=True), self.conv("branch_pool"))

    def forked(self, name: str, depth: int) -> nn.Module:
        ends = (self.conv(f"{name}_{depth + 1}{side}") for side in "ab")
        return nn.Sequential(self.series(name, depth), Branches(*ends))

    def at_8(self, last: bool) -> Branches:
        towers = self.forked("branch3x3", 1), self.forked("branch3x3dbl", 2)
        # The last block of the original graph takes a maximum where the paper has an average.
        return Branches(self.conv("branch1x1"), *towers, self.maximised() if last else self.averaged())


class Inception(nn.Module):
    """Images (N, 3, 299, 299) in [−1, 1] to features (N, 2048). Szegedy et al., 2016; Heusel et al., 2017."""

    @Runtime.inference()
    def __init__(self, path: Path, runtime: Runtime) -> None:
        super().__init__()
        self._runtime = runtime
        parameters = Parameters.read(path, unused=("fc.",))
        stem = _Block(parameters)

        def mixed(name: str) -> _Block:
            return _Block(parameters, f"Mixed_{name}.")

        self.layers = nn.Sequential(
            stem.conv("Conv2d_1a_3x3", step=2),
            stem.conv("Conv2d_2a_3x3", padded=False),
            stem.conv("Conv2d_2b_3x3"),
            _halving(),
            stem.conv("Conv2d_3b_1x1"),
            stem.conv("Conv2d_4a_3x3", padded=False),
            _halving(),
            *(mixed(name).at_35() for name in ("5b", "5c", "5d")),
            mixed("6a").to_17(),
            *(mixed(name).at_17() for name in ("6b", "6c", "6d", "6e")),
            mixed("7a").to_8(),
            mixed("7b").at_8(last=False),
            mixed("7c").at_8(last=True),
        )
        parameters.finish()
        runtime.prepare(self)

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(self._runtime.place(images)).movedim(1, -1).mean((1, 2), dtype=torch.float32)

    @Runtime.inference()
    def features(self, frames: np.ndarray) -> Tensor:
        """(N, 2048) float32 on the device, of (N, H, W, 3) uint8."""
        return self(self._runtime.resized(frames, (299, 299)))

    def trial(self, frames: np.ndarray) -> list[Tensor]:
        return [self.features(frames[:2])]
