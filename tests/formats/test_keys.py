"""Keys are a stored format. One that changes here makes every user compute that metric again."""

from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import pytest

from wmscore.cli import main
from wmscore.engine.plan import Plan
from wmscore.networks import weights
from wmscore.networks.catalogue import ALEXNET
from wmscore.protocol import Protocol
from wmscore.scorers import ssim
from wmscore.scorers.setup import set_up
from wmscore.scorers.ssim import SsimOptions

# The first sample of step_1, in each folder of the archive. Those of drift, jitter, memory and quality
# are of their version 2.
KEYS = {
    "robots": {
        "video": "7d60514828576e6c49dd1542bce14eb5",
        "psnr": "ff1ecbeda42561948ee7a5c06011f527",
        "ssim": "568748833bf87de961ae57aa9f0d4caa",
        "lpips": "abb6b0bb746d9a8d72ef45eaa23a16fb",
        "tlpips": "682c54a5520ddc4466e1586a7ba1ce2d",
        "fvd": "f1b3f36e84c1d578357f1491ae66b195",
        "fid": "9f5df4c803cf6cdbeb7ebace3915aca9",
        "latent_l2": "46c5f0de5a6fb53a33df66a625aa1c47",
        "drift": "51cd4cd6d7e746d762ed353d919286af",
        "jitter": "0fa446f63a5c10a6202ba97366ee488a",
        "memory": "47a988231d0be5c6191eb5437165afa9",
        "quality": "20d0ce70d455dabf6e5dbf374b220dde",
        "clip": "0b67d9b5626492af006406b40bd4ab7f",
        "dino": "b9a2fccd18e18d9e1c5fcc6e54c2f431",
    },
    "options": {
        "video": "29e1217173b367d4e64515de07eb60c4",
        "ssim": "657f7ef57bd26ae62758d9fb6baf2d8f",
        "fvd": "1962302cc0cfaa86d94c68faa0b0352f",
        "drift": "fcec2e0d827c3cb7cc87585bfc93ec39",
        "jitter": "2f8204bbd22c35f4594a13021cf696bb",
        "memory": "beaf91556cc84aa14cc90071e0f64931",
    },
    "probe": {
        "control": "4223097dd50eb4662f3b60a5ae6d921a",
        "attentive": "380092d3c20958c5f558b012f2838476",
        "linear": "59cf8a20887098632536884f5027a0e0",
        "knn": "dd63391cf5c1240677cd3bd5063fad10",
        "recall": "45a7bd68ae9c747d69d8e421f08d6106",
        "topk": "a0c8fbbbc81fc11e4c1c18863bad3af1",
        "rollout": "bb138d3ea53802d3d059c987c30f5252",
        "chamfer": "aa660944919a5e1a6735c7e256847c33",
        "rank": "376242afc7a546a4077d3cf821c30d97",
    },
}


@pytest.mark.parametrize("name", KEYS)
def test_every_metrics_key(released, monkeypatch, name):
    plans, plan = [], Plan.__init__
    monkeypatch.setattr(Plan, "__init__", lambda self, job: plans.append(self) or plan(self, job))
    with pytest.raises(SystemExit):
        main(released[name])
    keys = plans[0].tasks["step_1", min(plans[0].samples)].keys
    assert {metric: PurePosixPath(keys[metric]).stem for metric in KEYS[name]} == KEYS[name]


def test_a_new_option_changes_a_key_only_away_from_its_default():
    class Extended(SsimOptions):
        ssim_sigma: float = 1.5

    def identity(options):
        return set_up(replace(ssim.METRIC, options=options), None).identity()

    assert identity(Extended()) == identity(SsimOptions()) != identity(Extended(ssim_sigma=2))


def test_a_new_field_of_the_protocol_changes_a_key_only_away_from_its_default():
    @dataclass(frozen=True)
    class Extended(Protocol):
        stride: int = 1

    assert Extended().definition() == Protocol().definition() != Extended(stride=2).definition()


def test_the_fingerprint_of_weights(tmp_path, monkeypatch):
    (tmp_path / ALEXNET.path).write_bytes(b"weights")
    monkeypatch.setattr(weights, "examine", lambda found: (False, ""))
    assert (
        weights.resolve(ALEXNET, str(tmp_path)).fingerprint
        == "7b7a337a2a0a9131304de96cd74430fd00590f4455eba36328e27551afa0e849"
    )
