"""Opening a pair and scoring it. Every executor and every command comes through here."""

import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from propcache import cached_property

from wmscore.engine.keys import reference_key
from wmscore.engine.plan import Failures, Task, Unit
from wmscore.errors import BadInput, Fatal, Refused, Unavailable, WmscoreError, one_line
from wmscore.inputs.sample import files_in
from wmscore.inputs.video import Clip, Frozen, Generation
from wmscore.protocol import Protocol
from wmscore.schema import Null, Outcome, Record
from wmscore.scorers.pair import Arrays, Pair, SampleView
from wmscore.scorers.setup import Scorer
from wmscore.storage.store import Store, digest


class DeviceLost(Fatal):
    """The GPU stays unusable to this process."""


@dataclass
class OpenUnit:
    """A unit's clips. The reference is opened once; each task's clip is let go when its turn is over."""

    unit: Unit
    protocol: Protocol
    heartbeat: Callable[[], None] = lambda: None
    # False where an earlier stage has read the reference to its end.
    validates: bool = True
    # The sample's own reference, where this one is the truth in a generation's file.
    like: Clip | None = None

    @cached_property
    def reference(self) -> Clip | None:
        if self.unit.sample.video is None:
            return None
        clip = Clip(self.unit.sample.video.fetched(), self.protocol, self.like, self.heartbeat)
        clip.validate() if self.validates else clip.preload()
        self.unit = replace(self.unit, sample=replace(self.unit.sample, video=clip.source))
        return clip

    def of(self, task: Task) -> "OpenUnit":
        """A generation whose file holds its truth is scored against that, which was compressed with it."""
        sample, first = self.unit.sample, self.reference
        if (
            not (sample.holds_truth and first and task.role == "generation")
            or task.source.uri == first.source.uri
        ):
            return self
        truth = task.source.seen(box=first.source.view.box)
        contexts = {name: digest(context, task.id) for name, context in self.unit.contexts.items()}
        own = replace(self, unit=Unit(replace(sample, video=truth), [task], contexts), like=first)
        if self.validates and own.reference:
            own.reference.check_same_scene()
        return own

    def clip(self, task: Task) -> Clip:
        if task.role == "generation" or self.reference is None:
            return Generation(task.source.fetched(), self.protocol, self.reference, self.heartbeat)
        return Frozen(self.reference) if task.role == "frozen" else self.reference


class Scored(NamedTuple):
    # The records to store, by key.
    records: dict[str, bytes]
    failures: Failures
    clip: Clip | None


