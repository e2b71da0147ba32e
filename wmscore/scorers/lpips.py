"""LPIPS against the reference, and between consecutive generated frames. One pass per frame serves both."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import repeat
from typing import TYPE_CHECKING

import numpy as np

from wmscore.networks.catalogue import ALEXNET
from wmscore.schema import Column, Record
from wmscore.scorers import arm
from wmscore.scorers.base import Metric, Pair

if TYPE_CHECKING:
    from wmscore.networks.lpips import Features

# Holds all of a 49×480×640 reference, and the start of a longer one.
_SHARED_BYTES = 640 << 20


def _reference_features(pair: Pair) -> Iterator[Features]:
    """Too large to store, so they are shared among the checkpoints of one unit."""
    shared: list[Features] = pair.once_per_sample("lpips", list)
    for index, frames in enumerate(pair.truth.chunks(pair.frames_per_chunk)):
        features = shared[index] if index < len(shared) else pair.networks[ALEXNET.name].features(frames)
        if (
            index == len(shared)
            and sum(x.nbytes for chunk in (*shared, features) for x in chunk) <= _SHARED_BYTES
        ):
            shared.append(features)
        yield features


def _generated_features(pair: Pair) -> Iterator[Features]:
    if pair.generation is pair.reference:
        return _reference_features(pair)
    chunks = pair.per_frame(pair.generation, pair.networks[ALEXNET.name].features)
    if not pair.generation.still:
        return chunks
    first = next(chunks)
    counts = (len(frames) for frames in pair.generation.chunks(pair.frames_per_chunk))
    return ([x.expand(count, -1, -1, -1) for x in first] for count in counts)


def _distances(pair: Pair) -> dict[str, np.ndarray]:
    """For each metric asked, (T, 2): the whole frame's value and the arm's."""
    import torch

    network = pair.networks[ALEXNET.name]
    compares = "lpips" in pair.wanted
    references = zip(_reference_features(pair), arm.regions(pair), strict=False) if compares else repeat(None)
    parts: dict[str, list[torch.Tensor]] = {name: [] for name in pair.wanted & {"lpips", "tlpips"}}
    last = None
    for features, reference in zip(_generated_features(pair), references, strict=False):
        if reference:
            parts["lpips"].append(network.distances(features, *reference))
        if "tlpips" in parts:
            first = [x[:1] for x in features]
            parts["tlpips"].append(network.distances(first, last or first))
            parts["tlpips"].append(network.distances([x[1:] for x in features], [x[:-1] for x in features]))
            last = [x[-1:] for x in features]
    # The one place where the host waits for the device.
    return {name: torch.cat(chunks).cpu().numpy() for name, chunks in parts.items()}


def _measured(pair: Pair, name: str) -> Record:
    if refusal := pair.too_small(name, pair.networks[ALEXNET.name].MIN_SIDE):
        return refusal
    whole, within = pair.once("lpips", lambda: _distances(pair))[name].T
    if name == "tlpips":
        return pair.over_frames({name: np.append(np.nan, whole[1:])})  # no frame comes before the first
    return arm.record(pair, {name: whole}, {"arm_lpips": within})


def score_lpips(pair: Pair) -> Record:
    return _measured(pair, "lpips")


def score_tlpips(pair: Pair) -> Record:
    return _measured(pair, "tlpips")


LPIPS = Metric(
    name="lpips",
    score=score_lpips,
    variant="AlexNet v0.1 at full size",
    columns=(
        Column("lpips", "lower", "Learned perceptual distance"),
        Column("arm_lpips", "lower", "LPIPS around the arm"),
    ),
    networks=lambda options: (ALEXNET,),
    reads=("mask",),
    core_seconds=3.0,
)
TLPIPS = Metric(
    name="tlpips",
    score=score_tlpips,
    variant="AlexNet v0.1 between consecutive generated frames",
    columns=(Column("tlpips", "lower", "LPIPS between consecutive frames", uses_reference=False),),
    networks=lambda options: (ALEXNET,),
    needs=(),
    core_seconds=0.2,
)
