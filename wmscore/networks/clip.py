"""CLIP (Radford et al., 2021) from transformers, with the model's own tokenizer and image preparation."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wmscore.networks.pretrained import pretrained
from wmscore.networks.runtime import Runtime

_BICUBIC = 3  # As Pillow numbers its filters.


class Clip(nn.Module):
    """Images (N, 3, H, W), as the model's processor normalises them, to unit vectors (N, D)."""

    @Runtime.inference()
    def __init__(self, path: Path, runtime: Runtime) -> None:
        from transformers import CLIPProcessor

        super().__init__()
        self.model, self._runtime = pretrained(path, runtime, ("clip",)), runtime
        self._processor = CLIPProcessor.from_pretrained(path, local_files_only=True)

    def forward(self, images: Tensor) -> Tensor:
        pooled = self.model.vision_model(self._runtime.place(images)).pooler_output
        return F.normalize(self.model.visual_projection(pooled).float())

    @Runtime.inference()
    def encode_text(self, text: str) -> tuple[np.ndarray, bool]:
        """A unit vector, and whether the text had to be cut to the model's length."""
        tokenizer, limit = self._processor.tokenizer, self.model.config.text_config.max_position_embeddings
        tokens = tokenizer(text, truncation=True, max_length=limit, return_tensors="pt")
        pooled = self.model.text_model(**tokens.to(self._runtime.device)).pooler_output
        vector = F.normalize(self.model.text_projection(pooled).float())[0].numpy(force=True)
        return vector, len(tokenizer(text, verbose=False)["input_ids"]) > limit

    @Runtime.inference()
    def encode_frames(self, frames: np.ndarray) -> np.ndarray:
        """Unit vectors (N, D) of frames (N, H, W, 3)."""
        processor = self._processor.image_processor
        images = torch.from_numpy(np.ascontiguousarray(frames)).movedim(-1, 1)
        by_short_side = processor.do_resize and dict(processor.size).keys() == {"shortest_edge"}
        if by_short_side and processor.resample == _BICUBIC:
            # The processor would resize by torchvision or by Pillow, whichever is installed, and they differ.
            size = [processor.size["shortest_edge"] * n // min(frames.shape[1:3]) for n in frames.shape[1:3]]
            images = F.interpolate(images, size, mode="bicubic", antialias=True)
        prepared = processor(list(images.numpy()), input_data_format="channels_first", return_tensors="pt")
        return self(prepared["pixel_values"]).numpy(force=True)

    def trial(self, frames: np.ndarray) -> list[np.ndarray]:
        return [self.encode_frames(frames[:2]), self.encode_text("a robot arm")[0]]
