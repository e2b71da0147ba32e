"""What can be learnt about a sweep in a minute, without Ray."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from wmscore import storage
from wmscore.engine.driver import absent_records, duplicate_checkpoints
from wmscore.engine.job import Job
from wmscore.engine.plan import Plan
from wmscore.engine.reductions import Reductions
from wmscore.errors import BadInput, Unavailable
from wmscore.inputs.video import Clip, Generation
from wmscore.scorers import video
from wmscore.scorers.base import Pair
from wmscore.storage.store import Store

_INSPECTION_SECONDS = 20
_INSPECTED_PAIRS = 120
# No real clip is this small, so such a file is always opened.
_SUSPECT_BYTES = 1024
_WM4VLA_PIXELS = 49 * 480 * 640


@dataclass(frozen=True)
class Findings:
    # Pairs that would be missing or failed.
    problems: list[str]
    suspicions: list[str]
    facts: list[str]


def preflight(job: Job) -> Findings:
    plan = Plan(job)
    problems, suspicions = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for (checkpoint, sample), outcome in plan.outcomes({}).items():
        if outcome.reason:
            problems[outcome.reason].append(f"{checkpoint}: {sample}")

    deadline = time.monotonic() + _INSPECTION_SECONDS
    pixels: list[int] = []

    def inspect(pair: tuple[str, str]) -> None:
        if time.monotonic() > deadline:
            return
        place, source = ": ".join(pair), plan.samples[pair[1]].video
        whose = "the reference cannot be used: "
        try:
            reference = Clip(source.fetched(), job.protocol) if source else None
            if reference:
                reference.validate()
            whose = ""
            clip = Generation(plan.tasks[pair].source.fetched(), job.protocol, reference)
            context = job.protocol.context
            record = video.score(
                Pair(sample=plan.samples[pair[1]], generation=clip, reference=reference, context=context)
            )
        except (BadInput, Unavailable) as error:
            problems[f"{whose}{error}"].append(place)
            return
        pixels.append(clip.length * clip.size[0] * clip.size[1])
        for name, note in record.notes.items():
            suspicions[f"{name.replace('_', ' ')}: {note}" if "resized" in name else note].append(place)

    storage.concurrently(inspect, _to_inspect(plan), threads=4)
    pairs = len(plan.checkpoints) * len(plan.samples)
    facts = [
        f"{len(plan.checkpoints)} checkpoints × {len(plan.samples)} samples; protocol {job.protocol.name}.",
        f"{len(pixels)} of the {pairs} pairs were decoded, and are sound.",
        f"{job.options.out} and the store can be written.",
        *(
            f"Weights of {name}: {'canonical' if w.canonical else 'NOT canonical'}."
            for name, w in job.setup.weights.items()
        ),
        _estimate(plan, sum(pixels) / len(pixels) / _WM4VLA_PIXELS if pixels else 1.0),
    ]
    return Findings(
        _tallied(problems), [*_tallied(suspicions), *job.warnings, *duplicate_checkpoints(plan)], facts
    )


def _to_inspect(plan: Plan) -> list[tuple[str, str]]:
    """The suspiciously small files, then checkpoints in turn, each time with another sample."""
    generations = plan.job.generations
    small = [
        pair
        for pair, task in plan.tasks.items()
        if task.role == "generation" and task.source.files[0].size < _SUSPECT_BYTES
    ]

    def in_turn() -> Iterator[tuple[str, str]]:
        for turn in range(_INSPECTED_PAIRS // len(generations) + 1):
            for index, name in enumerate(plan.checkpoints):
                if ids := sorted(generations[name]):
                    yield name, ids[(turn + index * 37) % len(ids)]

    return [pair for pair in dict.fromkeys([*small[:_INSPECTED_PAIRS], *in_turn()]) if pair in plan.tasks]


def _tallied(places: dict[str, list[str]]) -> list[str]:
    return [f"{len(found)} × {text} (such as {min(found)})" for text, found in sorted(places.items())]


def _estimate(plan: Plan, clip_scale: float) -> str:
    job, store = plan.job, Store(plan.job.options.store_uri)
    absent = absent_records(Reductions(plan, store, spread=lambda batches: []), store)
    tasks = [task for unit in plan.units(absent, (), 1) for task in unit.tasks]
    if not tasks:
        return "Everything is in the store already."
    counts = Counter(name for task in tasks for name in task.keys)
    costs = {name: n * clip_scale * job.setup.metrics[name].core_seconds / 3600 for name, n in counts.items()}
    on_gpus = [name for name in counts if job.setup.device == "cuda" and job.setup.networks_of(name)]
    hours = sum(cost for name, cost in costs.items() if name not in on_gpus)
    gigabytes = sum(file.size for task in tasks for file in task.source.files) / 1e9
    return (
        f"To compute: {len(tasks)} clips, counting references and baselines; {gigabytes:.2g} GB to read; "
        f"about {hours:.2g} core-hours" + (f", and {', '.join(on_gpus)} on GPUs." if on_gpus else ".")
    )
