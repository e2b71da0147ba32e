"""A plain loop in the caller's process. It has no pool and no retries, and changes nothing of the process."""

from collections.abc import Sequence

from wmscore import storage
from wmscore.engine.job import Job
from wmscore.engine.machine import available_memory, count_cores
from wmscore.engine.options import BATCH_SIZES
from wmscore.engine.plan import Failures, Unit
from wmscore.engine.progress import say
from wmscore.engine.reductions import Batch, Reduced
from wmscore.engine.score_pair import OpenUnit, PairScorer
from wmscore.errors import Refused
from wmscore.networks.devices import count_gpus, why_gpus_are_unusable

_MOST_REDUCERS = 8
_REDUCER_BYTES = 1 << 30


def reduce_on_threads(batches: Sequence[Batch], threads: int) -> list[Reduced]:
    import scipy.linalg  # noqa: F401  (the limit reaches only the libraries that are loaded)
    from threadpoolctl import threadpool_limits

    # No list holds the calls, so what a batch shares is freed with its last one.
    calls = (call for batch in batches for call in batch.calls(threads))
    with threadpool_limits(1):
        return storage.concurrently(lambda call: call(), calls, threads)


class Executor:
    """Where a job's work runs. This one does it here, and keeps the networks loaded from call to call."""

    _scorer: PairScorer | None = None

    def device(self, asked: str) -> str:
        if asked == "cpu":
            return "cpu"
        has_gpus = bool(count_gpus())
        problem = why_gpus_are_unusable() if has_gpus else "torch finds no GPU on this machine"
        if problem and asked == "cuda":
            raise Refused(f"--device cuda was asked for, but {problem}")
        if problem and has_gpus:
            say(f"The networks run on the CPU, since {problem}.")
        return "cpu" if problem else "cuda"

    def workers(self, job: Job) -> int:
        """How many would share the job's units."""
        return 1

    def score(self, job: Job, units: Sequence[Unit], whole: Job | None = None) -> Failures:
        """Writes the units' records to the job's store.

        Where it is one round of a `whole` job, what that needs stays ready until `end_rounds`.
        """
        scorers = (whole or job).scorers
        if self._scorer is None or self._scorer.scorers is not scorers:
            batch_size = job.batch_size or BATCH_SIZES[job.device]
            self._scorer = PairScorer(scorers, job.store, job.device, batch_size)
        failures: Failures = {}
        for unit in units:
            clips = OpenUnit(unit, job.protocol)
            for task in unit.tasks:
                records, failed, _ = self._scorer.score_pair(clips, task)
                failures |= failed
                for key, content in records.items():
                    job.store.put(key, content)
        return failures

    def end_rounds(self) -> None:
        pass

    def reduce(self, batches: Sequence[Batch]) -> list[Reduced]:
        room = available_memory() // _REDUCER_BYTES
        return reduce_on_threads(batches, max(1, min(count_cores(), room, _MOST_REDUCERS))) if batches else []
