from functools import cache

import pytest

from tests.networks.cases import CASES
from tests.networks.pretend_cuda import PretendCuda
from tests.support.small_models import write_small_models
from wmscore.networks import wan_vae
from wmscore.networks.catalogue import ALEXNET, I3D, INCEPTION, WAN_VAE
from wmscore.networks.runtime import Runtime


@pytest.fixture
def gpu():
    """Its compiler must not outlive it in the VAE's cache."""
    yield PretendCuda()
    wan_vae._compiled.cache_clear()


@pytest.fixture(scope="session")
def paths(weights, tmp_path_factory):
    """Each network's weights by name. CLIP and DINO are tiny and seeded."""
    small = write_small_models(tmp_path_factory.mktemp("small"))
    return {n.name: weights / n.path for n in (ALEXNET, I3D, INCEPTION, WAN_VAE)} | small


@pytest.fixture(scope="session")
def usual_values(paths):
    """A network's values on the CPU in float32, with torch's default settings."""
    return cache(lambda name: CASES[name].values(Runtime.on().load(CASES[name].loader, paths[name])))
