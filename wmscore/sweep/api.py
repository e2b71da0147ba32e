"""Sweeps from Python."""

import os
from collections.abc import Callable
from typing import Any

from wmscore.engine.driver import Driver
from wmscore.engine.executors.ray.executor import RayExecutor
from wmscore.engine.job import Job
from wmscore.engine.outages import outlasting_outages
from wmscore.engine.progress import say
from wmscore.report.folder import Results
from wmscore.report.trackers import Trackers
from wmscore.sweep.prepare import prepare
from wmscore.sweep.race import is_race, race
from wmscore.sweep.settings import Settings, read_settings
from wmscore.sweep.watch import watch


def score(job: str | os.PathLike[str] | None = None, /, **settings: Any) -> Results:
    """Scores a sweep, writes its output folder and returns the tables.

    Takes the settings of `wmscore run` by name, and optionally a job file, which they override:

        wmscore.score(benchmark="wm4vla", generations="runs", out="scores", metrics=["psnr", "lpips"])

    Raises `wmscore.Refused` before any work if a setting is wrong. Missing and failed pairs raise nothing:
    they are rows of `samples`, and are counted in `run["counts"]`.
    """
    return sweep(read_settings(job, settings))


def sweep(settings: Settings, on_round: Callable[[Results], None] = lambda results: None) -> Results:
    with (
        RayExecutor(settings.node_wait_minutes) as executor,
        Trackers(settings.log, settings.out) as trackers,
    ):
        driver = Driver(executor)

        def scored(job: Job) -> Results:
            results = race(driver, job, settings) if is_race(job, settings) else driver.results(job)
            outlasting_outages(lambda: results.save(settings.out))
            trackers.log(results)
            return results

        if settings.watch:
            job = watch(settings, executor.device, lambda ready: on_round(scored(ready)))
            # What failed in a round gets one more try.
            driver.failures.clear()
            return scored(job)
        job = prepare(settings, executor.device)
        names = ", ".join(name for name, scorer in job.scorers.items() if scorer.score_names)
        say(f"{len(job.checkpoints)} checkpoints × {len(job.samples)} samples on {job.device}: {names}")
        for warning in job.warnings:
            say(warning)
        return scored(job)
