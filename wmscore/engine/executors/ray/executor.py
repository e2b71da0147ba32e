"""The Ray that a sweep runs on: the cluster it was submitted to, or a private one on loopback.

Ray is imported late, so that a run with nothing to compute never pays for it.
"""

import os
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from unittest.mock import patch

from wmscore import storage
from wmscore.engine.executors.inline import Executor, reduce_on_threads
from wmscore.engine.executors.ray.pools import Hardware, pools
from wmscore.engine.executors.ray.private import init_quietly, private_ray
from wmscore.engine.job import Job
from wmscore.engine.machine import available_memory, count_cores
from wmscore.engine.options import PoolOptions
from wmscore.engine.plan import Failures, Unit
from wmscore.engine.progress import say
from wmscore.engine.reductions import Batch, Reduced
from wmscore.errors import Refused, WmscoreError, one_line
from wmscore.inputs.sources import Source
from wmscore.networks.devices import count_gpus
from wmscore.scorers.setup import Scorer

if TYPE_CHECKING:
    from wmscore.engine.executors.ray.pipeline import Pipeline

# The pools' actors are all the demand there is. Ray Data's default autoscaler adds a spare node of each kind;
# its other one does so only above this threshold, which it reads when it is imported.
_NO_SPARE_NODES = {"RAY_DATA_CLUSTER_AUTOSCALER": "V2", "RAY_DATA_CLUSTER_SCALING_UP_UTIL_THRESHOLD": "1000"}
# On a cluster, so many share one factorisation of the reference's features.
_CHECKPOINTS_PER_TASK = 13


def _is_running() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def _attach(ray: Any) -> None:
    cluster = f"the Ray at RAY_ADDRESS={os.environ['RAY_ADDRESS']}"
    try:
        init_quietly(ray)
    except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
        if isinstance(error, ray.exceptions.AuthenticationError):
            problem = (
                "and this process disagree on the token; set RAY_AUTH_MODE and RAY_AUTH_TOKEN as on its head"
            )
        elif "Version mismatch" in str(error):
            problem = f"has another Ray or Python than this process ({one_line(error, 300)})"
        elif isinstance(error, ConnectionError):
            problem = "does not answer"
        else:
            raise
        raise Refused(f"{cluster} {problem}") from error


class RayExecutor(Executor):
    def __init__(self, node_wait_minutes: float = PoolOptions().node_wait_minutes) -> None:
        self._exit, self._node_wait_minutes = ExitStack(), node_wait_minutes
        self._rounds = ExitStack()
        self._standing: Pipeline | None = None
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
            _attach(ray)
            self._exit.callback(ray.shutdown)
        yield ray

    def hardware(self, device: str) -> Hardware:
        if not self.attached:
            gpus = count_gpus() if device != "cpu" else 0
            return Hardware(count_cores(), gpus, available_memory(), attached=False)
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

    def score(self, job: Job, units: Sequence[Unit], whole: Job | None = None) -> Failures:
        if whole is None:
            metrics = {name for unit in units for task in unit.tasks for name in task.keys}
            sources = {task.checkpoint: task.source for unit in units for task in unit.tasks}
            with self._pipeline(job, metrics, sources.values(), len(units)) as pipeline:
                return pipeline.score(units)
        try:
            if self._standing is None:
                firsts = [source for clips in whole.generations.values() for source in [*clips.values()][:1]]
                self._standing = self._rounds.enter_context(self._pipeline(whole, whole.scorers, firsts))
            return self._standing.score(units)
        except BaseException:
            self._standing = None
            self._rounds.__exit__(*sys.exc_info())
            raise

    def end_rounds(self) -> None:
        self._standing = None
        self._rounds.close()

    @contextmanager
    def _pipeline(
        self, job: Job, metrics: Collection[str], sources: Iterable[Source], units: int | None = None
    ) -> Iterator["Pipeline"]:
        # One of each kind of local path that the actors will open.
        uris = [job.store.uri, *[sample.video.uri for sample in job.samples if sample.video][:1]]
        uris += [source.uri for source in sources]
        # One that has been deleted fails alone.
        paths = [uri for uri in uris if not storage.is_remote(uri) and Path(uri).exists()]
        self.check_visible(paths)
        hardware = self.hardware(job.device)
        if self.attached:
            job = replace(job, scorers={name: _staged(scorer, job) for name, scorer in job.scorers.items()})
        with self.ray(job.device), patch.dict(os.environ, _NO_SPARE_NODES):
            from wmscore.engine.executors.ray.pipeline import Pipeline

            with Pipeline(job, metrics, hardware, paths, units) as pipeline:
                yield pipeline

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
        # Between rounds the actors hold the cluster's cores.
        if self._standing or not (self.attached and batches):
            return super().reduce(batches)
        with self.ray() as ray:
            from wmscore.engine.executors.ray.nodes import NodeWait

            remote, wait = ray.remote(reduce_on_threads), NodeWait(self._node_wait_minutes)
            parts = [part for batch in batches for part in batch.parts(_CHECKPOINTS_PER_TASK)]
            started: list[Any] = []
            running: list[Any] = []
            told = False
            while running or len(started) < len(parts):
                # Tasks in a queue would start nodes that come when all is done.
                room = max(int(ray.cluster_resources().get("CPU", 0)), 1) - len(running)
                new = [remote.remote([part], 1) for part in parts[len(started) :][: max(room, 0)]]
                started += new
                running = ray.wait(running + new, timeout=1)[1]
                if (waiting := wait.awaited(["CPU"])) and not told:
                    say(f"To reduce the records: {waiting}")
                    told = True
            try:
                return list(chain.from_iterable(ray.get(started)))
            except ray.exceptions.RayTaskError as error:
                raise error.cause if isinstance(error.cause, WmscoreError) else error from None


def _staged(scorer: Scorer, job: Job) -> Scorer:
    """Weights that only the driver has go to the store once, for the workers to fetch."""
    weights = {
        name: w if storage.is_remote(w.uri) else w.copied_to(job.store.uri_of(f"weights/{w.fingerprint}"))
        for name, w in scorer.weights.items()
    }
    return replace(scorer, weights=weights)
