"""A job from its plan to its results."""

import platform
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any, TypeVar

from wmscore import __version__
from wmscore.engine.clips import with_clips
from wmscore.engine.executors.inline import Executor
from wmscore.engine.job import Job
from wmscore.engine.outages import outlasting_outages
from wmscore.engine.plan import Failures, Plan
from wmscore.engine.progress import say
from wmscore.engine.reductions import LostRecords, Reductions, read_records, stand_ins_for
from wmscore.errors import Outage
from wmscore.inputs.sample import files_in
from wmscore.networks.devices import NoBfloat16
from wmscore.report.folder import Results
from wmscore.results.assemble import Standings
from wmscore.results.caveats import caveats
from wmscore.results.options import VerdictOptions
from wmscore.results.reduce import Reduction
from wmscore.results.scoresheet import Request, Scoresheet
from wmscore.results.wording import counted, listed
from wmscore.schema import BASELINES, Outcome, Record

T = TypeVar("T")
# By checkpoint and sample, then by metric.
Records = dict[tuple[str, str], dict[str, Record]]
Reduce = Callable[[Sequence[Request]], dict[Request, Reduction]]

_PACKAGES = ("ray", "torch", "av", "numpy", "numba")
_REPAIR_ROUNDS = 2


def results_of(sheet: Scoresheet, options: VerdictOptions, reduce: Reduce) -> Results:
    """Each step of the tables says which reductions it needs, and is given them."""
    sheet = sheet.with_reductions(reduce(sheet.requests))
    warnings = [*sheet.run["warnings"], *caveats(sheet, options.rank_by)]
    standings = Standings(replace(sheet, run={**sheet.run, "warnings": warnings}), options)
    return Results(**vars(standings.tables(reduce(standings.requests))))


