"""LPIPS against the reference, and between consecutive generated frames. One pass per frame serves both."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from wmscore import Clip, Column, Metric, Pair, Record
from wmscore.networks.catalogue import ALEXNET
from wmscore.scorers import arm

if TYPE_CHECKING:
    from wmscore.networks.lpips import Features

# Holds all of a 49×480×640 reference, and the start of a longer one.
_SHARED_BYTES = 640 << 20


def _shared(clip: Clip, *name: Hashable) -> list[Any]:
    """A list that lasts as long as the clip, for one pass to fill and a later one to find."""
    return []


def _reference_features(pair: Pair) -> Iterator[Features]:
    """Too large to store, so they are shared among the checkpoints of one unit."""
    shared = pair.truth.once(_shared, "features", pair.frames_per_chunk)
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


def _distances(pair: Pair, compares: bool) -> np.ndarray:
    """(T, 2): the whole frame's LPIPS and the arm's. The same pass leaves tLPIPS with the clip, if wanted."""
    import torch

    network = pair.networks[ALEXNET.name]
    references = zip(_reference_features(pair), arm.regions(pair), strict=False) if compares else repeat(None)
    against, between, last = [], [], None
    for features, reference in zip(_generated_features(pair), references, strict=False):
        if reference:
            against.append(network.distances(features, *reference))
        if TLPIPS.name in pair.wanted or not compares:
            first = [x[:1] for x in features]
            between.append(network.distances(first, last or first))
            between.append(network.distances([x[1:] for x in features], [x[:-1] for x in features]))
            last = [x[-1:] for x in features]
    # The one place where the host waits for the device.
    found = torch.cat(against + between).cpu().numpy()
    compared = sum(map(len, against))
    pair.generation.once(_shared, "steps")[:] = found[compared:, 0]
    return found[:compared]


def score_lpips(pair: Pair) -> Record:
    if null := pair.too_small(pair.networks[ALEXNET.name].MIN_SIDE):
        return Record({"lpips": null})
    whole, within = _distances(pair, compares=True).T
    return arm.record(pair, {"lpips": whole}, {"arm_lpips": within})


def score_tlpips(pair: Pair) -> Record:
    if null := pair.too_small(pair.networks[ALEXNET.name].MIN_SIDE):
        return Record({"tlpips": null})
    steps = pair.generation.once(_shared, "steps")
    if not steps:
        _distances(pair, compares=False)
    return pair.over_frames({"tlpips": np.append(np.nan, steps[1:])})  # no frame comes before the first


LPIPS = Metric(
    name="lpips",
    score=score_lpips,
    variant="AlexNet v0.1 at full size",
    columns=(
        Column("lpips", "lower", "Learned perceptual distance", aspect="appearance"),
        Column("arm_lpips", "lower", "LPIPS around the arm"),
    ),
    networks=(ALEXNET,),
    reads=("mask",),
    core_seconds=3.0,
    suite="wm4vla",
    order=3,
    ranks_first=True,
)
TLPIPS = Metric(
    name="tlpips",
    score=score_tlpips,
    variant="AlexNet v0.1 between consecutive generated frames",
    columns=(
        Column(
            "tlpips",
            "lower",
            "LPIPS between consecutive frames",
            uses_reference=False,
            aspect="steadiness",
            rewards_stillness=True,
        ),
    ),
    networks=(ALEXNET,),
    needs=(),
    core_seconds=0.2,
    suite="wm4vla",
    order=4,
)
