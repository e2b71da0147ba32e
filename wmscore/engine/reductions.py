"""Each checkpoint's records of a metric, reduced once and stored under a key made of its members' keys."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial
from threading import Lock
from typing import Self

from wmscore import storage
from wmscore.declarations import Declaration
from wmscore.engine.plan import Failures, Plan
from wmscore.engine.process import release_freed_memory
from wmscore.errors import WmscoreError
from wmscore.results.reduce import Reducer, Reduction
from wmscore.results.scoresheet import Request
from wmscore.schema import REFERENCE, Identity, Null, Record
from wmscore.storage.store import Store


class LostRecords(WmscoreError):
    def __init__(self, keys: set[str]) -> None:
        super().__init__(f"{len(keys)} records, such as {min(keys)}, stay damaged after being made again")
        self.keys = keys


# The reduction by its key; or nothing, and the keys of the records that stood in its way.
Reduced = tuple[dict[str, Reduction], set[str]]


@dataclass(frozen=True)
class Batch:
    """Reductions of one metric over the same samples. It can run anywhere that reaches the store."""

    store: Store
    metric: Declaration
    samples: Sequence[Identity]
    reference_keys: Sequence[str]
    # Each reduction's key, and its records' keys in the samples' order: several for a sample with seeds.
    members: Mapping[str, Sequence[str | Sequence[str]]]
    # By key, what stands for a record whose metric raised. The next run tries again, so it is never stored.
    stand_ins: Mapping[str, Record] = field(default_factory=dict)
    best_seed: bool = False
    # The clips that the reference keys are of, where those are not the samples.
    real_set: Sequence[Identity] | None = None

    def parts(self, size: int) -> Iterator[Self]:
        members = list(self.members.items())
        return (replace(self, members=dict(members[i : i + size])) for i in range(0, len(members), size))

    def calls(self, threads: int = 1) -> list[Callable[[], Reduced]]:
        """One for each reduction, to run on that many threads. They share the work on the reference."""
        lock, each = Lock(), max(threads // len(self.members), 1)

        @cache
        def shared() -> tuple[Reducer, set[str]]:
            references, lost = self._read(
                self.reference_keys, self.samples if self.real_set is None else self.real_set
            )
            real = {id: records[0] for id, records in references.items()}
            reducer = Reducer(self.metric, self.samples, real, self.best_seed, self.real_set, each)
            return reducer, lost

        def reduced(key: str) -> Reduced:
            if self.metric.feature_sets:
                release_freed_memory()
            records, lost = self._read(self.members[key], self.samples)
            with lock:
                reducer, lost_references = shared()
            if lost or lost_references:
                return {}, lost | lost_references
            content = reducer(records).to_bytes()
            if self.stand_ins.keys().isdisjoint(_flat([*self.members[key], *self.reference_keys])):
                self.store.put(key, content)
            return {key: Reduction.from_bytes(content)}, set()

        return [partial(reduced, key) for key in self.members]

    def _read(
        self, keys: Sequence[str | Sequence[str]], samples: Sequence[Identity]
    ) -> tuple[dict[str, list[Record]], set[str]]:
        """The records by sample, or else the keys of those that are damaged or gone."""
        records, lost = read_records(self.store, _flat(keys), self.stand_ins)
        by_sample = () if lost else zip(samples, keys, strict=False)
        return {sample.id: [records[key] for key in _flat([own])] for sample, own in by_sample}, lost


def _flat(keys: Sequence[str | Sequence[str]]) -> list[str]:
    return [key for own in keys for key in ([own] if isinstance(own, str) else own)]


def read_records(
    store: Store, keys: Sequence[str], stand_ins: Mapping[str, Record]
) -> tuple[dict[str, Record], set[str]]:
    """The records by key, and the keys of those that are damaged or gone."""

    def read(key: str) -> Record | None:
        return stand_ins.get(key) or store.get(key, Record.from_bytes)

    # On a disk, threads would only take turns, at twice the cost.
    found = storage.concurrently(read, keys) if storage.is_remote(store.uri) else map(read, keys)
    records = {key: record for key, record in zip(keys, found, strict=True) if record}
    return records, set(keys) - records.keys()


def stand_ins_for(plan: Plan, failures: Failures) -> dict[str, Record]:
    """The nulls count against the checkpoint, lest it be ranked on only the clips that a metric bears."""
    # A real clip that fails whole fails no pair, so its records need stand-ins too.
    failures = failures | {
        key: failures[task.id]
        for task in plan.real_tasks.values()
        if task.id in failures
        for key in task.keys.values()
    }
    return {
        key: plan.job.scorers[metric].unmeasured(Null(str(failures[key].reason), own_fault=True))
        for _, task in (plan.every_task() if failures else ())
        for metric, key in task.keys.items()
        if key in failures
    }


class Reductions:
    """`reduce` is the executor's: it runs batches side by side."""

    def __init__(self, plan: Plan, reduce: Callable[[list[Batch]], list[Reduced]]) -> None:
        self._plan, self._reduce = plan, reduce
        self._known: dict[str, Reduction | None] = {}
        self._real = self._real_records(())

    def _real_records(self, failed: Collection[str]) -> dict[str, dict[str, str]]:
        """By metric and clip, the keys of the real set's records. It does without those that failed."""
        tasks = self._plan.real_tasks.items()
        return {
            name: {
                id: task.keys[name]
                for id, task in tasks
                if name in task.keys and task.keys[name] not in failed
            }
            for name, scorer in self._plan.job.scorers.items()
            if scorer.has_real_set
        }

    def absent_records(self) -> set[str]:
        """A stored reduction stands for its records, so a rerun lists none of them."""
        requests = [Request(*pair, ids) for pair, ids in self._plan.scored(self._plan.outcomes({})).items()]
        proven, unproven = set[str](), set[str]()
        for request, key in zip(requests, self._look_up(requests), strict=True):
            if self._known[key]:
                proven.update(_flat(self._record_keys(request)))
            else:
                unproven.update(_flat(self._record_keys(request)), self._reference_keys(request))
        return unproven - proven - self._plan.job.store.present(unproven - proven)

    def of(self, requests: Sequence[Request], stand_ins: Mapping[str, Record]) -> dict[Request, Reduction]:
        """Reads them from the store, and makes those that are not there."""
        self._real = self._real_records(stand_ins)
        keys = dict(zip(requests, self._look_up(requests), strict=True))
        waiting: dict[tuple[str, tuple[str, ...]], dict[str, Request]] = defaultdict(dict)
        for request, key in keys.items():
            if not self._known[key]:
                waiting[request.metric, request.samples][key] = request
        lost: set[str] = set()
        for made, unreadable in self._reduce([self._batch(alike, stand_ins) for alike in waiting.values()]):
            self._known |= made
            lost |= unreadable
        if lost:
            raise LostRecords(lost)
        return {request: reduction for request, key in keys.items() if (reduction := self._known[key])}

    def _look_up(self, requests: Sequence[Request]) -> list[str]:
        real = {metric: self._plan.keys.of_real_set(records) for metric, records in self._real.items()}
        keys = [
            self._plan.keys.of_reduction(r.metric, r.samples, self._record_keys(r), real.get(r.metric))
            for r in requests
        ]
        new = list(set(keys) - self._known.keys())
        found = storage.concurrently(lambda key: self._plan.job.store.get(key, Reduction.from_bytes), new)
        self._known |= zip(new, found, strict=True)
        return keys

    def _record_keys(self, request: Request) -> list[list[str]]:
        checkpoint, metric, samples = request
        return [[task.keys[metric] for task in self._plan.tasks_of(checkpoint, id)] for id in samples]

    def _reference_keys(self, request: Request) -> list[str]:
        if request.metric in self._real:
            return list(self._real[request.metric].values())
        has_sets = self._plan.job.scorers[request.metric].feature_sets
        return _flat(self._record_keys(request._replace(checkpoint=REFERENCE))) if has_sets else []

    def _batch(self, requests: Mapping[str, Request], stand_ins: Mapping[str, Record]) -> Batch:
        first = next(iter(requests.values()))
        scorer = self._plan.job.scorers[first.metric]
        return Batch(
            self._plan.job.store,
            # Without its code, which a worker that reduces need not have.
            Declaration(**{each.name: getattr(scorer, each.name) for each in fields(Declaration)}),
            [self._plan.samples[id].identity for id in first.samples],
            self._reference_keys(first),
            {key: self._record_keys(request) for key, request in requests.items()},
            stand_ins,
            self._plan.job.best_seed,
            [self._plan.real_clips[id].identity for id in self._real[first.metric]]
            if scorer.has_real_set
            else None,
        )
