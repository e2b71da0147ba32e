"""LPIPS against the reference, and between consecutive generated frames. One pass per frame serves both."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from itertools import repeat
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from wmscore import Clip, Column, Metric, Options, Pair, Record
from wmscore.networks.catalogue import ALEXNET, VGG16
from wmscore.scorers import arm

if TYPE_CHECKING:
    from wmscore.networks.lpips import Features

NETWORKS, _NAMES = {"alex": ALEXNET, "vgg": VGG16}, {"alex": "AlexNet", "vgg": "VGG16"}
# Holds AlexNet's features of a 49×480×640 reference, VGG's of a 20×256×256 one, and the start of a larger.
_SHARED_BYTES = 640 << 20


class LpipsOptions(Options):
    lpips_net: Literal["alex", "vgg"] = Field("alex", description="The network of LPIPS and tLPIPS.")


def _network(pair: Pair) -> Any:
    return pair.networks[NETWORKS[pair.options.lpips_net].name]


def _shared(clip: Clip, *name: Hashable) -> list[Any]:
    """A list that lasts as long as the clip, for one pass to fill and a later one to find."""
    return []


def _reference_features(pair: Pair) -> Iterator[Features]:
    """Too large to store, so they are shared among the checkpoints of one unit."""
    shared = pair.truth.once(_shared, "features", pair.frames_per_chunk, pair.options.lpips_net)
    for index, frames in enumerate(pair.truth.chunks(pair.frames_per_chunk)):
        features = shared[index] if index < len(shared) else _network(pair).features(frames)
        if (
            index == len(shared)
            and sum(x.nbytes for chunk in (*shared, features) for x in chunk) <= _SHARED_BYTES
        ):
            shared.append(features)
        yield features


def _generated_features(pair: Pair) -> Iterator[Features]:
    if pair.generation is pair.reference:
        return _reference_features(pair)
    chunks = pair.per_frame(pair.generation, _network(pair).features)
    if not pair.generation.still:
        return chunks
    first = next(chunks)
    counts = (len(frames) for frames in pair.generation.chunks(pair.frames_per_chunk))
    return ([x.expand(count, -1, -1, -1) for x in first] for count in counts)


def _distances(pair: Pair, compares: bool) -> np.ndarray:
    """(T, 2): the whole frame's LPIPS and the arm's. The same pass leaves tLPIPS with the clip, if wanted."""
    import torch

    network = _network(pair)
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
    pair.generation.once(_shared, "steps", pair.options.lpips_net)[:] = found[compared:, 0]
    return found[:compared]


def score_lpips(pair: Pair) -> Record:
    if null := pair.too_small(_network(pair).MIN_SIDE):
        return Record({"lpips": null})
    whole, within = _distances(pair, compares=True).T
    return arm.record(pair, {"lpips": whole}, {"arm_lpips": within})


def score_tlpips(pair: Pair) -> Record:
    if null := pair.too_small(_network(pair).MIN_SIDE):
        return Record({"tlpips": null})
    steps = pair.generation.once(_shared, "steps", pair.options.lpips_net)
    if not steps:
        _distances(pair, compares=False)
    return pair.over_frames({"tlpips": np.append(np.nan, steps[1:])})  # no frame comes before the first


LPIPS = Metric(
    name="lpips",
    score=score_lpips,
    prepare_reference=arm.regions,
    variant=lambda options: f"{_NAMES[options.lpips_net]} v0.1 at full size",
    columns=(
        Column(
            "lpips",
            "lower",
            "Learned perceptual distance of each generated frame from the real one, "
            "from 0 for identical frames to about 1",
            aspect="appearance",
        ),
        Column(
            "arm_lpips", "lower", "LPIPS in the part of the frame around the robot's arm, from 0 to about 1"
        ),
    ),
    options=LpipsOptions(),
    networks=lambda options: (NETWORKS[options.lpips_net],),
    reads=("mask",),
    core_seconds=3.0,
    suite="wm4vla",
    order=3,
    ranks_first=True,
)
TLPIPS = Metric(
    name="tlpips",
    score=score_tlpips,
    variant=lambda options: f"{_NAMES[options.lpips_net]} v0.1 between consecutive generated frames",
    columns=(
        Column(
            "tlpips",
            "lower",
            "LPIPS between consecutive generated frames, from 0 to about 1, which rises with flicker",
            uses_reference=False,
            aspect="steadiness",
            rewards_stillness=True,
        ),
    ),
    options=LpipsOptions(),
    networks=lambda options: (NETWORKS[options.lpips_net],),
    needs=(),
    core_seconds=0.2,
    suite="wm4vla",
    order=4,
)
