import os
import uuid
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

import wmscore
from tests.support import servers
from wmscore.engine.executors.inline import Executor
from wmscore.engine.executors.ray.executor import RayExecutor
from wmscore.engine.executors.ray.private import LOOPBACK_ENVIRONMENT, private_ray

pytest_plugins = ["tests.support.cluster"]

if "PYTEST_XDIST_WORKER" in os.environ:
    # Each of the suite's processes has one core. NumPy is loaded by now, so the variable does not reach it.
    os.environ["OMP_NUM_THREADS"] = "1"
    threadpool_limits(1)

ROOT = Path(__file__).parents[1]
KEPT = ROOT / ".pytest_cache" / "wmscore"
S3_PORT = servers.free_port()

# Set before anything imports Ray or botocore, and inherited by every process that a test starts.
for name in ("RAY_ADDRESS", "WMSCORE_JOB", "AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3"):
    os.environ.pop(name, None)
os.environ.update(LOOPBACK_ENVIRONMENT | servers.s3_environment(S3_PORT))
os.environ.update(
    WMSCORE_CACHE=str(KEPT / "cache"),
    # With a weights folder named, no test can download the large networks.
    WMSCORE_WEIGHTS=str(KEPT / "weights"),
    WMSCORE_DEVICE="cpu",
    PYTHONPATH=str(ROOT),
)

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """Third-party clips, which are not part of the repository."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the third-party clips are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def weights():
    """Real AlexNet and I3D weights; stand-ins for Inception and for a narrow Wan VAE."""
    from tests.support.weights import build

    return build(KEPT / "weights", vae_width=32)


@pytest.fixture(scope="session", autouse=True)
def inline():
    """Sweeps inside the test process run in a plain loop, unless the test asks for `on_ray`."""
    on_ray = RayExecutor.score
    with patch.object(RayExecutor, "score", Executor.score):
        yield on_ray


@pytest.fixture(scope="session")
def ray_session():
    """One Ray for all the tests of this process."""
    with private_ray():
        yield


@pytest.fixture
def on_ray(inline, ray_session, monkeypatch):
    monkeypatch.setattr(RayExecutor, "score", inline)


@pytest.fixture(scope="session")
def s3():
    import s3fs

    with servers.moto(S3_PORT):
        yield s3fs.S3FileSystem(use_listings_cache=False)


@pytest.fixture
def bucket(s3):
    name = f"test-{uuid.uuid4().hex}"
    s3.mkdir(name)
    return f"s3://{name}"


@pytest.fixture(scope="session")
def scored(tmp_path_factory, inline):
    """The settings and results of the small sweep that `write_sweep` writes, scored without incident."""
    from tests.support.clips import write_sweep

    settings = write_sweep(tmp_path_factory.mktemp("scored"))
    return settings, wmscore.score(**settings, workers=1)
