"""What can be learnt about a sweep in a minute, without Ray."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from wmscore import storage
from wmscore.declarations import LENGTH_NOTE
from wmscore.engine.job import Job
from wmscore.engine.plan import Plan, Unit
from wmscore.engine.score_pair import OpenUnit, PairScorer
from wmscore.results.options import RaceOptions
from wmscore.results.runs import in_training_order
from wmscore.schema import Record
from wmscore.scorers.checks import CHECKS
from wmscore.sweep.estimate import estimate

_INSPECTION_SECONDS = 20
_INSPECTED_PAIRS = 120
# No real clip is this small, so such a file is always opened.
_SUSPECT_BYTES = 1024


@dataclass(frozen=True)
class Findings:
    # Pairs that would be missing or failed.
    problems: list[str]
    suspicions: list[str]
    facts: list[str]


def preflight(job: Job, race: RaceOptions) -> Findings:
    plan = Plan(job)
    problems, suspicions = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for (checkpoint, sample), outcome in plan.outcomes({}).items():
        if outcome.reason:
            problems[outcome.reason].append(f"{checkpoint}: {sample}")

    deadline = time.monotonic() + _INSPECTION_SECONDS
    pixels: dict[tuple[str, str], int] = {}
    pairs_to_inspect = _to_inspect(plan)

    def inspect(pair: tuple[str, str]) -> None:
        if time.monotonic() > deadline:
            return
        place, task = ": ".join(pair), plan.tasks[pair]
        # Users' metrics get one pair too, unless they have networks.
        tried = [s for s in job.scorers.values() if s.code and not s.weights and pair == pairs_to_inspect[0]]
        scorers = {scorer.name: scorer for scorer in (job.scorers[CHECKS.name], *tried)}
        clips = OpenUnit(Unit(plan.samples[pair[1]], [task], plan.keys.contexts[pair[1]]), job.protocol)
        records, failures, clip = PairScorer(scorers, job.store, "cpu", 1).score_pair(clips, task)
        metrics = {key: f"{name} fails: " for name, key in task.keys.items()}
        for key, failure in failures.items():
            problems[f"{metrics.get(key, '')}{failure.reason}"].append(place)
        if task.id in failures or not clip:
            return
        pixels[pair] = clip.length * clip.size[0] * clip.size[1]
        for name, note in Record.from_bytes(records[task.keys[CHECKS.name]]).notes.items():
            # Every clip has these, for comparing the checkpoints.
            if name not in (*CHECKS.conditions, LENGTH_NOTE):
                suspicions[note if name in CHECKS.flags else f"{name.replace('_', ' ')}: {note}"].append(
                    place
                )

    storage.concurrently(inspect, pairs_to_inspect, threads=4)
    pairs = len(job.generations) * len(plan.samples)
    weights = {name: found for scorer in job.scorers.values() for name, found in scorer.weights.items()}
    facts = [
        f"{len(plan.checkpoints)} checkpoints × {len(plan.samples)} samples; protocol {job.protocol.name}.",
        f"{len(pixels)} of the {pairs} pairs were decoded, and are sound.",
        f"{job.settings['out']} and the store can be written.",
        *(
            f"Weights of {name}: {'canonical' if w.canonical else 'NOT canonical'}."
            for name, w in weights.items()
        ),
        *estimate(plan, pixels, race),
    ]
    return Findings(
        _tallied(problems), [*_tallied(suspicions), *job.warnings, *plan.duplicate_checkpoints()], facts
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
            for index, name in enumerate(in_training_order(generations)):
                if ids := sorted(generations[name]):
                    yield name, ids[(turn + index * 37) % len(ids)]

    return [pair for pair in dict.fromkeys([*small[:_INSPECTED_PAIRS], *in_turn()]) if pair in plan.tasks]


def _tallied(places: dict[str, list[str]]) -> list[str]:
    return [f"{len(found)} × {text} (such as {min(found)})" for text, found in sorted(places.items())]
