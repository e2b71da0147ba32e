"""The two kinds of actor. Each takes a unit, writes the records that are its own, and hands the unit on."""

import logging
import os
import pickle
import platform
import traceback
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock
from typing import Any

import ray
from ray import cloudpickle

from wmscore import storage
from wmscore.engine.executors.ray.pools import UNITS_PER_GPU_ACTOR
from wmscore.engine.lookahead import CLIPS_AHEAD, Lookahead
from wmscore.engine.plan import Failures, Task
from wmscore.engine.process import Watchdog, keep_freed_memory, limit_threads
from wmscore.engine.score_pair import DeviceLost, OpenUnit, PairScorer
from wmscore.errors import Fatal, Refused, WmscoreError, one_line
from wmscore.inputs.video import Clip
from wmscore.networks.devices import NoBfloat16, count_gpus, gpus_have_bfloat16, why_gpus_are_unusable
from wmscore.protocol import Protocol
from wmscore.schema import Outcome
from wmscore.scorers.fingerprint import edited
from wmscore.scorers.setup import Scorer
from wmscore.storage.store import Store

_CONCURRENT_WRITES = 8


@dataclass(frozen=True)
class Stage:
    """What every actor of one pool is told."""

    name: str
    # By name, each `packed` by itself, so that one that does not load here fails alone.
    scorers: Mapping[str, bytes]
    # The metrics of the pool that comes next.
    later_metrics: frozenset[str]
    device: str
    protocol: Protocol
    store: Store
    batch_size: int
    threads: int
    stall_seconds: float
    local_paths: Sequence[str]
    ledger: Any


def packed(scorer: Scorer) -> bytes:
    try:
        return cloudpickle.dumps(scorer)
    except (TypeError, pickle.PicklingError) as error:
        raise Refused(f"{scorer.name} cannot be sent to the workers ({error}); put it in a module") from error


def _unpacked(content: bytes) -> Scorer | Outcome:
    try:
        scorer = pickle.loads(content)
    except Exception as error:  # importing runs the user's code
        return Outcome("failed", f"a worker cannot load it ({one_line(error)}); install it on every node")
    if modules := edited(scorer.sources):
        return Outcome("failed", f"{modules[0]} was edited during the run, or differs on a worker")
    return scorer


def _check_card(dtypes: set[str]) -> None:
    if problem := count_gpus() and why_gpus_are_unusable():
        raise Fatal(f"on the worker {platform.node()}, {problem}")
    if "bfloat16" in dtypes and not gpus_have_bfloat16():
        raise NoBfloat16(f"the GPU of {platform.node()} has no bfloat16")


class _ToLedger(logging.Handler):
    def __init__(self, ledger: Any) -> None:
        super().__init__()
        self._ledger = ledger

    def emit(self, record: logging.LogRecord) -> None:
        self._ledger.trouble.remote(record.getMessage())


class CpuActor:
    """Fetches and validates the clips, and scores what needs no network. It never loads torch."""

    validates = True

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        # Ray would take a constructor's error for a lost node, and try others.
        self._unfit: WmscoreError | None = None
        storage.TROUBLE.handlers, storage.TROUBLE.propagate = [_ToLedger(stage.ledger)], False
        try:
            self._set_up(stage)
        except WmscoreError as error:
            self._unfit = error

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        try:
            if self._unfit:
                raise self._unfit
            return self._score(row)
        except WmscoreError as error:
            ray.get(self._stage.ledger.stop.remote(error))
            raise

    def _set_up(self, stage: Stage) -> None:
        for path in stage.local_paths:
            if not Path(path).exists():
                raise WmscoreError(f"{path} is not on the worker {platform.node()}; put it on S3")
        limit_threads(stage.threads)
        keep_freed_memory()
        found = {name: _unpacked(content) for name, content in stage.scorers.items()}
        scorers = {name: each for name, each in found.items() if isinstance(each, Scorer)}
        self._unloaded = {name: each for name, each in found.items() if isinstance(each, Outcome)}
        self._scorer = PairScorer(scorers, stage.store, stage.device, stage.batch_size)
        self._watchdog = Watchdog(stage.stall_seconds)
        self._writer = ThreadPoolExecutor(_CONCURRENT_WRITES)
        self._decoders, self._turn = ThreadPoolExecutor(UNITS_PER_GPU_ACTOR * CLIPS_AHEAD), Lock()

    def _score(self, row: dict[str, bytes]) -> dict[str, bytes]:
        stage = self._stage
        clips = OpenUnit(pickle.loads(row["unit"]), stage.protocol, self._watchdog.beat, self.validates)
        # Another unit may have the device still. This one's last writes overlap the next.
        ahead = Lookahead(clips, self._scorer, self._decoders) if stage.device == "cuda" else None
        with self._turn:
            try:
                tasks, endings = self._attempts(clips, ahead)
            except DeviceLost:
                # Ray then starts another process.
                traceback.print_exc()
                os._exit(1)
            finally:
                if ahead:
                    ahead.close()
                self._watchdog.stop()
        for ending in endings:
            ending.result()
        onward = [
            replace(task, keys=keys)
            for task in tasks
            if (keys := {name: key for name, key in task.keys.items() if name in stage.later_metrics})
        ]
        return {"unit": pickle.dumps(replace(clips.unit, tasks=onward)) if stage.later_metrics else b""}

    def _attempts(self, clips: OpenUnit, ahead: Lookahead | None) -> tuple[list[Task], list[Future[None]]]:
        """The tasks, now holding their files' bytes, and the ends of their writes."""
        stage, tasks, endings = self._stage, list(clips.unit.tasks), []
        for index, task in enumerate(tasks):
            if attempt := ray.get(stage.ledger.begin.remote(stage.name, task.id, task.role == "reference")):
                self._watchdog.beat()
                tasks[index], ending = self._attempt(task, clips, ahead.clip(index) if ahead else None)
                endings.append(ending)
                # Writes overlap the next task; but not after a crash, or both would get the blame.
                if attempt > 1:
                    ending.result()
        return tasks, endings

    def _attempt(self, task: Task, clips: OpenUnit, decoded: Clip | None) -> tuple[Task, Future[None]]:
        records, failures, clip = self._scorer.score_pair(clips, task, decoded)
        failures |= {key: self._unloaded[name] for name, key in task.keys.items() if name in self._unloaded}
        writes = [self._writer.submit(self._stage.store.put, *record) for record in records.items()]
        fetched = replace(task, source=clip.source) if clip and task.role == "generation" else task
        return fetched, self._writer.submit(self._report, task, writes, failures)

    def _report(self, task: Task, writes: list[Future[None]], failures: Failures) -> None:
        for write in writes:
            write.result()
        stage = self._stage
        is_last = not stage.later_metrics & task.keys.keys()
        ray.get(stage.ledger.finish.remote(stage.name, task.id, is_last, failures))


class ModelActor(CpuActor):
    """Keeps the networks loaded. It decodes the clips again: bytes travel far better than frames."""

    validates = False

    def _set_up(self, stage: Stage) -> None:
        super()._set_up(stage)
        import torch

        torch.set_num_threads(stage.threads)
        if stage.device == "cuda":
            _check_card(
                {dtype for scorer in self._scorer.scorers.values() for dtype in scorer.dtypes.values()}
            )
        for scorer in self._scorer.scorers.values():
            self._scorer.networks_of(scorer)

    def _score(self, row: dict[str, bytes]) -> dict[str, bytes]:
        import torch

        # Ray calls this on another thread than the constructor, and OpenMP counts threads per caller.
        torch.set_num_threads(self._stage.threads)
        return super()._score(row)
