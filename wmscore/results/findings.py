"""What the reader must know beside the recommendation."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import mode
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from wmscore.results.fairness import unequal_conditions
from wmscore.results.matrix import ScoreMatrix
from wmscore.results.model import where
from wmscore.results.recommendation import Recommendation, Recommender
from wmscore.results.runs import predecessors
from wmscore.results.scoresheet import Scoresheet
from wmscore.results.statistics import margins, means
from wmscore.results.wording import counted, first_few, listed, member
from wmscore.schema import BASELINES, COPY, FROZEN


class Subject(NamedTuple):
    """A checkpoint that a finding speaks of, with the rival that it lost to and the score, if it has them."""

    checkpoint: str
    rival: str | None = None
    score: str | None = None
    # Where only some samples show it.
    samples: Collection[str] = ()

    @property
    def checkpoints(self) -> list[str]:
        return [self.checkpoint, self.rival] if self.rival else [self.checkpoint]


class Finding(NamedTuple):
    text: str
    subjects: Sequence[Subject] = ()
    # The report's section with the evidence, where it has no subject.
    section: str = "problems"
    # Whether every subject needs its clip in the report, and not only the first.
    shows_all: bool = False


@dataclass(frozen=True)
class Findings:
    sheet: Scoresheet
    matrices: Mapping[str, ScoreMatrix]
    recommender: Recommender
    recommendation: Recommendation
    comparisons: pa.Table
    # By checkpoint, the samples on which its rollout is shorter than another's.
    stopped_early: Mapping[str, Collection[str]]

    @cached_property
    def all(self) -> list[Finding]:
        return [
            *self._subset(),
            *self._out_of_contention(),
            *self._incomplete(),
            *self._suspicions(),
            *(Finding(text, section="scores") for text in unequal_conditions(self.sheet)),
            *self._weaknesses(),
            *self._no_better_than_frozen(),
            *self._regressions(),
            *self._not_canonical(),
            *(Finding(text, section="provenance") for text in self.sheet.run["warnings"]),
        ]

    def flags(self, tied: Collection[str]) -> dict[str, list[str]]:
        """Short labels for the leaderboard's rows."""
        labels: dict[str, Collection[str]] = {
            "tied with the best": tied,
            **{f"behind on {step.matrix.score.name}": step.dropped for step in self.recommendation.steps},
            COPY: self.sheet.copies,
            "stops early": self.stopped_early,
            "incomplete": self._lacking,
            "does not beat (frozen)": self._behind_frozen.keys() - self._following,
            **self.sheet.flagged,
        }
        order = self.recommendation.order
        return {name: [label for label, names in labels.items() if name in names] for name in order}

    def _rows(self, **values: str | None) -> list[dict[str, Any]]:
        return where(self.comparisons, **values).to_pylist()

    def _subset(self) -> Iterator[Finding]:
        if dropped := Counter(self.sheet.dropped.values()):
            causes = [f"{reason} ({count})" for reason, count in dropped.most_common()]
            yield Finding(
                f"These results cover a subset, {len(self.sheet.ids)} of "
                f"{len(self.sheet.all_samples)} samples. "
                f"Dropped for every checkpoint: {listed(causes, 2)}."
            )

    def _out_of_contention(self) -> Iterator[Finding]:
        for step in (step for step in self.recommendation.steps if step.dropped):
            matrix = step.matrix
            names = listed([f"{name} ({matrix.shown(name)})" for name in step.dropped], 3)
            leading = f"{step.leader} has {matrix.shown(step.leader)}"
            yield Finding(
                f"Out of contention on {matrix.score.name}, where {leading}: {names}.",
                [Subject(name, step.leader, matrix.score.name) for name in first_few(step.dropped, 3)],
            )

    @cached_property
    def _lacking(self) -> dict[str, list[str]]:
        """The scores on which each checkpoint is incomplete."""
        lacking = defaultdict(list)
        for matrix in self.matrices.values():
            for name, gaps, terms in zip(matrix.checkpoints, matrix.gaps, matrix.terms, strict=True):
                if np.isnan(terms[gaps]).any() and name not in BASELINES:
                    lacking[name].append(matrix.score.name)
        return dict(lacking)

    def _incomplete(self) -> Iterator[Finding]:
        matrix, best = self.recommendation.picking, self.recommendation.best
        if self.stopped_early:
            yield Finding(
                f"Shorter than another checkpoint's rollouts, and so given the worst score there: "
                f"{self._clips_of(self.stopped_early)}. --window compares them at one length.",
                _noted(self.stopped_early),
            )
        if matrix is None:
            return
        short = [
            f"{name} (lacks {counted(int(np.isnan(matrix.row(name))[matrix.gaps_of(name)].sum()), 'sample')})"
            for name in self.recommendation.order
            if matrix.score.name in self._lacking.get(name, ())
        ]
        if short:
            yield Finding(f"Incomplete on {matrix.score.name}: {listed(short)}.")
        if best in self._lacking and self._lacking[best] != [matrix.score.name]:
            yield Finding(f"{best} is incomplete on {listed(self._lacking[best])}.")

    def _suspicions(self) -> Iterator[Finding]:
        if self.sheet.copies:
            text = f"Identical to the reference, so not ranked: {self._clips_of(self.sheet.copies)}."
            yield Finding(text, _noted(self.sheet.copies))
        for label, noted in self.sheet.flagged.items():
            if noted and label != COPY:
                example = mode(text for texts in noted.values() for text in texts.values())
                text = f"{label.capitalize()} in {self._clips_of(noted)}: {example.rstrip('.')}."
                yield Finding(text, _noted(noted))

    def _clips_of(self, noted: Mapping[str, Collection[str]]) -> str:
        names = sorted(noted, key=lambda name: -len(noted[name]))
        if not self.sheet.has_clips:
            return listed(names)
        return listed([f"{name} ({len(noted[name])} of {len(self.sheet.ids)} clips)" for name in names])

    def _weaknesses(self) -> Iterator[Finding]:
        best = self.recommendation.best
        ranks = {name: matrix.ranks(self.sheet.copies) for name, matrix in self.matrices.items()}
        rivals = defaultdict(list)
        for row in self._rows(a=best, verdict="worse"):
            if row["b"] in ranks[row["metric"]] and not self.matrices[row["metric"]].score.rewards_stillness:
                rivals[row["metric"]].append(row["b"])
        if best and rivals:
            beaten = [
                Subject(best, min(names, key=ranks[score].__getitem__), score)
                for score, names in rivals.items()
            ]
            losses = [f"{subject.score} ({subject.rival})" for subject in beaten]
            yield Finding(
                f"{best} is significantly worse than a rival on {listed(losses, len(losses))}.",
                list({subject.rival: subject for subject in reversed(beaten)}.values())[::-1],
            )

    @cached_property
    def _behind_frozen(self) -> dict[str, list[str]]:
        behind = defaultdict(list)
        for row in self._rows(b=FROZEN):
            score = self.matrices[row["metric"]].score
            # Nothing is more intact than a frozen frame, but for its standing still.
            if (
                row["difference"] is not None
                and row["difference"] * score.sign <= 0
                and score.aspect != "intact"
            ):
                behind[row["a"]].append(score.name)
        return dict(behind)

    @cached_property
    def _following(self) -> set[str]:
        """The checkpoints that follow the reference's motion, which the frozen frame does not."""
        return {
            name
            for m in self.matrices.values()
            if m.score.aspect == "following" and m.score.uses_reference and m.score.chance is not None
            for name in self.sheet.checkpoints
            if m.score.sign * (m.value(name) - m.score.chance) > 0
        }

    def _no_better_than_frozen(self) -> Iterator[Finding]:
        for follows, opening in (
            (False, "Does not beat the frozen frame"),
            (True, "Follows the motion, but looks less like the reference than the frozen frame"),
        ):
            names = [
                name
                for name in self.recommendation.order
                if name in self._behind_frozen and (name in self._following) == follows
            ]
            if names:
                parts = [f"{name} ({', '.join(self._behind_frozen[name])})" for name in names]
                yield Finding(
                    f"{opening}: {listed(parts, 3)}.",
                    [Subject(name, FROZEN, self._behind_frozen[name][0]) for name in first_few(names, 3)],
                )

    def _regressions(self) -> Iterator[Finding]:
        """Where the recommendation would clearly take the checkpoint before."""
        picking, before = self.recommendation.picking, predecessors(self.sheet.checkpoints)
        if picking is None:
            return
        worse = {(r["a"], r["b"]): r for r in self._rows(metric=picking.score.name, verdict="worse")}
        falls = defaultdict(list)
        for new, old in before.items():
            if old in self.sheet.copies or not picking.has_value(new):
                continue
            if step := self.recommender.first_difference(old, new, rivals=len(before)):
                if new in step.dropped and not step.untested and step.matrix.has_value(new):
                    loss = np.nanmean(step.matrix.row(new) - step.matrix.row(old))
                    falls[step.matrix.score.name].append((abs(loss), new, old))
            elif (new, old) in worse:
                falls[picking.score.name].append((abs(worse[new, old]["difference"]), new, old))
        for name, found in falls.items():
            matrix = self.matrices[name]
            found.sort(reverse=True)
            parts = [
                f"{new} (by {matrix.show(loss)}{self._hardest_hit(matrix, new, old)})"
                for loss, new, old in found
            ]
            kind = member(self.sheet.run)
            yield Finding(
                f"Significantly worse on {name} than the {kind} before: {listed(parts, 3)}.",
                [Subject(new, old, name) for _, new, old in first_few(found, 3)],
                shows_all=True,
            )

    def _hardest_hit(self, matrix: ScoreMatrix, after: str, before: str) -> str:
        """Names a data set only if its loss is significantly above the others'."""
        datasets = {
            name: members for (level, name), members in self.sheet.groups.items() if level == "dataset"
        }
        if len(datasets) < 2 or not matrix.score.per_clip:
            return ""
        loss = matrix.score.sign * (matrix.row(before) - matrix.row(after))
        inside = np.array([np.isin(np.arange(len(loss)), members) for members in datasets.values()])
        own, rest = (means(np.where(side, loss, np.nan), self.sheet.episodes) for side in (inside, ~inside))
        # One side counts, and any data set might have been the worst.
        level = 1 - 2 * (1 - self.recommender.confidence) / len(datasets)
        # Equal losses differ by their rounding.
        doubt = np.maximum(np.hypot(margins(own, level), margins(rest, level)), 1e-6 * np.abs(own.value))
        worst = int(np.nan_to_num(own.value, nan=-np.inf).argmax())
        return f", most in {list(datasets)[worst]}" if (own.value - rest.value > doubt)[worst] else ""

    def _not_canonical(self) -> Iterator[Finding]:
        if names := [name for name, metric in self.sheet.run["metrics"].items() if not metric["canonical"]]:
            text = f"Not the canonical weights, so not comparable with published figures: {listed(names)}."
            yield Finding(text, section="provenance")


def _noted(samples: Mapping[str, Collection[str]]) -> list[Subject]:
    """The checkpoints with the most such samples."""
    names = sorted(samples, key=lambda name: -len(samples[name]))
    return [Subject(name, samples=samples[name]) for name in first_few(names)]
