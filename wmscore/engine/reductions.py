"""Each checkpoint's records of a metric, reduced once and stored under a key made of its members' keys."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, fields, replace
from functools import cache, partial
from threading import Lock
from typing import Self, TypeVar

from wmscore import storage
from wmscore.engine.executors.ray.process import release_freed_memory
from wmscore.engine.plan import Plan
from wmscore.errors import WmscoreError
from wmscore.results import reduce
from wmscore.results.evidence import Request
from wmscore.results.reduce import Reducer, Reduction
from wmscore.schema import REFERENCE, Declaration, Identity, Record
from wmscore.storage.store import Store, digest

T = TypeVar("T")


class LostRecords(WmscoreError):
    def __init__(self, keys: set[str]) -> None:
        super().__init__(f"{len(keys)} records, such as {min(keys)}, stay damaged after being made again")
        self.keys = keys


def narrowed(value: object, kind: type[T]) -> T:
    """A subclass's instance as its base dataclass."""
    return kind(**{field.name: getattr(value, field.name) for field in fields(kind)})  # type: ignore[arg-type]


# The reduction by its key; or nothing, and the keys of the records that stood in its way.
Reduced = tuple[dict[str, Reduction], set[str]]


@dataclass(frozen=True)
class Batch:
    """Reductions of one metric over the same samples. It can run anywhere that reaches the store."""

    store: Store
    metric: Declaration
    samples: Sequence[Identity]
    reference_keys: Sequence[str]
    # Each reduction's key, and its records' keys in the samples' order.
    members: Mapping[str, Sequence[str]]

    def parts(self, size: int) -> Iterator[Self]:
        members = list(self.members.items())
        return (replace(self, members=dict(members[i : i + size])) for i in range(0, len(members), size))

    def calls(self) -> list[Callable[[], Reduced]]:
        """One for each reduction. They may run side by side, and share the work on the reference."""
        lock = Lock()

        @cache
        def shared() -> tuple[Reducer, set[str]]:
            references, lost = self._read(self.reference_keys)
            return Reducer(self.metric, self.samples, references), lost

        def reduced(key: str) -> Reduced:
            if self.metric.feature_sets:
                release_freed_memory()
            records, lost = self._read(self.members[key])
            with lock:
                reducer, lost_references = shared()
            if lost or lost_references:
                return {}, lost | lost_references
            content = reducer(records).to_bytes()
            self.store.put(key, content)
            return {key: Reduction.from_bytes(content)}, set()

        return [partial(reduced, key) for key in self.members]

    def _read(self, keys: Sequence[str]) -> tuple[dict[str, Record], set[str]]:
        """The records by sample, and the keys of those that are damaged or gone."""
        records = storage.concurrently(lambda key: self.store.get(key, Record.from_bytes), keys)
        lost = {key for key, record in zip(keys, records, strict=True) if record is None}
        return {s.id: record for s, record in zip(self.samples, records, strict=False) if record}, lost


Spread = Callable[[list[Batch]], list[Reduced]]


class Reductions:
    def __init__(self, plan: Plan, store: Store, spread: Spread) -> None:
        self._plan, self._store, self._spread = plan, store, spread
        self._identities = {id: narrowed(sample, Identity) for id, sample in plan.samples.items()}
        self._groupings = {id: digest(astuple(identity)) for id, identity in self._identities.items()}
        self._known: dict[str, Reduction | None] = {}

    def unproven_records(self) -> set[str]:
        """The plan's record keys, less those that a stored reduction stands for. On a rerun that is none."""
        requests = [Request(*pair, ids) for pair, ids in self._plan.scored(self._plan.outcomes({})).items()]
        keys = self._look_up(requests)
        proven, unproven = set[str](), set[str]()
        for request, key in zip(requests, keys, strict=True):
            if self._known[key]:
                proven.update(self._record_keys(request))
            else:
                unproven.update(self._record_keys(request), self._reference_keys(request))
        return unproven - proven

    def __call__(self, requests: Sequence[Request]) -> list[Reduction]:
        keys = self._look_up(requests)
        waiting: dict[tuple[str, tuple[str, ...]], dict[str, Request]] = defaultdict(dict)
        for request, key in zip(requests, keys, strict=True):
            if not self._known[key]:
                waiting[request.metric, request.samples][key] = request
        batches = [self._batch(alike) for alike in waiting.values()]
        lost: set[str] = set()
        for made, unreadable in self._spread(batches) if batches else ():
            self._known |= made
            lost |= unreadable
        if lost:
            raise LostRecords(lost)
        return [reduction for key in keys if (reduction := self._known[key])]

    def _look_up(self, requests: Sequence[Request]) -> list[str]:
        keys = [self._key(request) for request in requests]
        new = list(set(keys) - self._known.keys())
        found = storage.concurrently(lambda key: self._store.get(key, Reduction.from_bytes), new)
        self._known |= zip(new, found, strict=True)
        return keys

    def _key(self, request: Request) -> str:
        # A record's key covers its reference's version, and so the reference's features too.
        members = self._record_keys(request), [self._groupings[id] for id in request.samples]
        return f"reductions/{request.metric}/{digest(reduce.VERSION, members)}.npz"

    def _record_keys(self, request: Request) -> list[str]:
        return [self._plan.tasks[request.checkpoint, id].keys[request.metric] for id in request.samples]

    def _reference_keys(self, request: Request) -> list[str]:
        has_sets = self._plan.job.setup.metrics[request.metric].feature_sets
        return self._record_keys(request._replace(checkpoint=REFERENCE)) if has_sets else []

    def _batch(self, requests: Mapping[str, Request]) -> Batch:
        first = next(iter(requests.values()))
        return Batch(
            self._store,
            narrowed(self._plan.job.setup.metrics[first.metric], Declaration),
            [self._identities[id] for id in first.samples],
            self._reference_keys(first),
            {key: self._record_keys(request) for key, request in requests.items()},
        )
