"""What a scoresheet's figures do not say by themselves: how seeds were merged, and why a column is absent."""

from collections import Counter
from collections.abc import Iterator

from wmscore.results import seeds
from wmscore.results.scores import Score
from wmscore.results.scoresheet import Scoresheet
from wmscore.results.wording import listed


def caveats(sheet: Scoresheet, rank_by: str | None) -> Iterator[str]:
    yield from _on_seeds(sheet)
    requested = [*(sheet.run.get("settings", {}).get("metrics") or ()), *filter(None, [rank_by])]
    for name in dict.fromkeys(name.strip().lower() for name in requested) if sheet.ids else ():
        scores = [score for score in sheet.scores if score.metric == name]
        scores = scores or [score for score in sheet.scores if score.name == name]
        if scores and not any(_has_value(sheet, score) for score in scores):
            yield f"{name} has no column: {_why_no_value(sheet, scores[0])}."


def _has_value(sheet: Scoresheet, score: Score) -> bool:
    for reduction in (sheet.reduction(name, score) for name in sheet.checkpoints):
        of_sets = (found.value is not None for found in reduction.sets.get(score.name, {}).values())
        is_share = score.kind == "share" and score.name in reduction.nulls
        if reduction.scores.get(score.name) or any(of_sets) or is_share:
            return True
    return False


def _why_no_value(sheet: Scoresheet, score: Score) -> str:
    reasons: Counter[str] = Counter()
    for reduction in (sheet.reduction(name, score) for name in sheet.checkpoints):
        reasons.update(null.reason for null in reduction.nulls.get(score.name, {}).values())
        reasons.update(f"it {found.reason}" for found in reduction.sets.get(score.name, {}).values())
    if reasons:
        return reasons.most_common(1)[0][0]
    metric = next(metric for metric in sheet.metrics if metric.name == score.metric)
    reads = [{"meta": "state"}.get(field, field) for field in getattr(metric, "reads", ())]
    return f"it needs a {' or a '.join(reads)}, which no sample has" if reads else "it applies to no sample"


def _on_seeds(sheet: Scoresheet) -> Iterator[str]:
    if not sheet.has_seeds:
        return
    spreads = {}
    for score in (score for score in sheet.scores if score.better):
        terms = (
            sheet.reduction(name, score).seeds.get(score.name, {}).values() for name in sheet.checkpoints
        )
        if found := [spread for spread in map(seeds.spread, terms) if spread is not None]:
            spreads[score.name] = max(found)
    low, high = min(sheet.seed_counts.values()), max(sheet.seed_counts.values())
    rule = "best" if sheet.run.get("settings", {}).get("seeds") == "best" else "mean"
    text = f"Each clip's scores are the {rule} of its {f'{low} to ' * (low < high)}{high} seeds."
    if figures := [f"{spread:.2g} in {name}" for name, spread in list(spreads.items())[:3]]:
        text += (
            f" From seed to seed, a checkpoint's figure has a standard deviation of up to {listed(figures)}."
        )
    yield text
