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
from dataclasses import replace
from itertools import chain
from pathlib import Path
from threading import current_thread, main_thread
from typing import Any, Self
from unittest.mock import DEFAULT, patch

import psutil

from wmscore import storage
from wmscore.engine.executors.inline import Executor, count_cores, reduce_on_threads
from wmscore.engine.executors.ray.pools import Hardware, pools
from wmscore.engine.job import Job
from wmscore.engine.plan import Failures, Unit
from wmscore.engine.reductions import Batch, Reduced
from wmscore.errors import Refused
from wmscore.networks.devices import count_gpus
from wmscore.scorers.setup import Scorer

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
# On a cluster, so many share one factorisation of the reference's features.
_CHECKPOINTS_PER_TASK = 13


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
    # Its workers must find users' metrics wherever this process does.
    with patch.dict(
        os.environ, LOOPBACK_ENVIRONMENT, PYTHONPATH=os.pathsep.join(map(os.path.abspath, sys.path))
    ):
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


class RayExecutor(Executor):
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
            return Hardware(count_cores(), gpus, psutil.virtual_memory().available, attached=False)
        with self.ray() as ray:
            total = ray.cluster_resources()
        cores, gpus, memory = (int(total.get(name, 0)) for name in ("CPU", "GPU", "memory"))
        return Hardware(cores, gpus, memory, attached=True)

    def device(self, asked: str) -> str:
        if not self.attached:
            return super().device(asked)
        if asked == "auto" and not self.hardware(asked).gpus:
            # Nothing tells a driver whether its cluster could start GPU nodes.
            raise Refused(
                "no GPU node is up: say --device cuda to wait for one, or --device cpu to do without"
            )
        return "cpu" if asked == "cpu" else "cuda"

    def workers(self, job: Job) -> int:
        cpu_pool, model_pool = pools(job, job.scorers.values(), self.hardware(job.device))
        return (model_pool or cpu_pool).size

    def score(self, job: Job, units: Sequence[Unit]) -> Failures:
        # One of each kind of local path that the actors will open.
        uris = [job.store.uri, *[sample.video.uri for sample in job.samples if sample.video][:1]]
        uris += [source.uri for found in job.generations.values() for source in list(found.values())[:1]]
        paths = [uri for uri in uris if not storage.is_remote(uri)]
        self.check_visible(paths)
        hardware = self.hardware(job.device)
        if self.attached:
            job = replace(job, scorers={name: _staged(scorer, job) for name, scorer in job.scorers.items()})
        with self.ray(job.device):
            from wmscore.engine.executors.ray.pipeline import score_units

            return score_units(units, job, hardware, paths)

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

    def reduce(self, batches: Sequence[Batch]) -> list[Reduced]:
        if not (self.attached and batches):
            return super().reduce(batches)
        with self.ray() as ray:
            remote = ray.remote(reduce_on_threads)
            parts = (part for batch in batches for part in batch.parts(_CHECKPOINTS_PER_TASK))
            return list(chain.from_iterable(ray.get([remote.remote([part], 1) for part in parts])))


def _staged(scorer: Scorer, job: Job) -> Scorer:
    """Weights that only the driver has go to the store once, for the workers to fetch."""
    weights = {
        name: w if storage.is_remote(w.uri) else w.copied_to(job.store.uri_of(f"weights/{w.fingerprint}"))
        for name, w in scorer.weights.items()
    }
    return replace(scorer, weights=weights)
