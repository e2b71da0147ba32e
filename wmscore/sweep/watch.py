"""Scoring checkpoints while training writes them."""

from collections.abc import Callable, Mapping
from time import monotonic, sleep
from typing import Any

from wmscore import storage
from wmscore.engine.job import Job
from wmscore.engine.progress import say
from wmscore.errors import LastingFault, Refused, Unavailable
from wmscore.results.runs import in_training_order
from wmscore.sweep.departed import Departed
from wmscore.sweep.inventory import Inventory
from wmscore.sweep.prepare import Preparation
from wmscore.sweep.settings import Settings

# Each checkpoint's clips.
Clips = Mapping[str, Mapping[Any, Any]]


def finished(now: Clips, before: Clips, clip_count: int) -> list[str]:
    """The checkpoints that training is done with.

    None of their files has changed since the last look, and they have every clip; or, since many runs
    generate only some samples, a later checkpoint of the same run has begun.
    """
    latest = {_run_of(name): name for name in in_training_order(now)}.values()
    return [
        name
        for name, clips in now.items()
        if clips and clips == before.get(name) and (len(clips) == clip_count or name not in latest)
    ]


def _run_of(checkpoint: str) -> tuple[str, bool]:
    return checkpoint.removesuffix("/ema").rpartition("/")[0], checkpoint.endswith("/ema")


def _clip_count(found: Inventory, preparation: Preparation) -> int:
    """Of a whole checkpoint. Where the files make up the samples or the seeds, a lone one cannot tell."""
    is_open = found.seeds or not {s.id for s in preparation.samples} >= {s.id for s in found.samples}
    if is_open and len(found.by_checkpoint()) < 2:
        return -1
    return len(found.samples) * max(found.seed_counts(), default=1)


def watch(settings: Settings, choose_device: Callable[[str], str], on_ready: Callable[[Job], None]) -> Job:
    """Hands over the finished checkpoints whenever they change. Returns all that there is at the end."""
    with storage.paying_for(settings.requester_pays):
        preparation = Preparation(settings)
        # Wrong settings and absent weights are refused now, and not when the first checkpoint comes.
        preparation.job(Inventory(preparation.expected_samples()), choose_device)
        return _watch(settings, preparation, choose_device, on_ready)


def _watch(
    settings: Settings,
    preparation: Preparation,
    choose_device: Callable[[str], str],
    on_ready: Callable[[Job], None],
) -> Job:
    folders = [settings.generations] if settings.generations else settings.checkpoint.values()
    markers = [storage.resolve(settings.watch_marker, folder) for folder in folders]
    say(
        f"Watching until {markers[0]} exists, or nothing changes for {settings.watch_idle_minutes:g} minutes."
    )
    departed, said = Departed(settings, preparation.samples), set[str]()
    before: Clips = {}
    scored: Clips = {}
    changed, last_problem = monotonic(), ""
    while True:
        found, ended, problem = Inventory(), False, None
        try:
            # The marker is looked for first, so that the listing holds all that was written before it.
            ended = any(storage.find(marker) for marker in markers)
            found = preparation.inventory(departed.added_to)
        except LastingFault:
            raise
        except (Refused, Unavailable) as error:
            # It may pass, as when a clip is there in two formats while it is converted.
            problem = error
        for message in [f"For now, {problem}"] if problem else found.remarks:
            if message not in said:
                said.add(message)
                say(message)
        if (now := found.by_checkpoint()) != before or str(problem) != last_problem:
            changed, last_problem = monotonic(), str(problem)
        elif ended or monotonic() - changed > 60 * settings.watch_idle_minutes:
            if problem:
                raise problem
            departed.remember(now)
            return preparation.job(found, choose_device)
        ready = found.only(finished(now, before, _clip_count(found, preparation)))
        clips = ready.by_checkpoint()
        is_fair = settings.seeds != "best" or not ready.unequal_seeds()
        # A checkpoint that is being written again keeps its place until it is ready.
        keeps_all = scored.keys() <= clips.keys() or not scored.keys() <= now.keys()
        if ready.generations and clips != scored and is_fair and keeps_all and not ended:
            scored = clips
            departed.remember(scored)
            # The round's actors end with it, which lets the autoscaler release their nodes.
            on_ready(preparation.job(ready, choose_device))
        before = now
        sleep(settings.watch_seconds)
