"""Scoring checkpoints while training writes them."""

import posixpath
from collections.abc import Callable
from time import monotonic, sleep

from natsort import natsorted

from wmscore import storage
from wmscore.engine.job import Job
from wmscore.engine.progress import say
from wmscore.inputs.generations import Generations
from wmscore.sweep.prepare import NothingPaired, Preparation, with_generations
from wmscore.sweep.settings import Settings


def finished(now: Generations, before: Generations, sample_count: int) -> Generations:
    """The checkpoints that training is done with.

    None of their files has changed since the last look, and they have every sample; or, since many runs
    generate only some samples, a later checkpoint of the same run has begun.
    """
    latest = {posixpath.dirname(name): name for name in natsorted(now)}.values()
    return {
        name: clips
        for name, clips in now.items()
        if clips and clips == before.get(name) and (len(clips) == sample_count or name not in latest)
    }


def watch(settings: Settings, choose_device: Callable[[str], str], on_ready: Callable[[Job], None]) -> Job:
    """Hands over the finished checkpoints whenever they change. Returns all that there is at the end."""
    preparation = Preparation(settings)
    job = preparation.job(choose_device)
    folders = [settings.generations] if settings.generations else settings.checkpoint.values()
    markers = [storage.resolve(settings.watch_marker, folder) for folder in folders]
    say(
        f"Watching until {markers[0]} exists, or nothing changes for {settings.watch_idle_minutes:g} minutes."
    )
    before: Generations = {}
    scored: Generations = {}
    changed = monotonic()
    while True:
        # The marker is looked for first, so that the listing holds all that was written before it.
        ended = any(storage.find(marker) for marker in markers)
        try:
            now, warnings = preparation.generations()
        except NothingPaired:
            now, warnings = {}, []
        if now != before:
            changed = monotonic()
        elif ended or monotonic() - changed > 60 * settings.watch_idle_minutes:
            return with_generations(job, *preparation.generations())
        ready = finished(now, before, len(job.samples))
        if ready and ready != scored and not ended:
            # The round's actors end with it, which lets the autoscaler release their nodes.
            on_ready(with_generations(job, ready, warnings))
            scored = ready
        before = now
        sleep(settings.watch_seconds)
