"""Each frame's Inception features. FID and KID compare whole sets of them."""

from wmscore import FeatureSet, Metric, Pair, Record
from wmscore.networks.catalogue import INCEPTION


def score(pair: Pair) -> Record:
    import torch

    features = torch.cat(list(pair.per_frame(pair.generation, pair.networks[INCEPTION.name].features)))
    return Record(arrays={"inception": features.expand(pair.generation.length, -1).cpu().numpy()})


METRIC = Metric(
    name="fid",
    score=score,
    variant="pytorch-fid's 2048 features of every frame, context included; 299×299 bilinear, no antialiasing",
    feature_sets=(FeatureSet("inception", "Inception features of frames", frechet="fid", kernel="kid"),),
    networks=(INCEPTION,),
    core_seconds=5.5,
    suite="wm4vla",
    order=6,
)
