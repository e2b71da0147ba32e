"""The verdict's first sentences: the checkpoint to take, the reason, and its price."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from wmscore.results.matrix import ScoreMatrix
from wmscore.results.model import where
from wmscore.results.recommendation import Recommendation, Step
from wmscore.results.scores import Score
from wmscore.results.scoresheet import Scoresheet
from wmscore.results.statistics import means
from wmscore.results.wording import counted, listed


def doing(score: Score) -> str:
    """What a checkpoint does that is good on this score."""
    if score.aspect == "following":
        return f"follows the {'action' if score.uses_reference else 'camera command'}"
    return "stays intact" if score.aspect == "intact" else "remembers"


@dataclass(frozen=True)
class Headline:
    sheet: Scoresheet
    recommendation: Recommendation
    picking: ScoreMatrix
    best: str
    comparisons: pa.Table
    confidence: float
    stopped_early: Mapping[str, Collection[str]]

    def __str__(self) -> str:
        return " ".join([*self._reason(), *self._race(), *self._lacking(), *self._caveats()])

    def against_best(self, verdict: str, names: Sequence[str]) -> list[str]:
        rows = where(self.comparisons, b=self.best, metric=self.picking.score.name, verdict=verdict)
        found = set(rows["a"].to_pylist())
        return [name for name in names if name in found]

    @property
    def _rival(self) -> str:
        """Those that a race dropped are in none of the tests."""
        return "finalist" if "race" in self.sheet.run else "checkpoint"

    @property
    def _basis(self) -> str:
        estimate = means(self.picking.row(self.best)[None], self.sheet.episodes)
        if not self.sheet.episodes_named:
            return f"{counted(estimate.n[0], 'clip')}{', taken as independent' * bool(estimate.n[0] > 1)}"
        return f"{counted(estimate.n[0], 'sample')} of {counted(estimate.episodes[0], 'episode')}"

    def _reason(self) -> Iterator[str]:
        found, matrix, best = self.recommendation, self.picking, self.best
        name, value = matrix.score.name, matrix.shown(best)
        if len(found.ranked) == 1:
            alone = f", the only {self._rival} that can be ranked," * bool(found.unranked)
            yield f"{best}{alone} has {name} {value} on {self._basis}."
            return
        rival = min([best, *found.ranked[len(found.contenders) :]], key=matrix.standing)
        step = found.step_that_dropped(rival)
        beats_all = len(self.against_best("worse", found.ranked)) == len(found.ranked) - 1
        if step is None and (len(found.contenders) > 1 or beats_all):
            yield f"{best} is best on {name} ({value} on {self._basis}){self._lead()}."
        else:
            yield self._trade(step or [each for each in found.steps if each.dropped][-1], rival)
            if len(found.contenders) > 1:
                lead = self._lead("the others")
                yield f"Of the {len(found.contenders)} in contention it is best on {name}{lead}."

    def _trade(self, step: Step, rival: str) -> str:
        """`rival` is the checkpoint that the picking score alone would name."""
        best, picking, score = self.best, self.picking, step.matrix.score
        other = step.dropped[0] if rival == best else rival
        how = "more often" if score.aspect == "intact" else "best" if best == step.leader else "better"
        reason = (
            f"{best} is recommended: it {doing(score)} {how} ({score.name} {step.matrix.shown(best)} "
            f"against {step.matrix.shown(other)} for {other}, on {self._basis})"
        )
        if rival == best or self.against_best("tied", [rival]):
            return f"{reason}."
        looks = (
            picking.score.aspect == "appearance" and picking.score.uses_reference and score.aspect != "intact"
        )
        return (
            f"{reason}; {rival} {'looks sharper' if looks else 'has the better average'} "
            f"({picking.score.name} {picking.shown(rival)} against {picking.shown(best)})."
        )

    def _lead(self, contenders: str = "") -> str:
        found, rival = self.recommendation, self._rival
        rivals = found.contenders[1:]
        tied, worse = self.against_best("tied", rivals), self.against_best("worse", rivals)
        ties = f", tied with {listed(tied)}" if tied else ""
        if len(tied) + len(worse) + len(self.against_best("better", rivals)) < len(rivals):
            return f"{ties}, but the episodes are too few to tell whether its lead is real"
        if len(worse) < len(rivals):
            return ties
        if len(self.against_best("worse", found.ranked)) < len(found.ranked) - 1:
            others = contenders or f"every other {rival} in contention"
        else:
            others = f"every other ranked {rival}" if found.unranked else f"every other {rival}"
        return f", ahead of {others} at {100 * self.confidence:g}% confidence"

    def _race(self) -> Iterator[str]:
        if race := self.sheet.run.get("race"):
            close = [name for name, left in race["dropped"].items() if left["close"]]
            finalists = counted(len(race["finalists"]), "finalist")
            yield f"A race chose the {finalists} from {len(race['checkpoints'])} checkpoints."
            if close:
                yield f"Of the others, {listed(close, 3)} may be as good."

    def _lacking(self) -> Iterator[str]:
        """How an incomplete checkpoint does on the clips that it has, where that bears on the answer."""
        found, matrix, best = self.recommendation, self.picking, self.best
        worst = "with the worst score of any checkpoint there"
        if matrix.lacking(best) and len(found.ranked) > 1:
            yield f"It {self._shortfall(best)}, but wins on the clips that it has, and even {worst}."
        others = [n for n in found.order if n != best and matrix.lacking(n) and n not in self.sheet.copies]
        rows = {
            row["a"]: row for row in where(self.comparisons, b=best, metric=matrix.score.name).to_pylist()
        }
        gains = {n: matrix.score.sign * (rows[n]["difference"] or 0) for n in others if n in rows}
        if (name := max(gains, key=gains.__getitem__, default=None)) and gains[name] > 0:
            how = {"better": "is better than", "tied": "is tied with"}.get(
                rows[name]["verdict"], "is ahead of"
            )
            yield (
                f"{name} {how} {best} on the {counted(rows[name]['n'], 'clip')} that it has "
                f"(by {matrix.show(gains[name])} in {matrix.score.name}), but {self._shortfall(name)}, "
                f"and is no clear winner {worst}."
            )

    def _shortfall(self, checkpoint: str) -> str:
        early = len(self.stopped_early.get(checkpoint, ()))
        lacking = self.picking.lacking(checkpoint) - early
        parts = [f"lacks {counted(lacking, 'sample')}"] * (lacking > 0)
        return " and ".join(parts + [f"stops early on {counted(early, 'sample')}"] * (early > 0))

    def _caveats(self) -> Iterator[str]:
        steps = self.recommendation.steps
        for step in (step for step in steps if step.skipped):
            score = step.matrix.score
            yield (
                f"No checkpoint {doing(score)} ({score.name} is {step.matrix.shown(step.leader)} at best), "
                "so that step was skipped."
            )
        if any(step.untested for step in steps):
            yield "With too few episodes to test, the margins alone decided who is in contention."
