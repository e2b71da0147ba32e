"""Picks the clips that the report shows, and links each finding to its evidence."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from wmscore.results.exhibit import exhibit
from wmscore.results.findings import Finding, Findings, Subject
from wmscore.results.matrix import ScoreMatrix
from wmscore.results.model import Tables
from wmscore.results.recommendation import picking_matrix

_MOST_CLIPS = 24
_WORST_CLIPS = 3
# Beyond those that the findings need, a sweep gets one clip for so many pairs, so that they cost it little.
_PAIRS_PER_EXTRA_CLIP = 16


class _Chooser:
    """Finds the sample that shows a subject best."""

    def __init__(self, findings: Findings) -> None:
        self._sheet, self._matrices = findings.sheet, findings.matrices
        ranking = findings.recommendation.picking
        if ranking is None or ranking.score.kind != "mean":
            means = [matrix for matrix in self._matrices.values() if matrix.score.kind == "mean"]
            ranking = picking_matrix(means) or next((m for m in means if m.can_rank), None)
        self.ranking = ranking

    def score(self, subject: Subject) -> str | None:
        return subject.score or (self.ranking.score.name if self.ranking else None)

    def _losses(self, matrix: ScoreMatrix | None, subject: Subject) -> np.ndarray:
        if matrix is None or not {*subject.checkpoints} <= {*matrix.checkpoints}:
            return np.full(len(self._sheet.ids), np.nan)
        other = matrix.row(subject.rival) if subject.rival else 0
        return matrix.score.sign * (other - matrix.row(subject.checkpoint))

    def samples(self, subject: Subject) -> list[str]:
        """Those on which it does worst, or loses most against its rival, first."""
        if not self._sheet.has_clips:
            return []
        matrix = self._matrices.get(self.score(subject) or "")
        losses = self._losses(matrix, subject)
        if subject.rival and not (losses > 0).any():
            # It lost by having no value, as where tracking fails.
            losses = np.where(matrix.gaps_of(subject.checkpoint), 1.0, np.nan) if matrix else losses
        # Many clips share a failure rate's 1, and the ranking score tells them apart.
        order = np.lexsort([-self._losses(self.ranking, subject), -losses])
        ids = (self._sheet.ids[i] for i in order if not subject.rival or losses[i] > 0)
        return [
            id
            for id in ids
            if (not subject.samples or id in subject.samples)
            and all(self._sheet.is_ok(name, id) for name in subject.checkpoints)
        ]


def _disagreeing(verdict: Mapping[str, Any]) -> list[Subject]:
    """The recommended checkpoint against each other that leads an aspect."""
    best = verdict["best"]
    return [
        Subject(best, aspect["leaders"][0], next(iter(aspect["values"])))
        for aspect in verdict["aspects"]
        if best and best not in aspect["leaders"]
    ]


def _weak_spots(findings: Findings, first: str) -> Iterator[Subject]:
    """Where a checkpoint without rivals fails, aspect by aspect."""
    seen: set[object] = set()
    for matrix in findings.matrices.values():
        score = matrix.score
        is_spared = score.kind != "mean" and score.better == "lower" and not matrix.value(first) > 0
        if score.aspect not in (None, *seen) and score.per_clip and matrix.has_value(first) and not is_spared:
            seen.add(score.aspect)
            yield Subject(first, score=score.name)


def examples(findings: Findings, tables: Tables) -> dict[str, Any]:
    """`clips` are the exhibits, whose videos the engine adds. `evidence` and `leaders` are links."""
    chooser, verdict, found = _Chooser(findings), tables.run["verdict"], findings.all
    first, *others = verdict["order"] or [""]
    disagreeing = _disagreeing(verdict)
    needed = [
        *([] if others else _weak_spots(findings, first)),
        *(subject for finding in found if finding.shows_all for subject in finding.subjects),
        *disagreeing,
        *(subject for finding in found for subject in finding.subjects[:1]),
    ]
    extra = [Subject(name, first) for name in others[:1]] + [s for f in found for s in f.subjects[1:]]

    def shown(subjects: Sequence[Subject]) -> list[tuple[Subject, str]]:
        return [(subject, id) for subject in subjects for id in chooser.samples(subject)[:1]]

    worst = [(Subject(first), id) for id in chooser.samples(Subject(first))[:_WORST_CLIPS]]
    essential = _distinct(worst[:1] + shown(needed))
    allowed = len(findings.sheet.checkpoints) * len(findings.sheet.ids) // _PAIRS_PER_EXTRA_CLIP
    wanted = _distinct(essential + shown(extra) + worst[1:])[: min(len(essential) + allowed, _MOST_CLIPS)]

    def link(subject: Subject) -> dict[str, Any]:
        sample = next(iter(chooser.samples(subject)), None)
        return {"checkpoints": subject.checkpoints, "score": chooser.score(subject), "sample": sample}

    def links(finding: Finding) -> list[dict[str, Any]]:
        return [*map(link, finding.subjects)] or [{"section": finding.section}]

    return {
        "clips": [
            exhibit(tables, id, s.checkpoints, chooser.score(s)) | {"title": _title(s, chooser.score(s))}
            for s, id in wanted
        ],
        "evidence": {finding.text: links(finding) for finding in found},
        "leaders": [*map(link, disagreeing)],
    }


def _title(subject: Subject, score: str | None) -> str:
    if subject.samples or not score:
        return f"{'Flagged in' if subject.samples else 'From'} {subject.checkpoint}"
    who = " vs ".join(subject.checkpoints) if subject.rival else f"Worst of {subject.checkpoint}"
    return f"{who} on {score}"


def _distinct(clips: Sequence[tuple[Subject, str]]) -> list[tuple[Subject, str]]:
    """One video serves every score of the same checkpoints on the same sample."""
    found: dict[tuple[frozenset[str], str], tuple[Subject, str]] = {}
    for subject, id in clips:
        found.setdefault((frozenset(subject.checkpoints), id), (subject, id))
    return list(found.values())
