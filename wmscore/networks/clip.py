"""CLIP from transformers, with the model's own tokenizer and image preparation."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wmscore.networks.pretrained import pretrained
from wmscore.networks.runtime import Runtime


class Clip:
    def __init__(self, path: Path, runtime: Runtime) -> None:
        from transformers import CLIPProcessor

        self._model, self._runtime = pretrained(path, runtime, ("clip",)), runtime
        self._processor = CLIPProcessor.from_pretrained(path, local_files_only=True)

    @torch.inference_mode()
    def encode_text(self, text: str) -> tuple[np.ndarray, bool]:
        """A unit vector, and whether the text had to be cut to the model's length."""
        tokenizer, limit = self._processor.tokenizer, self._model.config.text_config.max_position_embeddings
        tokens = tokenizer(text, truncation=True, max_length=limit, return_tensors="pt")
        features = self._model.get_text_features(**tokens.to(self._runtime.device)).pooler_output
        return _unit(features)[0], len(tokenizer(text, verbose=False)["input_ids"]) > limit

    @torch.inference_mode()
    def encode_frames(self, frames: np.ndarray) -> np.ndarray:
        """Unit vectors (N, D) of frames (N, H, W, 3)."""
        prepared = self._processor.image_processor(
            list(frames), input_data_format="channels_last", return_tensors="pt"
        )
        return _unit(
            self._model.get_image_features(self._runtime.place(prepared["pixel_values"])).pooler_output
        )


def _unit(features: Tensor) -> np.ndarray:
    return F.normalize(features.float(), dim=1).numpy(force=True)
