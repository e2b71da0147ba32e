"""A rollout's findings in words, as report.md and in the terminal."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from wmscore.analyze.plots import PLOTS
from wmscore.analyze.rollout import Rollout
from wmscore.report.grids import text_grid
from wmscore.report.pages import templates
from wmscore.results.wording import listed
from wmscore.schema import Null
from wmscore.scorers.base import Metric


def findings(rollout: Rollout) -> Iterator[tuple[str, str]]:
    """A title and a sentence for each metric. It leads with the reason where the headline is null."""
    for metric in (metric for metric in rollout.metrics if metric.columns):
        phrases = metric.phrases or {metric.columns[0].name: "{:.4g}"}
        values = [
            (rollout.found.scores.get(name, Null("it does not apply")), text)
            for name, text in phrases.items()
        ]
        parts = [phrase.format(value) for value, phrase in values if not isinstance(value, Null)]
        if isinstance(headline := values[0][0], Null):
            parts.insert(0, headline.reason)
        parts += [note for name, note in rollout.records[metric.name].notes.items() if name in metric.flags]
        yield metric.title or metric.name, "; ".join(parts)


def null_reasons(scores: Mapping[str, float | Null]) -> dict[str, list[str]]:
    names = defaultdict(list)
    for name, value in scores.items():
        if isinstance(value, Null):
            names[value.reason].append(name)
    return names


def number(value: float | Null | None) -> str:
    if value is None or isinstance(value, Null):
        return "–"
    return f"{value:z.0f}" if abs(value) >= 1000 else f"{round(value, 7):z.4g}"


def _section(metric: Metric, rollout: Rollout, reference: Rollout | None) -> dict[str, object]:
    record = rollout.records[metric.name]
    sides = [record.scores, reference.found.scores] if reference else [record.scores]
    rows = [
        [c.name, *(number(side.get(c.name)) for side in sides), c.description + f" ({c.unit})" * bool(c.unit)]
        for c in metric.columns
        if not isinstance(record.scores.get(c.name, Null("")), Null)
    ]
    nulls = {
        why: listed(names, most=9) if rows else "any score"
        for why, names in null_reasons(record.scores).items()
    }
    headings = ["score", "value", *["reference"] * bool(reference), "meaning"]
    plots = [name for name, (drawn, _) in PLOTS.items() if drawn in record.frames or drawn in record.arrays]
    return {"grid": text_grid(metric.title or metric.name, headings, rows), "nulls": nulls, "plots": plots}


def report(rollout: Rollout, reference: Rollout | None) -> str:
    facts = {
        "frames": f"{rollout.n_frames}" + (f" at {rollout.fps:.4g} a second" if rollout.fps else ""),
        "pose": rollout.pose,
        "prompt": rollout.sample.prompt,
        "reference": reference and reference.name,
    }
    sections = [_section(metric, rollout, reference) for metric in rollout.metrics]
    template = templates().get_template("rollout.md")
    return template.render(
        name=rollout.name,
        findings=findings(rollout),
        facts={**facts, **rollout.found.notes},
        sections=sections,
    )