class Driver:
    """Runs jobs on one executor. It remembers what it has done, for a watch's later rounds."""

    def __init__(self, executor: Executor) -> None:
        self.executor = executor
        # These are not tried again until they are cleared.
        self.failures: Failures = {}
        # The ids of the tasks that were not in the store already.
        self.computed: set[str] = set()
        self._seconds: dict[str, float] = defaultdict(float)
        self._in_float32 = False
        self._whole: Job | None = None

    def results(self, job: Job, described: Mapping[str, Any] | None = None) -> Results:
        """What is `described` joins run.json."""

        def tables(plan: Plan, sheet: Scoresheet, reduce: Reduce) -> Results:
            sheet = replace(sheet, run={**sheet.run, **(described or {})})
            return with_clips(results_of(sheet, job.verdict, reduce), plan)

        results = self._persistently(partial(self._reduced, tables), job)
        return replace(results, run={**results.run, "seconds": dict(self._seconds)})

    def sheet(self, job: Job) -> Scoresheet:
        """With its reductions, and without tables."""
        work = partial(self._reduced, lambda _, sheet, reduce: sheet.with_reductions(reduce(sheet.requests)))
        return self._persistently(work, job)

    def score(self, job: Job) -> None:
        """Only makes the records."""
        self._persistently(partial(self._reduced, lambda *_: None), job)

    @contextmanager
    def in_rounds(self, whole: Job) -> Iterator[None]:
        """For jobs that are parts of this one. Its networks are loaded once for all of them."""
        self._whole = self._as_cards_allow(whole)
        try:
            yield
        finally:
            self._whole = None
            self.executor.end_rounds()

    def records(self, job: Job) -> tuple[Scoresheet, Records]:
        """The records themselves, of the pairs whose status is `ok`."""
        return self._persistently(self._records, job)

    def _persistently(self, work: Callable[[Job], T], job: Job) -> T:
        """Through outages of storage, and on cards that turn out to lack bfloat16."""
        job = self._as_cards_allow(job)
        try:
            return outlasting_outages(lambda: work(job), lambda error: self._give_up_on(job, error))
        except NoBfloat16 as error:
            say(f"All networks run in float32, since {error}.")
            self._in_float32 = True
            self._whole = self._whole and self._as_cards_allow(self._whole)
            return self._persistently(work, job)

    def _as_cards_allow(self, job: Job) -> Job:
        if not self._in_float32:
            return job
        scorers = {n: replace(s, dtypes=dict.fromkeys(s.dtypes, "float32")) for n, s in job.scorers.items()}
        return replace(job, scorers=scorers)

    def _give_up_on(self, job: Job, error: Outage) -> None:
        for sample, task in Plan(job).every_task():
            of_sample = any(error.uri == f.uri for value in vars(sample).values() for f in files_in(value))
            if of_sample or any(error.uri == file.uri for file in task.source.files):
                self.failures[task.id] = Outcome("failed", str(error), of_sample)

    def _reduced(self, use: Callable[[Plan, Scoresheet, Reduce], T], job: Job) -> T:
        with self._timed("plan"):
            plan = Plan(job)
            reductions = Reductions(plan, self.executor.reduce)
            absent = reductions.absent_records()

        def read() -> T:
            stand_ins = stand_ins_for(plan, self.failures)
            with self._timed("reduce"):
                return use(plan, self._sheet(plan), lambda requests: reductions.of(requests, stand_ins))

        return self._completed(plan, absent, read)

    def _records(self, job: Job) -> tuple[Scoresheet, Records]:
        plan = Plan(job)

        def read() -> tuple[Scoresheet, Records]:
            sheet = self._sheet(plan)
            keys = {
                pair: task.keys for pair, task in plan.tasks.items() if sheet.outcomes[pair].status == "ok"
            }
            wanted = [key for by_metric in keys.values() for key in by_metric.values()]
            found, lost = read_records(job.store, wanted, stand_ins_for(plan, self.failures))
            if lost:
                raise LostRecords(lost)
            return sheet, {pair: {name: found[key] for name, key in keys[pair].items()} for pair in keys}

        every = {key for task in plan.tasks.values() for key in task.keys.values()}
        return self._completed(plan, every - job.store.present(every), read)

    def _completed(self, plan: Plan, absent: set[str], read: Callable[[], T]) -> T:
        """Makes the absent records, and again those that `read` then finds damaged."""
        for rounds_left in reversed(range(_REPAIR_ROUNDS + 1)):
            if units := absent and plan.units(absent, self.failures, self.executor.workers(plan.job)):
                self.computed.update(task.id for unit in units for task in unit.tasks)
                with self._timed("score"):
                    self.failures |= self.executor.score(plan.job, units, self._whole)
            try:
                return read()
            except LostRecords as error:
                if not rounds_left:
                    raise
                say(f"{len(error.keys)} stored records are damaged or gone, and will be made again.")
                absent = error.keys
        raise AssertionError("the last round returns or raises")

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._seconds[stage] = round(self._seconds[stage] + time.perf_counter() - started, 3)

    def _sheet(self, plan: Plan) -> Scoresheet:
        job, outcomes = plan.job, plan.outcomes(self.failures)
        planned = {checkpoint for checkpoint, _ in plan.tasks}
        return Scoresheet(
            all_samples=job.samples,
            rows=[*plan.checkpoints, *(name for name in BASELINES if job.baselines and name in planned)],
            metrics=list(job.scorers.values()),
            outcomes=outcomes,
            scored=plan.scored(outcomes),
            seed_counts={
                pair: len(tasks)
                for pair in (outcomes if job.seeds else ())
                if pair[0] not in BASELINES and (tasks := plan.tasks_of(*pair))
            },
            run=self._description(plan, outcomes),
        )

    def _description(self, plan: Plan, outcomes: Mapping[tuple[str, str], Outcome]) -> dict[str, Any]:
        counts = Counter(computed=0, reused=0, missing=0, failed=0)
        for pair, outcome in outcomes.items():
            if pair[0] not in BASELINES:
                computed = any(task.id in self.computed for task in plan.tasks_of(*pair))
                counts[
                    outcome.status if outcome.status != "ok" else "computed" if computed else "reused"
                ] += 1
        errors: dict[str, Counter[str]] = defaultdict(Counter)
        for task in plan.tasks.values() if self.failures else ():
            for metric, key in task.keys.items():
                # A baseline's null costs no checkpoint anything, but a reference's features do.
                needed = task.role == "reference" and plan.job.scorers[metric].feature_sets
                if key in self.failures and (needed or task.role == "generation"):
                    errors[metric][str(self.failures[key].reason)] += 1
        raised = [
            f"{metric} failed on {counted(reasons.total(), 'clip')}: "
            f"{listed([reason for reason, _ in reasons.most_common()], 1)}."
            for metric, reasons in errors.items()
        ]
        # These leave the tables, so the reason must be said.
        usable = {
            sample for (name, sample), o in outcomes.items() if o.status == "ok" and name not in BASELINES
        }
        lost = Counter(
            str(outcome.reason)
            for (name, sample), outcome in outcomes.items()
            if outcome.status == "failed" and not outcome.reference_at_fault and sample not in usable
        )
        raised += [
            f"Where no checkpoint has a usable generation: {reason}." for reason, _ in lost.most_common(2)
        ]
        real_set, left_out = plan.on_real_set(self.failures)
        return {
            "settings": plan.job.settings,
            "protocol": plan.job.protocol.definition(),
            "device": plan.job.device,
            "metrics": {name: scorer.describe() for name, scorer in plan.job.scorers.items()},
            "versions": {"wmscore": __version__, "python": platform.python_version()}
            | {name: version(name) for name in _PACKAGES},
            "counts": dict(counts),
            "seconds": dict(self._seconds),
            "errors": {metric: reasons.total() for metric, reasons in errors.items()},
            "warnings": [*raised, *left_out, *plan.job.warnings, *plan.duplicate_checkpoints()],
            "references": plan.keys.references,
            **real_set,
        }
