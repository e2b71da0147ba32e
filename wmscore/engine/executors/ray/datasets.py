"""Ray Data datasets of pickled units, and running one so that it can be ended."""

import logging
import pickle
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any
from unittest.mock import patch

import ray
import ray.data
from ray.data._internal.execution.streaming_executor import StreamingExecutor
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from wmscore.errors import WmscoreError

_POLL_SECONDS = 0.5
_FEED_SECONDS = 0.05
_DATA_SETTINGS: dict[str, Any] = {
    "enable_progress_bars": False,
    "print_on_execution_start": False,
    # The actors bound their own stalls, and NodeWait the wait for nodes.
    "execution_no_progress_timeout_s": -1,
    # A spot node may be taken back while an actor starts on it.
    "max_consecutive_actor_init_deaths": 3,
}


def beside_driver() -> dict[str, Any]:
    """Ray's options for what must last as long as the driver does."""
    node = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return {"num_cpus": 0, "scheduling_strategy": node}


def remote_options_allowed() -> AbstractContextManager[Any]:
    """Later releases of Ray Data warn of them, and earlier ones have no other way."""
    return warnings.catch_warnings(action="ignore", category=DeprecationWarning)


@contextmanager
def _configured(**settings: Any) -> Iterator[None]:
    """After the block, Ray Data is as the caller set it."""
    logger = logging.getLogger("ray.data")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        # Older releases of Ray lack some of the settings, and what they guard against.
        with patch.multiple(ray.data.DataContext.get_current(), create=True, **_DATA_SETTINGS, **settings):
            yield
    except ray.exceptions.RayError as error:
        raise WmscoreError(f"the work stopped: {str(error).strip().splitlines()[-1]}") from error
    finally:
        logger.setLevel(level)


@contextmanager
def dataset_of(units: Sequence[object]) -> Iterator[Any]:
    """A row for each unit. Run it within the block."""
    with _configured():
        # A block is what Ray schedules and retries, so each unit gets its own.
        yield ray.data.from_items([{"unit": pickle.dumps(u)} for u in units], override_num_blocks=len(units))


def _fed(_: object, ledger: Any) -> Iterator[dict[str, bytes]]:
    while True:
        yield from ({"unit": row} for row in ray.get(ledger.take_rows.remote()))
        time.sleep(_FEED_SECONDS)


@contextmanager
def dataset_fed_by(ledger: Any) -> Iterator[Any]:
    """The rows of every round that the ledger opens. It has no end, so its actors stay."""
    # At this size, each row leaves as a block of its own as soon as it is there.
    with _configured(target_max_block_size=1):
        start: Any = ray.data.from_items([{"unit": b""}])
        with remote_options_allowed():
            fed = start.flat_map(_fed, fn_args=(ledger,), **beside_driver())
        yield fed


class Flow:
    """A dataset that runs, from the first `wait_for` until its end or `stop`."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self._name = dataset, f"wmscore_{uuid.uuid4().hex}"
        dataset.set_name(self._name)
        self._bundles: Iterator[Any] | None = None

    def wait_for(self, rows: int | None, poll: Callable[[], None]) -> None:
        """Until so many more rows have come out, or all of them, or until `poll` raises."""
        ended, errors = threading.Event(), list[WmscoreError]()

        def keep_polling() -> None:
            try:
                with suppress(ray.exceptions.RayError):
                    while not ended.wait(_POLL_SECONDS):
                        poll()
            except WmscoreError as error:
                errors.append(error)
                self.stop()

        poller = threading.Thread(target=keep_polling, daemon=True)
        poller.start()
        try:
            self._bundles, seen = self._bundles or iter(self._dataset.iter_internal_ref_bundles()), 0
            for bundle in self._bundles:
                if (seen := seen + bundle.num_rows()) == rows:
                    break
        finally:
            ended.set()
            poller.join(timeout=30)
            if errors:
                raise errors[0]

    def stop(self) -> None:
        # Ray has no public way to end a dataset whose actors never start. Its executor is a thread.
        for thread in threading.enumerate():
            if isinstance(thread, StreamingExecutor) and self._name in thread.name:
                thread.shutdown(force=True)
