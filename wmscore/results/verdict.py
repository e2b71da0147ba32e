"""Which checkpoint is best, whether its lead is real, and what the reader must know beside that."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa

from wmscore.results.matrix import ScoreMatrix
from wmscore.results.model import where
from wmscore.results.options import VerdictOptions, named_scores
from wmscore.results.runs import predecessors
from wmscore.results.scoresheet import Scoresheet
from wmscore.results.statistics import means
from wmscore.results.wording import counted, listed, number_format
from wmscore.schema import BASELINES, COPY, FROZEN


def ranking_matrix(
    sheet: Scoresheet, matrices: Iterable[ScoreMatrix], rank_by: str | None
) -> ScoreMatrix | None:
    """The matrix that picks the best, among those in which any checkpoint has a value."""
    count = len(sheet.checkpoints)
    usable = [
        matrix for matrix in matrices if matrix.score.better and not np.isnan(matrix.values[:count]).all()
    ]
    if rank_by is not None:
        named = named_scores(rank_by, sheet.scores)
        return next((matrix for matrix in usable if matrix.score in named), None)
    uses_reference = any(matrix.score.uses_reference for matrix in usable)
    first = {metric.name for metric in sheet.metrics if metric.ranks_first}
    preferred = [m for m in usable if m.score.metric in first and m.score.uses_reference == uses_reference]
    return next(iter(preferred or usable), None)


def standing(matrix: ScoreMatrix | None, checkpoints: Sequence[str], unranked: Collection[str]) -> list[str]:
    """The ranked checkpoints, best first; then the incomplete ones, the fullest first; then the others."""
    if matrix is None:
        return list(checkpoints)

    def place(name: str) -> tuple[bool, bool, int, float]:
        value, gaps = matrix.value(name), int(matrix.gaps[matrix.checkpoints.index(name)].sum())
        return name in unranked, bool(np.isnan(value)), gaps, -matrix.score.sign * np.nan_to_num(value)

    return sorted(checkpoints, key=place)


@dataclass(frozen=True)
class Verdict:
    sheet: Scoresheet
    matrices: Mapping[str, ScoreMatrix]
    ranking: ScoreMatrix | None
    order: Sequence[str]
    comparisons: pa.Table
    options: VerdictOptions

    def describe(self) -> dict[str, Any]:
        """The `verdict` of run.json."""
        findings = [
            *self._subset(),
            *self._incomplete(),
            *self._suspicions(),
            *self._weaknesses(),
            *self._no_better_than_frozen(),
            *self._regressions(),
            *self._not_canonical(),
            *self.sheet.run["warnings"],
        ]
        return {
            "answer": self._answer(),
            "findings": findings,
            "rank_by": self.ranking.score.name if self.ranking else None,
            "best": self._best,
            "tied": self._against_best("tied"),
            "order": list(self.order),
            "flags": self._flags(),
            "copies": list(self.sheet.copies),
            "samples": len(self.sheet.ids),
            "dropped": dict(self.sheet.dropped),
            "confidence": self.options.confidence,
            "seed": self.options.seed,
        }

    @cached_property
    def _ranked(self) -> list[str]:
        return list(self.ranking.ranks(self.sheet.copies)) if self.ranking else []

    @property
    def _best(self) -> str | None:
        return next(iter(self._ranked), None)

    def _rows(self, **values: str | None) -> list[dict[str, Any]]:
        return where(self.comparisons, **values).to_pylist()

    def _against_best(self, verdict: str) -> list[str]:
        if self.ranking is None:
            return []
        found = {
            row["a"] for row in self._rows(b=self._best, metric=self.ranking.score.name, verdict=verdict)
        }
        return [name for name in self._ranked if name in found]

    def _answer(self) -> str:
        if not self.sheet.ids:
            return "No checkpoint is ranked: no sample could be scored."
        if self.ranking is None:
            return f"No checkpoint is ranked: none has {self.options.rank_by or 'a score with a direction'}."
        matrix, best, name = self.ranking, self._best, self.ranking.score.name
        if best is None:
            cause = (
                "lacks samples that another has"
                if self.order[0] not in self.sheet.copies
                else "copies the reference"
            )
            return f"No checkpoint is ranked on {name}: every one {cause}."
        estimate = means(matrix.row(best)[None], self.sheet.episodes)
        value = number_format(matrix.score, matrix.values)(matrix.value(best))
        basis = f"{counted(estimate.n[0], 'sample')} of {counted(estimate.episodes[0], 'episode')}"
        if len(self._ranked) == 1:
            alone = "" if len(self.order) == 1 else ", the only checkpoint that can be ranked,"
            return f"{best}{alone} has {name} {value} on {basis}."
        lead = f"{best} is best on {name} ({value} on {basis})"
        if tied := self._against_best("tied"):
            lead += f", tied with {listed(tied)}"
        if len(tied) + len(self._against_best("worse")) < len(self._ranked) - 1:
            return f"{lead}, but the episodes are too few to tell whether its lead is real."
        if tied:
            return f"{lead}."
        others = (
            "every other checkpoint"
            if len(self._ranked) == len(self.order)
            else "every other ranked checkpoint"
        )
        return f"{lead}, ahead of {others} at {100 * self.options.confidence:g}% confidence."

    def _subset(self) -> Iterator[str]:
        if dropped := Counter(self.sheet.dropped.values()):
            causes = [f"{reason} ({count})" for reason, count in dropped.most_common()]
            yield (
                f"These results cover a subset, {len(self.sheet.ids)} of "
                f"{len(self.sheet.all_samples)} samples. "
                f"Dropped for every checkpoint: {listed(causes, 2)}."
            )

    @cached_property
    def _lacking(self) -> dict[str, list[str]]:
        """The scores on which each checkpoint is incomplete."""
        lacking = defaultdict(list)
        for matrix in self.matrices.values():
            for name, gaps in zip(matrix.checkpoints, matrix.gaps, strict=True):
                if gaps.any() and name not in BASELINES:
                    lacking[name].append(matrix.score.name)
        return dict(lacking)

    def _incomplete(self) -> Iterator[str]:
        if self.ranking is None:
            return
        matrix = self.ranking
        gaps = dict(zip(matrix.checkpoints, matrix.gaps.sum(axis=1), strict=True))
        if short := [f"{name} (lacks {counted(gaps[name], 'sample')})" for name in self.order if gaps[name]]:
            yield f"Incomplete on {matrix.score.name}, so not ranked: {listed(short)}."
        if self._best in self._lacking:
            yield f"{self._best} is incomplete on {listed(self._lacking[self._best])}."

    def _suspicions(self) -> Iterator[str]:
        if self.sheet.copies:
            yield f"Identical to the reference, so not ranked: {self._clips_of(self.sheet.copies)}."
        for label, noted in self.sheet.flagged.items():
            if noted and label != COPY:
                example = mode(text for texts in noted.values() for text in texts.values())
                yield f"{label.capitalize()} in {self._clips_of(noted)}: {example.rstrip('.')}."

    def _clips_of(self, noted: Mapping[str, Collection[str]]) -> str:
        names = sorted(noted, key=lambda name: -len(noted[name]))
        return listed([f"{name} ({len(noted[name])} of {len(self.sheet.ids)} clips)" for name in names])

    def _weaknesses(self) -> Iterator[str]:
        ranks = {name: matrix.ranks(self.sheet.copies) for name, matrix in self.matrices.items()}
        rivals = defaultdict(list)
        for row in self._rows(a=self._best, verdict="worse"):
            if row["b"] in ranks[row["metric"]]:
                rivals[row["metric"]].append(row["b"])
        if rivals:
            losses = [
                f"{score} ({min(names, key=ranks[score].__getitem__)})" for score, names in rivals.items()
            ]
            yield f"{self._best} is significantly worse than a rival on {listed(losses, len(losses))}."

    @cached_property
    def _behind_frozen(self) -> dict[str, list[str]]:
        behind = defaultdict(list)
        for row in self._rows(b=FROZEN):
            if (
                row["difference"] is not None
                and row["difference"] * self.matrices[row["metric"]].score.sign <= 0
            ):
                behind[row["a"]].append(row["metric"])
        return dict(behind)

    def _no_better_than_frozen(self) -> Iterator[str]:
        names = [
            f"{name} ({', '.join(self._behind_frozen[name])})"
            for name in self.order
            if name in self._behind_frozen
        ]
        if names:
            yield f"Does not beat the frozen frame: {listed(names, 3)}."

    def _regressions(self) -> Iterator[str]:
        if self.ranking is None:
            return
        name, before = self.ranking.score.name, predecessors(self.sheet.checkpoints)
        rows = [
            row
            for row in self._rows(metric=name, verdict="worse")
            if before.get(row["a"]) == row["b"] and row["b"] not in self.sheet.copies
        ]
        rows.sort(key=lambda row: -abs(row["difference"]))
        show = number_format(self.ranking.score, self.ranking.values)
        falls = [
            f"{row['a']} (by {show(abs(row['difference']))}"
            f"{self._hardest_hit(self.ranking, row['a'], row['b'])})"
            for row in rows
        ]
        if falls:
            yield f"Significantly worse on {name} than the checkpoint before: {listed(falls, 3)}."

    def _hardest_hit(self, matrix: ScoreMatrix, after: str, before: str) -> str:
        datasets = {
            name: members for (level, name), members in self.sheet.groups.items() if level == "dataset"
        }
        if len(datasets) < 2 or not matrix.score.per_clip:
            return ""
        loss = matrix.score.sign * (matrix.row(before) - matrix.row(after))
        losses = {name: np.nanmean(loss[m]) for name, m in datasets.items() if not np.isnan(loss[m]).all()}
        return f", most in {max(losses, key=losses.__getitem__)}" if losses else ""

    def _not_canonical(self) -> Iterator[str]:
        if names := [name for name, metric in self.sheet.run["metrics"].items() if not metric["canonical"]]:
            yield f"Not the canonical weights, so not comparable with published figures: {listed(names)}."

    def _flags(self) -> dict[str, list[str]]:
        """Short labels for the leaderboard's rows."""
        labels: dict[str, Collection[str]] = {
            "tied with the best": self._against_best("tied"),
            COPY: self.sheet.copies,
            "incomplete": self._lacking,
            "does not beat (frozen)": self._behind_frozen,
            **self.sheet.flagged,
        }
        return {name: [label for label, names in labels.items() if name in names] for name in self.order}
