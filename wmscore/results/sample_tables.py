"""samples.parquet, frames.parquet and terms.parquet: the tables with rows for single clips."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from wmscore.results.matrix import Panel
from wmscore.results.scoresheet import Gathered
from wmscore.schema import REFERENCE


def samples_table(gathered: Gathered, panels: Mapping[str, Panel]) -> pa.Table:
    evidence = gathered.evidence
    rows = [
        (name, sample, evidence.outcomes[name, sample.id])
        for name in evidence.checkpoints
        for sample in sorted(evidence.samples, key=lambda sample: sample.id)
        if (name, sample.id) in evidence.outcomes
    ]
    keys = [(name, sample.id) for name, sample, _ in rows]
    notes, nulls = _notes(gathered), _null_reasons(gathered)

    def text(values: object) -> pa.Array:
        return pa.array(values, pa.string())

    columns = {"checkpoint": text(name for name, _ in keys), "sample": text(id for _, id in keys)}
    for field in ("dataset", "embodiment", "robot", "episode"):
        columns[field] = text(getattr(sample, field) for _, sample, _ in rows)
    columns["status"] = text(outcome.status for *_, outcome in rows)
    columns["reason"] = text(outcome.reason for *_, outcome in rows)
    for score in (panel.score for panel in panels.values() if panel.score.per_clip):
        values = {
            name: gathered.reduction(name, score).scores.get(score.name, {}) for name in evidence.checkpoints
        }
        columns[score.name] = pa.array([values[name].get(id) for name, id in keys], pa.float64())
    columns["nulls"] = text(
        f"all: dropped for every checkpoint: {gathered.dropped[id]}"
        if id in gathered.dropped
        else _lines({", ".join(names): reason for reason, names in nulls[name, id].items()})
        for name, id in keys
    )
    columns["notes"] = text(_lines(notes[key]) for key in keys)
    return pa.table(columns)


def _lines(named: Mapping[str, str]) -> str | None:
    return "\n".join(f"{name}: {' '.join(text.splitlines())}" for name, text in named.items()) or None


def _notes(gathered: Gathered) -> dict[tuple[str, str], dict[str, str]]:
    notes: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for (checkpoint, _), reduction in gathered.reductions.items():
        for name, texts in reduction.notes.items():
            for id, text in texts.items():
                notes[checkpoint, id][name] = text
    return notes


def _null_reasons(gathered: Gathered) -> dict[tuple[str, str], dict[str, list[str]]]:
    """For each pair, the scores that are null for each reason."""
    nulls: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for checkpoint in gathered.evidence.checkpoints:
        for score in gathered.scores:
            for id, null in gathered.reduction(checkpoint, score).nulls.get(score.name, {}).items():
                nulls[checkpoint, id][null.reason].append(score.name)
    return nulls


def frames_table(gathered: Gathered) -> pa.Table:
    """A row for each frame that has any score."""
    series: dict[str, dict[str, Mapping[str, np.ndarray]]] = {
        name: {} for name in gathered.evidence.checkpoints
    }
    hidden = {score.name for score in gathered.scores if score.uses_reference}
    for (checkpoint, _), reduction in gathered.reductions.items():
        shown = reduction.frames.keys() - hidden if checkpoint == REFERENCE else reduction.frames
        series[checkpoint] |= {name: by_id for name, by_id in reduction.frames.items() if name in shown}
    names = list(dict.fromkeys(name for r in gathered.reductions.values() for name in r.frames))
    schema = pa.schema(
        {"checkpoint": pa.string(), "sample": pa.string(), "frame": pa.int64()}
        | dict.fromkeys(names, pa.float64())
    )

    tables = [schema.empty_table()]
    for checkpoint, found in series.items():
        lengths = np.array(
            [max((len(by_id.get(id, ())) for by_id in found.values()), default=0) for id in gathered.ids],
            dtype=int,
        )
        starts = lengths.cumsum() - lengths
        values = np.full((len(names), lengths.sum()), np.nan)
        for column, name in zip(values, names, strict=True):
            by_id = found.get(name, {})
            for id, start in zip(gathered.ids, starts, strict=True):
                if id in by_id:
                    column[start : start + len(by_id[id])] = by_id[id]
        rows = np.flatnonzero(np.isfinite(values).any(axis=0))
        samples = np.repeat(np.arange(len(lengths)), lengths)[rows]
        keys = [pa.repeat(checkpoint, len(rows)), pa.array(gathered.ids, pa.string()).take(samples)]
        scores = [pa.array(column, mask=~np.isfinite(column)) for column in values.take(rows, axis=1)]
        tables.append(pa.table([*keys, rows - starts[samples], *scores], schema=schema))
    return pa.concat_tables(tables)


def terms_table(gathered: Gathered, panels: Mapping[str, Panel]) -> pa.Table:
    """Every checkpoint with every sample that was not dropped, in that order."""
    names = gathered.evidence.checkpoints
    columns = {"checkpoint": pa.array([name for name in names for _ in gathered.ids], pa.string())}
    for column, field in (("sample", "id"), ("dataset", "dataset"), ("episode", "episode")):
        columns[column] = pa.array([getattr(s, field) for s in gathered.samples] * len(names), pa.string())
    for panel in panels.values():
        terms = np.full((len(names), len(gathered.ids)), np.nan)
        terms[[names.index(name) for name in panel.checkpoints]] = panel.terms
        columns[panel.score.name] = pa.array(terms.ravel(), mask=np.isnan(terms.ravel()))
    return pa.table(columns)
