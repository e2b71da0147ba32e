import pytest

from wmscore.engine.executors.ray.pools import Hardware, pools
from wmscore.engine.options import SweepOptions
from wmscore.networks.catalogue import ALEXNET, WAN_VAE
from wmscore.networks.weights import Weights
from wmscore.scorers.setup import Setup


@pytest.mark.parametrize(
    ("networks", "gigabytes", "actors", "threads"),
    [([ALEXNET], 64, 8, 1), ([ALEXNET], 13, 4, 2), ([ALEXNET, WAN_VAE], 24, 2, 4), ([WAN_VAE], 8, 1, 8)],
)
def test_model_actors_on_a_laptop_fit_its_memory_and_use_its_cores(networks, gigabytes, actors, threads):
    setup = Setup({}, None, weights={network.name: Weights(network, "", {}) for network in networks})
    laptop = Hardware(cores=8, gpus=0, memory=gigabytes << 30, attached=False)
    _, pool = pools(SweepOptions(out="scores"), laptop, setup, units=100)
    assert (pool.size, pool.threads) == (actors, threads)
