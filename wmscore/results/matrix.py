"""One score for every checkpoint and sample: what ranks, intervals and comparisons are made from."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wmscore.results.groups import OVERALL, Group
from wmscore.results.reduce import Reduction
from wmscore.results.scores import Score
from wmscore.results.scoresheet import Scoresheet
from wmscore.results.statistics import means
from wmscore.results.wording import number_format
from wmscore.schema import BASELINES


@dataclass(frozen=True)
class ScoreMatrix:
    score: Score
    checkpoints: Sequence[str]
    # (checkpoints, samples); see statistics.py.
    terms: np.ndarray
    # NaN for a checkpoint without one.
    values: np.ndarray
    # (checkpoints, samples): by its own fault it lacks the score, or has it of a rollout that stopped early.
    faults: np.ndarray

    @cached_property
    def _rivals(self) -> list[bool]:
        return [name not in BASELINES for name in self.checkpoints]

    @cached_property
    def gaps(self) -> np.ndarray:
        """The faults on samples for which another checkpoint has the score."""
        return self.faults & ~np.isnan(self.terms[self._rivals]).all(axis=0)

    def row(self, checkpoint: str) -> np.ndarray:
        return self.terms[self.checkpoints.index(checkpoint)]

    def value(self, checkpoint: str) -> float:
        return float(self.values[self.checkpoints.index(checkpoint)])

    def gaps_of(self, checkpoint: str) -> np.ndarray:
        return self.gaps[self.checkpoints.index(checkpoint)]

    def lacking(self, checkpoint: str) -> int:
        return int(self.gaps_of(checkpoint).sum())

    def has_value(self, checkpoint: str) -> bool:
        return not np.isnan(self.value(checkpoint))

    @cached_property
    def can_rank(self) -> bool:
        return bool(self.score.better) and not np.isnan(self.values[self._rivals]).all()

    @cached_property
    def cautious_terms(self) -> np.ndarray:
        """With the worst term of any checkpoint in each gap."""
        worst = self.score.sign * np.fmin.reduce(self.score.sign * self.terms[self._rivals], axis=0)
        return np.where(self.gaps, worst, self.terms)

    @cached_property
    def _standings(self) -> dict[str, tuple[float, int]]:
        found = {}
        for name, value, terms in zip(self.checkpoints, self.values, self.cautious_terms, strict=True):
            if self.score.per_clip and self.lacking(name):
                value = np.nanmean(terms)
            # Rounded, so that the order of a sum cannot break a tie.
            demerit = float(f"{-self.score.sign * value:.12g}") if self.has_value(name) else np.inf
            found[name] = demerit, self.lacking(name)
        return found

    def standing(self, checkpoint: str) -> tuple[float, int]:
        """Sorts the best first by its cautious terms, and of equals the fuller."""
        return self._standings[checkpoint]

    @cached_property
    def show(self) -> Callable[[float], str]:
        return number_format(self.score, self.values)

    def shown(self, checkpoint: str) -> str:
        return self.show(self.value(checkpoint)) if self.has_value(checkpoint) else "no value"

    def ranks(self, unranked: Collection[str]) -> dict[str, int]:
        """The complete checkpoints, best first. Equal values share a rank."""
        if not self.score.better:
            return {}
        merits = {
            name: self.score.sign * value
            for name, value, gaps in zip(self.checkpoints, self.values, self.gaps, strict=True)
            if name not in BASELINES and name not in unranked and not gaps.any() and not np.isnan(value)
        }
        order = sorted(merits, key=lambda name: -merits[name])
        return {name: 1 + sum(bool(other > merits[name]) for other in merits.values()) for name in order}


def measured(reduction: Reduction, score: Score) -> Collection[str]:
    """The samples behind a checkpoint's figure."""
    if not score.per_clip:
        return set(reduction.members.get(score.name, ()))
    return _clip_terms(reduction, score).keys()


def _clip_terms(reduction: Reduction, score: Score) -> dict[str, float]:
    values = reduction.scores.get(score.name, {})
    if score.kind != "share":
        return dict(values)
    spared = (id for id, null in reduction.nulls.get(score.name, {}).items() if not null.own_fault)
    return (
        dict.fromkeys(spared, 0.0) | dict.fromkeys(values, 1.0) | dict(reduction.shares.get(score.name, {}))
    )


def set_terms(
    reduction: Reduction, score: Score, sheet: Scoresheet, group: Group = OVERALL
) -> tuple[float, np.ndarray]:
    """The value of a score of a whole set in one group, and its terms."""
    terms = np.full(len(sheet.ids), np.nan)
    found = reduction.sets.get(score.name, {}).get(group)
    if found is None or found.value is None:
        return np.nan, terms
    members = measured(reduction, score)
    positions = [i for i in sheet.groups[group] if sheet.ids[i] in members]
    terms[positions] = found.terms
    return found.value, terms


def matrices(sheet: Scoresheet, stopped_early: Mapping[str, Collection[str]]) -> dict[str, ScoreMatrix]:
    """A matrix for each score that any checkpoint has, or has a reason to lack."""
    ok = {
        name: np.array(
            [sheet.is_ok(name, id) and id not in stopped_early.get(name, ()) for id in sheet.ids], bool
        )
        for name in sheet.rows
    }
    found = {}
    for score in sheet.scores:
        names = [name for name in ok if _mentions(sheet.reduction(name, score), score)]
        if any(name not in BASELINES for name in names):
            names = [*sheet.checkpoints, *(name for name in names if name in BASELINES)]
            found[score.name] = _matrix(sheet, score, names, np.array([ok[name] for name in names]))
    return found


def _mentions(reduction: Reduction, score: Score) -> bool:
    return score.name in reduction.scores or score.name in reduction.nulls


def _matrix(sheet: Scoresheet, score: Score, names: list[str], ok: np.ndarray) -> ScoreMatrix:
    reductions = [sheet.reduction(name, score) for name in names]
    if score.per_clip:
        rows = [_clip_terms(reduction, score) for reduction in reductions]
        terms = np.array([[row.get(id, np.nan) for id in sheet.ids] for row in rows])
        values = means(terms, sheet.episodes).value
    else:
        values, terms = map(np.array, zip(*(set_terms(r, score, sheet) for r in reductions), strict=True))
    at_fault = ~ok
    position = {id: i for i, id in enumerate(sheet.ids)}
    for row, reduction in zip(at_fault, reductions, strict=True):
        nulls = reduction.nulls.get(score.name, {})
        row[[position[id] for id, null in nulls.items() if null.own_fault]] = True
    return ScoreMatrix(score, names, terms, values, at_fault)
