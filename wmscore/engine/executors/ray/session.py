"""The Ray that a sweep runs on: the cluster it was submitted to, or a private one on loopback.

Ray is imported late, so that a run with nothing to compute never pays for it.
"""

import logging
import os
import secrets
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from threading import current_thread, main_thread
from typing import Any, Self
from unittest.mock import DEFAULT, patch

import psutil

from wmscore.engine.executors.ray.pools import Hardware
from wmscore.engine.reductions import Batch, Reduced
from wmscore.errors import Refused
from wmscore.networks.devices import count_gpus
from wmscore.storage import concurrently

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
_MOST_LOCAL_REDUCERS = 8
_REDUCER_BYTES = 1 << 30
# On a cluster, so many share one factorisation of the reference's features.
_CHECKPOINTS_PER_TASK = 13


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _is_running() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def _init_quietly(ray: Any, **options: Any) -> None:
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
def private_ray(gpus: int = 0) -> Iterator[None]:
    """A Ray that listens on loopback only, contacts nobody, and ends with the block."""
    with patch.dict(os.environ, LOOPBACK_ENVIRONMENT):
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
                _init_quietly(
                    ray,
                    address="local",
                    include_dashboard=False,
                    num_gpus=gpus,
                    object_store_memory=_OBJECT_STORE_BYTES,
                    log_to_driver=False,
                )
            yield
        finally:
            ray.shutdown()


class Session:
    def __init__(self) -> None:
        self._exit = ExitStack()
        self.attached = bool(os.environ.get("RAY_ADDRESS")) or (
            _is_running() and len(sys.modules["ray"].nodes()) > 1
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._exit.close()

    @contextmanager
    def ray(self, device: str = "cpu") -> Iterator[Any]:
        """Ray, running. A private one ends with the block; a cluster stays attached for the session."""
        if not _is_running() and not self.attached:
            with private_ray(count_gpus() if device == "cuda" else 0):
                yield sys.modules["ray"]
            return
        import ray

        if not ray.is_initialized():
            try:
                _init_quietly(ray)
            except ConnectionError as error:
                raise Refused(f"no Ray answers at RAY_ADDRESS={os.environ['RAY_ADDRESS']}") from error
            self._exit.callback(ray.shutdown)
        yield ray

    def hardware(self, device: str) -> Hardware:
        if not self.attached:
            gpus = count_gpus() if device != "cpu" else 0
            return Hardware(_cores(), gpus, psutil.virtual_memory().available, attached=False)
        with self.ray() as ray:
            total = ray.cluster_resources()
        cores, gpus, memory = (int(total.get(name, 0)) for name in ("CPU", "GPU", "memory"))
        return Hardware(cores, gpus, memory, attached=True)

    def device(self, asked: str) -> str:
        if asked == "cpu" or (asked == "cuda" and self.attached):
            return asked
        if self.hardware(asked).gpus:
            return "cuda"
        if asked == "cuda":
            raise Refused("--device cuda was asked for, but torch finds no GPU on this machine")
        if self.attached:
            # Nothing tells a driver whether its cluster could start GPU nodes.
            raise Refused(
                "no GPU node is up: say --device cuda to wait for one, or --device cpu to do without"
            )
        return "cpu"

    def check_visible(self, paths: Sequence[str]) -> None:
        """Refuses a local path that another node of the cluster cannot see."""
        if not (self.attached and paths):
            return
        with self.ray() as ray:
            from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as OnNode

            look = ray.remote(num_cpus=0)(lambda: [path for path in paths if not Path(path).exists()])
            nodes = [node for node in ray.nodes() if node["Alive"]]
            looks = [look.options(scheduling_strategy=OnNode(n["NodeID"], soft=True)).remote() for n in nodes]
            for node, unseen in zip(nodes, ray.get(looks), strict=True):
                if unseen:
                    raise Refused(f"{unseen[0]} is not on the node {node['NodeName']}; put it on S3")

    def spread(self, batches: Sequence[Batch]) -> list[Reduced]:
        """Reduces side by side: on the cluster's workers, or on this machine's cores."""
        if self.attached:
            with self.ray() as ray:
                remote = ray.remote(_reduced)
                parts = (part for batch in batches for part in batch.parts(_CHECKPOINTS_PER_TASK))
                return list(chain.from_iterable(ray.get([remote.remote([part], 1) for part in parts])))
        room = psutil.virtual_memory().available // _REDUCER_BYTES
        return _reduced(batches, max(1, min(_cores(), room, _MOST_LOCAL_REDUCERS)))


def _reduced(batches: Sequence[Batch], threads: int) -> list[Reduced]:
    import scipy.linalg  # noqa: F401  (the limit reaches only the libraries that are loaded)
    from threadpoolctl import threadpool_limits

    # No list holds the calls, so what a batch shares is freed with its last one.
    calls = (call for batch in batches for call in batch.calls())
    with threadpool_limits(1):
        return concurrently(lambda call: call(), calls, threads)
