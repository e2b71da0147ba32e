"""The Ray Data pipeline: one dataset of units, through a CPU actor pool and a model actor pool."""

import logging
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from unittest.mock import patch

import ray
import ray.data
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from wmscore.engine.executors.ray.actors import CpuActor, ModelActor, Stage, packed
from wmscore.engine.executors.ray.ledger import Ledger
from wmscore.engine.executors.ray.pools import Hardware, Pool, pools
from wmscore.engine.job import Job
from wmscore.engine.options import BATCH_SIZES
from wmscore.engine.plan import Failures, Unit
from wmscore.engine.progress import progress_bar
from wmscore.errors import WmscoreError

_POLL_SECONDS = 0.5
_DATA_SETTINGS: dict[str, Any] = {
    "enable_progress_bars": False,
    "print_on_execution_start": False,
    # The actors bound their own stalls, and a wait for GPUs may be long.
    "execution_no_progress_timeout_s": -1,
    # A spot node may be taken back while an actor starts on it.
    "max_consecutive_actor_init_deaths": 3,
}


@contextmanager
def dataset_of(units: Sequence[object]) -> Iterator[Any]:
    """A row for each unit, pickled. Run it within the block, after which Ray Data is as the caller set it."""
    logger = logging.getLogger("ray.data")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        # Older releases of Ray lack some of the settings, and what they guard against.
        with patch.multiple(ray.data.DataContext.get_current(), create=True, **_DATA_SETTINGS):
            # A block is what Ray schedules and retries, so each unit gets its own.
            yield ray.data.from_items(
                [{"unit": pickle.dumps(u)} for u in units], override_num_blocks=len(units)
            )
    except ray.exceptions.RayError as error:
        raise WmscoreError(f"the work stopped: {str(error).strip().splitlines()[-1]}") from error
    finally:
        logger.setLevel(level)


def _through(dataset: Any, actor: type, stage: Stage, pool: Pool, attached: bool) -> Any:
    if attached:
        compute = ray.data.ActorPoolStrategy(min_size=1, max_size=pool.size)
    else:
        # Without a queue, the first actor to start cannot take the others' share of a small sweep.
        compute = ray.data.ActorPoolStrategy(size=pool.size, max_tasks_in_flight_per_actor=1)
    return dataset.map(actor, fn_constructor_args=(stage,), compute=compute, **pool.resources)


def score_units(units: Sequence[Unit], job: Job, hardware: Hardware, local_paths: Sequence[str]) -> Failures:
    """Writes the units' records to the store."""
    metrics = frozenset(name for unit in units for task in unit.tasks for name in task.keys)
    modelled = frozenset(name for name in metrics if job.scorers[name].weights)
    cpu_pool, model_pool = pools(job, [job.scorers[name] for name in metrics], hardware, len(units))
    beside_driver = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    ledger: Any = ray.remote(Ledger).options(num_cpus=0, scheduling_strategy=beside_driver).remote()

    def stage(name: str, own: frozenset[str], later: frozenset[str], pool: Pool, device: str) -> Stage:
        return Stage(
            name=name,
            scorers={name: packed(scorer) for name, scorer in job.scorers.items() if name in own},
            later_metrics=later,
            device=device,
            protocol=job.protocol,
            store=job.store,
            batch_size=job.batch_size or BATCH_SIZES[device],
            threads=pool.threads,
            stall_seconds=job.pools.stall_seconds,
            local_paths=local_paths,
            ledger=ledger,
        )

    def waiting() -> str:
        needed = ["CPU", "GPU"] if model_pool and job.device == "cuda" else ["CPU"]
        absent = [name for name in needed if not ray.cluster_resources().get(name)]
        return f"waiting for a {absent[-1]} node to join the cluster" if absent else ""

    try:
        with dataset_of(units) as dataset, progress_bar(sum(len(unit.tasks) for unit in units)) as update:
            first = stage("cpu", metrics - modelled, modelled, cpu_pool, "cpu")
            dataset = _through(dataset, CpuActor, first, cpu_pool, hardware.attached)
            if model_pool:
                second = stage("model", modelled, frozenset(), model_pool, job.device)
                dataset = _through(dataset, ModelActor, second, model_pool, hardware.attached)

            def poll() -> None:
                done, failed = ray.get(ledger.progress.remote())
                update(done, failed, waiting())

            _drain(dataset, poll)
            return ray.get(ledger.failures.remote())
    finally:
        ray.kill(ledger)


def _drain(dataset: Any, poll: Callable[[], None]) -> None:
    ended = threading.Event()

    def keep_polling() -> None:
        with suppress(ray.exceptions.RayError):
            while not ended.wait(_POLL_SECONDS):
                poll()

    poller = threading.Thread(target=keep_polling, daemon=True)
    poller.start()
    try:
        for _ in dataset.iter_internal_ref_bundles():
            pass
    finally:
        ended.set()
        poller.join(timeout=5)
    poll()
