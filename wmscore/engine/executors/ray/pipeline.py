"""The Ray Data pipeline: one dataset of units, through a CPU actor pool and a model actor pool."""

import logging
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import ray
import ray.data
from ray.data._internal.execution.streaming_executor import StreamingExecutor
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from wmscore.engine.executors.ray.actors import CpuActor, ModelActor, Stage, packed
from wmscore.engine.executors.ray.fallbacks import Fallbacks
from wmscore.engine.executors.ray.ledger import Ledger
from wmscore.engine.executors.ray.nodes import NodeWait, NoNode
from wmscore.engine.executors.ray.pools import Hardware, Pool, pools
from wmscore.engine.executors.ray.private import WORKER_ERRORS
from wmscore.engine.job import Job
from wmscore.engine.options import BATCH_SIZES
from wmscore.engine.plan import Failures, Unit
from wmscore.engine.progress import progress_bar
from wmscore.errors import WmscoreError

_POLL_SECONDS = 0.5
_DATA_SETTINGS: dict[str, Any] = {
    "enable_progress_bars": False,
    "print_on_execution_start": False,
    # The actors bound their own stalls, and NodeWait the wait for nodes.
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
    # A pool of a fixed size asks for all its nodes at once, and works with those that come. On one machine
    # it has no queue, so that the first actor to start cannot take the others' share of a small sweep.
    compute = ray.data.ActorPoolStrategy(
        size=pool.size, max_tasks_in_flight_per_actor=None if attached else 1
    )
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

    total, wait = sum(len(unit.tasks) for unit in units), NodeWait(job.pools.node_wait_minutes)
    first = stage("cpu", metrics - modelled, modelled, cpu_pool, "cpu")
    stages: list[tuple[type, Stage, Pool]] = [(CpuActor, first, cpu_pool)]
    if model_pool:
        stages.append((ModelActor, stage("model", modelled, frozenset(), model_pool, job.device), model_pool))

    gpus = model_pool.size if model_pool and job.device == "cuda" else 0
    fallbacks = Fallbacks(gpus) if gpus and hardware.attached else None

    def run(stages: Sequence[tuple[type, Stage, Pool]], needs: Sequence[str]) -> None:
        def poll() -> None:
            WORKER_ERRORS.relay()
            if fallbacks and "GPU" in needs:
                fallbacks.look()
            done, failed, trouble = ray.get(ledger.progress.remote())
            # The CPU pool ends before the GPUs do, and its nodes go.
            is_fed = (
                "GPU" in needs
                and not ray.cluster_resources().get("CPU")
                and ray.get(ledger.finished_by.remote(first.name)) >= total
            )
            update(done, failed, wait.awaited(["GPU"] if is_fed else needs) or trouble)

        with dataset_of(units) as dataset:
            for actor, told, pool in stages:
                dataset = _through(dataset, actor, told, pool, hardware.attached)
            try:
                _drain(dataset, poll)
            except Exception:
                if error := ray.get(ledger.stopped_by.remote()):
                    raise error from None
                raise
            finally:
                if fallbacks:
                    fallbacks.withdraw()

    try:
        with progress_bar(total) as update:
            wait.for_a_cpu(lambda waiting: update(0, 0, waiting))
            try:
                run(stages, ["CPU", "GPU"] if gpus else ["CPU"])
            except NoNode as error:
                # The CPU pool runs only so far ahead of the other. What it has done is skipped.
                if error.resource == "GPU" and ray.get(ledger.finished_by.remote(first.name)) < total:
                    wait = NodeWait(job.pools.node_wait_minutes)
                    run([(CpuActor, replace(first, later_metrics=frozenset()), cpu_pool)], ["CPU"])
                raise
            return ray.get(ledger.failures.remote())
    finally:
        ray.kill(ledger)


def _drain(dataset: Any, poll: Callable[[], None]) -> None:
    """Runs the dataset to its end, or until `poll` raises."""
    ended, errors, earlier = threading.Event(), list[WmscoreError](), set(threading.enumerate())

    def keep_polling() -> None:
        try:
            with suppress(ray.exceptions.RayError):
                while not ended.wait(_POLL_SECONDS):
                    poll()
        except WmscoreError as error:
            errors.append(error)
            # Ray has no public way to end a dataset whose actors never start. Its executor is a thread.
            for thread in set(threading.enumerate()) - earlier:
                if isinstance(thread, StreamingExecutor):
                    thread.shutdown(force=True)

    poller = threading.Thread(target=keep_polling, daemon=True)
    poller.start()
    try:
        for _ in dataset.iter_internal_ref_bundles():
            pass
    finally:
        ended.set()
        poller.join(timeout=30)
        WORKER_ERRORS.relay()
        if errors:
            raise errors[0]
    with suppress(NoNode):
        poll()
