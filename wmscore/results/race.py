"""Who goes on in a race.

No checkpoint is out for good. After each round every one is judged again, against whoever leads by then and
on all that is known of that one. So in the end each has either every sample, or a clear loss to the winner.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wmscore.results.matrix import ScoreMatrix
from wmscore.results.options import RaceOptions, VerdictOptions
from wmscore.results.race_looks import Look
from wmscore.results.recommendation import FEW_LACKING, Recommender
from wmscore.results.statistics import can_be_tested, margins, means, share_intervals
from wmscore.results.wording import counted

# Of an interval, one end of which counts: a bound fails one time in a thousand.
_SURE = 0.998
# With too few episodes for a test at this level, a spread of nearly zero may be chance.
_TESTABLE = 0.95


class Scores(NamedTuple):
    """What is known so far. A checkpoint's terms count only on the samples of its own look."""

    matrices: Mapping[str, ScoreMatrix]
    picking: str | None
    ids: Sequence[str]
    episodes: np.ndarray
    copies: Collection[str] = ()


class _Exit(NamedTuple):
    reason: str
    # It left only because it cannot win by more than the margin.
    close: bool = False


class _Group:
    """The checkpoints that have had a look, on its samples."""

    def __init__(self, scores: Scores, names: Sequence[str], look: Look, last: Look) -> None:
        columns = np.array([id in look.samples for id in scores.ids], bool)
        self.names, self.look, self.episodes = names, look, scores.episodes[columns]
        # The doubt is about the samples that are left, since a full sweep would score no others.
        self._unseen = 1 - look.episodes / last.episodes
        self.matrices = {}
        for name, matrix in scores.matrices.items():
            part = np.ix_(np.array([matrix.checkpoints.index(each) for each in names]), columns)
            terms = matrix.terms[part]
            values = means(terms, self.episodes).value if columns.any() else np.full(len(names), np.nan)
            self.matrices[name] = ScoreMatrix(matrix.score, names, terms, values, matrix.faults[part])

    def deficits(self, whole: ScoreMatrix, rival: str, confidence: float) -> np.ndarray:
        """Each one's estimated deficit to the rival, and its interval: (3, checkpoints), NaN where unknown.

        `whole` has all that is known of the rival.
        """
        score, own = whole.score, self.matrices[whole.score.name].cautious_terms
        if not own.size:
            return np.full((3, len(self.names)), np.nan)
        if score.kind == "mean":
            found = means(score.sign * (own[self.names.index(rival)] - own), self.episodes)
            doubt = margins(found, confidence) * np.sqrt(self._unseen)
            deficits = found.value + np.array([0 * doubt, -doubt, doubt])
        else:
            # A rare event that neither has had yet leaves a paired test without any doubt.
            found = means(own, self.episodes)
            ends = share_intervals(found, confidence) if self._unseen else (found.value, found.value)
            deficits = score.sign * (whole.value(rival) - np.array([found.value, *ends[:: -score.sign]]))
        return np.where(can_be_tested(found.episodes, _TESTABLE), deficits, np.nan)

    def least_deficits(self, whole: ScoreMatrix, rival: str) -> dict[str, float]:
        """How far each is surely behind. The rival may do worse on other samples than on any of these, and
        that excess is not put down to the samples: the others might not share its failures."""
        least, sign = self.deficits(whole, rival, _SURE)[1], whole.score.sign
        seen = -sign * self.matrices[whole.score.name].cautious_terms[self.names.index(rival)]
        if whole.score.kind == "mean" and not np.isnan(seen).all():
            known = -sign * whole.cautious_terms[whole.checkpoints.index(rival)]
            least = least - np.nanmean(np.maximum(known - np.nanmax(seen), 0))
        return dict(zip(self.names, least.tolist(), strict=True))


