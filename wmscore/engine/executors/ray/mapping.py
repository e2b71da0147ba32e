"""Independent calls through Ray Data, for work that keeps no records."""

import pickle
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import ray
import ray.data

from wmscore.engine.executors.ray.datasets import dataset_of, remote_options_allowed
from wmscore.engine.executors.ray.ledger import MAX_ATTEMPTS
from wmscore.engine.process import limit_threads
from wmscore.engine.progress import progress_bar

T = TypeVar("T")


def _called(row: dict[str, bytes]) -> dict[str, bytes]:
    limit_threads(1)
    index, call = pickle.loads(row["unit"])
    return {"unit": pickle.dumps((index, call()))}


def results_of(calls: Sequence[Callable[[], T]], workers: int) -> list[T]:
    """Each call's result, in their order. A call that is lost with its node runs again."""
    compute = ray.data.TaskPoolStrategy(size=min(workers, len(calls)))
    results: dict[int, Any] = {}
    with dataset_of(list(enumerate(calls))) as dataset, progress_bar(len(calls)) as update:
        # By default Ray would retry a call that crashes without end.
        with remote_options_allowed():
            dataset = dataset.map(_called, compute=compute, max_retries=MAX_ATTEMPTS)
        for row in dataset.iter_rows():
            results.update([pickle.loads(row["unit"])])
            update(len(results), 0, "")
    return [results[index] for index in range(len(calls))]
