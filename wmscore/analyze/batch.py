"""Many rollouts, scored by the sweep as one checkpoint."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from wmscore import storage
from wmscore.analyze import folder, listing
from wmscore.analyze.rollout import Rollout
from wmscore.analyze.settings import BatchSettings, prepare
from wmscore.engine.driver import Driver, check_destination
from wmscore.engine.executors.ray.session import Session
from wmscore.engine.job import Job
from wmscore.engine.plan import Plan
from wmscore.errors import Refused, WmscoreError
from wmscore.inputs.video import Generation
from wmscore.schema import Record
from wmscore.scorers.commanded import POSE_ERROR
from wmscore.storage.store import Store

CHECKPOINT = "batch"
SWEEP_FOLDER = "_sweep"


def _rollouts(job: Job, failures: Mapping[str, str], absent: Mapping[str, Record]) -> Iterator[Rollout]:
    tasks, store = Plan(job).tasks, Store(job.options.store_uri)
    for sample in job.samples:
        rollout = Rollout(sample=sample, source=job.generations[CHECKPOINT][sample.id])
        if sample.id in failures:
            yield replace(rollout, failure=failures[sample.id])
            continue
        records = dict(absent)
        for metric, key in tasks[CHECKPOINT, sample.id].keys.items():
            if (record := store.get(key, Record.from_bytes)) is None:
                raise WmscoreError(
                    f"the record {store.uri_of(key)} is damaged or gone; delete it and run again"
                )
            records[metric] = record
        rollout, clip = replace(rollout, records=records), Generation(rollout.source, job.protocol, None)
        n_frames = max(map(len, rollout.frames.values()), default=0) or clip.length
        yield replace(rollout, n_frames=n_frames, fps=job.setup.options.fps or clip.header.fps)


def batch(target: str, settings: BatchSettings) -> Sequence[folder.Row]:
    """Writes a folder for each video and summary.csv, and returns the summary's rows."""
    root, videos = listing.find_videos(target, settings.out)
    if taken := {SWEEP_FOLDER, "summary.csv"} & {id.partition("/")[0] for id in videos}:
        raise Refused(f"the name {min(taken)} is needed for the output; rename that video or folder")
    samples = listing.samples_of(
        root, videos, **settings.model_dump(include={"pose", "prompt", "poses", "prompts"})
    )
    options = settings.model_copy(update={"out": f"{settings.out}/{SWEEP_FOLDER}"})
    check_destination(options)
    with Session() as session:
        setup, absent = prepare(settings, samples, session)
        job = Job(
            samples=samples,
            generations={CHECKPOINT: videos},
            setup=setup,
            options=options,
            protocol=settings.protocol_for("native"),
            settings=options.model_dump(mode="json"),
        )
        outcomes = Driver(session).run(job).samples.to_pylist()
    failures = {row["sample"]: row["reason"] for row in outcomes if row["status"] != "ok"}

    rows = []
    for rollout in _rollouts(job, failures, absent):
        folder.write(f"{settings.out}/{rollout.sample.id}", rollout)
        reason = rollout.failure or rollout.notes.get(POSE_ERROR)
        status = {"status": "failed" if reason else "ok", "reason": reason}
        name = rollout.source.uri.removeprefix(f"{root}/")
        rows.append({"video": name, **status, **folder.row_of(rollout)} | {"video": name})
    storage.write(f"{settings.out}/summary.csv", folder.table(rows))
    return rows
