"""Where and in which dtype a network runs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor


def _centred(levels: Tensor) -> Tensor:
    return levels.div_(127.5).sub_(1)


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype

    @classmethod
    def on(cls, device: str = "cpu", dtype: str = "float32") -> Self:
        if device != "cpu":
            # With TF32, which cuDNN uses unasked, features depend on the batch size.
            torch.backends.cudnn.allow_tf32 = False
            torch.backends.cuda.matmul.allow_tf32 = False
        return cls(torch.device(device), getattr(torch, dtype))

    def to_device(self, array: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(array)
        return (
            tensor.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else tensor
        )

    def upload(self, frames: np.ndarray) -> Tensor:
        """(N, H, W, 3) uint8 to (N, 3, H, W) float32 in [−1, 1] on the device, channels last."""
        return _centred(self.to_device(frames).permute(0, 3, 1, 2).float())

    def resized(self, frames: np.ndarray, size: tuple[int, int]) -> Tensor:
        """As `upload`, with bilinear resizing without antialiasing."""
        # Given three channels, torch picks its kernel by the number of threads, and the last bits differ.
        planes = self.to_device(frames).permute(0, 3, 1, 2).flatten(0, 1)[:, None].float()
        return _centred(F.interpolate(planes, size, mode="bilinear")).unflatten(0, (-1, 3))[:, :, 0]

    def activations(self, images: Tensor) -> Tensor:
        """(N, 3, H, W) as the layers take it: (N, H, W, 3) in the network's dtype."""
        return images.permute(0, 2, 3, 1).to(self.dtype)

    def place(self, tensor: Tensor) -> Tensor:
        """On the device, in the network's dtype, and channels last if it has channels."""
        layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
        return tensor.to(
            self.device, self.dtype, memory_format=layouts.get(tensor.ndim, torch.preserve_format)
        )
