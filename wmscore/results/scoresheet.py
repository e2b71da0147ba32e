"""What was scored: each pair's outcome, the samples that stand behind every row, and their reductions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from wmscore.declarations import Declaration
from wmscore.results.groups import Group, episode_numbers, groups
from wmscore.results.reduce import Reduction
from wmscore.results.scores import Score, declared_scores
from wmscore.schema import BASELINES, COPY, REFERENCE, Identity, Outcome


class Request(NamedTuple):
    """One metric of one checkpoint or baseline, over these samples, all of which have status `ok`."""

    checkpoint: str
    metric: str
    samples: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Scoresheet:
    all_samples: Sequence[Identity]
    # The checkpoints in natural order, then the baselines.
    rows: Sequence[str]
    metrics: Sequence[Declaration]
    outcomes: Mapping[tuple[str, str], Outcome]
    # The samples, among those with status `ok`, that a (checkpoint, metric) has records for. A metric may
    # not apply to a sample, as one that needs a pose, or to a baseline, as a distance to the reference.
    scored: Mapping[tuple[str, str], tuple[str, ...]]
    # The content of run.json: settings, protocol, metrics' variants, versions, weights, warnings, counts.
    run: Mapping[str, Any]
    # How many generations each checkpoint has of each sample, where they have seeds.
    seed_counts: Mapping[tuple[str, str], int] = field(default_factory=dict)
    # False where the samples are not videos, and the report has none to show.
    has_clips: bool = True
    # By checkpoint and metric.
    reductions: Mapping[tuple[str, str], Reduction] = field(default_factory=dict)

    @cached_property
    def dropped(self) -> dict[str, str]:
        """Why each sample that counts for no checkpoint was dropped."""
        dropped = {}
        for sample in self.all_samples:
            outcomes = [self.outcomes[name, sample.id] for name in self.checkpoints]
            if faults := Counter(o.reason for o in outcomes if o.reference_at_fault):
                dropped[sample.id] = faults.most_common(1)[0][0] or "its reference failed"
            elif all(outcome.status == "missing" for outcome in outcomes):
                dropped[sample.id] = "no checkpoint has it"
            elif not any(outcome.status == "ok" for outcome in outcomes):
                dropped[sample.id] = "no checkpoint has a usable generation of it"
        return dropped

    @property
    def requests(self) -> list[Request]:
        """The reductions that the tables need."""
        return [
            Request(name, metric.name, ids)
            for metric in self.metrics
            for name in self.rows
            if (ids := tuple(sorted(set(self.scored.get((name, metric.name), ())) - self.dropped.keys())))
        ]

    def with_reductions(self, found: Mapping[Request, Reduction]) -> Self:
        return replace(self, reductions={request[:2]: reduction for request, reduction in found.items()})

    @cached_property
    def samples(self) -> list[Identity]:
        """Sorted by id, without the dropped ones."""
        return sorted((s for s in self.all_samples if s.id not in self.dropped), key=lambda s: s.id)

    @cached_property
    def ids(self) -> list[str]:
        return [sample.id for sample in self.samples]

    @cached_property
    def episodes(self) -> np.ndarray:
        return episode_numbers(self.samples)

    @cached_property
    def has_seeds(self) -> bool:
        return max(self.seed_counts.values(), default=1) > 1

    @property
    def episodes_named(self) -> bool:
        """False where nothing names episodes, so that every clip is taken as independent."""
        return not all(sample.episode_assumed for sample in self.all_samples)

    @cached_property
    def groups(self) -> dict[Group, np.ndarray]:
        return groups(self.samples)

    @cached_property
    def checkpoints(self) -> list[str]:
        return [name for name in self.rows if name not in BASELINES]

    @cached_property
    def scores(self) -> list[Score]:
        return declared_scores(self.metrics)

    def is_ok(self, checkpoint: str, id: str) -> bool:
        # A baseline has no outcome for a sample without a reference.
        return (checkpoint, id) in self.outcomes and self.outcomes[checkpoint, id].status == "ok"

    def reduction(self, checkpoint: str, score: Score) -> Reduction:
        """Empty where the checkpoint has no such score."""
        if checkpoint == REFERENCE and score.uses_reference:
            return Reduction()
        return self.reductions.get((checkpoint, score.metric), Reduction())

    @cached_property
    def flagged(self) -> dict[str, dict[str, Mapping[str, str]]]:
        """By the label of each flag, the checkpoints that have it, and its note on each of their samples."""
        return {
            label: {
                name: self.reductions[name, metric.name].notes[note]
                for name in self.checkpoints
                if note in self.reductions.get((name, metric.name), Reduction()).notes
            }
            for metric in self.metrics
            for note, label in metric.flags.items()
        }

    @property
    def copies(self) -> dict[str, Mapping[str, str]]:
        return self.flagged.get(COPY, {})
