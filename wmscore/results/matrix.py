"""One score for every checkpoint and sample: what ranks, intervals and comparisons are made from."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wmscore.results.groups import OVERALL, Group
from wmscore.results.reduce import Reduction
from wmscore.results.scores import Score
from wmscore.results.scoresheet import Scoresheet
from wmscore.results.statistics import means
from wmscore.schema import BASELINES


@dataclass(frozen=True)
class ScoreMatrix:
    score: Score
    checkpoints: Sequence[str]
    # (checkpoints, samples); see statistics.py.
    terms: np.ndarray
    # NaN for a checkpoint without one.
    values: np.ndarray
    # (checkpoints, samples): it lacks the score by its own fault.
    faults: np.ndarray

    @cached_property
    def gaps(self) -> np.ndarray:
        """The faults on samples for which another checkpoint has the score."""
        rivals = [name not in BASELINES for name in self.checkpoints]
        return self.faults & ~np.isnan(self.terms[rivals]).all(axis=0)

    def row(self, checkpoint: str) -> np.ndarray:
        return self.terms[self.checkpoints.index(checkpoint)]

    def value(self, checkpoint: str) -> float:
        return float(self.values[self.checkpoints.index(checkpoint)])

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
    return dict.fromkeys(spared, 0.0) | dict.fromkeys(values, 1.0)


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


def matrices(sheet: Scoresheet) -> dict[str, ScoreMatrix]:
    """A matrix for each score that any checkpoint has, or has a reason to lack."""
    ok = {name: np.array([sheet.is_ok(name, id) for id in sheet.ids], dtype=bool) for name in sheet.rows}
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
