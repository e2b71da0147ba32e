"""The two kinds of actor. Each takes a unit, writes the records that are its own, and hands the unit on."""

import ctypes
import faulthandler
import os
import pickle
import platform
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import ray
from threadpoolctl import threadpool_limits

from wmscore.errors import BadInput, Unavailable, WmscoreError
from wmscore.inputs.video import Clip, Frozen, Generation
from wmscore.protocol import Protocol
from wmscore.schema import Outcome, Record
from wmscore.scorers.base import Arrays, Pair
from wmscore.scorers.setup import ResidentNetworks, Setup
from wmscore.sweep.plan import Task, Unit
from wmscore.sweep.store import Store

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


class _Watchdog:
    """Ends the process when it stalls, which turns a hang into a crash that the ledger counts."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._next_reset = seconds, 0.0

    def beat(self) -> None:
        if time.monotonic() >= self._next_reset:
            self._next_reset = time.monotonic() + self._seconds / 100
            faulthandler.dump_traceback_later(self._seconds, exit=True, file=sys.__stderr__ or sys.stderr)

    def stop(self) -> None:
        faulthandler.cancel_dump_traceback_later()
        self._next_reset = 0.0


class _ReferenceFault(Exception):
    pass


class _Clips:
    """A unit's clips. The reference is opened once; each task's clip is let go when its turn is over."""

    def __init__(self, unit: Unit, protocol: Protocol, heartbeat: Callable[[], None]) -> None:
        self.unit, self._protocol, self._heartbeat = unit, protocol, heartbeat
        self.memo: dict[str, Any] = {}
        self._reference: Clip | None = None

    def reference(self, prepare: Callable[[Clip], None]) -> Clip | None:
        if self._reference is None and self.unit.sample.video:
            try:
                source = self.unit.sample.video.fetched()
                clip = Clip(source, self._protocol, self._heartbeat)
                prepare(clip)
            except (BadInput, Unavailable) as error:
                raise _ReferenceFault(f"the reference cannot be used: {error}") from error
            self._reference = clip
            self.unit = replace(self.unit, sample=replace(self.unit.sample, video=source))
        return self._reference

    def of(self, task: Task) -> Clip:
        if task.role == "generation" or self._reference is None:
            return Generation(task.source, self._protocol, self._reference, self._heartbeat)
        return Frozen(self._reference) if task.role == "frozen" else self._reference


class CpuActor:
    """Fetches and validates the clips, and scores what needs no network. It never loads torch."""

    def __init__(self, stage: Stage) -> None:
        for path in stage.local_paths:
            if not Path(path).exists():
                raise WmscoreError(f"{path} is not on the worker {platform.node()}; put it on S3")
        self._stage = stage
        self._batch_size = stage.batch_size
        self._networks: Mapping[str, Any] = {}
        self._watchdog = _Watchdog(stage.stall_seconds)
        self._writer = ThreadPoolExecutor(_CONCURRENT_WRITES)
        os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(stage.threads)
        threadpool_limits(stage.threads)
        cv2.setNumThreads(1)
        _keep_freed_memory()

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        clips = _Clips(pickle.loads(row["unit"]), self._stage.protocol, self._watchdog.beat)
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
                    # Writes overlap the next task. After a crash they do not, or this task would share its blame.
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

    def _attempt(self, task: Task, following: Sequence[Task], clips: _Clips) -> tuple[Task, Future[None]]:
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
            pair.stored = lambda compute, key=unit.reference_keys[name]: self._stored(key, compute)  # type: ignore[misc]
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
        if isinstance(error, _ReferenceFault):
            return Outcome("failed", str(error), reference_at_fault=True)
        reason = str(error)
        if not isinstance(error, BadInput | Unavailable):
            # A bug that one odd input brings out must not cost the night.
            traceback.print_exception(error)
            reason = f"unexpected {type(error).__name__}: {reason.partition(chr(10))[0]}"
        if task.role == "reference":
            return Outcome("failed", f"the reference cannot be used: {reason}", reference_at_fault=True)
        return Outcome("failed", reason)

    def _prepare_reference(self, clip: Clip) -> None:
        clip.validate()

    def _generation(self, task: Task, following: Sequence[Task], clips: _Clips) -> Clip:
        return clips.of(task)

    def _scored(self, metric: str, pair: Pair) -> Record:
        pair.batch_size = self._batch_size
        return self._stage.setup.metrics[metric].score(pair)


class ModelActor(CpuActor):
    """Keeps the networks loaded. It decodes the clips again: their bytes are far smaller than their frames."""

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

    def _generation(self, task: Task, following: Sequence[Task], clips: _Clips) -> Clip:
        """Decodes the next clip while the device works on this one."""

        def decoded(upcoming: Task) -> Clip:
            clip = clips.of(upcoming)
            with suppress(BadInput, Unavailable):  # raised again in its turn
                clip.preload()
            return clip

        ahead, self._ahead = self._ahead, None
        clip = ahead[1].result() if ahead and ahead[0].id == task.id else clips.of(task)
        # Only bytes in hand are safe: the CPU stage has read them, and its watchdog would have caught a bad file.
        if self._stage.setup.device == "cuda" and following and following[0].source.is_fetched:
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


def _keep_freed_memory() -> None:
    """glibc hands each large array back to the system, and faulting its pages in again costs a fifth of the time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for parameter in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(parameter, 1 << 30)
