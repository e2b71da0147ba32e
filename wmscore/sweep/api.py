"""Sweeps from Python."""

import os
from collections.abc import Callable
from typing import Any

from wmscore import storage
from wmscore.engine.driver import Driver
from wmscore.engine.executors.ray.session import Session
from wmscore.engine.progress import say
from wmscore.report import folder
from wmscore.results.model import Results
from wmscore.sweep.prepare import prepare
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
    with Session() as session:
        if settings.watch:
            return watch(settings, session, on_round)
        job = prepare(settings, session.device)
        names = ", ".join(
            name for name, metric in job.setup.metrics.items() if metric.columns or metric.feature_sets
        )
        say(f"{len(job.generations)} checkpoints × {len(job.samples)} samples on {job.setup.device}: {names}")
        for warning in job.warnings:
            say(warning)
        return Driver(session).run(job)


def load(out: str | os.PathLike[str]) -> Results:
    """Reads back the tables of an output folder, local or on S3."""
    uri = storage.resolve(out)
    return folder.read(lambda name: storage.read(f"{uri}/{name}"))
