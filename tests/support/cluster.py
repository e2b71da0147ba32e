"""Fixtures of a real Ray head on loopback."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import wmscore
from tests.support.clips import as_flags
from tests.support.servers import free_port, listens, wait_until

RAY = [sys.executable, "-m", "ray.scripts.scripts"]


def _environment():
    """For one head. Its jobs find it by a file in its temporary folder, which another would overwrite."""
    # Short enough for Ray's sockets.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        # A head asks the cloud metadata addresses where it is, unless it finds this file.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        yield os.environ | {"HOME": home, "RAY_TMPDIR": home, "RAY_DEDUP_LOGS": "0"}


cluster_environment = pytest.fixture(_environment, name="cluster_environment")
head_environment = pytest.fixture(_environment, name="head_environment", scope="session")


@pytest.fixture(scope="session")
def head(head_environment):
    """The `ray job` command of a running head, and the head's process."""
    port, dashboard = free_port(), free_port()
    ports = {"port": port, "dashboard_port": dashboard, "dashboard_agent_listen_port": free_port()}
    command = [
        *RAY,
        "start",
        "--head",
        "--block",
        "--ray-client-server-port",
        str(free_port()),
        *as_flags(ports),
    ]
    # The code must come from the job's working folder.
    with subprocess.Popen(
        command, env=head_environment | {"PYTHONPATH": ""}, stdout=subprocess.DEVNULL
    ) as process:
        try:
            wait_until(lambda: listens(dashboard) and listens(ports["dashboard_agent_listen_port"]))

            def job(verb, *arguments, cwd=None):
                command = [*RAY, "job", verb, "--address", f"http://127.0.0.1:{dashboard}", *arguments]
                return subprocess.run(
                    command, env=head_environment, cwd=cwd, capture_output=True, text=True, timeout=300
                )

            yield job, psutil.Process(process.pid)
        finally:
            children = psutil.Process(process.pid).children(recursive=True)
            process.terminate()
            for child in psutil.wait_procs(children, timeout=10)[1]:
                with suppress(psutil.NoSuchProcess):
                    child.kill()


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout")
    shutil.copytree(
        Path(wmscore.__file__).parent, folder / "wmscore", ignore=shutil.ignore_patterns("__pycache__")
    )
    return folder
