"""Checkpoints of separate runs side by side, ranked and compared as if one run had scored them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from wmscore.errors import Refused
from wmscore.results import comparisons, summary
from wmscore.results.groups import episode_numbers
from wmscore.results.matrix import Panel
from wmscore.results.model import Results, where
from wmscore.results.options import VerdictOptions
from wmscore.results.scores import Score
from wmscore.results.verdict import standing
from wmscore.schema import BASELINES, Identity

_DEFINING = ("weights", "dtype", "options", "variant", "version")


class Entry(NamedTuple):
    """A checkpoint of one output folder."""

    folder: str
    checkpoint: str


def shared_scores(folders: Mapping[str, Results]) -> list[Score]:
    """The scores that every folder has. Refuses folders in which they do not mean the same."""
    (first_name, first), *others = folders.items()
    scores = [s for s in first.scores.values() if all(s.name in other.scores for _, other in others)]
    if not scores:
        raise Refused(f"{' and '.join(folders)} have no score in common")

    def definition(results: Results) -> dict[str, Any]:
        metrics = results.run["metrics"]
        named = {s.metric: {key: metrics[s.metric][key] for key in _DEFINING} for s in scores}
        return dict(_flattened({"protocol": results.run["protocol"], **named}))

    for name, other in others:
        ours, theirs = definition(first), definition(other)
        for key in ours | theirs:
            if ours.get(key) != theirs.get(key):
                raise Refused(
                    f"{key} is {ours.get(key)} in {first_name} but {theirs.get(key)} in {name}, "
                    "so their scores are not comparable; score both with the same settings"
                )
    return scores


def _flattened(nested: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in nested.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def combine(
    folders: Mapping[str, Results],
    entries: Mapping[str, Entry],
    pairs: Sequence[comparisons.Pair] | None = None,
) -> Results:
    """The overall summary and the comparisons of these entries under new names; by default of all pairs.

    The confidence level, the seed, the ranking score and all the other tables are the first folder's.
    """
    scores, first = shared_scores(folders), next(iter(folders.values()))
    verdict = first.run["verdict"]
    options = VerdictOptions(confidence=verdict["confidence"], seed=verdict["seed"])
    terms = {name: where(folders[e.folder].terms, checkpoint=e.checkpoint) for name, e in entries.items()}
    samples = _samples(folders, terms)
    figures = {
        name: {
            f["metric"]: f
            for f in where(folders[e.folder].summary, checkpoint=e.checkpoint, level="overall").to_pylist()
        }
        for name, e in entries.items()
    }
    copies = [
        name for name, e in entries.items() if e.checkpoint in folders[e.folder].run["verdict"]["copies"]
    ]

    panels = {score.name: _panel(score, list(samples), terms, figures) for score in scores}
    equal, episodes = comparisons.twins(panels.values()), episode_numbers(list(samples.values()))
    rows, tables = [], [comparisons.SCHEMA.empty_table()]
    for score, panel in panels.items():
        ranks = panel.ranks(copies)
        for name, gaps in zip(panel.checkpoints, panel.gaps, strict=True):
            rows.append(
                figures[name][score]
                | {"checkpoint": name, "rank": ranks.get(name), "complete": not gaps.any()}
            )
        if panel.score.better:
            chosen = pairs or comparisons.all_pairs(panel)
            tables.append(comparisons.compare(panel, chosen, equal, episodes, options))

    ranking = panels.get(verdict["rank_by"]) or next((p for p in panels.values() if p.score.better), None)
    names = [name for name in entries if name not in BASELINES]
    joint = {
        "rank_by": ranking and ranking.score.name,
        "order": standing(ranking, names, copies),
        "flags": {},
        "copies": copies,
        "samples": len(samples),
        "dropped": {
            id: reason
            for results in folders.values()
            for id, reason in results.run["verdict"]["dropped"].items()
            if id not in samples
        },
        "confidence": options.confidence,
    }
    return replace(
        first,
        summary=pa.Table.from_pylist(rows, summary.SCHEMA),
        comparisons=pa.concat_tables(tables),
        run={**first.run, "verdict": joint, "checkpoints": names, "scores": [vars(s) for s in scores]},
    )


def _samples(folders: Mapping[str, Results], terms: Mapping[str, pa.Table]) -> dict[str, Identity]:
    """The samples that any entry has, sorted by id."""
    ids = [set(results.terms["sample"].to_pylist()) for results in folders.values()]
    if not set.intersection(*ids):
        raise Refused(f"{' and '.join(folders)} have no sample in common")
    found = {
        row["sample"]: Identity(id=row["sample"], dataset=row["dataset"], episode=row["episode"])
        for table in terms.values()
        for row in table.select(["sample", "dataset", "episode"]).to_pylist()
    }
    return dict(sorted(found.items()))


def _panel(
    score: Score, ids: Sequence[str], terms: Mapping[str, pa.Table], figures: Mapping[str, Mapping[str, Any]]
) -> Panel:
    names = [name for name in terms if score.name in figures[name]]
    position = {id: i for i, id in enumerate(ids)}
    matrix = np.full((len(names), len(ids)), np.nan)
    for row, name in zip(matrix, names, strict=True):
        row[[position[id] for id in terms[name]["sample"].to_pylist()]] = terms[name][score.name].to_numpy()
    values = np.array([figures[name][score.name]["value"] for name in names], dtype=float)
    expected = ~np.isnan(matrix[[name not in BASELINES for name in names]]).all(axis=0)
    return Panel(score, names, matrix, values, np.isnan(matrix) & expected)
