"""The report's film strips, made once and stored."""

import base64

import numpy as np

from wmscore import storage
from wmscore.engine.plan import Plan, Unit
from wmscore.engine.score_pair import OpenUnit
from wmscore.errors import BadInput, Unavailable
from wmscore.inputs.video import Clip
from wmscore.report.filmstrip import film_strip
from wmscore.report.folder import Results
from wmscore.schema import pack, unpack
from wmscore.scorers.checks import CHECKS
from wmscore.storage.store import digest

_FRAMES = 5


def with_film_strips(results: Results, plan: Plan) -> Results:
    """Fills in the pictures of the clips that the results name. One that cannot be read stays None."""
    strips = [
        s for kind in ("worst", "regressions") for shown in results.exhibits[kind] for s in shown["strips"]
    ]
    pairs = list(dict.fromkeys((strip["checkpoint"], strip["sample"]) for strip in strips))
    jpegs = dict(zip(pairs, storage.concurrently(lambda pair: _stored(plan, *pair), pairs), strict=True))
    for strip in strips:
        jpeg = jpegs[strip["checkpoint"], strip["sample"]]
        strip["jpeg"] = jpeg and base64.b64encode(jpeg).decode()
    return results


def _stored(plan: Plan, checkpoint: str, sample: str) -> bytes | None:
    job, task = plan.job, plan.tasks_of(checkpoint, sample)[0]
    key = f"strips/{digest(task.keys[CHECKS.name], job.protocol.definition())}.npz"
    if stored := job.store.get(key, unpack):
        return stored[1]["jpeg"].tobytes()
    try:
        clips = OpenUnit(Unit(plan.samples[sample], [task], {}), job.protocol, validates=False).of(task)
        jpeg = _drawn(clips.reference, clips.clip(task))
    except (BadInput, Unavailable):
        return None
    job.store.put(key, pack({}, {"jpeg": np.frombuffer(jpeg, np.uint8)}))
    return jpeg


def _drawn(reference: Clip | None, generation: Clip) -> bytes:
    numbers = np.unique(np.linspace(0, generation.length - 1, _FRAMES).round().astype(int)).tolist()

    def picked(clip: Clip) -> np.ndarray:
        return np.stack([frame for number, frame in enumerate(clip.frames()) if number in numbers])

    return film_strip(picked(reference) if reference else None, picked(generation), numbers)