@dataclass
class Field:
    """The race after one round."""

    scores: Scores
    looks: Sequence[Look]
    # By checkpoint, the place in `looks` of its latest.
    reached: Mapping[str, int]
    options: RaceOptions
    verdict: VerdictOptions

    def __post_init__(self) -> None:
        self._groups = {
            place: _Group(
                self.scores,
                [name for name, own in self.reached.items() if own >= place],
                self.looks[place],
                self.looks[-1],
            )
            for place in sorted(set(self.reached.values()))
        }
        self._front = front = self._groups[max(self._groups)]
        self._recommender = Recommender(
            front.episodes,
            self.verdict.confidence,
            front.matrices.get(self.scores.picking or ""),
            front.matrices.values(),
            not self.verdict.rank_by,
            len(self.reached),
        )
        self.recommendation = self._recommender.recommend(front.names, self.scores.copies)

    def going_on(self) -> list[str]:
        ahead = self.recommendation.order[: self.options.finalists]
        return [
            name
            for name, place in self.reached.items()
            if place < len(self.looks) - 1 and (name in ahead or name not in self._exits)
        ]

    @cached_property
    def finalists(self) -> list[str]:
        found = self.recommendation
        chosen = found.order[: self.options.finalists]
        # Without the leader of a step, the bar would be another.
        if self._recommender.recommend(chosen, self.scores.copies).best != found.best:
            chosen += [step.leader for step in found.steps]
        return [name for name in self.reached if name in chosen]

    @cached_property
    def _exits(self) -> dict[str, _Exit]:
        """Why each is out, of those that are."""
        exits = dict.fromkeys(self.scores.copies, _Exit("it copied the reference"))
        for place, group in self._groups.items() if self.recommendation.best else ():
            exits = dict(self._losers(group, [n for n in group.names if self.reached[n] == place])) | exits
        return exits

    def _losers(self, group: _Group, names: Sequence[str]) -> Iterator[tuple[str, _Exit]]:
        picking, best = self.recommendation.picking, self.recommendation.best
        assert picking and best
        for step in self.recommendation.steps:
            score = step.matrix.score
            behind = group.least_deficits(step.matrix, step.leader)
            failed = [name for name in names if behind[name] > score.margin and not step.skipped]
            how = f"behind {step.leader} on {score.name} by more than the margin of {score.margin:g}"
            yield from ((name, _Exit(f"it was clearly {how}")) for name in failed)
            # One that might put the leader out at this step has to be known better, however it looks.
            to_chance = 0 if score.chance is None else score.sign * (score.chance - step.matrix.value(best))
            behind = group.least_deficits(step.matrix, best)
            names = [
                name
                for name in names
                if name not in failed
                and (behind[name] >= -max(score.margin, to_chance) or not step.matrix.has_value(best))
            ]
        margin = self.options.race_margin
        behind, lacking = group.least_deficits(picking, best), self._shares_lacking(self._front)[best]
        # A leader that lacks many clips may have to give way to a fuller checkpoint.
        fuller = {n for n, own in self._shares_lacking(group).items() if own < lacking > FEW_LACKING}
        for name in (name for name in names if name not in fuller):
            if behind[name] > 0:
                yield name, _Exit(f"it was clearly behind {best} on {picking.score.name}")
            elif behind[name] > -margin * abs(picking.value(best)):
                by = f"by more than {100 * margin:g}%"
                yield name, _Exit(f"it could not beat {best} on {picking.score.name} {by}", close=True)

    def _deciding(self) -> list[ScoreMatrix]:
        picking = self.recommendation.picking
        return [*([picking] if picking else []), *self._recommender.criteria]

    def _shares_lacking(self, group: _Group) -> dict[str, float]:
        faults = [group.matrices[matrix.score.name].faults.sum(axis=1) for matrix in self._deciding()]
        return dict(zip(group.names, np.max(faults, axis=0) / max(len(group.episodes), 1), strict=True))

    def dropped(self) -> dict[str, dict[str, Any]]:
        """For run.json, once nobody goes on: when and why each left, and what a full sweep would find."""
        found, left = self.recommendation, {}
        best, close = found.best or found.order[0], self._close()
        for place, group in self._groups.items():
            matrices = [matrix for matrix in self._deciding() if matrix.has_value(best)]
            deficits = [group.deficits(matrix, best, self.verdict.confidence) for matrix in matrices]
            partial = place < len(self.looks) - 1
            for i, name in enumerate(group.names):
                if self.reached[name] == place and name not in self.finalists:
                    episodes = counted(group.look.episodes, "episode")
                    left[name] = {
                        "episodes": group.look.episodes,
                        "samples": len(group.look.samples),
                        "partial": partial,
                        "close": name in close,
                        "reason": f"After {'' if partial else 'all '}{episodes} {self._why_out(name)}.",
                        "estimates": {
                            matrix.score.name: _estimate(matrix, best, own[:, i])
                            if partial
                            else {"value": matrix.value(name), "low": None, "high": None}
                            for matrix, own in zip(matrices, deficits, strict=True)
                            if (not np.isnan(own[0, i]) if partial else matrix.has_value(name))
                        },
                    }
        return {name: left[name] for name in self.reached if name in left}

    def _why_out(self, name: str) -> str:
        found = self.recommendation
        if name not in found.order or name in self.scores.copies:
            return self._exits[name].reason
        if step := found.step_that_dropped(name):
            return f"it was behind {step.leader} on {step.matrix.score.name}"
        return f"it was number {found.ranks()[name]}" if name in found.ranked else "it could not be ranked"

    def _close(self) -> set[str]:
        """Those that a test among all the entrants might tie with the winner."""
        found = self.recommendation
        if not (found.picking and found.best):
            return set()
        worse = self._recommender.deficits(found.picking, found.contenders, found.best, len(self.reached) - 1)
        tied = {
            name for name, is_worse in zip(found.contenders, worse.significant, strict=True) if not is_worse
        }
        return tied | {name for name, exit in self._exits.items() if exit.close and name not in found.order}


def _estimate(whole: ScoreMatrix, best: str, deficits: np.ndarray) -> dict[str, float]:
    """From the winner's figure, so that easy or hard episodes do not shift it."""
    value, *ends = (whole.value(best) - whole.score.sign * deficits).tolist()
    return {"value": value, "low": min(ends), "high": max(ends)}


def raced(
    checkpoints: Sequence[str],
    looks: Sequence[Look],
    score: Callable[[Mapping[str, Look]], Scores],
    options: RaceOptions,
    verdict: VerdictOptions,
) -> Field:
    """The field when nobody goes on. `score` is told how far each checkpoint has come."""
    reached = dict.fromkeys(checkpoints, 0)
    while True:
        scores = score({name: looks[place] for name, place in reached.items()})
        field = Field(scores, looks, reached, options, verdict)
        if not (going_on := field.going_on()):
            return field
        reached = reached | {name: reached[name] + 1 for name in going_on}
