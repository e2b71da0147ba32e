"""summary.parquet: every score of every checkpoint in every group, with its interval."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from wmscore.results import seeds, statistics
from wmscore.results.groups import OVERALL, Group
from wmscore.results.matrix import ScoreMatrix, measured, set_terms
from wmscore.results.scores import Score
from wmscore.results.scoresheet import Scoresheet
from wmscore.results.set_scores import FRECHET_LEVELS

SCHEMA = pa.schema(
    {
        **dict.fromkeys(("checkpoint", "level", "group", "metric"), pa.string()),
        "value": pa.float64(),
        "n": pa.int64(),
        "ci_low": pa.float64(),
        "ci_high": pa.float64(),
        "episodes": pa.int64(),
        "rank": pa.int64(),
        **dict.fromkeys(("complete", "unstable", "canonical"), pa.bool_()),
        "reason": pa.string(),
    }
)

# With two episodes, the influences on a distance between sets cancel, and its interval would have no width.
_FEWEST_EPISODES_FOR_A_SET = 3


def summary_table(sheet: Scoresheet, matrices: Iterable[ScoreMatrix], confidence: float) -> pa.Table:
    rows = [
        row
        for matrix in matrices
        for group in sheet.groups
        if _is_reported(matrix.score, group)
        for row in _rows(sheet, matrix, group, confidence)
    ]
    checkpoints = {name: i for i, name in enumerate(sheet.rows)}
    groups = {group: i for i, group in enumerate(sheet.groups)}
    rows.sort(key=lambda row: (checkpoints[row["checkpoint"]], groups[row["level"], row["group"]]))
    return pa.Table.from_pylist(
        rows, SCHEMA.append(pa.field("seed_spread", pa.float64())) if sheet.has_seeds else SCHEMA
    )


def _is_reported(score: Score, group: Group) -> bool:
    if score.kind == "rank":
        return group == OVERALL
    return score.kind != "frechet" or group[0] in FRECHET_LEVELS


def _intervals(
    score: Score, values: np.ndarray, estimate: statistics.Means, confidence: float
) -> tuple[np.ndarray, np.ndarray]:
    if score.kind in ("rate", "share"):
        return statistics.share_intervals(estimate, confidence)
    margin = statistics.margins(estimate, confidence)
    if not score.per_clip:
        margin[(estimate.episodes < _FEWEST_EPISODES_FOR_A_SET) | (score.kind == "rank")] = np.nan
    return np.maximum(values - margin, 0 if score.kind == "frechet" else -np.inf), values + margin


def _rows(
    sheet: Scoresheet, matrix: ScoreMatrix, group: Group, confidence: float
) -> Iterator[dict[str, Any]]:
    score, members = matrix.score, sheet.groups[group]
    reductions = [sheet.reduction(name, score) for name in matrix.checkpoints]
    if score.per_clip:
        estimate = statistics.means(matrix.terms[:, members], sheet.episodes[members])
        values = estimate.value
    else:
        pairs = (set_terms(reduction, score, sheet, group) for reduction in reductions)
        values, terms = map(np.array, zip(*pairs, strict=True))
        estimate = statistics.means(terms, sheet.episodes)
    low, high = _intervals(score, values, estimate, confidence)
    ranks = matrix.ranks(sheet.copies) if group == OVERALL else {}
    one_dataset = len({sheet.samples[i].dataset for i in members}) == 1
    ids = [sheet.ids[i] for i in members]

    for i, (name, reduction) in enumerate(zip(matrix.checkpoints, reductions, strict=True)):
        n, episodes, reason = int(estimate.sizes[i].sum()), int(np.count_nonzero(estimate.sizes[i])), None
        if np.isnan(values[i]):
            behind = measured(reduction, score)
            numbers = [sheet.episodes[j] for j in members if sheet.ids[j] in behind]
            n, episodes = len(numbers), len(set(numbers))
            reason = reduction.sets[score.name][group].reason if n else _why_none(sheet, name, score, ids)
        by_seed = reduction.seeds.get(score.name)
        yield {
            "checkpoint": name,
            "level": group[0],
            "group": group[1],
            "metric": score.name,
            "value": _or_null(values[i]),
            "n": n,
            "ci_low": _or_null(low[i]),
            "ci_high": _or_null(high[i]),
            "episodes": episodes,
            "rank": ranks.get(name),
            "complete": not matrix.gaps[i, members].any(),
            "unstable": score.kind == "frechet" and group[0] == "robot" and one_dataset,
            "canonical": sheet.run["metrics"][score.metric]["canonical"],
            "reason": reason,
            "seed_spread": seeds.spread(by_seed[id] for id in ids if id in by_seed) if by_seed else None,
        }


def _why_none(sheet: Scoresheet, checkpoint: str, score: Score, ids: list[str]) -> str:
    nulls = sheet.reduction(checkpoint, score).nulls.get(score.name, {})
    if reasons := Counter(nulls[id].reason for id in ids if id in nulls):
        return reasons.most_common(1)[0][0]
    if any(sheet.is_ok(checkpoint, id) for id in ids):
        return "does not apply to these samples"
    return "no sample was scored"


def _or_null(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
