"""Each frame's Inception features. FID and KID compare whole sets of them."""

from wmscore.networks.catalogue import INCEPTION
from wmscore.schema import FeatureSet, Record
from wmscore.scorers.base import Metric, Pair


def score(pair: Pair) -> Record:
    import torch

    features = torch.cat(list(pair.per_frame(pair.generation, pair.networks[INCEPTION.name].features)))
    return Record(arrays={"inception": features.expand(pair.generation.length, -1).cpu().numpy()})


METRIC = Metric(
    name="fid",
    score=score,
    variant="pytorch-fid's 2048 features of every frame, context included; 299×299 bilinear, no antialiasing",
    feature_sets=(FeatureSet("inception", "Inception features of frames", frechet="fid", kernel="kid"),),
    networks=lambda options: (INCEPTION,),
    core_seconds=5.5,
)
