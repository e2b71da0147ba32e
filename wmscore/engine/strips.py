"""The report's film strips, made once and stored."""

from dataclasses import asdict

import numpy as np

from wmscore.engine.plan import Plan
from wmscore.errors import BadInput, Unavailable
from wmscore.schema import pack, unpack
from wmscore.scorers import video
from wmscore.storage.store import Store, digest

_FRAMES = 5


def film_strip(plan: Plan, store: Store, checkpoint: str, sample: str) -> bytes | None:
    task = plan.tasks[checkpoint, sample]
    if video.METRIC.name not in task.keys:
        return None
    key = f"strips/{digest(task.keys[video.METRIC.name], asdict(plan.job.protocol))}.npz"
    if stored := store.get(key, unpack):
        return stored[1]["jpeg"].tobytes()
    try:
        jpeg = _drawn(plan, checkpoint, sample)
    except (BadInput, Unavailable):
        return None
    store.put(key, pack({}, {"jpeg": np.frombuffer(jpeg, np.uint8)}))
    return jpeg


def _drawn(plan: Plan, checkpoint: str, sample: str) -> bytes:
    from wmscore.inputs.video import Clip, Generation
    from wmscore.report import filmstrip

    source, protocol = plan.samples[sample].video, plan.job.protocol
    reference = Clip(source.fetched(), protocol) if source else None
    generation = Generation(plan.tasks[checkpoint, sample].source.fetched(), protocol, reference)
    numbers = np.unique(np.linspace(0, generation.length - 1, _FRAMES).round().astype(int)).tolist()

    def picked(clip: Clip) -> np.ndarray:
        return np.stack([frame for number, frame in enumerate(clip.frames()) if number in numbers])

    return filmstrip.film_strip(picked(reference) if reference else None, picked(generation), numbers)
