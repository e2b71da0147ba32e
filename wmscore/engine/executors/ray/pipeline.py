"""The Ray Data pipeline: one dataset of units, through a CPU actor pool and a model actor pool."""

import logging
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import ray
import ray.data
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from wmscore.engine.executors.ray.actors import CpuActor, ModelActor, Stage
from wmscore.engine.executors.ray.ledger import Ledger
from wmscore.engine.executors.ray.pools import Hardware, Pool, pools
from wmscore.engine.job import Job
from wmscore.engine.options import BATCH_SIZES
from wmscore.engine.plan import Unit
from wmscore.engine.progress import progress_bar
from wmscore.errors import WmscoreError
from wmscore.schema import Outcome
from wmscore.scorers.setup import Setup
from wmscore.storage.store import Store

_POLL_SECONDS = 0.5


def dataset_of(units: Sequence[object]) -> Any:
    """A row for each unit, pickled. The settings come first, since a dataset copies them."""
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    # The actors bound their own stalls, and a wait for GPUs may be long.
    context.execution_no_progress_timeout_s = -1
    # A spot node may be taken back while an actor starts on it.
    context.max_consecutive_actor_init_deaths = 3
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    # A block is what Ray schedules and retries, so each unit gets its own.
    return ray.data.from_items([{"unit": pickle.dumps(u)} for u in units], override_num_blocks=len(units))


@contextmanager
def stopping_in_one_line() -> Iterator[None]:
    try:
        yield
    except ray.exceptions.RayError as error:
        raise WmscoreError(f"the work stopped: {str(error).strip().splitlines()[-1]}") from error


def _through(dataset: Any, actor: type, stage: Stage, pool: Pool, attached: bool) -> Any:
    if attached:
        compute = ray.data.ActorPoolStrategy(min_size=1, max_size=pool.size)
    else:
        # Without a queue, the first actor to start cannot take the others' share of a small sweep.
        compute = ray.data.ActorPoolStrategy(size=pool.size, max_tasks_in_flight_per_actor=1)
    return dataset.map(actor, fn_constructor_args=(stage,), compute=compute, **pool.resources)


def score_units(
    units: Sequence[Unit], job: Job, setup: Setup, hardware: Hardware, local_paths: Sequence[str]
) -> dict[str, Outcome]:
    """Writes the units' records to the store. Returns the tasks that failed, by id."""
    metrics = frozenset(name for unit in units for task in unit.tasks for name in task.keys)
    modelled = frozenset(name for name in metrics if setup.networks_of(name))
    cpu_pool, model_pool = pools(job.options, hardware, setup if modelled else None, len(units))
    beside_driver = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    ledger: Any = ray.remote(Ledger).options(num_cpus=0, scheduling_strategy=beside_driver).remote()

    def stage(name: str, own: frozenset[str], later: frozenset[str], pool: Pool, device: str) -> Stage:
        return Stage(
            name=name,
            metrics=own,
            later_metrics=later,
            setup=setup,
            protocol=job.protocol,
            store=Store(job.options.store_uri),
            batch_size=job.options.batch_size or BATCH_SIZES[device],
            threads=pool.threads,
            stall_seconds=job.options.stall_seconds,
            local_paths=local_paths,
            ledger=ledger,
        )

    first = stage("cpu", metrics - modelled, modelled, cpu_pool, "cpu")
    dataset = _through(dataset_of(units), CpuActor, first, cpu_pool, hardware.attached)
    if model_pool:
        second = stage("model", modelled, frozenset(), model_pool, setup.device)
        dataset = _through(dataset, ModelActor, second, model_pool, hardware.attached)

    def waiting() -> str:
        needed = ["CPU", "GPU"] if model_pool and setup.device == "cuda" else ["CPU"]
        absent = [name for name in needed if not ray.cluster_resources().get(name)]
        return f"waiting for a {absent[-1]} node to join the cluster" if absent else ""

    try:
        with stopping_in_one_line(), progress_bar(sum(len(unit.tasks) for unit in units)) as update:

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
