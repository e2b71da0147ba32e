import pytest

from wmscore.engine.executors.ray.pools import Hardware, pools
from wmscore.engine.job import Job
from wmscore.networks.catalogue import ALEXNET, WAN_VAE
from wmscore.networks.weights import Weights
from wmscore.scorers.setup import Scorer
from wmscore.storage.store import Store


@pytest.mark.parametrize(
    ("networks", "gigabytes", "actors", "threads"),
    [([ALEXNET], 64, 8, 1), ([ALEXNET], 13, 4, 2), ([ALEXNET, WAN_VAE], 24, 2, 4), ([WAN_VAE], 8, 1, 8)],
)
def test_model_actors_on_a_laptop_fit_its_memory_and_use_its_cores(networks, gigabytes, actors, threads):
    scorer = Scorer(name="a", score=print, weights={each.name: Weights(each, "", {}) for each in networks})
    laptop = Hardware(cores=8, gpus=0, memory=gigabytes << 30, attached=False)
    _, pool = pools(Job(scorers={}, store=Store("")), [scorer], laptop, units=100)
    assert (pool.size, pool.threads) == (actors, threads)
