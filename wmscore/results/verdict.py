"""The `verdict` of run.json: the recommendation, the leader of each aspect, and the findings."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, get_args

import numpy as np

from wmscore.declarations import Aspect
from wmscore.results.findings import Findings
from wmscore.results.headline import Headline
from wmscore.results.matrix import ScoreMatrix
from wmscore.results.model import where
from wmscore.results.options import VerdictOptions
from wmscore.results.recommendation import Recommendation
from wmscore.schema import REFERENCE

# A score that stillness wins may be this much better than the real clips' by chance.
_UNDERCUT = 0.05


def standings(recommendation: Recommendation, matrices: Mapping[str, ScoreMatrix]) -> dict[str, Any]:
    """The part of a verdict that a leaderboard needs."""
    return {
        "rank_by": recommendation.picking.score.name if recommendation.picking else None,
        "best": recommendation.best,
        "order": recommendation.order,
        "ranks": recommendation.ranks(),
        "steps": [
            {
                "aspect": step.matrix.score.aspect,
                "score": step.matrix.score.name,
                "margin": step.matrix.score.margin,
                "leader": step.leader,
                "dropped": list(step.dropped),
                "skipped": step.skipped,
                "untested": step.untested,
            }
            for step in recommendation.steps
        ],
        "too_still": {
            name: _too_still(matrix, recommendation)
            for name, matrix in matrices.items()
            if matrix.score.rewards_stillness
        },
    }


def _too_still(matrix: ScoreMatrix, recommendation: Recommendation) -> list[str]:
    """Those that earn nothing by this score: they undercut the real clips, or fail to move as they should."""
    real = matrix.value(REFERENCE) if REFERENCE in matrix.checkpoints else np.nan
    astray = {
        n for step in recommendation.steps if step.matrix.score.aspect != "memory" for n in step.dropped
    }
    astray.update(recommendation.unranked if recommendation.best else ())
    return [
        name
        for name in recommendation.order
        if name in astray or matrix.score.sign * (matrix.value(name) - real) > _UNDERCUT * abs(real)
    ]


def _leaders(findings: Findings, too_still: Mapping[str, Collection[str]]) -> Iterator[dict[str, Any]]:
    matrices, recommendation = findings.matrices.values(), findings.recommendation
    for aspect in get_args(Aspect):
        found = [matrix for matrix in matrices if matrix.score.aspect == aspect and matrix.can_rank]
        found.sort(key=lambda matrix: matrix is not recommendation.picking)
        # To be intact is to be so in every way.
        found = found if aspect == "intact" else found[:1]
        names = [name for name in recommendation.ranked if found and all(m.has_value(name) for m in found)]
        if not names:
            continue
        merits = {name: sum(matrix.standing(name)[0] for matrix in found) for name in names}
        leaders = [name for name in names if merits[name] == min(merits.values())]
        score = found[0].score.name
        ties = where(findings.comparisons, b=leaders[0], metric=score, verdict="tied")["a"].to_pylist()
        tied = [name for name in names if name in ties and name not in leaders and len(found) == 1]
        leaders, tied = ([n for n in group if n not in too_still.get(score, ())] for group in (leaders, tied))
        if leaders:
            values = {matrix.score.name: matrix.shown(leaders[0]) for matrix in found}
            yield {"aspect": aspect, "leaders": leaders, "tied": tied, "values": values}


def describe(findings: Findings, options: VerdictOptions) -> dict[str, Any]:
    sheet, recommendation, matrices = findings.sheet, findings.recommendation, findings.matrices
    picking, best, tied = recommendation.picking, recommendation.best, []
    if picking and best:
        headline = Headline(
            sheet,
            recommendation,
            picking,
            best,
            findings.comparisons,
            options.confidence,
            findings.stopped_early,
        )
        answer, tied = str(headline), headline.against_best("tied", recommendation.contenders)
    else:
        answer = _why_none(findings, options.rank_by)
    board = standings(recommendation, matrices)
    return {
        "answer": answer,
        "findings": [finding.text for finding in findings.all],
        **board,
        "by_aspects": options.rank_by is None,
        "tied": tied,
        "aspects": list(_leaders(findings, board["too_still"])),
        "flags": findings.flags(tied),
        "copies": list(sheet.copies),
        "samples": len(sheet.ids),
        "dropped": dict(sheet.dropped),
        "confidence": options.confidence,
        "seed": options.seed,
    }


def _why_none(findings: Findings, rank_by: str | None) -> str:
    sheet, picking = findings.sheet, findings.recommendation.picking
    if not sheet.ids:
        return "No checkpoint is ranked: no sample could be scored."
    if picking:
        cause = "lacks samples that another has"
        if findings.recommendation.order[0] in sheet.copies:
            cause = "copies the reference"
        return f"No checkpoint is ranked on {picking.score.name}: every one {cause}."
    still = next((name for name, matrix in findings.matrices.items() if matrix.can_rank), None)
    if still and not rank_by:
        return (
            f"No checkpoint is recommended: one that stands still would win {still}. "
            f"Add another metric, or insist with --rank-by {still}."
        )
    return f"No checkpoint is ranked: none has {rank_by or 'a score with a direction'}."
