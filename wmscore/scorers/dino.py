"""Measures in the feature space of a frozen DINO encoder."""

from typing import Annotated

import numpy as np
from pydantic import Field

from wmscore import Clip, Column, FeatureSet, Metric, Network, Null, Options, Pair, Record
from wmscore.networks.catalogue import hub_model
from wmscore.options import AlwaysInKey
from wmscore.scorers.diagnostic import column, last_given
from wmscore.scorers.pair import Arrays
from wmscore.scorers.robot_state import state_scores

NAME = "dino"
DEFAULT_MODEL = "facebook/dinov2-small"
# Its revision on the hub, and the SHA-256 of its weights.
DEFAULT_PINS = (
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
)
_NOT_FINITE = "the encoder's features are not finite"


class DinoOptions(Options):
    dino_model: Annotated[str, AlwaysInKey] = Field(
        DEFAULT_MODEL, description="The encoder of the dino metric: a name on the hub, or a model's folder."
    )


def network(model: str = DEFAULT_MODEL) -> Network:
    return hub_model(
        NAME, "wmscore.networks.dino:Dino", model, *(DEFAULT_PINS if model == DEFAULT_MODEL else ())
    )


def _cosines(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    a, b = a.astype(np.float64), b.astype(np.float64)
    return (a * b).sum(-1) / np.sqrt((a * a).sum(-1) * (b * b).sum(-1))


def _consistency(pair: Pair, classes: np.ndarray) -> Record:
    """As VBench's subject consistency, from the last frame that the model was given."""
    start = last_given(pair.generation, pair.context)
    first, previous = (
        np.r_[np.full(start + 1, np.nan), _cosines(classes[start + 1 :], other).clip(0)]
        for other in (classes[start], classes[start:-1])
    )
    series = {"subject_consistency": (first + previous) / 2, "dino_first": first, "dino_previous": previous}
    return pair.over_frames(series, _NOT_FINITE)


def _against_reference(pair: Pair, real: Arrays, generated: Arrays) -> Record:
    record = pair.over_frames(
        {
            "dino_similarity": _cosines(real["classes"], generated["classes"]),
            "rollout_error": np.abs(generated["cells"] - real["cells"]).mean(1, dtype=np.float64),
        },
        unmeasured=_NOT_FINITE,
    )
    if isinstance(null := record.scores["dino_similarity"], Null):
        return Record({**record.scores, NAME: null})
    meta = pair.sample.meta
    states = state_scores(meta, real["cells"], generated["cells"], pair.context) if meta else {}
    return Record({**record.scores, **states}, record.frames, {NAME: generated["classes"][pair.context :]})


def score(pair: Pair) -> Record:
    def encode(clip: Clip) -> Arrays:
        parts = zip(*pair.per_frame(clip, pair.networks[NAME].encode), strict=True)
        classes, cells = (np.concatenate(part).repeat(clip.length if clip.still else 1, 0) for part in parts)
        return {"classes": classes, "cells": cells}

    if pair.reference is None:
        return _consistency(pair, encode(pair.generation)["classes"])
    real = pair.reference_arrays(NAME, encode)
    generated = real if pair.generation is pair.reference else encode(pair.generation)
    compared, alone = _against_reference(pair, real, generated), _consistency(pair, generated["classes"])
    return Record({**compared.scores, **alone.scores}, {**compared.frames, **alone.frames}, compared.arrays)


METRIC = Metric(
    name=NAME,
    score=score,
    variant="{dino_model} on whole frames of 12×16 patches; class token, and patch tokens pooled to 3×4",
    version=2,
    columns=(
        Column(
            "dino_similarity",
            "higher",
            "Cosine between generated and real frames' DINO class tokens",
            aspect="appearance",
        ),
        Column("rollout_error", "lower", "Mean absolute difference of their pooled patch tokens"),
        Column(
            "state_r2", "higher", "R² of the end effector's position, read from held-out generated frames"
        ),
        Column("state_r2_real", None, "The same probe's R² on the real frames"),
        *(
            column(name, "higher", description, rewards_stillness=True)
            for name, description in {
                "subject_consistency": "The mean of dino_first and dino_previous, as in VBench",
                "dino_first": "Cosine between the DINO class tokens of each frame and of the first",
                "dino_previous": "The same, of each frame and the one before",
            }.items()
        ),
    ),
    feature_sets=(FeatureSet(NAME, "DINO class tokens of frames", frechet="fd_dino", rank="rankme"),),
    options=DinoOptions(),
    networks=lambda options: (network(options.dino_model),),
    reads=("meta",),
    core_seconds=6.5,
    order=22,
    title="Consistency",
    phrases={
        "dino_first": "DINO cosine {:.3f} with the first frame",
        "dino_previous": "{:.3f} from frame to frame",
    },
)
