"""How many actors each pool gets, and what they reserve."""

import math
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from wmscore.engine.job import Job
from wmscore.scorers.setup import Scorer

_CLUSTER_CEILING = 8
_CPU_ACTORS_PER_GPU = 8
_ACTOR_GIGABYTES = 3
# Reservations are only bookkeeping. This one lets an actor share a core with a busier one.
_TOKEN_CPU = {"num_cpus": 0.01}


@dataclass(frozen=True)
class Hardware:
    """What is up now."""

    cores: int
    gpus: int
    memory: int
    # A cluster that may grow, as against this machine alone.
    attached: bool


@dataclass(frozen=True)
class Pool:
    size: int
    threads: int = 1
    resources: Mapping[str, Any] = field(default_factory=lambda: _TOKEN_CPU)


def pools(
    job: Job, scorers: Iterable[Scorer], hardware: Hardware, units: int = sys.maxsize
) -> tuple[Pool, Pool | None]:
    """The CPU pool, and the model pool if any of these metrics has a network."""
    networks = {weights.network for scorer in scorers for weights in scorer.weights.values()}
    options, device = job.pools, job.device if networks else None
    on_cpu = networks if device == "cpu" else ()
    actor_bytes = (_ACTOR_GIGABYTES + sum(network.extra_gigabytes for network in on_cpu)) << 30
    room = hardware.gpus if device == "cuda" else hardware.cores
    if hardware.attached:
        room = max(room, _CLUSTER_CEILING)
    elif device:
        room = max(1, min(room, hardware.memory // actor_bytes))
    workers = min(options.workers or room, units)
    whole_core = {"num_cpus": 1} if hardware.attached else _TOKEN_CPU

    def cpu_actors(default: int) -> int:
        return min(options.cpu_workers or max(default, 1), units)

    if device is None:
        return Pool(cpu_actors(workers), resources=whole_core), None
    if device == "cuda":
        workers = workers if hardware.attached else min(workers, hardware.gpus)
        feeders = workers * _CPU_ACTORS_PER_GPU
        feeders = feeders if hardware.attached else min(feeders, hardware.cores - workers)
        # Without a core of its own to reserve, a GPU actor is never kept off its node by CPU actors.
        return Pool(cpu_actors(feeders), resources=whole_core), Pool(
            workers, 1, {"num_cpus": 0, "num_gpus": 1}
        )
    # On CPUs the networks cost several times the rest, so they get the cores.
    cpu_pool = Pool(cpu_actors(math.ceil(workers / 2)))
    if hardware.attached:
        return cpu_pool, Pool(workers, 1, {"num_cpus": 0.9, "memory": actor_bytes})
    return cpu_pool, Pool(workers, max(1, hardware.cores // workers))
