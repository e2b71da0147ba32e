"""Which checkpoint is best, whether its lead is real, and what the reader must know beside that."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa

from wmscore.results.matrix import Panel
from wmscore.results.model import where
from wmscore.results.options import VerdictOptions, named_scores
from wmscore.results.runs import predecessors, steps
from wmscore.results.scoresheet import Gathered
from wmscore.results.statistics import means
from wmscore.results.words import counted, listed, number_format
from wmscore.schema import BASELINES, FROZEN

# Notes on single clips that put a checkpoint's scores in doubt.
_SUSPICIONS = {
    "lag": "suspected lag",
    "channels": "suspected channel swap",
    "first_frame": "first frame unlike the reference's",
    "fps": "frame rate unlike the reference's",
}


def ranking_panel(gathered: Gathered, panels: Iterable[Panel], rank_by: str | None) -> Panel | None:
    """The panel that picks the best, among those in which any checkpoint has a value."""
    count = len(gathered.checkpoints)
    usable = [panel for panel in panels if panel.score.better and not np.isnan(panel.values[:count]).all()]
    if rank_by is not None:
        named = named_scores(rank_by, gathered.scores)
        return next((panel for panel in usable if panel.score in named), None)
    preferred = "lpips" if any(panel.score.uses_reference for panel in usable) else "drift"
    return min(usable, key=lambda panel: panel.score.metric != preferred, default=None)


def standing(panel: Panel | None, checkpoints: Sequence[str], unranked: Collection[str]) -> list[str]:
    """The ranked checkpoints, best first; then the incomplete ones, the fullest first; then the others."""
    if panel is None:
        return list(checkpoints)

    def place(name: str) -> tuple[bool, bool, int, float]:
        value, gaps = panel.value(name), int(panel.gaps[panel.checkpoints.index(name)].sum())
        return name in unranked, bool(np.isnan(value)), gaps, -panel.score.sign * np.nan_to_num(value)

    return sorted(checkpoints, key=place)


@dataclass(frozen=True)
class Judge:
    gathered: Gathered
    panels: Mapping[str, Panel]
    ranking: Panel | None
    order: Sequence[str]
    comparisons: pa.Table
    options: VerdictOptions

    def verdict(self) -> dict[str, Any]:
        """The `verdict` of run.json."""
        findings = [
            *self._subset(),
            *self._incomplete(),
            *self._suspicions(),
            *self._weaknesses(),
            *self._no_better_than_frozen(),
            *self._regressions(),
            *self._not_canonical(),
            *self.gathered.evidence.run["warnings"],
        ]
        return {
            "answer": self._answer(),
            "findings": findings,
            "rank_by": self.ranking.score.name if self.ranking else None,
            "best": self._best,
            "tied": self._against_best("tied"),
            "order": list(self.order),
            "flags": self._flags(),
            "copies": list(self._copies),
            "samples": len(self.gathered.ids),
            "dropped": dict(self.gathered.dropped),
            "confidence": self.options.confidence,
            "seed": self.options.seed,
        }

    @cached_property
    def _copies(self) -> dict[str, Mapping[str, str]]:
        return self.gathered.noted("copy")

    @cached_property
    def _ranked(self) -> list[str]:
        return list(self.ranking.ranks(self._copies)) if self.ranking else []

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
        if not self.gathered.ids:
            return "No checkpoint is ranked: no sample could be scored."
        if self.ranking is None:
            return f"No checkpoint is ranked: none has {self.options.rank_by or 'a score with a direction'}."
        panel, best, name = self.ranking, self._best, self.ranking.score.name
        if best is None:
            cause = (
                "lacks samples that another has"
                if self.order[0] not in self._copies
                else "copies the reference"
            )
            return f"No checkpoint is ranked on {name}: every one {cause}."
        estimate = means(panel.terms[[panel.checkpoints.index(best)]], self.gathered.episodes)
        value = number_format(panel.score, panel.values)(panel.value(best))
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
        if dropped := Counter(self.gathered.dropped.values()):
            causes = [f"{reason} ({count})" for reason, count in dropped.most_common()]
            yield (
                f"These results cover a subset, {len(self.gathered.ids)} of "
                f"{len(self.gathered.evidence.samples)} samples. "
                f"Dropped for every checkpoint: {listed(causes, 2)}."
            )

    @cached_property
    def _lacking(self) -> dict[str, list[str]]:
        """The scores on which each checkpoint is incomplete."""
        lacking = defaultdict(list)
        for panel in self.panels.values():
            for name, gaps in zip(panel.checkpoints, panel.gaps, strict=True):
                if gaps.any() and name not in BASELINES:
                    lacking[name].append(panel.score.name)
        return dict(lacking)

    def _incomplete(self) -> Iterator[str]:
        if self.ranking is None:
            return
        panel = self.ranking
        gaps = dict(zip(panel.checkpoints, panel.gaps.sum(axis=1), strict=True))
        if short := [f"{name} (lacks {counted(gaps[name], 'sample')})" for name in self.order if gaps[name]]:
            yield f"Incomplete on {panel.score.name}, so not ranked: {listed(short)}."
        if self._best in self._lacking:
            yield f"{self._best} is incomplete on {listed(self._lacking[self._best])}."

    def _suspicions(self) -> Iterator[str]:
        if self._copies:
            yield f"Identical to the reference, so not ranked: {self._clips_of(self._copies)}."
        for note, label in _SUSPICIONS.items():
            if noted := self.gathered.noted(note):
                example = mode(text for texts in noted.values() for text in texts.values())
                yield f"{label.capitalize()} in {self._clips_of(noted)}: {example.rstrip('.')}."

    def _clips_of(self, noted: Mapping[str, Collection[str]]) -> str:
        names = sorted(noted, key=lambda name: -len(noted[name]))
        return listed([f"{name} ({len(noted[name])} of {len(self.gathered.ids)} clips)" for name in names])

    def _weaknesses(self) -> Iterator[str]:
        ranks = {name: panel.ranks(self._copies) for name, panel in self.panels.items()}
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
                and row["difference"] * self.panels[row["metric"]].score.sign <= 0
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
        # Where the names hold no steps, their order says nothing about training.
        if self.ranking is None or steps(self.gathered.checkpoints) is None:
            return
        name, before = self.ranking.score.name, predecessors(self.gathered.checkpoints)
        rows = [
            row
            for row in self._rows(metric=name, verdict="worse")
            if before.get(row["a"]) == row["b"] and row["b"] not in self._copies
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

    def _hardest_hit(self, panel: Panel, after: str, before: str) -> str:
        datasets = {
            name: members for (level, name), members in self.gathered.groups.items() if level == "dataset"
        }
        if len(datasets) < 2 or not panel.score.per_clip:
            return ""
        new, old = (panel.terms[panel.checkpoints.index(name)] for name in (after, before))
        loss = panel.score.sign * (old - new)
        losses = {name: np.nanmean(loss[m]) for name, m in datasets.items() if not np.isnan(loss[m]).all()}
        return f", most in {max(losses, key=losses.__getitem__)}" if losses else ""

    def _not_canonical(self) -> Iterator[str]:
        if names := [
            name for name, metric in self.gathered.evidence.run["metrics"].items() if not metric["canonical"]
        ]:
            yield f"Not the canonical weights, so not comparable with published figures: {listed(names)}."

    def _flags(self) -> dict[str, list[str]]:
        """Short labels for the leaderboard's rows."""
        labels: dict[str, Collection[str]] = {
            "tied with the best": self._against_best("tied"),
            "copy of the reference": self._copies,
            "incomplete": self._lacking,
            "does not beat (frozen)": self._behind_frozen,
            **{label: self.gathered.noted(note) for note, label in _SUSPICIONS.items()},
        }
        return {name: [label for label, names in labels.items() if name in names] for name in self.order}
