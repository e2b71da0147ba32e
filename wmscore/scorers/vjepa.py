"""Whole clips in the feature space of V-JEPA 2 (Assran et al., 2025), which is learnt from motion.

The distance between sets has the kernel of JEDi (Luo et al., 2024). JEDi's features are the first V-JEPA's,
after a trained probe, so its figures are not these.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from wmscore import Clip, Column, FeatureSet, Metric, Network, Null, Options, Pair, Record
from wmscore.networks.catalogue import hub_model
from wmscore.scorers.dino import NOT_FINITE, cosines
from wmscore.scorers.pair import Arrays

if TYPE_CHECKING:
    from wmscore.networks.runtime import Runtime

NAME = "vjepa"
DEFAULT_MODEL = "facebook/vjepa2-vitl-fpc64-256"
# Its revision on the hub, and the SHA-256 of its weights.
DEFAULT_PINS = (
    "b3c1679b7c34d3255ef3547f27c7b226aefab26f",
    "25466aef85727d16546c6cf8c99f12fcfad9cbca8225d45f23685e2e025b786b",
)


class VjepaOptions(Options):
    vjepa_model: str = Field(
        DEFAULT_MODEL, description="The encoder of the vjepa metric: a name on the hub, or a model's folder."
    )
    vjepa_frames: int = Field(
        64, ge=4, description="The most frames that V-JEPA sees. A longer clip is taken at a stride."
    )


class Encoder:
    """A clip's frames to the mean of their tokens."""

    def __init__(self, path: Path, runtime: Runtime) -> None:
        from wmscore.networks.pretrained import pretrained

        model = pretrained(path, runtime, ("vjepa2",))
        self._encoder, self._runtime = model.encoder, runtime
        self._side, self.frames_per_token = model.config.crop_size, model.config.tubelet_size

    def square(self, frame: np.ndarray) -> np.ndarray:
        """As the model's own processor: the centre, after the shorter side has become 8/7 of the square's."""
        import torch

        short, side = min(frame.shape[:2]), self._side
        size = [side * 8 // 7 * length // short for length in frame.shape[:2]]
        image = torch.tensor(frame)[None].movedim(-1, 1)
        image = torch.nn.functional.interpolate(image, size, mode="bilinear", antialias=True)
        top, left = ((length - side) // 2 for length in size)
        return image[0, :, top : top + side, left : left + side].movedim(0, -1).numpy()

    def embed(self, squares: np.ndarray) -> np.ndarray:
        """(T, side, side, 3) uint8 to (1, D)."""
        from wmscore.networks.dino import IMAGENET_MEAN, IMAGENET_STD

        with self._runtime.inference():
            pixels = (self._runtime.upload(squares) + 1) / 2
            mean, std = pixels.new_tensor([IMAGENET_MEAN, IMAGENET_STD])[..., None, None]
            tokens = self._encoder(pixel_values_videos=((pixels - mean) / std)[None]).last_hidden_state
            return tokens.float().mean(1).numpy(force=True)

    def trial(self, frames: np.ndarray) -> list[np.ndarray]:
        return [self.embed(np.stack([self.square(frame) for frame in frames[: self.frames_per_token]]))]


def network(model: str = DEFAULT_MODEL) -> Network:
    pins = DEFAULT_PINS if model == DEFAULT_MODEL else ()
    return hub_model(NAME, f"{__name__}:Encoder", model, *pins, extra_gigabytes=2, follows_batch_size=False)


def seen_frames(length: int, most: int, frames_per_token: int) -> range:
    """At an even stride, back from the last: the first is as a rule the one that the model was given."""
    numbers = range(length - 1, -1, -length // most)
    return numbers[: len(numbers) - len(numbers) % frames_per_token][::-1]


def embedded(pair: Pair, clip: Clip) -> Arrays:
    encoder = pair.networks[NAME]
    seen = seen_frames(clip.length, pair.options.vjepa_frames, encoder.frames_per_token)
    squares = [encoder.square(frame) for number, frame in enumerate(clip.frames()) if number in seen]
    return {NAME: encoder.embed(np.stack(squares))}


def score(pair: Pair) -> Record:
    if pair.generation.length < (needed := pair.networks[NAME].frames_per_token):
        return METRIC.unmeasured(Null(f"V-JEPA needs {needed} frames, and the clip has fewer"))
    if pair.reference is None:
        return Record(arrays=embedded(pair, pair.generation))
    real = pair.reference_arrays(NAME, partial(embedded, pair))
    generated = real if pair.generation is pair.reference else embedded(pair, pair.generation)
    similarity = cosines(real[NAME], generated[NAME]).item()
    if not np.isfinite(similarity):
        return METRIC.unmeasured(Null(NOT_FINITE))
    return Record({"vjepa_similarity": similarity}, arrays=generated)


METRIC: Metric = Metric(
    name=NAME,
    score=score,
    variant="{vjepa_model} on the centre square of up to {vjepa_frames} frames; mean of the tokens",
    columns=(
        Column(
            "vjepa_similarity",
            "higher",
            "Cosine between generated and real clips' V-JEPA features, which is 1 for identical clips",
        ),
    ),
    feature_sets=(FeatureSet(NAME, "V-JEPA features of clips", kernel="vjepa_distance", polynomial=(2, 0)),),
    options=VjepaOptions(),
    networks=lambda options: (network(options.vjepa_model),),
    packages=("transformers>=4.53",),
    core_seconds=95,
    order=24,
)
