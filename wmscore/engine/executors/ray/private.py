"""A Ray of the run's own, which listens on loopback only and contacts nobody."""

import logging
import os
import secrets
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import current_thread, main_thread
from typing import Any
from unittest.mock import DEFAULT, patch

from wmscore import storage
from wmscore.engine.machine import available_memory, count_cores
from wmscore.errors import Refused, WmscoreError

# By default Ray listens on every interface, without a password, and reports its use.
LOOPBACK_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_USAGE_DISABLED": "1",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AUTH_MODE": "token",
    # Ray reads its token once per process, so every private Ray of this process gets the same.
    "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32),
}
# Only units pass through it, each a few files.
_OBJECT_STORE_BYTES = 1 << 30
# A socket's path holds 103 bytes on macOS, and Ray's names take 67 of them.
_LONGEST_FOLDER = 36


def init_quietly(ray: Any, **options: Any) -> None:
    """Ray's core would call Ray Data's own way of starting actors an error, on every run. Raising its log
    level stops that, but is itself announced on standard error. Failures still raise.
    """
    saved, on_termination = os.dup(2), signal.getsignal(signal.SIGTERM)
    try:
        with Path(os.devnull).open("w") as nowhere, patch.dict(os.environ, RAY_BACKEND_LOG_LEVEL="fatal"):
            os.dup2(nowhere.fileno(), 2)
            ray.init(logging_level=logging.ERROR, **options)
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        # Ray's own handler would answer SIGTERM with a stack dump.
        if on_termination is signal.default_int_handler and current_thread() is main_thread():
            signal.signal(signal.SIGTERM, on_termination)


@contextmanager
def _temporary_folder() -> Iterator[str]:
    """For Ray's sockets and logs. Where the disk is full, that is the error, whatever Ray made of it."""
    wanted = os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or tempfile.gettempdir()
    parent = (
        wanted
        if len(os.fsencode(f"{wanted}/wm-12345678")) <= _LONGEST_FOLDER and Path(wanted).is_dir()
        else "/tmp"
    )

    def check() -> None:
        try:
            storage.check_writable(parent)
        except Refused as error:
            cause = error.__cause__ and error.__cause__.__cause__
            raise WmscoreError(
                f"the temporary folder {parent} is unusable ({cause}); make room, or set TMPDIR"
            ) from error

    check()
    with tempfile.TemporaryDirectory(prefix="wm-", dir=parent, ignore_cleanup_errors=True) as folder:
        try:
            yield folder
        except Exception:
            check()
            raise


@contextmanager
def private_ray(gpus: int = 0) -> Iterator[None]:
    """It ends with the block."""
    # Its workers must find users' metrics wherever this process does.
    paths = os.pathsep.join(map(os.path.abspath, sys.path))
    with patch.dict(os.environ, LOOPBACK_ENVIRONMENT, PYTHONPATH=paths), _temporary_folder() as folder:
        import ray
        from ray._private import node, ray_constants

        try:
            # The first stands in for its variable where the caller had imported Ray already. The API
            # server asks the cloud metadata addresses where it is, even with the dashboard off. The
            # monitors serve the autoscaler and the workers' logs, and would only delay the start.
            with (
                patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
                patch.multiple(
                    node.Node, start_api_server=DEFAULT, start_monitor=DEFAULT, start_log_monitor=DEFAULT
                ),
            ):
                init_quietly(
                    ray,
                    address="local",
                    include_dashboard=False,
                    num_cpus=count_cores(),
                    num_gpus=gpus,
                    object_store_memory=max(min(_OBJECT_STORE_BYTES, available_memory() // 4), 80 << 20),
                    log_to_driver=False,
                    _temp_dir=folder,
                )
            WORKER_ERRORS.folder = Path(folder, "session_latest", "logs")
            yield
        finally:
            WORKER_ERRORS.folder = None
            ray.shutdown()


class WorkerErrors:
    """What a private Ray's workers write to standard error, such as warnings and the stack of a crash."""

    def __init__(self) -> None:
        self.folder: Path | None = None
        self._read: dict[Path, int] = {}
        self._shown: set[bytes] = set()

    def relay(self) -> None:
        """Prints what is new. What several workers say alike is printed once."""
        for path in self.folder.glob("worker-*.err") if self.folder else ():
            lines = []
            # A log may go between the listing and its turn.
            with suppress(FileNotFoundError), path.open("rb") as stream:
                stream.seek(self._read.get(path, 0))
                lines = stream.read().splitlines(keepends=True)
                self._read[path] = stream.tell()
            # Ray marks whose log it is with lines such as :actor_name:.
            text = b"".join(line for line in lines if not line.startswith(b":"))
            if text.strip() and text not in self._shown:
                self._shown.add(text)
                print(text.decode(errors="replace").rstrip(), file=sys.stderr, flush=True)


WORKER_ERRORS = WorkerErrors()
