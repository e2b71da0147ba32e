"""Checkpoints of separate runs side by side, ranked and compared as if one run had scored them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from wmscore.errors import Refused
from wmscore.results import comparisons, summary
from wmscore.results.groups import episode_numbers
from wmscore.results.matrix import ScoreMatrix
from wmscore.results.model import Tables, where
from wmscore.results.options import VerdictOptions
from wmscore.results.recommendation import Recommender, picking_matrix
from wmscore.results.references import changed
from wmscore.results.scores import Score
from wmscore.results.verdict import standings
from wmscore.results.wording import listed
from wmscore.schema import BASELINES, Identity

_DEFINING = ("weights", "dtype", "options", "variant", "version", "code")


class Entry(NamedTuple):
    """A checkpoint of one output folder."""

    folder: str
    checkpoint: str


class Combined(NamedTuple):
    tables: Tables
    recommender: Recommender


def shared_scores(folders: Mapping[str, Tables]) -> list[Score]:
    """The scores that every folder has. Refuses folders in which they do not mean the same."""
    (first_name, first), *others = folders.items()
    scores = [s for s in first.scores.values() if all(s.name in other.scores for _, other in others)]
    if not scores:
        raise Refused(f"{' and '.join(folders)} have no score in common")

    def definition(results: Tables) -> dict[str, Any]:
        metrics = results.run["metrics"]
        named = {s.metric: {key: metrics[s.metric].get(key) for key in _DEFINING} for s in scores}
        seeds = results.run["settings"].get("seeds") or "mean"
        return dict(
            _flattened(
                {
                    "protocol": results.run["protocol"],
                    "--seeds": seeds,
                    "--real-set": results.run.get("real_set"),
                    **named,
                }
            )
        )

    for name, other in others:
        ours, theirs = definition(first), definition(other)
        for key in ours | theirs:
            if ours.get(key) != theirs.get(key):
                raise Refused(
                    f"{key} is {ours.get(key)} in {first_name} but {theirs.get(key)} in {name}, "
                    "so their scores are not comparable; score both with the same settings"
                )
    for (name, results), (other_name, other) in combinations(folders.items(), 2):
        if found := changed(results.run.get("references", {}), other.run.get("references", {})):
            what = listed(
                [f"the {'reference' if field == 'video' else field} of {id}" for id, field in found], 2
            )
            raise Refused(
                f"{what} changed between {name} and {other_name}, so their scores are not comparable; "
                "score both against the same benchmark"
            )
    return scores


def _flattened(nested: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in nested.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            # As run.json has it.
            yield prefix + key, list(value) if isinstance(value, tuple) else value


def combine(
    folders: Mapping[str, Tables],
    entries: Mapping[str, Entry],
    pairs: Sequence[comparisons.Pair] | None = None,
) -> Combined:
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

    matrices = {score.name: _matrix(score, list(samples), terms, figures) for score in scores}
    rows = []
    for score, matrix in matrices.items():
        ranks = matrix.ranks(copies)
        for name, gaps in zip(matrix.checkpoints, matrix.gaps, strict=True):
            rows.append(
                figures[name][score]
                | {"checkpoint": name, "rank": ranks.get(name), "complete": not gaps.any()}
            )

    episodes = episode_numbers(list(samples.values()))
    picking = matrices.get(verdict["rank_by"]) or picking_matrix(matrices.values())
    recommender = Recommender(episodes, options.confidence, picking, matrices.values(), verdict["by_aspects"])
    names = [name for name in entries if name not in BASELINES]
    joint = {
        **standings(recommender.recommend(names, copies), matrices),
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
    # What one folder's race or preset was is not true of all.
    run = {key: value for key, value in first.run.items() if key != "race" or len(folders) == 1}
    presets = dict.fromkeys(results.run["settings"].get("preset") for results in folders.values())
    run["settings"] = {
        **run["settings"],
        "preset": listed([name or "none" for name in presets]) if any(presets) else None,
    }
    tables = replace(
        first,
        summary=pa.Table.from_pylist(rows, summary.SCHEMA),
        comparisons=comparisons.comparisons_table(matrices.values(), episodes, options, {}, pairs),
        run={**run, "verdict": joint, "checkpoints": names, "scores": [vars(s) for s in scores]},
    )
    return Combined(tables, recommender)


def _samples(folders: Mapping[str, Tables], terms: Mapping[str, pa.Table]) -> dict[str, Identity]:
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


def _matrix(
    score: Score, ids: Sequence[str], terms: Mapping[str, pa.Table], figures: Mapping[str, Mapping[str, Any]]
) -> ScoreMatrix:
    names = [name for name in terms if score.name in figures[name]]
    position = {id: i for i, id in enumerate(ids)}
    # A checkpoint whose run lacks a sample is not ranked against one whose run has it.
    found, faults = np.full((len(names), len(ids)), np.nan), np.ones((len(names), len(ids)), bool)
    for row, name in enumerate(names):
        own = [position[id] for id in terms[name]["sample"].to_pylist()]
        found[row, own] = terms[name][score.name].to_numpy()
        faults[row, own] = [score.name in lacked for lacked in terms[name]["faults"].to_pylist()]
    values = np.array([figures[name][score.name]["value"] for name in names], dtype=float)
    return ScoreMatrix(score, names, found, values, faults)
