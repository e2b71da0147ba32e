"""A frozen DINOv2 (Oquab et al., 2023) or DINOv3 encoder from transformers."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wmscore.networks.pretrained import pretrained
from wmscore.networks.runtime import Runtime

# Rows and columns of patches: 168×224 pixels for DINOv2, the shape of a 480×640 frame.
PATCHES = (12, 16)
CELLS = (3, 4)
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
FAMILY = ("dinov2", "dinov2_with_registers", "dinov3_vit")


class Dino(nn.Module):
    """Images (N, 3, H, W) in [−1, 1] to class tokens (N, D), and patch tokens pooled to (N, 3·4·D)."""

    @Runtime.inference()
    def __init__(self, path: Path, runtime: Runtime) -> None:
        super().__init__()
        self.model, self._runtime = pretrained(path, runtime, FAMILY), runtime
        self._size = tuple(count * self.model.config.patch_size for count in PATCHES)
        mean, std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=runtime.device)[..., None, None]
        # In terms of pixels from −1 to 1.
        self.mean, self.std = nn.Buffer(2 * mean - 1), nn.Buffer(2 * std)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        pixels = F.interpolate(images, self._size, mode="bicubic", antialias=True)
        pixels = (pixels.clamp_(-1, 1) - self.mean) / self.std
        tokens = self.model(pixel_values=self._runtime.place(pixels)).last_hidden_state.float()
        # Register tokens, where a model has them, lie between the class token and the patches.
        patches = tokens[:, -PATCHES[0] * PATCHES[1] :]
        cells = patches.reshape(len(images), CELLS[0], -1, CELLS[1], PATCHES[1] // CELLS[1], tokens.shape[2])
        return tokens[:, 0].clone(), cells.mean((2, 4)).flatten(1)

    @Runtime.inference()
    def encode(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of (N, H, W, 3) uint8."""
        classes, cells = self(self._runtime.upload(frames))
        return classes.numpy(force=True), cells.numpy(force=True)

    def trial(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.encode(frames[:2])
