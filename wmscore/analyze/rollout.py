"""A rollout's findings, and the job that gives them."""

import posixpath
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from wmscore import storage
from wmscore.analyze.settings import RolloutSettings
from wmscore.engine.driver import Driver
from wmscore.engine.executors.inline import Executor
from wmscore.engine.job import Job, build_job
from wmscore.errors import BadInput, Refused
from wmscore.inputs.sample import Sample
from wmscore.inputs.sources import Source, pose_at, source_at
from wmscore.inputs.video import Generation
from wmscore.networks.weights import MissingWeights
from wmscore.protocol import Protocol
from wmscore.schema import Null, Record
from wmscore.scorers import drift, memory
from wmscore.scorers.base import Metric
from wmscore.scorers.commanded import PoseOptions, laid_onto, read_command
from wmscore.scorers.diagnostic import last_given
from wmscore.storage import File
from wmscore.storage.store import Store

# Rollouts go through the engine as one checkpoint.
CHECKPOINT = "batch"


@dataclass(frozen=True, kw_only=True)
class Rollout:
    sample: Sample
    source: Source
    fps: float | None = None
    n_frames: int | None = None
    # Those asked for, and their records by name.
    metrics: Sequence[Metric] = ()
    records: Mapping[str, Record] = field(default_factory=dict)
    failure: str | None = None
    # How it was scored, and that as run.json would have it.
    protocol: Protocol = field(default_factory=Protocol)
    run: Mapping[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return posixpath.basename(self.source.uri)

    @property
    def pose(self) -> str | None:
        return self.sample.pose.name if isinstance(self.sample.pose, File) else self.sample.pose

    @cached_property
    def found(self) -> Record:
        """Every metric's record as one."""
        parts = zip(*(vars(record).values() for record in (Record(), *self.records.values())), strict=True)
        return Record(*({name: value for each in part for name, value in each.items()} for part in parts))


def checked_pose(text: str) -> str | File:
    read_command(pose := pose_at(text))
    return pose


def rollout_job(
    settings: RolloutSettings,
    samples: Sequence[Sample],
    videos: dict[str, Source],
    choose_device: Callable[[str], str],
    store: Store | None = None,
    estimate: File | None = None,
) -> Job:
    def fitted(metric: Metric) -> Metric:
        if metric.score is drift.score and estimate:
            return replace(metric, options=drift.EstimateOptions(**dict(metric.options), estimate=estimate))
        spared = metric.score is memory.score and not any(
            memory.may_compare(s, metric.options) for s in samples
        )
        return replace(metric, networks=()) if spared else metric

    def job_of(metrics: list[Metric]) -> Job:
        return build_job(
            settings, metrics, choose_device, store=store, samples=samples, generations={CHECKPOINT: videos}
        )

    # A metric outside the suite comes along with what it needs, such as a prompt.
    chosen = settings.metrics_for(samples, ("rollout", None), lack="--{}")
    metrics = [fitted(metric) for metric in chosen if settings.metrics or metric.suite or metric.needs]
    try:
        return job_of(metrics)
    except MissingWeights as error:
        # The diagnostics stand without a metric that came along unasked.
        unasked = [
            m for m in metrics if not m.suite and m.name not in [n.name for n in settings.choice.named]
        ]
        job = job_of([metric for metric in metrics if metric not in unasked])
        return replace(job, left_out={**job.left_out, **{metric.name: str(error) for metric in unasked}})


def rollouts(job: Job, settings: RolloutSettings, driver: Driver) -> Iterator[Rollout]:
    """A metric that was asked for and did not run has a record of nulls, with the reason."""
    sheet, records = driver.records(job)
    named, others, _ = settings.choice
    ran = [*job.scorers, *job.left_out]
    metrics = sorted(
        [*named, *(m for m in others if m.name in ran or (m.suite and not named))], key=lambda m: m.order
    )
    reasons = {m.name: job.left_out.get(m.name) or f"no {' or '.join(m.needs)} was given" for m in metrics}
    absent = {metric.name: metric.unmeasured(Null(reasons[metric.name])) for metric in metrics}
    for sample in job.samples:
        rollout = Rollout(sample=sample, source=job.generations[CHECKPOINT][sample.id], metrics=metrics)
        if failure := sheet.outcomes[CHECKPOINT, sample.id].reason:
            yield replace(rollout, failure=failure)
            continue
        rollout = replace(
            rollout, records=absent | records[CHECKPOINT, sample.id], protocol=job.protocol, run=sheet.run
        )
        clip = Generation(rollout.source, job.protocol)
        n_frames = max(map(len, rollout.found.frames.values()), default=0) or clip.length
        yield replace(rollout, n_frames=n_frames, fps=settings.fps or clip.header.fps)


def _check_fit(
    source: Source, pose: str | File | None, estimate: File | None, settings: RolloutSettings
) -> None:
    clip = Generation(source, settings.protocol_for())
    if pose:
        misfit = laid_onto(clip, None, pose, PoseOptions.of(settings), last_given(clip, settings.context))
        if isinstance(misfit, Null):
            raise BadInput(misfit.reason + "; --spread-poses fits any length" * misfit.own_fault)
    if estimate:
        drift.given_path(clip, estimate)


def analyze(video: str, settings: RolloutSettings, estimate: str | None = None) -> Rollout:
    """Scores one video in this process. `estimate` names a pose file with another tool's path for it."""
    source = source_at(storage.resolve(video))
    if source is None:
        raise Refused(f"there is no video, or folder of frames, at {video}")
    name = posixpath.basename(source.uri)
    pose = None if settings.pose is None else checked_pose(settings.pose)
    path = storage.find(storage.resolve(estimate)) if estimate else None
    if estimate and not (path and pose):
        raise Refused("--estimate needs --pose" if path else f"there is no pose file at {estimate}")
    sample, executor = Sample(id=video, episode=video, pose=pose, prompt=settings.prompt), Executor()
    try:
        _check_fit(source, pose, path, settings)
    except BadInput as error:
        raise Refused(f"{name}: {error}") from error
    with tempfile.TemporaryDirectory() as folder:
        job = rollout_job(settings, [sample], {video: source}, executor.device, Store(folder), path)
        (rollout,) = rollouts(job, settings, Driver(executor))
    if rollout.failure:
        raise Refused(f"{name}: {rollout.failure}")
    return rollout
