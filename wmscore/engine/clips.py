"""The report's videos, made once and stored, and the list of where every clip is."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from wmscore import storage
from wmscore.engine.plan import Plan
from wmscore.errors import BadInput, Unavailable
from wmscore.report import footage
from wmscore.report.folder import Results
from wmscore.report.sources import sources_table
from wmscore.results.model import where
from wmscore.results.references import IN_MEMORY
from wmscore.schema import FROZEN, REFERENCE, pack, unpack
from wmscore.scorers.checks import CHECKS
from wmscore.storage.store import digest

_THREADS = 4


def with_clips(results: Results, plan: Plan) -> Results:
    """An exhibit whose files cannot be read gets the reason in place of its video. Tensors are gone."""
    scored = where(results.samples, status="ok")
    pairs = zip(scored["checkpoint"].to_pylist(), scored["sample"].to_pylist(), strict=True)
    # Of several seeds, the first.
    found = [
        (name, id, task.source)
        for name, id in pairs
        if name in plan.checkpoints
        for task in plan.tasks_of(name, id)[:1]
    ]
    if all(source.uri.startswith(f"{IN_MEMORY}://") for *_, source in found):
        return results
    ids = dict.fromkeys(id for _, id, _ in found)
    found += [(REFERENCE, id, video) for id in ids if (video := plan.samples[id].video)]
    clips = storage.concurrently(lambda each: _with_video(each, plan), results.exhibits["clips"], _THREADS)
    sources = sources_table(found, plan.keys.versions)
    return replace(results, exhibits={**results.exhibits, "clips": clips}, sources=sources)


def _with_video(exhibit: Mapping[str, Any], plan: Plan) -> dict[str, Any]:
    job, sample = plan.job, plan.samples[exhibit["sample"]]
    tasks = {name: plan.tasks_of(name, sample.id)[0] for name in exhibit["checkpoints"] if name != FROZEN}
    # The checks' key covers the generation, its reference and the protocol.
    shown = [tasks[name].keys[CHECKS.name] if name in tasks else name for name in exhibit["checkpoints"]]
    key = f"clips/{digest(footage.VERSION, shown, footage.stretch(exhibit).start)}.npz"
    if stored := job.store.get(key, unpack):
        return footage.with_video(exhibit, stored[1]["webm"].tobytes(), stored[0]["layout"])
    try:
        webm, layout = footage.filmed(exhibit, sample.video, lambda name: tasks[name].source, job.protocol)
    except (BadInput, Unavailable) as error:
        return {**exhibit, "problem": str(error)}
    job.store.put(key, pack({"layout": layout}, {"webm": np.frombuffer(webm, np.uint8)}))
    return footage.with_video(exhibit, webm, layout)
