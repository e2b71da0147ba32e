"""How many actors each pool gets, and what they reserve."""

import math
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from wmscore import storage
from wmscore.engine.job import Job
from wmscore.errors import BadInput, Unavailable
from wmscore.inputs.sources import Source
from wmscore.inputs.video import Clip
from wmscore.protocol import Protocol
from wmscore.scorers.checks import CHECKS
from wmscore.scorers.setup import Scorer

# One has the device, while the next is fetched and decoded.
UNITS_PER_GPU_ACTOR = 2
_CLUSTER_CEILING = 8
# A GPU takes about a second a clip. The default metrics need this many cores to keep up, and others more.
_LEAST_CPU_ACTORS_PER_GPU = 2
# At 480×640. Beyond that, a model actor takes so much more for each million pixels, and a CPU actor too.
_MODEL_ACTOR_GIGABYTES, _CPU_ACTOR_GIGABYTES, _GIGABYTES_PER_MEGAPIXEL = 3, 0.7, 0.15
_WM4VLA_PIXELS = 480 * 640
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
    units_at_once: int = 1


@lru_cache(64)
def _pixels_of(source: Source, protocol: Protocol) -> int:
    with suppress(BadInput, Unavailable):
        return math.prod(Clip(source, replace(protocol, window=1)).size)
    return 0


def frame_pixels(job: Job) -> int:
    """The largest among a few clips, spread over the samples."""
    if job.protocol.size:
        return math.prod(job.protocol.size)
    clips = [sample.video for sample in job.samples if sample.video]
    clips = clips or [source for found in job.generations.values() for source in found.values()]
    some = clips[:: len(clips) // 6 + 1] if CHECKS.name in job.scorers else []
    return max(storage.concurrently(lambda s: _pixels_of(s, job.protocol), some), default=0) or _WM4VLA_PIXELS


def pools(
    job: Job, scorers: Collection[Scorer], hardware: Hardware, units: int = sys.maxsize
) -> tuple[Pool, Pool | None]:
    """The CPU pool, and the model pool if any of these metrics has a network."""
    networks = {weights.network for scorer in scorers for weights in scorer.weights.values()}
    options, device, pixels = job.pools, job.device if networks else None, frame_pixels(job)
    for_frames = _GIGABYTES_PER_MEGAPIXEL * max(pixels - _WM4VLA_PIXELS, 0) / 1e6
    for_networks = (
        sum(n.extra_gigabytes for n in networks) * pixels / _WM4VLA_PIXELS if device == "cpu" else 0
    )
    gigabytes = (_MODEL_ACTOR_GIGABYTES + for_networks if device else _CPU_ACTOR_GIGABYTES) + for_frames
    actor_bytes = int(gigabytes * (1 << 30))
    room = hardware.gpus if device == "cuda" else hardware.cores
    if hardware.attached:
        room = max(room, _CLUSTER_CEILING)
    else:
        room = max(1, min(room, hardware.memory // actor_bytes))
    workers = min(options.workers or room, units)
    whole_core = {"num_cpus": 1} if hardware.attached else _TOKEN_CPU

    def cpu_actors(default: int) -> int:
        return min(options.cpu_workers or max(default, 1), units)

    if device is None:
        return Pool(cpu_actors(workers), resources=whole_core), None
    if device == "cuda":
        workers = workers if hardware.attached else min(workers, hardware.gpus)
        cost = sum(scorer.core_seconds for scorer in scorers if not scorer.weights)
        feeders = workers * max(math.ceil(cost), _LEAST_CPU_ACTORS_PER_GPU)
        feeders = feeders if hardware.attached else min(feeders, hardware.cores - workers)
        # Without a core of its own to reserve, a GPU actor is never kept off its node by CPU actors.
        return Pool(cpu_actors(feeders), resources=whole_core), Pool(
            workers, 1, {"num_cpus": 0, "num_gpus": 1}, UNITS_PER_GPU_ACTOR
        )
    # On CPUs the networks cost several times the rest, so they get the cores.
    cpu_pool = Pool(cpu_actors(math.ceil(workers / 2)))
    if hardware.attached:
        return cpu_pool, Pool(workers, 1, {"num_cpus": 0.9, "memory": actor_bytes})
    return cpu_pool, Pool(workers, max(1, hardware.cores // workers))
