"""The Ray Data pipeline: one dataset of units, through a CPU actor pool and a model actor pool."""

import pickle
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import ray
import ray.data

from wmscore.engine.executors.ray.actors import CpuActor, ModelActor, Stage, packed
from wmscore.engine.executors.ray.datasets import (
    Flow,
    beside_driver,
    dataset_fed_by,
    dataset_of,
    remote_options_allowed,
)
from wmscore.engine.executors.ray.fallbacks import Fallbacks
from wmscore.engine.executors.ray.ledger import Ledger
from wmscore.engine.executors.ray.nodes import NodeWait, NoNode
from wmscore.engine.executors.ray.pools import Hardware, Pool, pools
from wmscore.engine.executors.ray.private import WORKER_ERRORS
from wmscore.engine.job import Job
from wmscore.engine.options import BATCH_SIZES
from wmscore.engine.plan import Failures, Unit
from wmscore.engine.progress import progress_bar


class _Step(NamedTuple):
    actor: type
    stage: Stage
    pool: Pool

    def applied_to(self, dataset: Any, attached: bool) -> Any:
        # A pool of a fixed size asks for all its nodes at once, and works with those that come. On one
        # machine it has no queue, so that the first actor to start cannot take the others' share.
        at_once = self.pool.units_at_once
        compute = ray.data.ActorPoolStrategy(
            size=self.pool.size,
            max_tasks_in_flight_per_actor=None if attached else at_once,
            enable_true_multi_threading=at_once > 1,
        )
        resources = {**self.pool.resources, **({"max_concurrency": at_once} if at_once > 1 else {})}
        with remote_options_allowed():
            return dataset.map(self.actor, fn_constructor_args=(self.stage,), compute=compute, **resources)


class Pipeline(ExitStack):
    """The actors for these metrics of a job. Without a number of `units`, they stay for round after round."""

    def __init__(
        self, job: Job, metrics: Collection[str], hardware: Hardware, paths: Sequence[str], units: int | None
    ) -> None:
        super().__init__()
        self._job, self._attached, self._in_rounds = job, hardware.attached, units is None
        modelled = frozenset(name for name in metrics if job.scorers[name].weights)
        cpu_pool, model_pool = pools(job, [job.scorers[n] for n in metrics], hardware, units or sys.maxsize)
        self._ledger: Any = ray.remote(Ledger).options(**beside_driver()).remote()
        self.callback(lambda: ray.kill(self._ledger))
        self._running = self.enter_context(ExitStack())
        self._flow: Flow | None = None

        def stage(name: str, own: Collection[str], later: frozenset[str], pool: Pool, device: str) -> Stage:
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
                local_paths=paths,
                ledger=self._ledger,
            )

        self._steps = [
            _Step(CpuActor, stage("cpu", {*metrics} - modelled, modelled, cpu_pool, "cpu"), cpu_pool)
        ]
        if model_pool:
            told = stage("model", modelled, frozenset(), model_pool, job.device)
            self._steps.append(_Step(ModelActor, told, model_pool))
        self._gpus = model_pool.size if model_pool and job.device == "cuda" else 0
        self._fallbacks = Fallbacks(self._gpus) if self._gpus and hardware.attached else None

    def score(self, units: Sequence[Unit]) -> Failures:
        """Writes the units' records to the store."""
        total = sum(len(unit.tasks) for unit in units)
        with progress_bar(total) as update:
            wait = NodeWait(self._job.pools.node_wait_minutes)
            wait.for_a_cpu(lambda waiting: update(0, 0, waiting))
            if self._in_rounds:
                ray.get(self._ledger.open_round.remote([pickle.dumps(unit) for unit in units]))
            if self._flow is None:
                source = dataset_fed_by(self._ledger) if self._in_rounds else dataset_of(units)
                self._flow = self._running.enter_context(self._flowing(source, self._steps))
            try:
                poll = self._poll(wait, total, update, needs_gpus=bool(self._gpus))
                self._wait(self._flow, len(units) if self._in_rounds else None, poll)
            except NoNode as error:
                self._running.close()
                # The CPU pool runs only so far ahead of the other. What it has done is skipped.
                if error.resource == "GPU" and not self._is_fed(total):
                    first, wait = self._steps[0], NodeWait(self._job.pools.node_wait_minutes)
                    alone = first._replace(stage=replace(first.stage, later_metrics=frozenset()))
                    with self._flowing(dataset_of(units), [alone]) as flow:
                        self._wait(flow, None, self._poll(wait, total, update, needs_gpus=False))
                raise
        return ray.get(self._ledger.failures.remote())

    @contextmanager
    def _flowing(self, source: AbstractContextManager[Any], steps: Sequence[_Step]) -> Iterator[Flow]:
        with source as dataset:
            for step in steps:
                dataset = step.applied_to(dataset, self._attached)
            flow = Flow(dataset)
            try:
                yield flow
            finally:
                flow.stop()
                if self._fallbacks:
                    self._fallbacks.withdraw()

    def _wait(self, flow: Flow, rows: int | None, poll: Callable[[], None]) -> None:
        try:
            flow.wait_for(rows, poll)
        except Exception:
            if error := ray.get(self._ledger.stopped_by.remote()):
                raise error from None
            raise
        finally:
            WORKER_ERRORS.relay()
        with suppress(NoNode):
            poll()

    def _is_fed(self, total: int) -> bool:
        return ray.get(self._ledger.finished_by.remote(self._steps[0].stage.name)) >= total

    def _poll(
        self, wait: NodeWait, total: int, update: Callable[[int, int, str], None], needs_gpus: bool
    ) -> Callable[[], None]:
        def poll() -> None:
            WORKER_ERRORS.relay()
            if self._fallbacks and needs_gpus:
                self._fallbacks.look()
            done, failed, trouble = ray.get(self._ledger.progress.remote())
            # The CPU pool ends before the GPUs do, and its nodes go.
            is_fed = needs_gpus and not ray.cluster_resources().get("CPU") and self._is_fed(total)
            update(done, failed, wait.awaited(["CPU"] * (not is_fed) + ["GPU"] * needs_gpus) or trouble)

        return poll
