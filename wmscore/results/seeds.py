"""A clip's records from several seeds as one record, so that the episode stays the unit."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from wmscore.declarations import Column, Declaration
from wmscore.schema import BETWEEN_SEEDS, Null, Record


class Merged(NamedTuple):
    # Its feature sets' arrays are (seeds, rows, dimensions).
    record: Record
    # By column, each seed's term in the order of the seeds, where all have one.
    terms: dict[str, list[float]]
    # For the columns that count events: the share of seeds with one, or under `best`, whether all have one.
    shares: dict[str, float]


def merged(declaration: Declaration, records: Sequence[Record], best: bool) -> Merged:
    """Each score is the mean over the seeds, or that of the best. Features are pooled either way."""
    scores: dict[str, float | Null] = {}
    frames = {
        name: _mean_series(r.frames[name] for r in records if name in r.frames)
        for name in _names(r.frames for r in records)
    }
    terms, shares = {}, {}
    for column in declaration.columns:
        name = column.name
        if len(records) > 1 and all(BETWEEN_SEEDS + name in record.arrays for record in records):
            scores[name] = _mean_distance([record.arrays[BETWEEN_SEEDS + name] for record in records])
        own = [record for record in records if name in record.scores]
        if not own:
            continue
        values = [record.scores[name] for record in own]
        numbers = [value for value in values if not isinstance(value, Null)]
        nulls = [value for value in values if isinstance(value, Null)]
        takes_best = best and column.better is not None
        # A seed that fails by its own fault is the model's too, and must not just drop out of the mean.
        fault = next((null for null in nulls if null.own_fault), None)
        is_event = column.summary == "share"
        spared = next((null for null in nulls if not null.own_fault), None) if is_event else None
        if takes_best and spared:
            scores[name] = spared
        elif takes_best and numbers:
            winner = own[values.index(value := _best(column, numbers))]
            scores[name] = value
            frames |= {name: winner.frames[name]} if name in winner.frames else {}
        else:
            scores[name] = fault or (float(np.mean(numbers)) if numbers else nulls[0])
        if is_event and not fault:
            terms[name] = [float(not isinstance(value, Null)) for value in values]
            shares[name] = min(terms[name]) if takes_best else float(np.mean(terms[name]))
        elif len(numbers) == len(records):
            terms[name] = numbers

    # Of notes and camera paths, the first seed's that has one.
    arrays = {name: array for record in reversed(records) for name, array in record.arrays.items()}
    for array in (features.array for features in declaration.feature_sets):
        found = [record.arrays[array] for record in records if array in record.arrays]
        if len(found) == len(records) and len({each.shape for each in found}) == 1:
            arrays[array] = np.array(found)
        else:
            arrays.pop(array, None)
            reasons = (record.scores.get(array) for record in records)
            scores[array] = next(filter(None, reasons), Null("its seeds' features differ in shape", True))
    notes = {name: text for record in reversed(records) for name, text in record.notes.items()}
    return Merged(Record(scores, frames, arrays, notes), terms, shares)


def _names(mappings: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(name for mapping in mappings for name in mapping))


def _best(column: Column, numbers: list[float]) -> float:
    return max(numbers) if column.better == "higher" else min(numbers)


def _mean_series(series: Iterable[np.ndarray]) -> np.ndarray:
    """Over the seeds that have a value in each frame."""
    rows = list(series)
    table = np.full((len(rows), max(map(len, rows))), np.nan)
    for row, values in zip(table, rows, strict=True):
        row[: len(values)] = values
    return np.ma.masked_invalid(table).mean(axis=0).filled(np.nan)


def _mean_distance(arrays: list[np.ndarray]) -> float:
    """The root mean square difference of two seeds, averaged over all pairs, on the rows that all have."""
    rows = np.array([array[: min(map(len, arrays))].ravel() for array in arrays], np.float64)
    from scipy.spatial.distance import pdist  # A third of a second, which every actor would pay.

    return float(pdist(rows).mean() / np.sqrt(rows.shape[1]))


def spread(terms: Iterable[Sequence[float]]) -> float | None:
    """The standard deviation of the figure that each seed alone would give, on the clips that have all."""
    rows = list(terms)
    count = max(map(len, rows), default=0)
    return (
        float(np.mean([row for row in rows if len(row) == count], axis=0).std(ddof=1)) if count > 1 else None
    )
