"""A frozen DINO encoder from transformers."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from wmscore.networks.pretrained import pretrained
from wmscore.networks.runtime import Runtime

# Rows and columns of patches: 168×224 pixels for DINOv2, the shape of a 480×640 frame.
PATCHES = (12, 16)
CELLS = (3, 4)
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
FAMILY = ("dinov2", "dinov2_with_registers", "dinov3_vit")


class Dino:
    def __init__(self, path: Path, runtime: Runtime) -> None:
        self._model, self._runtime = pretrained(path, runtime, FAMILY), runtime
        self._size = tuple(count * self._model.config.patch_size for count in PATCHES)
        mean, std = (
            torch.tensor(v, device=runtime.device)[:, None, None] for v in (IMAGENET_MEAN, IMAGENET_STD)
        )
        # In terms of pixels from −1 to 1.
        self._mean, self._std = 2 * mean - 1, 2 * std

    @torch.inference_mode()
    def encode(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The class tokens (N, D) of frames (N, H, W, 3), and their patch tokens pooled to (N, 3·4·D)."""
        pixels = F.interpolate(self._runtime.upload(frames), self._size, mode="bicubic", antialias=True)
        pixels = (pixels.clamp_(-1, 1) - self._mean) / self._std
        tokens = self._model(pixel_values=self._runtime.place(pixels)).last_hidden_state.float()
        # Register tokens, where a model has them, lie between the class token and the patches.
        patches = tokens[:, -PATCHES[0] * PATCHES[1] :]
        cells = patches.reshape(len(frames), CELLS[0], -1, CELLS[1], PATCHES[1] // CELLS[1], tokens.shape[2])
        return tokens[:, 0].clone().numpy(force=True), cells.mean((2, 4)).flatten(1).numpy(force=True)
