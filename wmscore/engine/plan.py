"""What each pair's records are called, and which of them are still to be made."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Literal

from natsort import natsorted

from wmscore.engine.job import Job
from wmscore.inputs.sample import Sample, files_in
from wmscore.inputs.sources import Source
from wmscore.schema import FROZEN, REFERENCE, Outcome
from wmscore.scorers import video
from wmscore.scorers.base import Metric
from wmscore.storage.store import digest
from wmscore.storage.versions import versions

Role = Literal["generation", "frozen", "reference"]

# More would share the reference's LPIPS features further, and leave fewer checkpoints whole when cut short.
MOST_CHECKPOINTS_PER_UNIT = 8


@dataclass(frozen=True, slots=True)
class Task:
    """One clip to score against one sample."""

    # The same for identical files in two checkpoints, which are therefore scored once.
    id: str
    checkpoint: str
    role: Role
    source: Source
    # Record keys by metric.
    keys: Mapping[str, str]


@dataclass(frozen=True)
class Unit:
    """What one actor takes at a time: a sample and a few of its tasks, with only the keys still to make."""

    sample: Sample
    tasks: Sequence[Task]
    # Where each metric keeps the reference's arrays that its pairs need, such as latents.
    reference_keys: Mapping[str, str]


def _applies(metric: Metric, sample: Sample, role: Role, baselines: bool) -> bool:
    if not all(getattr(sample, field) for field in metric.needs):
        return False
    if role == "generation":
        return True
    if role == "frozen":
        return baselines and metric is not video.METRIC
    return bool(metric.feature_sets) or (baselines and any(not c.uses_reference for c in metric.columns))


class Plan:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.samples = {sample.id: sample for sample in job.samples}
        self.checkpoints = natsorted(job.generations)
        self._fields = {name: sorted({"video", *m.needs, *m.reads}) for name, m in job.setup.metrics.items()}
        fields = {field for names in self._fields.values() for field in names}
        values = [getattr(sample, field) for sample in job.samples for field in fields]
        values += [source for found in job.generations.values() for source in found.values()]
        self._versions = versions(file for value in values for file in files_in(value))
        # All that a record depends on but the generation, by sample and metric.
        self._contexts = {sample.id: self._context_of(sample) for sample in job.samples}
        self.tasks = {
            (task.checkpoint, sample.id): task for sample in job.samples for task in self._tasks_of(sample)
        }

    def version_of(self, value: object) -> object:
        return [self._versions[file.uri] for file in files_in(value)] or value

    @cached_property
    def _identities(self) -> dict[str, str]:
        # A protocol's name is only a label for its settings.
        protocol = asdict(replace(self.job.protocol, name=""))
        return {
            name: digest(name, self.job.setup.identity(name), protocol) for name in self.job.setup.metrics
        }

    def _context_of(self, sample: Sample) -> dict[str, str]:
        return {
            name: digest(
                self._identities[name], [self.version_of(getattr(sample, field)) for field in fields]
            )
            for name, fields in self._fields.items()
        }

    def _tasks_of(self, sample: Sample) -> Iterator[Task]:
        clips: list[tuple[str, Role, Source]] = [
            (name, "generation", source)
            for name in self.checkpoints
            if (source := self.job.generations[name].get(sample.id))
        ]
        if sample.problem or not clips:
            return
        if sample.video:
            clips += [(REFERENCE, "reference", sample.video), (FROZEN, "frozen", sample.video)]
        metrics, contexts = self.job.setup.metrics.values(), self._contexts[sample.id]
        for checkpoint, role, source in clips:
            clip = digest(role, self.version_of(source))
            names = [m.name for m in metrics if _applies(m, sample, role, self.job.options.baselines)]
            keys = {name: f"scores/{name}/{digest(contexts[name], clip)}.npz" for name in names}
            if keys:
                yield Task(digest(sample.id, contexts, clip), checkpoint, role, source, keys)

    def units(self, absent: Collection[str], skipped: Collection[str], workers: int) -> list[Unit]:
        """The work that makes the `absent` records: a few checkpoints at a time, so they finish whole."""
        waiting: dict[str, list[tuple[str, Task]]] = defaultdict(list)
        seen = set(skipped)
        for (checkpoint, sample), task in self.tasks.items():
            keys = {name: key for name, key in task.keys.items() if key in absent}
            if keys and task.id not in seen:
                seen.add(task.id)
                waiting[checkpoint].append((sample, replace(task, keys=keys)))
        names = [name for name in self.checkpoints if name in waiting]
        # Small sweeps are cut finer, to give each worker two units.
        size = max(1, min(MOST_CHECKPOINTS_PER_UNIT, sum(len(waiting[n]) for n in names) // (2 * workers)))
        groups = [names[start : start + size] for start in range(0, len(names), size)] or [[]]
        groups[0] = [REFERENCE, *groups[0], FROZEN]
        return [unit for group in groups for unit in self._units_of(waiting[name] for name in group)]

    def _units_of(self, group: Iterable[list[tuple[str, Task]]]) -> Iterator[Unit]:
        by_sample: dict[str, list[Task]] = defaultdict(list)
        for tasks in group:
            for sample, task in tasks:
                by_sample[sample].append(task)
        for sample in sorted(by_sample):
            keys = {
                name: f"references/{name}/{context}.npz" for name, context in self._contexts[sample].items()
            }
            yield Unit(self.samples[sample], by_sample[sample], keys)

    def outcomes(self, failures: Mapping[str, Outcome]) -> dict[tuple[str, str], Outcome]:
        """By checkpoint and sample, given the failed tasks by id. Baselines are there where they apply."""
        ok, missing = Outcome("ok"), Outcome("missing", "no generation was found")
        faults = {id: Outcome("failed", s.problem, True) for id, s in self.samples.items() if s.problem}
        for (_, sample), task in self.tasks.items():
            if task.id in failures and failures[task.id].reference_at_fault:
                faults.setdefault(sample, failures[task.id])
        outcomes = {
            (name, sample): faults.get(sample, ok) if sample in self.job.generations[name] else missing
            for name in self.checkpoints
            for sample in self.samples
        }
        for pair, task in self.tasks.items():
            outcomes[pair] = faults.get(pair[1]) or failures.get(task.id, ok)
        return outcomes

    def scored(self, outcomes: Mapping[tuple[str, str], Outcome]) -> dict[tuple[str, str], tuple[str, ...]]:
        """The samples that each (checkpoint, metric) has records for."""
        members: dict[tuple[str, str], list[str]] = defaultdict(list)
        for (checkpoint, sample), task in self.tasks.items():
            if outcomes[checkpoint, sample].status == "ok":
                for metric in task.keys:
                    members[checkpoint, metric].append(sample)
        return {pair: tuple(sorted(samples)) for pair, samples in members.items()}
