"""LPIPS v0.1 on AlexNet (Zhang et al., 2018)."""

from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wmscore.networks.layers import Conv, Layer, Parameters, chain, max_pool
from wmscore.networks.runtime import Runtime

# One (N, h, w, C) float32 tensor per layer.
Features = list[Tensor]

_BLACK_AGAINST_WHITE = 0.81395


class Lpips:
    """Features are scaled so that LPIPS is a plain squared distance, and one pass serves every comparison."""

    MIN_SIDE = 31

    def __init__(self, path: Path, runtime: Runtime) -> None:
        self._runtime = runtime
        alexnet = Parameters.read(path, unused=("classifier.",))

        def conv(index: int) -> Conv:
            return Conv(*alexnet.affine(f"features.{index}"), runtime)

        def pool(x: Tensor) -> Tensor:
            return max_pool(x, (1, 3, 3), (1, 2, 2))

        first = Conv(*alexnet.affine("features.0"), runtime, stride=(1, 4, 4), padding=(0, 2, 2))
        self._stages: list[Layer] = [first, chain(pool, conv(3)), chain(pool, conv(6)), conv(8), conv(10)]
        alexnet.finish()
        # Read from the package's files, since importing it would load torchvision and more.
        linear = Parameters.read(Path(str(distribution("lpips").locate_file("lpips/weights/v0.1/alex.pth"))))
        self._gains = [
            linear.take(f"lin{i}.model.1.weight").flatten().sqrt().to(runtime.device) for i in range(5)
        ]
        self._shift = torch.tensor([-0.030, -0.088, -0.188], device=runtime.device)
        self._scale = torch.tensor([0.458, 0.448, 0.450], device=runtime.device)

    @torch.inference_mode()
    def features(self, frames: np.ndarray) -> Features:
        shift, scale = (constants.repeat(frames.shape[2]) for constants in (self._shift, self._scale))
        # Along whole rows, since three channels are too few for vector instructions.
        rows = self._runtime.upload(frames).movedim(1, -1).flatten(2).sub_(shift).div_(scale)
        x = rows.view(frames.shape).to(self._runtime.dtype)
        features = []
        for stage, gain in zip(self._stages, self._gains, strict=True):
            x = stage(x)
            wide = x.float()
            length = torch.linalg.vector_norm(wide, dim=-1, keepdim=True)
            features.append((wide * length.add_(1e-10).reciprocal_()).mul_(gain))
        return features

    @torch.inference_mode()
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

    def between(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """LPIPS of each pair of frames, (N, H, W, 3) uint8."""
        return self.distances(self.features(a), self.features(b))[:, 0].cpu().numpy()

    def check(self) -> str | None:
        black = np.zeros((1, 64, 64, 3), np.uint8)
        value = self.between(black, black + 255)[0]
        if abs(value - _BLACK_AGAINST_WHITE) < 1e-4:
            return None
        return f"gives LPIPS {value:.5f} for black against white, not {_BLACK_AGAINST_WHITE}"
