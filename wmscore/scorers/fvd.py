"""Each clip's I3D features. FVD and KVD compare whole sets of them."""

from typing import Annotated, Literal

from pydantic import Field

from wmscore import FeatureSet, Metric, Null, Options, Pair, Record
from wmscore.networks.catalogue import I3D
from wmscore.options import AlwaysInKey


class FvdOptions(Options):
    fvd_resize: Annotated[Literal["stretch", "crop"], AlwaysInKey] = Field(
        "stretch", description="How frames become 224×224 for I3D: the whole frame, or its centre square."
    )


def score(pair: Pair) -> Record:
    network, clip = pair.networks[I3D.name], pair.generation
    if clip.length < network.MIN_FRAMES:
        null = Null(f"I3D needs {network.MIN_FRAMES} frames, and the clip has {clip.length}")
        return Record({"i3d": null, "i3d_pooled": null})
    crop = pair.options.fvd_resize == "crop"
    logits, pooled = network.features(clip.chunks(pair.frames_per_chunk), clip.length, crop)
    return Record(arrays={"i3d": logits[None].cpu().numpy(), "i3d_pooled": pooled[None].cpu().numpy()})


METRIC = Metric(
    name="fvd",
    score=score,
    variant="I3D's 400 time-averaged logits (fvd_pooled: 1024 features); bilinear {fvd_resize} to 224×224",
    feature_sets=(
        FeatureSet("i3d", "I3D logits of clips", frechet="fvd", kernel="kvd"),
        FeatureSet("i3d_pooled", "I3D's pooled features of clips", frechet="fvd_pooled"),
    ),
    options=FvdOptions(),
    networks=(I3D,),
    core_seconds=1.6,
    suite="wm4vla",
    order=5,
)
