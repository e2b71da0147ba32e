import pytest

import wmscore
from tests.support.clips import write_sweep


@pytest.fixture(scope="session")
def scored(tmp_path_factory):
    """The settings and results of the small sweep that `write_sweep` writes, scored without incident."""
    settings = write_sweep(tmp_path_factory.mktemp("scored"))
    return settings, wmscore.score(**settings, workers=1)