@dataclass
class PairScorer:
    """What a process keeps from pair to pair: its metrics, their loaded networks, and the batch size."""

    scorers: Mapping[str, Scorer]
    store: Store
    device: str
    batch_size: int
    clock: Callable[[], float] = time.perf_counter
    # What each metric has taken by that clock.
    seconds: Counter[str] = field(default_factory=Counter)
    # By metric and frame size, where the batch size ran out of memory.
    _smaller_batches: dict[tuple[object, ...], int] = field(default_factory=dict)
    _loaded: dict[tuple[Any, ...], Any] = field(default_factory=dict)
    _reported: set[str] = field(default_factory=set)
    # The arrays that the metrics have asked of references so far, by metric and name.
    _kept_of_references: set[tuple[str, str]] = field(default_factory=set)

    def networks_of(self, scorer: Scorer) -> dict[str, Any]:
        """Loads each network once, however many metrics use it."""
        keys = {
            name: (w.network.loader, w.fingerprint, scorer.dtypes[name]) for name, w in scorer.weights.items()
        }
        for name, key in keys.items():
            if key not in self._loaded:
                self._loaded[key] = scorer.weights[name].load(self.device, scorer.dtypes[name])
        return {name: self._loaded[key] for name, key in keys.items()}

    def prepare(self, clips: OpenUnit) -> None:
        """What the unit's metrics will want of its reference, as far as that needs no network."""
        reference, wanted = clips.reference, {name for task in clips.unit.tasks for name in task.keys}
        assert reference is not None
        for metric, name in self._kept_of_references.copy():
            key = reference_key(metric, clips.unit.contexts[metric], name)
            if metric in wanted and (record := self.store.get(key, Record.from_bytes)):
                reference.remembered[key] = record.arrays
        for name, scorer in self.scorers.items():
            if name in wanted and scorer.prepare_reference:
                pair = partial(Pair, generation=reference, reference=reference)
                scorer.prepare_reference(_as_seen_by(scorer, clips, pair))

    def score_pair(self, clips: OpenUnit, task: Task, clip: Clip | None = None) -> Scored:
        """A file that cannot be used fails the pair. A metric that raises fails only its own record."""
        records: dict[str, bytes] = {}
        failures: Failures = {}
        wanted = [scorer for name, scorer in self.scorers.items() if name in task.keys]
        # After the checks, those that read more of the sample: a pass that they share then serves the rest.
        wanted.sort(key=lambda scorer: (bool(scorer.score_names), -len(scorer.sample_fields)))
        reference_at_fault = True
        try:
            _ = clips.reference
            reference_at_fault = task.role == "reference"
            own = clips.of(task)
            clip = clip or own.clip(task)
            pair = partial(
                Pair, generation=clip, reference=own.reference, wanted=frozenset(s.name for s in wanted)
            )
            for scorer in wanted:
                clips.heartbeat()
                started = self.clock()
                try:
                    records[task.keys[scorer.name]] = self._record(scorer, own, pair).to_bytes()
                except (BadInput, Unavailable, Fatal):
                    raise
                except (Exception, SystemExit) as error:
                    if not scorer.score_names:
                        raise
                    failures[task.keys[scorer.name]] = Outcome("failed", self._reason(error))
                self.seconds[scorer.name] += self.clock() - started  # type: ignore[assignment]
        except Fatal:
            raise
        except Exception as error:
            own_files = {file.uri for value in vars(clips.unit.sample).values() for file in files_in(value)}
            reference_at_fault |= isinstance(error, Unavailable) and error.uri in own_files
            whose = "the reference cannot be used: " if reference_at_fault else ""
            failures[task.id] = Outcome("failed", whose + self._reason(error), reference_at_fault)
        return Scored(records, failures, clip)

    def _record(self, scorer: Scorer, clips: OpenUnit, pair: Callable[..., Pair]) -> Record:
        given = _as_seen_by(scorer, clips, pair)
        given.stored = partial(self._stored, scorer.name, clips)
        given.networks = self.networks_of(scorer)
        # Without networks, the files may be no clips and have no size.
        case, is_first = (scorer.name, given.generation.size if scorer.weights else None), True
        while True:
            given.batch_size = self._smaller_batches.get(case, self.batch_size)
            try:
                with self._inference() if scorer.weights else nullcontext():
                    return _checked(scorer, scorer.score(given))
            except RuntimeError as error:
                torch = sys.modules.get("torch")
                if "CUDA error" in str(error):
                    raise DeviceLost(one_line(error)) from error
                if not (torch and isinstance(error, torch.OutOfMemoryError)):
                    raise
            # What other metrics left on the device may be all that is in the way.
            (clips.reference or given.generation).remembered.clear()
            torch.cuda.empty_cache()
            if given.frames_per_chunk > 1 and all(
                w.network.follows_batch_size for w in scorer.weights.values()
            ):
                self._smaller_batches[case] = given.batch_size // 2
            elif not is_first:
                height, width = given.generation.size
                raise WmscoreError(
                    f"the GPU has too little memory for frames of {width}×{height}; set a smaller --size"
                )
            is_first = False

    def _inference(self) -> Any:
        from wmscore.networks.runtime import Runtime

        return Runtime.inference()

    def _stored(self, metric: str, clips: OpenUnit, name: str, compute: Callable[[], Arrays]) -> Arrays:
        key = reference_key(metric, clips.unit.contexts[metric], name)
        assert clips.reference is not None
        self._kept_of_references.add((metric, name))
        if key not in clips.reference.remembered:
            record = self.store.get(key, Record.from_bytes)
            if record is None:
                record = Record(arrays=compute())
                self.store.put(key, record.to_bytes())
            clips.reference.remembered[key] = record.arrays
        return clips.reference.remembered[key]

    def _reason(self, error: BaseException) -> str:
        if isinstance(error, WmscoreError):
            return str(error)
        # A bug that one odd input brings out must not cost the night, nor fill its log.
        last = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(last.filename).name}, line {last.lineno}"
        if place not in self._reported:
            self._reported.add(place)
            traceback.print_exception(error)
        return f"unexpected {type(error).__name__}: {one_line(error)} ({place})"


def _as_seen_by(scorer: Scorer, clips: OpenUnit, pair: Callable[..., Pair]) -> Pair:
    sample = SampleView(**{name: getattr(clips.unit.sample, name) for name in scorer.sample_fields})
    return pair(sample=sample, options=scorer.options, context=clips.protocol.context)


def _checked(scorer: Scorer, record: Record) -> Record:
    """Catches what would otherwise spoil the tables of every metric, hours later."""
    if not isinstance(record, Record):
        raise Refused(f"{scorer.name} must return a Record, not {type(record).__name__}")
    if strays := record.scores.keys() - scorer.unmeasured(Null("")).scores.keys():
        raise Refused(f"{scorer.name} returns the score {min(strays)}, which is not among its columns")
    shapes = [(name, series, 1, "(frames,)") for name, series in record.frames.items()]
    sets = [each.array for each in scorer.feature_sets if each.array in record.arrays]
    for name, array, axes, shape in shapes + [(n, record.arrays[n], 2, "(rows, dimensions)") for n in sets]:
        if np.ndim(array) != axes or np.asarray(array).dtype.kind not in "biuf" or not np.size(array):
            raise Refused(f"{name} of {scorer.name} must be numbers of shape {shape}, not {np.shape(array)}")
    spoiled = Null("it is NaN or infinite", own_fault=True)
    scores = {
        n: v if isinstance(v, Null) or np.isfinite(float(v)) else spoiled for n, v in record.scores.items()
    }
    return replace(record, scores=scores, notes={name: str(note) for name, note in record.notes.items()})
