"""From one checkpoint's records of one metric to all that the tables need, without the features."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from threading import Lock
from typing import Any, Self

import numpy as np

from wmscore.declarations import Declaration, FeatureSet
from wmscore.results.groups import Group
from wmscore.results.seeds import merged
from wmscore.results.set_scores import SetScore, SetScorer
from wmscore.schema import Identity, Null, Record, pack, unpack

# Part of a stored reduction's key: raise it when a reduction's content changes.
VERSION = 1


@dataclass(frozen=True)
class Reduction:
    """Each mapping goes from the name of a score, note or array to the samples that have one."""

    scores: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    nulls: Mapping[str, Mapping[str, Null]] = field(default_factory=dict)
    notes: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    frames: Mapping[str, Mapping[str, np.ndarray]] = field(default_factory=dict)
    paths: Mapping[str, Mapping[str, np.ndarray]] = field(default_factory=dict)
    # For each score of a whole set: the samples behind it, sorted by id, and its value in each group.
    members: Mapping[str, Sequence[str]] = field(default_factory=dict)
    sets: Mapping[str, Mapping[Group, SetScore]] = field(default_factory=dict)
    # Of the samples with several seeds; see seeds.Merged.
    seeds: Mapping[str, Mapping[str, Sequence[float]]] = field(default_factory=dict)
    shares: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        # One array for all samples: opening a member of an npz file costs more than reading it.
        series = {"frames": self.frames, "paths": self.paths}
        arrays = {
            f"{kind}.{name}": np.concatenate(list(by_sample.values()), dtype=np.float64)
            for kind, named in series.items()
            for name, by_sample in named.items()
        }
        lengths = {kind: _map(named, len) for kind, named in series.items()}
        sets = {
            name: [
                [*group, s.n, s.value, None if s.influence is None else s.influence.tolist(), s.reason]
                for group, s in by_group.items()
            ]
            for name, by_group in self.sets.items()
        }
        header: dict[str, Any] = {"scores": self.scores, "nulls": _map(self.nulls, vars), "notes": self.notes}
        header |= {"seeds": self.seeds, "shares": self.shares} if self.seeds or self.shares else {}
        return pack({**header, "lengths": lengths, "samples": self.members, "sets": sets}, arrays)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        header, arrays = unpack(content)

        def split(kind: str, name: str) -> dict[str, np.ndarray]:
            lengths = header["lengths"][kind][name]
            whole, ends = arrays[f"{kind}.{name}"], accumulate(lengths.values())
            return {id: whole[end - n : end] for (id, n), end in zip(lengths.items(), ends, strict=True)}

        frames, paths = ({n: split(kind, n) for n in header["lengths"][kind]} for kind in ("frames", "paths"))
        sets = {
            name: {
                (level, group): SetScore(n, value, None if influence is None else np.array(influence), reason)
                for level, group, n, value, influence, reason in rows
            }
            for name, rows in header["sets"].items()
        }
        nulls = _map(header["nulls"], lambda null: Null(**null))
        of_seeds = header.get("seeds", {}), header.get("shares", {})
        return cls(
            header["scores"], nulls, header["notes"], frames, paths, header["samples"], sets, *of_seeds
        )


def _map(named: Mapping[str, Mapping[str, Any]], convert: Callable[[Any], Any]) -> dict[str, dict[str, Any]]:
    return {name: {id: convert(value) for id, value in values.items()} for name, values in named.items()}


class Reducer:
    """Reduces the records of any checkpoint that has exactly these samples. Threads may share it.

    `references` holds the real clips' records where the metric has feature sets. The work on them is shared.
    """

    def __init__(
        self,
        declaration: Declaration,
        samples: Sequence[Identity],
        references: Mapping[str, Record],
        best_seed: bool = False,
    ) -> None:
        self._best_seed = best_seed
        self._declaration, self._references = declaration, references
        self._samples = sorted(samples, key=lambda sample: sample.id)
        self._set_scorers: dict[FeatureSet, tuple[list[Identity], SetScorer]] = {}
        self._lock = Lock()

    def __call__(self, found: Mapping[str, Record | Sequence[Record]]) -> Reduction:
        """From each sample's record, or its seeds' records."""
        records: dict[str, Record] = {}
        seeds, shares = (defaultdict[str, dict[str, Any]](dict) for _ in range(2))
        for sample in self._samples:
            own = found[sample.id]
            if isinstance(own, Record) or len(own) == 1:
                records[sample.id] = own if isinstance(own, Record) else own[0]
                continue
            records[sample.id], terms, events = merged(self._declaration, own, self._best_seed)
            for table, values in ((seeds, terms), (shares, events)):
                for name, value in values.items():
                    table[name][sample.id] = value
        return replace(self._reduced(records), seeds=dict(seeds), shares=dict(shares))

    def _reduced(self, records: Mapping[str, Record]) -> Reduction:
        scores, nulls, notes, frames, paths = (defaultdict[str, dict[str, Any]](dict) for _ in range(5))
        columns = {column.name for column in self._declaration.columns}
        for sample in self._samples:
            record = records[sample.id]
            for name, value in record.scores.items():
                if name not in columns:
                    continue
                if isinstance(value, Null):
                    nulls[name][sample.id] = value
                else:
                    scores[name][sample.id] = float(value)
            for name, text in record.notes.items():
                notes[name][sample.id] = text
            for name, values in record.frames.items():
                frames[name][sample.id] = values
            for name in self._declaration.camera_paths:
                if name in record.arrays:
                    paths[name][sample.id] = record.arrays[name]

        members: dict[str, Sequence[str]] = {}
        sets: dict[str, Mapping[Group, SetScore]] = {}
        for features in self._declaration.feature_sets:
            faults = {s.id: self._fault(features.array, s.id, records[s.id]) for s in self._samples}
            faults |= self._unequal_widths(features.array, [id for id in faults if faults[id] is None])
            usable = [sample for sample in self._samples if faults[sample.id] is None]
            for name in features.names:
                members[name] = [sample.id for sample in usable]
                nulls[name] = {id: fault for id, fault in faults.items() if fault}
            if usable:
                generated = [records[sample.id].arrays[features.array] for sample in usable]
                sets |= self._set_scorer(features, usable)(generated)
        return Reduction(dict(scores), dict(nulls), dict(notes), dict(frames), dict(paths), members, sets)

    def _fault(self, array: str, id: str, record: Record) -> Null | None:
        """Why a clip's features cannot join the set, if they cannot."""
        real = self._references[id]
        for side, whose in ((real, "reference"), (record, "generation")):
            own_fault = whose == "generation"
            if array not in side.arrays:
                null = side.scores.get(array)
                null = null if isinstance(null, Null) else Null(f"the {whose} has no features")
                return Null(null.reason, null.own_fault and own_fault)
            if not np.isfinite(side.arrays[array]).all():
                return Null(f"the {whose}'s features are not finite", own_fault)
        shape, expected = record.arrays[array].shape[-2:], real.arrays[array].shape
        if shape != expected:
            return Null(f"features of shape {shape} do not pair with the reference's {expected}", True)
        return None

    def _unequal_widths(self, array: str, ids: list[str]) -> dict[str, Null]:
        widths = sorted({self._references[id].arrays[array].shape[1] for id in ids})
        null = Null(f"the clips' features differ in their dimensions: {', '.join(map(str, widths[:3]))}")
        return dict.fromkeys(ids, null) if len(widths) > 1 else {}

    def _set_scorer(self, features: FeatureSet, usable: list[Identity]) -> SetScorer:
        # Only the latest is kept: a reference's factors take hundreds of megabytes.
        with self._lock:
            if features not in self._set_scorers or self._set_scorers[features][0] != usable:
                real = [self._references[sample.id].arrays[features.array] for sample in usable]
                self._set_scorers[features] = usable, SetScorer(features, usable, real)
            return self._set_scorers[features][1]
