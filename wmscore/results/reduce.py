"""From one checkpoint's records of one metric to all that the tables need, without the features."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from threading import RLock
from typing import Any, Self

import numpy as np

from wmscore.declarations import Declaration, FeatureSet
from wmscore.results.groups import OVERALL, Group
from wmscore.results.seeds import merged
from wmscore.results.set_scores import SetScore, SetScorer
from wmscore.schema import SEGMENTS, Identity, Null, Record, pack, unpack

# Part of a stored reduction's key: raise it when a reduction's content changes.
VERSION = 1
# The level of the groups that are one segment of every clip, such as "16-31".
HORIZON = "horizon"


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
    They are the samples' own, or else those of the `real_set`.
    """

    def __init__(
        self,
        declaration: Declaration,
        samples: Sequence[Identity],
        references: Mapping[str, Record],
        best_seed: bool = False,
        real_set: Sequence[Identity] | None = None,
        threads: int = 1,
    ) -> None:
        self._best_seed, self._real_set, self._threads = best_seed, real_set, threads
        self._declaration, self._references = declaration, references
        self._samples = sorted(samples, key=lambda sample: sample.id)
        self._set_scorers: dict[FeatureSet, tuple[list[Identity], SetScorer]] = {}
        self._usable_real: dict[str, list[Identity]] = {}
        self._lock = RLock()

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
            faults = self._faults(features.array, records)
            usable = [sample for sample in self._samples if faults[sample.id] is None]
            for name in features.names:
                members[name] = [sample.id for sample in usable]
                nulls[name] = {id: fault for id, fault in faults.items() if fault}
            if usable:
                generated = [records[sample.id].arrays[features.array] for sample in usable]
                sets |= self._set_scorer(features, usable)(generated, self._threads)
            if usable and all(SEGMENTS + features.array in records[sample.id].arrays for sample in usable):
                reaching, along = self._along_horizon(features, usable, records)
                for name, by_segment in along.items():
                    sets[name], members[f"{name} {HORIZON}"] = {**sets[name], **by_segment}, reaching
        return Reduction(dict(scores), dict(nulls), dict(notes), dict(frames), dict(paths), members, sets)

    def _real_clips(self, array: str) -> list[Identity]:
        """Those of the real set that have these features."""
        with self._lock:
            if array not in self._usable_real:
                clips = self._real_set or ()
                self._usable_real[array] = [s for s in clips if not _lack(array, self._references[s.id])]
            return self._usable_real[array]

    def _faults(self, array: str, records: Mapping[str, Record]) -> dict[str, Null | None]:
        """Why each clip's features cannot join the set, if they cannot."""
        if self._real_set is None:
            faults = {id: _unpaired(array, record, self._references[id]) for id, record in records.items()}
            real = [self._references[id] for id, fault in faults.items() if not fault]
        else:
            real = [self._references[sample.id] for sample in self._real_clips(array)]
            why = next(filter(None, (_lack(array, each, "clip") for each in self._references.values())), None)
            lack = Null("no clip of the real set can be used" + (f": {why.reason}" if why else ""))
            faults = {id: _lack(array, each, "generation") if real else lack for id, each in records.items()}
        usable = [id for id, fault in faults.items() if not fault]
        widths = sorted({each.arrays[array].shape[-1] for each in (*real, *(records[id] for id in usable))})
        null = Null(f"the clips' features differ in their dimensions: {', '.join(map(str, widths[:3]))}")
        return faults | dict.fromkeys(usable if len(widths) > 1 else (), null)

    def _new_scorer(self, features: FeatureSet, samples: list[Identity], rows: slice) -> SetScorer:
        """Against these rows of each reference, or against all of the real set."""
        real_set = None if self._real_set is None else self._real_clips(features.array)
        real = [self._references[sample.id].arrays[features.array] for sample in real_set or samples]
        real = real if real_set else [each[rows] for each in real]
        return SetScorer(features, samples, real, real_set)

    def _set_scorer(self, features: FeatureSet, usable: list[Identity]) -> SetScorer:
        # Only the latest is kept: a reference's factors take hundreds of megabytes.
        with self._lock:
            if features not in self._set_scorers or self._set_scorers[features][0] != usable:
                self._set_scorers[features] = usable, self._new_scorer(features, usable, slice(None))
            return self._set_scorers[features][1]

    def _along_horizon(
        self, features: FeatureSet, usable: list[Identity], records: Mapping[str, Record]
    ) -> tuple[list[str], dict[str, dict[Group, SetScore]]]:
        """As far as half of the clips reach, and of those alone: a Fréchet distance rises on fewer clips."""
        spans = {sample.id: records[sample.id].arrays[SEGMENTS + features.array] for sample in usable}
        middle = sorted(spans.values(), key=len)[len(spans) // 2]
        reaching = [
            Identity(id=s.id, episode=s.episode, dataset=s.dataset)
            for s in usable
            if len(spans[s.id]) >= len(middle)
        ]
        found: dict[str, dict[Group, SetScore]] = defaultdict(dict)
        for index, (first, last) in enumerate(middle if len(middle) > 1 else ()):
            rows = slice(index, index + 1)
            if self._real_set is None or not index:
                scorer = self._new_scorer(replace(features, rank=None), reaching, rows)
            generated = [records[sample.id].arrays[features.array][..., rows, :] for sample in reaching]
            for name, by_group in scorer(generated).items():
                found[name][HORIZON, f"{int(first)}-{int(last)}"] = by_group[OVERALL]
        return [sample.id for sample in reaching], found


def _lack(array: str, record: Record, whose: str = "reference") -> Null | None:
    own_fault = whose == "generation"
    if array not in record.arrays:
        null = record.scores.get(array)
        null = null if isinstance(null, Null) else Null(f"the {whose} has no features")
        return Null(null.reason, null.own_fault and own_fault)
    if not np.isfinite(record.arrays[array]).all():
        return Null(f"the {whose}'s features are not finite", own_fault)
    return None


def _unpaired(array: str, record: Record, real: Record) -> Null | None:
    if lack := _lack(array, real) or _lack(array, record, "generation"):
        return lack
    shape, expected = record.arrays[array].shape[-2:], real.arrays[array].shape
    if shape != expected:
        return Null(f"features of shape {shape} do not pair with the reference's {expected}", True)
    return None
