"""Each frame's Inception features. FID and KID compare whole sets of them."""

from pydantic import Field

from wmscore import FeatureSet, Metric, Null, Options, Pair, Record
from wmscore.networks.catalogue import INCEPTION


class FidOptions(Options):
    fid_context: bool = Field(True, description="Whether FID sees the context frames. Default: it does.")


def score(pair: Pair) -> Record:
    import torch

    start = 0 if pair.options.fid_context else pair.context
    if pair.generation.length <= start:
        return Record({"inception": Null("the clip has no frame after its context")})
    features = torch.cat(list(pair.per_frame(pair.generation, pair.networks[INCEPTION.name].features)))
    return Record(arrays={"inception": features.expand(pair.generation.length, -1)[start:].cpu().numpy()})


METRIC = Metric(
    name="fid",
    score=score,
    variant=lambda options: (
        "pytorch-fid's 2048 features of every frame, "
        f"context {'included' if options.fid_context else 'left out'}; 299×299 bilinear, no antialiasing"
    ),
    feature_sets=(FeatureSet("inception", "Inception features of frames", frechet="fid", kernel="kid"),),
    options=FidOptions(),
    networks=(INCEPTION,),
    core_seconds=5.5,
    suite="wm4vla",
    order=6,
)
