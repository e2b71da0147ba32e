"""A job's clips as tasks, and those that are still to do as units of work."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from wmscore.engine.job import Job
from wmscore.engine.keys import Keys
from wmscore.engine.real_set import ID_PREFIX
from wmscore.inputs.sample import Sample
from wmscore.inputs.sources import Source
from wmscore.schema import FROZEN, REFERENCE, Outcome
from wmscore.scorers.base import Metric

Role = Literal["generation", "frozen", "reference"]
# What failed in this run: whole tasks by their id, and single metrics by their record's key.
Failures = dict[str, Outcome]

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
    # By metric, the hash of all that its records depend on but the generation.
    contexts: Mapping[str, str]


def _applies(metric: Metric, sample: Sample, role: Role, baselines: bool) -> bool:
    if not sample.has(metric.needs):
        return False
    if role == "generation":
        return True
    if role == "frozen":
        return baselines and bool(metric.score_names)
    is_one_side = bool(metric.feature_sets) and not metric.has_real_set
    return is_one_side or (baselines and any(not c.uses_reference for c in metric.columns))


class Plan:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.samples = {sample.id: sample for sample in job.samples}
        # Each with the names of its seeds' generations. Tasks and units go by those names.
        self.checkpoints = job.checkpoints
        self._names = [name for names in self.checkpoints.values() for name in names]
        self.keys = Keys(job)
        self.tasks = {
            (task.checkpoint, sample.id): task for sample in job.samples for task in self._tasks_of(sample)
        }
        self.real_clips = {clip.id: clip for clip in job.real_set}
        # By the clip's id. They belong to no checkpoint, and so to no outcome.
        self.real_tasks = dict(self._real_tasks())

    def _real_tasks(self) -> Iterator[tuple[str, Task]]:
        for clip in self.real_clips.values():
            names = [n for n, m in self.job.scorers.items() if m.has_real_set and clip.has(m.needs)]
            if names and clip.video and not clip.problem:
                id, keys = self.keys.of_clip(clip.id, "reference", clip.video, names)
                yield clip.id, Task(id, REFERENCE, "reference", clip.video, keys)

    def _tasks_of(self, sample: Sample) -> Iterator[Task]:
        clips: list[tuple[str, Role, Source]] = [
            (name, "generation", source)
            for name in self._names
            if (source := self.job.generations[name].get(sample.id))
        ]
        if sample.problem or not clips:
            return
        if sample.video:
            clips += [(REFERENCE, "reference", sample.video), (FROZEN, "frozen", sample.video)]
        for checkpoint, role, source in clips:
            names = [n for n, m in self.job.scorers.items() if _applies(m, sample, role, self.job.baselines)]
            if names:
                id, keys = self.keys.of_clip(sample.id, role, source, names)
                yield Task(id, checkpoint, role, source, keys)

    def tasks_of(self, checkpoint: str, sample: str) -> list[Task]:
        """Of a checkpoint or a baseline, one for each seed."""
        names = self.checkpoints.get(checkpoint, [checkpoint])
        return [task for name in names if (task := self.tasks.get((name, sample)))]

    def units(self, absent: Collection[str], failures: Failures, workers: int = 1) -> list[Unit]:
        """The work that makes the `absent` records: a few checkpoints at a time, so they finish whole."""
        waiting: dict[str, list[tuple[str, Task]]] = defaultdict(list)
        seen = set(failures)
        for sample, task in self.every_task():
            keys = {name: key for name, key in task.keys.items() if key in absent and key not in failures}
            if keys and task.id not in seen:
                seen.add(task.id)
                waiting[task.checkpoint].append((sample.id, replace(task, keys=keys)))
        names = [name for name in self._names if name in waiting]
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
        for id in sorted(by_sample):
            yield Unit(self.samples.get(id) or self.real_clips[id], by_sample[id], self.keys.contexts[id])

    def outcomes(self, failures: Failures) -> dict[tuple[str, str], Outcome]:
        """By checkpoint and sample. Baselines are there where they apply."""
        ok, missing = Outcome("ok"), Outcome("missing", "no generation was found")
        faults = {id: Outcome("failed", s.problem, True) for id, s in self.samples.items() if s.problem}
        for (_, sample), task in self.tasks.items():
            if task.id in failures and failures[task.id].reference_at_fault:
                faults.setdefault(sample, failures[task.id])
        outcomes = {
            (name, sample): faults.get(sample, ok) if sample in self.job.generations[name] else missing
            for name in self._names
            for sample in self.samples
        }
        for pair, task in self.tasks.items():
            outcomes[pair] = faults.get(pair[1]) or failures.get(task.id, ok)
        return self._over_seeds(outcomes) if self.job.seeds else outcomes

    def _over_seeds(self, outcomes: dict[tuple[str, str], Outcome]) -> dict[tuple[str, str], Outcome]:
        """One seed that fails fails the pair: leaving it out would flatter the checkpoint."""
        merged: dict[tuple[str, str], Outcome] = {}
        for (name, sample), outcome in outcomes.items():
            checkpoint, seed = self.job.seeds.get(name, (name, None))
            if seed is not None and outcome.status == "failed" and not outcome.reference_at_fault:
                outcome = replace(outcome, reason=f"seed {seed}: {outcome.reason}")
            both = (merged.get((checkpoint, sample), outcome), outcome)
            merged[checkpoint, sample] = min(
                both, key=lambda each: ("failed", "ok", "missing").index(each.status)
            )
        return merged

    def scored(self, outcomes: Mapping[tuple[str, str], Outcome]) -> dict[tuple[str, str], tuple[str, ...]]:
        """The samples that each (checkpoint, metric) has records for."""
        members: dict[tuple[str, str], set[str]] = defaultdict(set)
        for (name, sample), task in self.tasks.items():
            checkpoint = self.job.checkpoint_of(name)
            if outcomes[checkpoint, sample].status == "ok":
                for metric in task.keys:
                    members[checkpoint, metric].add(sample)
        return {pair: tuple(sorted(samples)) for pair, samples in members.items()}

    def every_task(self) -> Iterator[tuple[Sample, Task]]:
        """The real set's too."""
        yield from ((self.samples[id], task) for (_, id), task in self.tasks.items())
        yield from ((self.real_clips[id], task) for id, task in self.real_tasks.items())

    def on_real_set(self, failures: Failures) -> tuple[dict[str, object], list[str]]:
        """Its entry in run.json, and a warning of the clips that are left out."""
        if not self.real_tasks:
            return {}, []
        reasons = {id: clip.problem for id, clip in self.real_clips.items() if clip.problem}
        for id, task in self.real_tasks.items():
            if failed := [key for key in (task.id, *task.keys.values()) if key in failures]:
                reasons[id] = str(failures[failed[0]].reason)
        used = [task.source for id, task in self.real_tasks.items() if id not in reasons]
        size = sum({file.uri: file.size for source in used for file in source.files}.values())
        entry = {"clips": len(used), "left_out": len(reasons), "bytes": size}
        return {"real_set": entry}, [
            f"The real set is without {len(reasons)} of its {len(self.real_clips)} clips, such as "
            f"{id.removeprefix(ID_PREFIX)}: {reasons[id]}."
            for id in sorted(reasons)[:1]
        ]

    def duplicate_checkpoints(self) -> Iterator[str]:
        first_with: dict[tuple[str, ...], str] = {}
        for name in self.checkpoints:
            clips = tuple(task.id for sample in self.samples for task in self.tasks_of(name, sample))
            if clips and first_with.setdefault(clips, name) != name:
                yield f"{name} has the same files as {first_with[clips]}."
