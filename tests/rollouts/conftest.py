import cv2
import pytest
from threadpoolctl import threadpool_limits

from tests.support.clips import save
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
    return save(tmp_path_factory.mktemp("clips") / "forward.mp4", Shoot("w*4", size=(192, 108)).faithful())


@pytest.fixture(scope="session")
def there_and_back(tmp_path_factory):
    """17 frames that follow l*8,j*8."""
    frames = Shoot("l*8,j*8", frames_per_step=1, size=(192, 108)).faithful()
    return save(tmp_path_factory.mktemp("clips") / "loop.mp4", frames)
