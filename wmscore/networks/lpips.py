"""LPIPS v0.1 on AlexNet or VGG16 (Zhang et al., 2018)."""

from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor, nn

from wmscore.networks.layers import Conv, MaxPool, Parameters
from wmscore.networks.runtime import Runtime

# One (N, h, w, C) float32 tensor per layer.
Features = list[Tensor]

# Read from the package's files, since importing it would load torchvision and more.
_LINEAR_WEIGHTS = Path(str(distribution("lpips").locate_file("lpips/weights/v0.1")))
_BLACK_AGAINST_WHITE = 0.81395


class Lpips(nn.Module):
    """Images (N, 3, H, W) in [−1, 1], less `shift` and over `scale`, to the features of five layers.

    They are scaled so that LPIPS is a plain squared distance, and one pass serves every comparison.
    """

    MIN_SIDE = 31
    _LINEAR_FILE = "alex.pth"

    @Runtime.inference()
    def __init__(self, path: Path, runtime: Runtime) -> None:
        super().__init__()
        self._runtime = runtime
        self.stages, linear = self._stages(path), Parameters.read(_LINEAR_WEIGHTS / self._LINEAR_FILE)
        self._gains = [
            linear.take(f"lin{i}.model.1.weight").flatten().sqrt().to(runtime.device) for i in range(5)
        ]
        self.shift = nn.Buffer(torch.tensor([-0.030, -0.088, -0.188]))
        self.scale = nn.Buffer(torch.tensor([0.458, 0.448, 0.450]))
        runtime.prepare(self)

    @staticmethod
    def _stages(path: Path) -> nn.Sequential:
        alexnet = Parameters.read(path, unused=("classifier.",))
        stages = nn.Sequential(
            Conv(*alexnet.affine("features.0"), stride=(4, 4), padding=(2, 2)),
            nn.Sequential(MaxPool((3, 3), (2, 2)), Conv(*alexnet.affine("features.3"))),
            nn.Sequential(MaxPool((3, 3), (2, 2)), Conv(*alexnet.affine("features.6"))),
            Conv(*alexnet.affine("features.8")),
            Conv(*alexnet.affine("features.10")),
        )
        alexnet.finish()
        return stages

    def forward(self, images: Tensor) -> Features:
        x = self._runtime.place(images)
        features = []
        for stage, gain in zip(self.stages, self._gains, strict=True):
            x = stage(x)
            wide = x.movedim(1, -1).float()
            length = torch.linalg.vector_norm(wide, dim=-1, keepdim=True)
            features.append((wide * length.add_(1e-10).reciprocal_()).mul_(gain))
        return features

    @Runtime.inference()
    def features(self, frames: np.ndarray) -> Features:
        """Of (N, H, W, 3) uint8, on the device."""
        shift, scale = (constants.repeat(frames.shape[2]) for constants in (self.shift, self.scale))
        # Along whole rows, since three channels are too few for vector instructions.
        rows = self._runtime.upload(frames).movedim(1, -1).flatten(2).sub_(shift).div_(scale)
        return self(rows.view(frames.shape).movedim(-1, 1))

    @Runtime.inference()
    def distances(self, a: Features, b: Features, regions: np.ndarray | None = None) -> Tensor:
        """(N, 2) on the device: LPIPS of each frame, whole and within `regions` (N, H, W) or else NaN."""
        region = None if regions is None else self._runtime.to_device(regions)[:, None].float()
        totals = torch.zeros(max(len(a[0]), len(b[0])), 2, dtype=torch.float64, device=self._runtime.device)
        for x, y in zip(a, b, strict=True):
            errors = torch.linalg.vector_norm(x - y, dim=-1).double().square_()
            totals[:, 0] += errors.mean((1, 2))
            if region is None:
                totals[:, 1] = torch.nan
            else:
                cover = F.adaptive_avg_pool2d(region, (errors.shape[1], errors.shape[2]))[:, 0]
                totals[:, 1] += (errors * cover).sum((1, 2)) / cover.sum((1, 2), dtype=torch.float64)
        return totals

    @Runtime.inference()
    def between(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """LPIPS of each pair of frames, (N, H, W, 3) uint8."""
        return self.distances(self.features(a), self.features(b))[:, 0].cpu().numpy()

    def trial(self, frames: np.ndarray) -> list[Tensor]:
        a, b = self.features(frames[:2]), self.features(frames[2:4])
        return [*a, self.distances(a, b, frames[:2, ..., 0] > 128)]

    def check(self) -> str | None:
        black = np.zeros((1, 64, 64, 3), np.uint8)
        value = self.between(black, black + 255)[0]
        if abs(value - _BLACK_AGAINST_WHITE) < 1e-4:
            return None
        return f"gives LPIPS {value:.5f} for black against white, not {_BLACK_AGAINST_WHITE}"


class VggLpips(Lpips):
    """Its weights are a folder, as timm publishes torchvision's."""

    MIN_SIDE = 16
    _LINEAR_FILE = "vgg.pth"

    @staticmethod
    def _stages(path: Path) -> nn.Sequential:
        # Nine tenths of the file are the classifier.
        with safe_open(path / "model.safetensors", "pt") as file:
            names = [name for name in file.keys() if name.startswith("features.")]  # noqa: SIM118
            vgg = Parameters({name: file.get_tensor(name) for name in names})
        blocks = [(0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28)]
        stages = [nn.Sequential(*(Conv(*vgg.affine(f"features.{i}")) for i in block)) for block in blocks]
        vgg.finish()
        return nn.Sequential(stages[0], *(nn.Sequential(MaxPool((2, 2), (2, 2)), s) for s in stages[1:]))
