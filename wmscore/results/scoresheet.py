"""Chooses the samples that stand behind every row, and fetches each checkpoint's reductions over them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wmscore.results.evidence import Evidence, Request
from wmscore.results.groups import Group, episode_numbers, groups
from wmscore.results.reduce import Reduction
from wmscore.results.scores import Score, declared_scores
from wmscore.schema import BASELINES, REFERENCE, Identity


@dataclass(frozen=True)
class Gathered:
    evidence: Evidence
    # Sorted by id, without the dropped ones.
    samples: Sequence[Identity]
    # Why each sample that counts for no checkpoint was dropped.
    dropped: Mapping[str, str]
    reductions: Mapping[tuple[str, str], Reduction]

    @cached_property
    def ids(self) -> list[str]:
        return [sample.id for sample in self.samples]

    @cached_property
    def episodes(self) -> np.ndarray:
        return episode_numbers(self.samples)

    @cached_property
    def groups(self) -> dict[Group, np.ndarray]:
        return groups(self.samples)

    @cached_property
    def checkpoints(self) -> list[str]:
        """Without the baselines."""
        return [name for name in self.evidence.checkpoints if name not in BASELINES]

    @cached_property
    def scores(self) -> list[Score]:
        return declared_scores(self.evidence.metrics)

    def reduction(self, checkpoint: str, score: Score) -> Reduction:
        """Empty where the checkpoint has no such score."""
        if checkpoint == REFERENCE and score.uses_reference:
            return Reduction()
        return self.reductions.get((checkpoint, score.metric), Reduction())

    def noted(self, note: str) -> dict[str, Mapping[str, str]]:
        """For each checkpoint whose clips have this note, its text by sample."""
        return {
            checkpoint: reduction.notes[note]
            for (checkpoint, _), reduction in self.reductions.items()
            if note in reduction.notes and checkpoint not in BASELINES
        }


def gather(evidence: Evidence) -> Gathered:
    dropped = _dropped(evidence)
    samples = sorted((s for s in evidence.samples if s.id not in dropped), key=lambda sample: sample.id)
    requests = [
        Request(checkpoint, metric.name, ids)
        for metric in evidence.metrics
        for checkpoint in evidence.checkpoints
        if (ids := tuple(sorted(set(evidence.scored.get((checkpoint, metric.name), ())) - dropped.keys())))
    ]
    keys = [(request.checkpoint, request.metric) for request in requests]
    return Gathered(evidence, samples, dropped, dict(zip(keys, evidence.reduce(requests), strict=True)))


def _dropped(evidence: Evidence) -> dict[str, str]:
    dropped = {}
    for sample in evidence.samples:
        outcomes = [evidence.outcomes[c, sample.id] for c in evidence.checkpoints if c not in BASELINES]
        if faults := Counter(o.reason for o in outcomes if o.reference_at_fault):
            dropped[sample.id] = faults.most_common(1)[0][0] or "its reference failed"
        elif all(outcome.status == "missing" for outcome in outcomes):
            dropped[sample.id] = "no checkpoint has it"
        elif not any(outcome.status == "ok" for outcome in outcomes):
            dropped[sample.id] = "no checkpoint has a usable generation of it"
    return dropped
