"""Measures in the feature space of a frozen DINO encoder."""

from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from wmscore import Clip, Column, FeatureSet, Metric, Network, Null, Options, Pair, Record
from wmscore.networks.catalogue import hub_model
from wmscore.options import AlwaysInKey
from wmscore.scorers.pair import Arrays
from wmscore.scorers.robot_state import state_scores

NAME = "dino"
DEFAULT_MODEL = "facebook/dinov2-small"
# Its revision on the hub, and the SHA-256 of its weights.
DEFAULT_PINS = (
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
)
NOT_FINITE = "the encoder's features are not finite"
_ONLY_CONTEXT = "the clip has no frame after its context"


class DinoOptions(Options):
    dino_model: Annotated[str, AlwaysInKey] = Field(
        DEFAULT_MODEL, description="The encoder of the dino metric: a name on the hub, or a model's folder."
    )


def network(model: str = DEFAULT_MODEL) -> Network:
    return hub_model(
        NAME, "wmscore.networks.dino:Dino", model, *(DEFAULT_PINS if model == DEFAULT_MODEL else ())
    )


def encoded(pair: Pair, clip: Clip) -> Arrays:
    """Each frame's class token and pooled patch tokens. Metrics share them."""
    key = NAME, pair.networks[NAME]
    if key not in clip.remembered:
        parts = zip(*pair.per_frame(clip, pair.networks[NAME].encode), strict=True)
        classes, cells = (np.concatenate(part).repeat(clip.length if clip.still else 1, 0) for part in parts)
        clip.remembered[key] = {"classes": classes, "cells": cells}
    return clip.remembered[key]


def cosines(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    a, b = a.astype(np.float64), b.astype(np.float64)
    return (a * b).sum(-1) / np.sqrt((a * a).sum(-1) * (b * b).sum(-1))


def score(pair: Pair) -> Record:
    if pair.reference is None:
        rows = encoded(pair, pair.generation)["classes"][pair.context :]
        return Record(arrays={NAME: rows}) if len(rows) else Record({NAME: Null(_ONLY_CONTEXT)})
    real = pair.reference_arrays(NAME, partial(encoded, pair))
    generated = real if pair.generation is pair.reference else encoded(pair, pair.generation)
    record = pair.over_frames(
        {
            "dino_similarity": cosines(real["classes"], generated["classes"]),
            "rollout_error": np.abs(generated["cells"] - real["cells"]).mean(1, dtype=np.float64),
        },
        unmeasured=NOT_FINITE,
    )
    if isinstance(null := record.scores["dino_similarity"], Null):
        return Record({**record.scores, NAME: null})
    meta = pair.sample.meta
    states = state_scores(meta, real["cells"], generated["cells"], pair.context) if meta else {}
    if pair.generation.length <= pair.context:
        return Record({**record.scores, NAME: Null(_ONLY_CONTEXT)}, record.frames)
    return Record({**record.scores, **states}, record.frames, {NAME: generated["classes"][pair.context :]})


METRIC = Metric(
    name=NAME,
    score=score,
    variant="{dino_model} on whole frames of 12×16 patches; class token, and patch tokens pooled to 3×4",
    columns=(
        Column(
            "dino_similarity",
            "higher",
            "Cosine between generated and real frames' DINO class tokens, which is 1 for identical frames",
            aspect="appearance",
        ),
        Column(
            "rollout_error",
            "lower",
            "Mean absolute difference between generated and real frames' pooled DINO patch tokens",
        ),
        Column(
            "state_r2", "higher", "R² of the end effector's position, read from held-out generated frames"
        ),
        Column("state_r2_real", None, "R² of the end effector's position, read from the real frames"),
    ),
    feature_sets=(FeatureSet(NAME, "DINO class tokens of frames", frechet="fd_dino", rank="rankme"),),
    options=DinoOptions(),
    networks=lambda options: (network(options.dino_model),),
    reads=("meta",),
    core_seconds=6.5,
    order=22,
)
