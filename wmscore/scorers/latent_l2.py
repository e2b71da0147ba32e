"""The mean squared difference of the two clips' normalised Wan2.1 VAE latents."""

import numpy as np

from wmscore import Clip, Column, Metric, Pair, Record
from wmscore.networks.catalogue import WAN_VAE
from wmscore.scorers.pair import Arrays


def score(pair: Pair) -> Record:
    encoder = pair.networks[WAN_VAE.name]
    if null := pair.too_small(encoder.MIN_SIDE):
        return Record({"latent_l2": null})

    def encode(clip: Clip) -> Arrays:
        return {"latents": encoder.latents(clip.frames()).cpu().numpy()}

    difference = encode(pair.generation)["latents"] - pair.reference_arrays(METRIC.name, encode)["latents"]
    errors = np.square(difference).mean(axis=(1, 2, 3), dtype=np.float64)
    # Each latent's error stands at the last frame that it encodes.
    per_frame = np.full(pair.generation.length, np.nan)
    per_frame[:: encoder.FRAMES_PER_LATENT] = errors
    last = (len(errors) - 1) * encoder.FRAMES_PER_LATENT
    dropped = last + 1 < len(per_frame)
    notes = {"encoded": f"the VAE takes 4k + 1 frames, and encoded frames 0–{last}"} if dropped else {}
    return Record({"latent_l2": float(errors.mean())}, {"latent_l2": per_frame}, notes=notes)


METRIC = Metric(
    name="latent_l2",
    score=score,
    variant="mean squared difference of normalised Wan2.1 posterior means, context included, no tiling",
    columns=(
        Column(
            "latent_l2",
            "lower",
            "Mean squared distance from the real clip, in the Wan2.1 VAE's normalised latents",
            aspect="appearance",
        ),
    ),
    networks=(WAN_VAE,),
    core_seconds=500.0,
    suite="wm4vla",
    order=7,
)
