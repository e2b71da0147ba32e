"""A sweep from its plan to its output folder."""

import platform
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import Any

from wmscore import __version__, storage
from wmscore.engine.executors.ray.pools import pools
from wmscore.engine.executors.ray.session import Session
from wmscore.engine.job import Job
from wmscore.engine.options import SweepOptions
from wmscore.engine.plan import Plan, Unit
from wmscore.engine.progress import say
from wmscore.engine.reductions import LostRecords, Reductions
from wmscore.engine.strips import film_strip
from wmscore.errors import Refused
from wmscore.report import folder
from wmscore.results.assemble import assemble
from wmscore.results.evidence import Evidence
from wmscore.results.model import Results
from wmscore.schema import BASELINES, Outcome, Record
from wmscore.scorers.setup import Setup
from wmscore.storage.store import Store, check_writable

_PACKAGES = ("ray", "torch", "av", "numpy", "numba")
_REPAIR_ROUNDS = 2

# Recasts the evidence, given a reader of records by checkpoint, sample and metric.
Retell = Callable[[Evidence, Callable[[str, str, str], Record]], Evidence]


def check_destination(options: SweepOptions) -> None:
    for uri in (options.out, options.store_uri):
        if "/runtime_resources/working_dir_files/" in uri:
            raise Refused(f"{uri} lies in the job's working folder, which Ray deletes; write to S3 instead")
        check_writable(uri)


def local_paths(job: Job) -> list[str]:
    """One of each kind of local path that the actors will open."""
    uris = [job.options.store_uri, *[s.video.uri for s in job.samples if s.video][:1]]
    uris += [source.uri for found in job.generations.values() for source in list(found.values())[:1]]
    return [uri for uri in uris if not storage.is_s3(uri)]


class Driver:
    """Runs jobs on one session. It remembers what it has computed, for a watch's later rounds."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._computed: set[str] = set()
        self._failures: dict[str, Outcome] = {}
        self._seconds: dict[str, float] = defaultdict(float)

    def run(self, job: Job, retry_failures: bool = True, retell: Retell | None = None) -> Results:
        if retry_failures:
            self._failures.clear()
        store = Store(job.options.store_uri)
        with self._timed("plan"):
            plan = Plan(job)
            reductions = Reductions(plan, store, self._session.spread)
            absent = absent_records(reductions, store)
        for rounds_left in reversed(range(_REPAIR_ROUNDS + 1)):
            self._compute(plan, absent)
            try:
                results = self._results(plan, store, reductions, retell)
                break
            except LostRecords as error:
                if not rounds_left:
                    raise
                say(f"{len(error.keys)} stored records are damaged or gone, and will be made again.")
                absent = error.keys
        results = replace(results, run={**results.run, "seconds": dict(self._seconds)})
        folder.write(results, lambda name, content: storage.write(f"{job.options.out}/{name}", content))
        return results

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self._seconds[stage] = round(self._seconds[stage] + time.perf_counter() - started, 3)

    def _compute(self, plan: Plan, absent: set[str]) -> None:
        if not absent:
            return
        job = plan.job
        hardware = self._session.hardware(job.setup.device)
        cpu_pool, model_pool = pools(
            job.options, hardware, job.setup if job.setup.weights else None, len(absent)
        )
        units: list[Unit] = plan.units(absent, self._failures, (model_pool or cpu_pool).size)
        if not units:
            return
        paths = local_paths(job)
        self._session.check_visible(paths)
        with self._timed("score"), self._session.ray(job.setup.device):
            from wmscore.engine.executors.ray.pipeline import score_units

            self._failures |= score_units(units, job, self._staged(job), hardware, paths)
        self._computed.update(task.id for unit in units for task in unit.tasks)

    def _staged(self, job: Job) -> Setup:
        """On a cluster, weights that only the driver has go to the store once, for the workers to fetch."""
        if not self._session.attached:
            return job.setup
        store = Store(job.options.store_uri)
        weights = {
            name: w if storage.is_s3(w.uri) else w.copied_to(store.uri_of(f"weights/{w.fingerprint}"))
            for name, w in job.setup.weights.items()
        }
        return replace(job.setup, weights=weights)

    def _results(self, plan: Plan, store: Store, reductions: Reductions, retell: Retell | None) -> Results:
        job, outcomes = plan.job, plan.outcomes(self._failures)
        planned = {checkpoint for checkpoint, _ in plan.tasks}
        evidence = Evidence(
            samples=job.samples,
            checkpoints=[
                *plan.checkpoints,
                *(b for b in BASELINES if job.options.baselines and b in planned),
            ],
            metrics=list(job.setup.metrics.values()),
            outcomes=outcomes,
            scored=plan.scored(outcomes),
            reduce=reductions,
            film_strips=lambda pairs: storage.concurrently(lambda p: film_strip(plan, store, *p), pairs),
            run=self._description(plan, outcomes),
        )

        def read(checkpoint: str, sample: str, metric: str) -> Record:
            key = plan.tasks[checkpoint, sample].keys[metric]
            if record := store.get(key, Record.from_bytes):
                return record
            raise LostRecords({key})

        with self._timed("reduce"):
            return assemble(retell(evidence, read) if retell else evidence, job.verdict)

    def _description(self, plan: Plan, outcomes: Mapping[tuple[str, str], Outcome]) -> dict[str, Any]:
        job = plan.job
        counts = Counter(computed=0, reused=0, missing=0, failed=0)
        for pair, outcome in outcomes.items():
            if pair[0] not in BASELINES:
                computed = pair in plan.tasks and plan.tasks[pair].id in self._computed
                counts[
                    outcome.status if outcome.status != "ok" else "computed" if computed else "reused"
                ] += 1
        return {
            "settings": job.settings,
            "protocol": asdict(job.protocol),
            "device": job.setup.device,
            "metrics": {name: job.setup.describe(name) for name in job.setup.metrics},
            "versions": {"wmscore": __version__, "python": platform.python_version()}
            | {name: version(name) for name in _PACKAGES},
            "counts": dict(counts),
            "warnings": [*job.warnings, *duplicate_checkpoints(plan)],
        }


def absent_records(reductions: Reductions, store: Store) -> set[str]:
    unproven = reductions.unproven_records()
    return unproven - store.present(unproven)


def duplicate_checkpoints(plan: Plan) -> Iterator[str]:
    first_with: dict[tuple[str, ...], str] = {}
    for name in plan.checkpoints:
        clips = tuple(task.id for sample in plan.samples if (task := plan.tasks.get((name, sample))))
        if clips and first_with.setdefault(clips, name) != name:
            yield f"{name} has the same files as {first_with[clips]}."
