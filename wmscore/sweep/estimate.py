"""What a sweep will cost, from timing one of its pairs on this machine."""

import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from threadpoolctl import threadpool_limits

from wmscore.engine.executors.inline import Executor
from wmscore.engine.executors.ray.executor import RayExecutor
from wmscore.engine.job import Job
from wmscore.engine.options import BATCH_SIZES
from wmscore.engine.plan import Plan, Task, Unit
from wmscore.engine.reductions import Reductions
from wmscore.engine.score_pair import OpenUnit, PairScorer
from wmscore.networks.devices import count_gpus
from wmscore.results.options import RaceOptions
from wmscore.schema import BASELINES
from wmscore.scorers.setup import Scorer
from wmscore.storage.store import Store
from wmscore.sweep.race import candidates_of, deciding_metrics, is_race, looks_of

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


def _race_bounds(job: Job, options: RaceOptions, tasks: Sequence[tuple[str, Task]]) -> list[Counter[str]]:
    """The records by metric, if all but the finalists leave after the first look, and if none does."""
    deciding, looks = deciding_metrics(job, candidates_of(job)[:1]), looks_of(job)
    finalists = [*job.checkpoints][-options.finalists :]
    return [
        Counter(
            metric
            for sample, task in tasks
            for metric in task.keys
            if job.checkpoint_of(task.checkpoint) in (*finalists, *BASELINES)
            or (metric in deciding and sample in look.samples)
        )
        for look in (looks[0], looks[-1])
    ]


def estimate(plan: Plan, pixels: dict[tuple[str, str], int], race: RaceOptions) -> Iterator[str]:
    """`pixels` has the size of each sound pair. A GPU's networks prove themselves on the way."""
    job = plan.job
    units = plan.units(Reductions(plan, Executor().reduce).absent_records(), {})
    tasks = [task for unit in units for task in unit.tasks]
    bounds = is_race(job, race) and _race_bounds(
        job, race, [(u.sample.id, t) for u in units for t in u.tasks]
    )
    counts = Counter(name for task in tasks for name in task.keys)
    gigabytes = sum({file.uri: file.size for task in tasks for file in task.source.files}.values()) / 1e9
    work = f"To compute: {len(tasks)} clips, counting references and baselines; {gigabytes:.2g} GB to read"
    if not pixels:
        yield f"{work}." if tasks else "Everything is in the store already."
        return
    mean = sum(pixels.values()) / len(pixels)
    pair = min(pixels, key=lambda each: (-len(plan.tasks[each].keys), abs(pixels[each] - mean)))
    on_gpu = [s for s in job.scorers.values() if job.device == "cuda" and s.weights]
    gpu_seconds, untried = Counter[str](), ""
    if on_gpu and count_gpus():
        gpu_seconds = _timed(plan, pair[1], plan.tasks[pair], on_gpu, "cuda")[1]
        rate = 1 / max(gpu_seconds.total(), 1e-6)
        yield f"The GPU gives the CPU's answers, and scores {rate:.3g} clips a second."
    elif on_gpu:
        untried = f", and {', '.join(s.name for s in on_gpu)} on GPUs, which are not tried: none is here"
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
    fixed = _RAY_CORE_SECONDS + actors * (_ACTOR_CORE_SECONDS + max(start, 0))

    def cost(records: Counter[str]) -> str:
        cores, gpus = (sum(records[n] * s for n, s in costs.items()) for costs in (each, gpu_seconds))
        return _duration(fixed + cores, "core") + (f", and {_duration(gpus, 'GPU')}" if gpu_seconds else "")

    yield f"{work}; about {cost(counts)}{untried}."
    if bounds:
        # By the declared costs, which are known for the untried networks too.
        *parts, whole = (
            sum(c[n] * s.core_seconds for n, s in job.scorers.items()) for c in (*bounds, counts)
        )
        least, most = (
            f" ({part / whole:.0%} of all the work)" if untried and whole else "" for part in parts
        )
        yield (
            f"A race would cost about {cost(bounds[0])}{least} where the checkpoints are far apart, "
            f"and at most {cost(bounds[1])}{most}."
        )
