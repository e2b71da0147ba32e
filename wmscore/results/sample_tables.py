"""samples.parquet, frames.parquet and terms.parquet: the tables with rows for single clips."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from wmscore.declarations import LENGTH_NOTE
from wmscore.results.matrix import ScoreMatrix
from wmscore.results.scoresheet import Scoresheet
from wmscore.schema import KEY_COLUMNS, REFERENCE


def samples_table(sheet: Scoresheet, matrices: Mapping[str, ScoreMatrix]) -> pa.Table:
    rows = [
        (name, sample, sheet.outcomes[name, sample.id])
        for name in sheet.rows
        for sample in sorted(sheet.all_samples, key=lambda sample: sample.id)
        if (name, sample.id) in sheet.outcomes
    ]
    keys = [(name, sample.id) for name, sample, _ in rows]
    notes, nulls = _notes(sheet), _null_reasons(sheet)

    def text(values: object) -> pa.Array:
        return pa.array(values, pa.string())

    columns = {"checkpoint": text(name for name, _ in keys), "sample": text(id for _, id in keys)}
    for field in ("dataset", "embodiment", "robot", "episode"):
        columns[field] = text(getattr(sample, field) for _, sample, _ in rows)
    columns["status"] = text(outcome.status for *_, outcome in rows)
    columns["reason"] = text(outcome.reason for *_, outcome in rows)
    for score in (matrix.score for matrix in matrices.values() if matrix.score.per_clip):
        values = {name: sheet.reduction(name, score).scores.get(score.name, {}) for name in sheet.rows}
        columns[score.name] = pa.array([values[name].get(id) for name, id in keys], pa.float64())
    columns["nulls"] = text(
        f"all: dropped for every checkpoint: {sheet.dropped[id]}"
        if id in sheet.dropped
        else _lines({", ".join(names): reason for reason, names in nulls[name, id].items()})
        for name, id in keys
    )
    columns["notes"] = text(_lines(notes[key]) for key in keys)
    extra = (
        {"seeds": pa.array([sheet.seed_counts.get(key) for key in keys], pa.int64())}
        if sheet.has_seeds
        else {}
    )
    labels = {sample.id: dict(sample.labels) for sample in sheet.all_samples}
    for label in sorted({label for own in labels.values() for label in own} - {"episode"}):
        is_taken = label in columns or label in extra
        extra[f"label_{label}" if is_taken else label] = text(labels[id].get(label) for _, id in keys)
    return pa.table(extra | columns).select(list(columns | extra))


def _lines(named: Mapping[str, str]) -> str | None:
    return "\n".join(f"{name}: {' '.join(text.splitlines())}" for name, text in named.items()) or None


def _notes(sheet: Scoresheet) -> dict[tuple[str, str], dict[str, str]]:
    notes: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    # Every clip has these, and the findings tell where they differ.
    routine = {LENGTH_NOTE, *(note for metric in sheet.metrics for note in metric.conditions)}
    for (checkpoint, _), reduction in sheet.reductions.items():
        for name, texts in reduction.notes.items():
            for id, text in () if name in routine else texts.items():
                notes[checkpoint, id][name] = text
    return notes


def _null_reasons(sheet: Scoresheet) -> dict[tuple[str, str], dict[str, list[str]]]:
    """For each pair, the scores that are null for each reason."""
    nulls: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for checkpoint in sheet.rows:
        for score in sheet.scores:
            for id, null in sheet.reduction(checkpoint, score).nulls.get(score.name, {}).items():
                nulls[checkpoint, id][null.reason].append(score.name)
    return nulls


def frames_table(sheet: Scoresheet) -> pa.Table:
    """A row for each frame that has any score."""
    series: dict[str, dict[str, Mapping[str, np.ndarray]]] = {name: {} for name in sheet.rows}
    hidden = {score.name for score in sheet.scores if score.uses_reference}
    # A series may have the name of another metric's score, or of its series.
    owners = {score.name: score.metric for score in sheet.scores} | dict.fromkeys(KEY_COLUMNS, "")
    names: dict[str, None] = {}
    for (checkpoint, metric), reduction in sheet.reductions.items():
        for name, by_id in reduction.frames.items():
            column = name if owners.setdefault(name, metric) == metric else f"{metric}.{name}"
            names[column] = None
            if checkpoint != REFERENCE or column not in hidden:
                series[checkpoint][column] = by_id
    schema = pa.schema(
        {"checkpoint": pa.string(), "sample": pa.string(), "frame": pa.int64()}
        | dict.fromkeys(names, pa.float64())
    )

    tables = [schema.empty_table()]
    for checkpoint, found in series.items():
        lengths = np.array(
            [max((len(by_id.get(id, ())) for by_id in found.values()), default=0) for id in sheet.ids],
            dtype=int,
        )
        starts = lengths.cumsum() - lengths
        values = np.full((len(names), lengths.sum()), np.nan)
        for column, name in zip(values, names, strict=True):
            by_id = found.get(name, {})
            for id, start in zip(sheet.ids, starts, strict=True):
                if id in by_id:
                    column[start : start + len(by_id[id])] = by_id[id]
        rows = np.flatnonzero(np.isfinite(values).any(axis=0))
        samples = np.repeat(np.arange(len(lengths)), lengths)[rows]
        keys = [pa.repeat(checkpoint, len(rows)), pa.array(sheet.ids, pa.string()).take(samples)]
        scores = [pa.array(column, mask=~np.isfinite(column)) for column in values.take(rows, axis=1)]
        tables.append(pa.table([*keys, rows - starts[samples], *scores], schema=schema))
    return pa.concat_tables(tables)


def terms_table(sheet: Scoresheet, matrices: Mapping[str, ScoreMatrix]) -> pa.Table:
    """Every checkpoint with every sample that was not dropped, in that order.

    `faults` names the scores that it lacks there by its own fault.
    """
    names = sheet.rows
    columns = {"checkpoint": pa.array([name for name in names for _ in sheet.ids], pa.string())}
    for column, field in (("sample", "id"), ("dataset", "dataset"), ("episode", "episode")):
        columns[column] = pa.array([getattr(s, field) for s in sheet.samples] * len(names), pa.string())
    faults: list[list[str]] = [[] for _ in range(len(names) * len(sheet.ids))]
    for matrix in matrices.values():
        terms, rows = (
            np.full((len(names), len(sheet.ids)), np.nan),
            list(map(names.index, matrix.checkpoints)),
        )
        terms[rows] = matrix.terms
        columns[matrix.score.name] = pa.array(terms.ravel(), mask=np.isnan(terms.ravel()))
        for row, position in np.argwhere(matrix.faults):
            faults[rows[row] * len(sheet.ids) + position].append(matrix.score.name)
    return pa.table(columns | {"faults": pa.array(faults, pa.list_(pa.string()))})
