"""Which checkpoint to take: the one that looks best, of those that do the right thing."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wmscore.results.matrix import ScoreMatrix
from wmscore.results.scores import Score
from wmscore.results.statistics import can_be_tested, margins, means

# These drop checkpoints, in turn.
STEP_ASPECTS = ("intact", "following", "memory")
# The first of these that a sweep has picks among the rest.
_PICKING_ASPECTS = ("appearance", "realism", "following", "memory", None, "intact", "steadiness")
# Beyond this share of the clips, or one of three or more, what a checkpoint lacks could hide anything.
FEW_LACKING = 0.1


def picking_scores(scores: Iterable[Score], first: Collection[str] = ()) -> list[Score]:
    """Those that may pick by default, in turn. Within an aspect, those of the `first` metrics come first."""
    return sorted(
        (score for score in scores if score.better and not score.rewards_stillness),
        key=lambda s: (_PICKING_ASPECTS.index(s.aspect), not s.uses_reference, s.metric not in first),
    )


def picking_matrix(matrices: Iterable[ScoreMatrix], first: Collection[str] = ()) -> ScoreMatrix | None:
    usable = {matrix.score: matrix for matrix in matrices if matrix.can_rank}
    return next((usable[score] for score in picking_scores(usable, first)), None)


def is_criterion(score: Score) -> bool:
    """Whether a step drops checkpoints by it."""
    return score.aspect in STEP_ASPECTS and score.per_clip and not score.rewards_stillness


def entrants_of(run: Mapping[str, Any]) -> int:
    """How many checkpoints a race chose its finalists from."""
    return len(run["race"]["checkpoints"]) if "race" in run else 0


class Deficits(NamedTuple):
    """How far each of some checkpoints is behind another, on the samples that both have."""

    value: np.ndarray
    significant: np.ndarray
    too_few: np.ndarray


@dataclass(frozen=True)
class Step:
    matrix: ScoreMatrix
    leader: str
    # The least bad first.
    dropped: Sequence[str] = ()
    # Even the leader is no better than chance, so nothing is dropped.
    skipped: bool = False
    # The margin alone decided.
    untested: bool = False


@dataclass(frozen=True)
class Recommendation:
    picking: ScoreMatrix | None
    steps: Sequence[Step] = ()
    # Those that no step dropped, the recommended one first.
    contenders: Sequence[str] = ()
    # The contenders, and then the dropped checkpoints, those of the last step first.
    ranked: Sequence[str] = ()
    unranked: Sequence[str] = ()

    @property
    def best(self) -> str | None:
        return next(iter(self.contenders), None)

    @property
    def order(self) -> list[str]:
        return [*self.ranked, *self.unranked]

    def step_that_dropped(self, checkpoint: str) -> Step | None:
        return next((step for step in self.steps if checkpoint in step.dropped), None)

    def ranks(self) -> dict[str, int]:
        """Contenders that are equal share a rank."""
        ranks: dict[str, int] = {}
        first_with: dict[object, int] = {}
        for place, name in enumerate(self.ranked, 1):
            standing = self.picking.standing(name) if self.picking and name in self.contenders else name
            ranks[name] = first_with.setdefault(standing, place)
        return ranks


@dataclass(frozen=True)
class Recommender:
    episodes: np.ndarray
    confidence: float
    picking: ScoreMatrix | None
    matrices: Collection[ScoreMatrix]
    # False under --rank-by, where the picking score alone decides.
    by_aspects: bool = True
    # Where the checkpoints were chosen from more, any of those might have led by luck.
    entrants: int = 0

    @cached_property
    def criteria(self) -> list[ScoreMatrix]:
        usable = [m for m in self.matrices if m.can_rank and is_criterion(m.score)]
        return [m for aspect in STEP_ASPECTS if self.by_aspects for m in usable if m.score.aspect == aspect]

    def deficits(self, matrix: ScoreMatrix, names: Sequence[str], leader: str, rivals: int) -> Deficits:
        """Any of a checkpoint's `rivals` might have led by luck, so they share the level. One side counts."""
        rows = matrix.cautious_terms[[matrix.checkpoints.index(name) for name in (leader, *names)]]
        estimate = means(matrix.score.sign * (rows[0] - rows[1:]), self.episodes)
        testable = can_be_tested(estimate.episodes, self.confidence)
        doubt = margins(estimate, 1 - (1 - self.confidence) / max(rivals / 2, 1))
        return Deficits(estimate.value, testable & (estimate.value > doubt), ~testable)

    def _step(self, matrix: ScoreMatrix, contenders: Sequence[str], rivals: int) -> Step | None:
        score = matrix.score
        measured = sorted(filter(matrix.has_value, contenders), key=matrix.standing)
        if not measured:
            return None
        # All scores of staying intact have one leader, or a frozen clip would lead on some.
        alike = [m for m in self.criteria if m.score.aspect == score.aspect == "intact"] or [matrix]
        leader = min(measured, key=lambda name: sum(m.standing(name)[0] for m in alike if m.has_value(name)))
        others = [name for name in measured if name != leader]
        if score.chance is not None and score.sign * matrix.value(leader) <= score.sign * score.chance:
            return Step(matrix, leader, skipped=True)
        found = self.deficits(matrix, others, leader, rivals)
        behind = (found.value > score.margin) & (found.significant | found.too_few)
        unmeasured = [name for name in contenders if name not in measured and matrix.lacking(name)]
        dropped = [name for name, is_behind in zip(others, behind, strict=True) if is_behind]
        return Step(matrix, leader, dropped + unmeasured, untested=bool(found.too_few.any()))

    def steps(self, checkpoints: Sequence[str], rivals: int) -> tuple[list[Step], list[str]]:
        """Also the checkpoints that remain."""
        steps, remaining = [], list(checkpoints)
        for matrix in self.criteria:
            if step := self._step(matrix, remaining, rivals):
                steps.append(step)
                remaining = [name for name in remaining if name not in step.dropped]
        return steps, remaining

    def recommend(self, checkpoints: Sequence[str], barred: Collection[str]) -> Recommendation:
        """The `barred` ones, such as copies of the reference, come last."""
        matrix = self.picking
        if matrix is None:
            return Recommendation(None, unranked=checkpoints)
        # No worst case can stand in for a clip in a distance between sets.
        eligible = [
            name
            for name in checkpoints
            if name not in barred
            and matrix.has_value(name)
            and (matrix.score.per_clip or not matrix.lacking(name))
        ]
        steps, remaining = self.steps(eligible, max(len(eligible), self.entrants) - 1)
        remaining.sort(key=matrix.standing)
        remaining.sort(key=self._doubtful(matrix, remaining).__contains__)
        dropped = [name for step in reversed(steps) for name in step.dropped]
        others = sorted(
            (name for name in checkpoints if name not in eligible),
            key=lambda name: (name in barred, matrix.lacking(name), matrix.standing(name)),
        )
        return Recommendation(matrix, steps, remaining, remaining + dropped, others)

    def _doubtful(self, matrix: ScoreMatrix, contenders: Sequence[str]) -> set[str]:
        """Those that spoil many clips, or that lack many and are not significantly ahead even so."""
        deciding = (*self.criteria, matrix)

        def beyond_few(counts: Mapping[str, int]) -> set[str]:
            few = max(len(self.episodes) > 2, FEW_LACKING * len(self.episodes))
            allowed = min(counts.values(), default=0) + few
            return {name for name, count in counts.items() if count > allowed}

        def spoiled(name: str) -> int:
            """Clips that are there, but that lose a score by their own fault or stop early."""
            is_there = np.any([~np.isnan(m.row(name)) for m in self.matrices], axis=0)
            return max(int(np.sum(m.gaps_of(name) & is_there)) for m in deciding)

        lacking = beyond_few({name: max(m.lacking(name) for m in deciding) for name in contenders})
        fuller, rivals = [name for name in contenders if name not in lacking][:1], len(contenders) - 1
        unproven = {
            name for name in lacking if not self.deficits(matrix, fuller, name, rivals).significant[0]
        }
        return unproven | beyond_few({name: spoiled(name) for name in contenders})

    def first_difference(self, a: str, b: str, rivals: int = 1) -> Step | None:
        """The step that decides between the two, if it does not come down to the picking score."""
        return next((step for step in self.steps([a, b], rivals)[0] if step.dropped), None)
