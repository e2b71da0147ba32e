"""What a sweep will cost, from timing one of its pairs on this machine."""

import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from threadpoolctl import threadpool_limits

from wmscore.engine.executors.inline import Executor
from wmscore.engine.executors.ray.executor import RayExecutor
from wmscore.engine.options import BATCH_SIZES
from wmscore.engine.plan import Plan, Task, Unit
from wmscore.engine.reductions import Reductions
from wmscore.engine.score_pair import OpenUnit, PairScorer
from wmscore.networks.devices import count_gpus
from wmscore.scorers.setup import Scorer
from wmscore.storage.store import Store

_WM4VLA_PIXELS = 49 * 480 * 640
# What is declared to take longer than this on a CPU is not tried.
_MOST_TRIED_SECONDS = 30
# To start Ray, and an actor without its networks.
_RAY_CORE_SECONDS, _ACTOR_CORE_SECONDS = 8, 2


def _timed(
    plan: Plan, sample: str, task: Task, scorers: list[Scorer], device: str
) -> tuple[float, Counter[str]]:
    """The seconds to get ready, and those of each metric on one pair. On a CPU they are core-seconds."""
    job, clock = plan.job, time.process_time if device == "cpu" else time.perf_counter
    started = clock()
    with tempfile.TemporaryDirectory() as folder:
        scorer = PairScorer(
            {s.name: s for s in scorers}, Store(folder), device, job.batch_size or BATCH_SIZES[device], clock
        )
        for each in scorers:
            scorer.networks_of(each)
        clips = OpenUnit(Unit(plan.samples[sample], [task], plan.keys.contexts[sample]), job.protocol)
        # The first pass compiles, and works on the reference.
        with threadpool_limits(1):
            for _ in range(2):
                scorer.seconds.clear()
                scorer.score_pair(clips, task)
    return clock() - started - 2 * scorer.seconds.total(), scorer.seconds


def _duration(seconds: float, of: str) -> str:
    amount, unit = next(
        (seconds / n, u)
        for n, u in ((3600, "hours"), (60, "minutes"), (1, "seconds"))
        if seconds >= 2 * n or n == 1
    )
    return f"{float(f'{amount:.2g}'):g} {of}-{unit}"


def estimate(plan: Plan, pixels: dict[tuple[str, str], int]) -> Iterator[str]:
    """`pixels` has the size of each sound pair. A GPU's networks prove themselves on the way."""
    job = plan.job
    tasks = [
        t for unit in plan.units(Reductions(plan, Executor().reduce).absent_records(), {}) for t in unit.tasks
    ]
    counts = Counter(name for task in tasks for name in task.keys)
    gigabytes = sum({file.uri: file.size for task in tasks for file in task.source.files}.values()) / 1e9
    work = f"To compute: {len(tasks)} clips, counting references and baselines; {gigabytes:.2g} GB to read"
    if not pixels:
        yield f"{work}." if tasks else "Everything is in the store already."
        return
    mean = sum(pixels.values()) / len(pixels)
    pair = min(pixels, key=lambda each: (-len(plan.tasks[each].keys), abs(pixels[each] - mean)))
    on_gpu = [s for s in job.scorers.values() if job.device == "cuda" and s.weights]
    gpu_cost = ""
    if on_gpu and count_gpus():
        seconds = _timed(plan, pair[1], plan.tasks[pair], on_gpu, "cuda")[1]
        rate = 1 / max(seconds.total(), 1e-6)
        yield f"The GPU gives the CPU's answers, and scores {rate:.3g} clips a second."
        gpu_cost = f", and {_duration(sum(counts[name] * each for name, each in seconds.items()), 'GPU')}"
    elif on_gpu:
        gpu_cost = f", and {', '.join(s.name for s in on_gpu)} on GPUs, which are not tried: none is here"
    if not tasks:
        yield "Everything is in the store already."
        return
    on_cpu = [job.scorers[name] for name in counts if job.scorers[name] not in on_gpu]
    declared = {s.name: s.core_seconds * mean / _WM4VLA_PIXELS for s in on_cpu}
    tried = [s for s in on_cpu if declared[s.name] < _MOST_TRIED_SECONDS]
    start, seconds = _timed(plan, pair[1], plan.tasks[pair], tried, "cpu")
    each = declared | {name: cost * mean / pixels[pair] for name, cost in seconds.items()}
    local = RayExecutor()
    local.attached = False
    actors = min(local.workers(replace(job, device="cpu")), len(tasks))
    total = (
        _RAY_CORE_SECONDS
        + actors * (_ACTOR_CORE_SECONDS + max(start, 0))
        + sum(counts[n] * s for n, s in each.items())
    )
    yield f"{work}; about {_duration(total, 'core')}{gpu_cost}."
