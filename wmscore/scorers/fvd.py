"""Each clip's I3D features, or those of its segments. FVD and KVD compare whole sets of them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from wmscore import FeatureSet, Metric, Null, Options, Pair, Record
from wmscore.networks.catalogue import I3D
from wmscore.options import AlwaysInKey
from wmscore.schema import SEGMENTS

NETWORKS = {"original": I3D, "port": replace(I3D, loader="wmscore.networks.i3d:PortedI3d")}
_SMALL_SIDE = 128


class FvdOptions(Options):
    fvd_resize: Annotated[Literal["stretch", "crop", "crop128"], AlwaysInKey] = Field(
        "stretch",
        description="How frames become 224×224 for I3D: the whole frame, its centre square, or that square "
        "by way of 128×128.",
    )
    fvd_frames: int | None = Field(
        None,
        ge=9,
        description="Cut each clip into segments of this many frames for FVD, which is then also given along "
        "the horizon. Default: whole clips.",
    )
    fvd_context: bool = Field(True, description="Whether FVD sees the context frames. Default: it does.")
    fvd_covariance: Literal["sample", "population"] = Field(
        "sample", description="Whether FVD's covariances divide by N − 1, or by N as StyleGAN-V's do."
    )
    fvd_network: Literal["original", "port"] = Field(
        "original", description="I3D as TensorFlow runs it, or as the PyTorch port of VideoGPT and TATS does."
    )


def _small_squares(frames: np.ndarray) -> np.ndarray:
    """The centre, once the shorter side is 128. They are not rounded."""
    import torch

    size = [-(-side * _SMALL_SIDE // min(frames.shape[1:3])) for side in frames.shape[1:3]]
    top, left = ((side - _SMALL_SIDE) // 2 for side in size)
    # As single planes, for the reason in Runtime.resized.
    planes = torch.tensor(frames).permute(0, 3, 1, 2).flatten(0, 1)[:, None].float()
    small = torch.nn.functional.interpolate(planes, size, mode="bilinear")[:, 0].unflatten(0, (-1, 3))
    return small[..., top : top + _SMALL_SIDE, left : left + _SMALL_SIDE].movedim(1, -1).numpy()


def _next_chunks(pair: Pair, frames: Iterator[np.ndarray], count: int) -> Iterator[np.ndarray]:
    """A whole clip's own chunks need no copying."""
    step = pair.frames_per_chunk
    parts = (np.stack(list(islice(frames, min(step, count - done)))) for done in range(0, count, step))
    chunks = pair.generation.chunks(step) if count == pair.generation.length else parts
    return map(_small_squares, chunks) if pair.options.fvd_resize == "crop128" else chunks


def score(pair: Pair) -> Record:
    import torch

    network, clip, options = pair.networks[I3D.name], pair.generation, pair.options
    start = 0 if options.fvd_context else min(pair.context, clip.length)
    length = options.fvd_frames or max(clip.length - start, network.MIN_FRAMES)
    # What is left over after the last whole segment is not scored.
    firsts = np.arange(start, clip.length - length + 1, length)
    if not len(firsts):
        has = f"{clip.length - start}{' after its context' * bool(start)}"
        null = Null(
            f"{'a segment' if options.fvd_frames else 'I3D'} needs {length} frames, and the clip has {has}"
        )
        return Record({"i3d": null, "i3d_pooled": null})
    frames, crop = islice(clip.frames(), start, None), options.fvd_resize == "crop"
    rows = [network.features(_next_chunks(pair, frames, length), length, crop) for _ in firsts]
    logits, pooled = (torch.stack(each).cpu().numpy() for each in zip(*rows, strict=True))
    spans = {f"{SEGMENTS}i3d": np.c_[firsts, firsts + length - 1]} if options.fvd_frames else {}
    return Record(arrays={"i3d": logits, "i3d_pooled": pooled, **spans})


def feature_sets(options: FvdOptions) -> tuple[FeatureSet, ...]:
    ddof = int(options.fvd_covariance == "sample")
    return (
        FeatureSet("i3d", "I3D logits of clips", frechet="fvd", kernel="kvd", ddof=ddof),
        FeatureSet("i3d_pooled", "I3D's pooled features of clips", frechet="fvd_pooled", ddof=ddof),
    )


def variant(options: FvdOptions) -> str:
    resize = "crop to 128×128 and" if options.fvd_resize == "crop128" else options.fvd_resize
    return (
        f"I3D's 400 time-averaged logits (fvd_pooled: 1024 features); bilinear {resize} to 224×224"
        + f"; segments of {options.fvd_frames} frames" * bool(options.fvd_frames)
        + "; context left out" * (not options.fvd_context)
        + "; covariances over N" * (options.fvd_covariance == "population")
        + "; the PyTorch port's batch norm" * (options.fvd_network == "port")
    )


METRIC = Metric(
    name="fvd",
    score=score,
    variant=variant,
    feature_sets_for=feature_sets,
    options=FvdOptions(),
    networks=lambda options: (NETWORKS[options.fvd_network],),
    core_seconds=1.6,
    suite="wm4vla",
    order=5,
)
