"""Many rollouts, scored by the sweep as one checkpoint."""

from collections.abc import Sequence

from wmscore import storage
from wmscore.analyze import folder, listing
from wmscore.analyze.rollout import rollout_job, rollouts
from wmscore.analyze.settings import SWEEP_FOLDER, BatchSettings
from wmscore.engine.driver import Driver
from wmscore.engine.executors.ray.executor import RayExecutor
from wmscore.errors import Refused
from wmscore.report.pages import Report
from wmscore.scorers.commanded import POSE_ERROR


def batch(target: str, settings: BatchSettings) -> Sequence[folder.Row]:
    """Writes a folder for each video, summary.csv and report.html, and returns the summary's rows."""
    root, videos = listing.find_videos(target, settings.out)
    if taken := {SWEEP_FOLDER, "summary.csv", folder.PAGE} & {id.partition("/")[0] for id in videos}:
        raise Refused(f"the name {min(taken)} is needed for the output; rename that video or folder")
    if storage.find(summary := f"{settings.out}/summary.csv"):
        folder.check_is_ours(summary, summary)
    folder.check_page_is_ours(settings.out)
    samples = listing.samples_of(
        root, videos, **settings.model_dump(include={"pose", "prompt", "poses", "prompts"})
    )
    options, rows = settings.model_copy(update={"out": f"{settings.out}/{SWEEP_FOLDER}"}), []
    with RayExecutor() as executor:
        job, driver = rollout_job(options, samples, videos, executor.device), Driver(executor)
        results = driver.results(job)
        results.save(options.out)
    storage.write(f"{settings.out}/{folder.PAGE}", Report(results).html())
    for rollout in rollouts(job, settings, driver):
        folder.write(f"{settings.out}/{rollout.sample.id}", rollout, with_page=False)
        reason = rollout.failure or rollout.found.notes.get(POSE_ERROR)
        status = {"status": "failed" if reason else "ok", "reason": reason}
        name = rollout.source.uri.removeprefix(f"{root}/")
        rows.append({"video": name, **status, **folder.row_of(rollout)} | {"video": name})
    storage.write(summary, folder.table(rows))
    return rows
