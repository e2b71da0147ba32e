"""The two kinds of actor. Each takes a unit, writes the records that are its own, and hands the unit on."""

import os
import pickle
import platform
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import ray

from wmscore.engine.executors.ray.process import Watchdog, keep_freed_memory, limit_threads
from wmscore.engine.plan import Task, Unit
from wmscore.engine.score_pair import ReferenceFault, UnitClips
from wmscore.errors import BadInput, Unavailable, WmscoreError
from wmscore.inputs.video import Clip
from wmscore.protocol import Protocol
from wmscore.schema import Outcome, Record
from wmscore.scorers.base import Arrays, Pair
from wmscore.scorers.setup import ResidentNetworks, Setup
from wmscore.storage.store import Store

_CONCURRENT_WRITES = 8


@dataclass(frozen=True)
class Stage:
    """What every actor of one pool is told."""

    name: str
    metrics: frozenset[str]
    # Those of the pool that comes next.
    later_metrics: frozenset[str]
    setup: Setup
    protocol: Protocol
    store: Store
    batch_size: int
    threads: int
    stall_seconds: float
    local_paths: Sequence[str]
    ledger: Any


class CpuActor:
    """Fetches and validates the clips, and scores what needs no network. It never loads torch."""

    def __init__(self, stage: Stage) -> None:
        for path in stage.local_paths:
            if not Path(path).exists():
                raise WmscoreError(f"{path} is not on the worker {platform.node()}; put it on S3")
        self._stage = stage
        self._batch_size = stage.batch_size
        self._networks: Mapping[str, Any] = {}
        self._watchdog = Watchdog(stage.stall_seconds)
        self._writer = ThreadPoolExecutor(_CONCURRENT_WRITES)
        limit_threads(stage.threads)
        keep_freed_memory()

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        clips = UnitClips(pickle.loads(row["unit"]), self._stage.protocol, self._watchdog.beat)
        tasks, endings = clips.unit.tasks, []
        onward = []
        try:
            for index, task in enumerate(tasks):
                attempt = ray.get(
                    self._stage.ledger.begin.remote(self._stage.name, task.id, task.role == "reference")
                )
                if attempt:
                    task, ending = self._attempt(task, tasks[index + 1 :], clips)
                    endings.append(ending)
                    # Writes overlap the next task; but not after a crash, or both would get the blame.
                    if attempt > 1:
                        ending.result()
                if keys := {
                    name: key for name, key in task.keys.items() if name in self._stage.later_metrics
                }:
                    onward.append(replace(task, keys=keys))
        finally:
            self._watchdog.stop()
        for ending in endings:
            ending.result()
        return {"unit": pickle.dumps(replace(clips.unit, tasks=onward)) if self._stage.later_metrics else b""}

    def _attempt(self, task: Task, following: Sequence[Task], clips: UnitClips) -> tuple[Task, Future[None]]:
        """The task, now holding its file's bytes, and the end of its writes."""
        self._watchdog.beat()
        writes: list[Future[None]] = []
        failure = None
        try:
            reference = clips.reference(self._prepare_reference)
            if task.role == "generation":
                task = replace(task, source=task.source.fetched())
            pair = Pair(
                sample=clips.unit.sample,
                generation=self._generation(task, following, clips),
                reference=reference,
                options=self._stage.setup.options,
                context=self._stage.protocol.context,
                wanted=self._stage.metrics & task.keys.keys(),
                networks=self._networks,
                unit_memo=clips.memo,
            )
            for key, record in self._records(pair, task, clips.unit):
                writes.append(self._writer.submit(self._stage.store.put, key, record.to_bytes()))
        except Exception as error:
            failure = self._failure(task, error)
        return task, self._writer.submit(self._report, task, writes, failure)

    def _records(self, pair: Pair, task: Task, unit: Unit) -> Iterator[tuple[str, Record]]:
        for name in (name for name in task.keys if name in pair.wanted):
            self._watchdog.beat()
            pair.stored = partial(self._stored, unit.reference_keys[name])
            yield task.keys[name], self._scored(name, pair)

    def _stored(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        record = self._stage.store.get(key, Record.from_bytes)
        if record is None:
            record = Record(arrays=compute())
            self._stage.store.put(key, record.to_bytes())
        return record.arrays

    def _report(self, task: Task, writes: list[Future[None]], failure: Outcome | None) -> None:
        for write in writes:
            write.result()
        stage = self._stage
        if failure:
            ray.get(stage.ledger.fail.remote(task.id, failure))
        else:
            ray.get(
                stage.ledger.finish.remote(stage.name, task.id, not stage.later_metrics & task.keys.keys())
            )

    def _failure(self, task: Task, error: Exception) -> Outcome:
        if isinstance(error, ReferenceFault):
            return Outcome("failed", str(error), reference_at_fault=True)
        reason = str(error)
        if not isinstance(error, BadInput | Unavailable):
            # A bug that one odd input brings out must not cost the night.
            traceback.print_exception(error)
            reason = f"unexpected {type(error).__name__}: {' '.join(reason.split())[:200]}"
        if task.role == "reference":
            return Outcome("failed", f"the reference cannot be used: {reason}", reference_at_fault=True)
        return Outcome("failed", reason)

    def _prepare_reference(self, clip: Clip) -> None:
        clip.validate()

    def _generation(self, task: Task, following: Sequence[Task], clips: UnitClips) -> Clip:
        return clips.of(task)

    def _scored(self, metric: str, pair: Pair) -> Record:
        pair.batch_size = self._batch_size
        return self._stage.setup.metrics[metric].score(pair)


class ModelActor(CpuActor):
    """Keeps the networks loaded. It decodes the clips again: bytes travel far better than frames."""

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        import torch

        torch.set_num_threads(stage.threads)
        resident = ResidentNetworks(stage.setup)
        self._networks = {n: resident[n] for metric in stage.metrics for n in stage.setup.networks_of(metric)}
        self._decoder = ThreadPoolExecutor(1)
        self._ahead: tuple[Task, Future[Clip]] | None = None

    def _prepare_reference(self, clip: Clip) -> None:
        clip.preload()

    def _generation(self, task: Task, following: Sequence[Task], clips: UnitClips) -> Clip:
        """Decodes the next clip while the device works on this one."""

        def decoded(upcoming: Task) -> Clip:
            clip = clips.of(upcoming)
            with suppress(BadInput, Unavailable):  # raised again in its turn
                clip.preload()
            return clip

        ahead, self._ahead = self._ahead, None
        clip = ahead[1].result() if ahead and ahead[0].id == task.id else clips.of(task)
        # On CPUs there is no idle core to decode with.
        if self._stage.setup.device == "cuda" and following:
            self._ahead = following[0], self._decoder.submit(decoded, following[0])
        return clip

    def _scored(self, metric: str, pair: Pair) -> Record:
        import torch

        # Ray calls this on another thread than the constructor, and OpenMP counts threads per caller.
        torch.set_num_threads(self._stage.threads)
        while True:
            try:
                return super()._scored(metric, pair)
            except torch.OutOfMemoryError:
                if self._batch_size == 1:
                    raise
            except torch.AcceleratorError:
                # The device stays unusable to this process, so let Ray start another.
                traceback.print_exc()
                os._exit(1)
            self._batch_size //= 2
            pair.unit_memo.clear()
            torch.cuda.empty_cache()
