import cv2
import pytest
from threadpoolctl import threadpool_limits

from tests.rollouts.support import SIZE
from tests.support.clips import save
from tests.support.small_models import write_small_models
from wmscore.demo.rollouts import Shoot


@pytest.fixture(autouse=True, scope="package")
def one_thread():
    """On frames this small, more threads only wait for each other."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        yield
    cv2.setNumThreads(before)


@pytest.fixture(scope="session")
def forward(tmp_path_factory):
    """17 frames that follow w*4."""
    return save(tmp_path_factory.mktemp("clips") / "forward.mp4", Shoot("w*4", size=SIZE).faithful())


@pytest.fixture(scope="session")
def there_and_back(tmp_path_factory):
    """17 frames that follow l*4,j*4."""
    frames = Shoot("l*4,j*4", frames_per_step=2, size=SIZE).faithful()
    return save(tmp_path_factory.mktemp("clips") / "loop.mp4", frames)


@pytest.fixture(scope="session")
def tiny_clip(tmp_path_factory):
    return write_small_models(tmp_path_factory.mktemp("small"))["clip"]
