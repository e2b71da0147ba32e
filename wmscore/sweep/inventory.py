"""From generations to the samples that they are scored as: whole references, windows of them, or tiles."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Self

from natsort import natsorted

from wmscore import storage
from wmscore.errors import Fatal, Refused, Unavailable
from wmscore.inputs.generations import Generations, Match
from wmscore.inputs.sample import Sample
from wmscore.inputs.sources import Source
from wmscore.results.runs import in_training_order
from wmscore.results.wording import listed


@dataclass(frozen=True)
class Inventory:
    """What there is to score. Its fields are a job's."""

    samples: Sequence[Sample] = ()
    generations: Generations = field(default_factory=dict)
    seeds: Mapping[str, tuple[str, int]] = field(default_factory=dict)
    remarks: Sequence[str] = ()
    real_set: Sequence[Sample] = ()

    def checkpoint_of(self, name: str) -> str:
        return self.seeds[name][0] if name in self.seeds else name

    def by_checkpoint(self) -> dict[str, dict[tuple[str, str], Source]]:
        """Each one's clips of all seeds."""
        found: dict[str, dict[tuple[str, str], Source]] = defaultdict(dict)
        for name, clips in self.generations.items():
            found[self.checkpoint_of(name)] |= {(name, id): source for id, source in clips.items()}
        return dict(found)

    def only(self, checkpoints: Collection[str]) -> Self:
        kept = {
            name: clips for name, clips in self.generations.items() if self.checkpoint_of(name) in checkpoints
        }
        return replace(self, generations=kept)

    def seed_counts(self) -> dict[int, tuple[str, str]]:
        """Each number of seeds that occurs, with a checkpoint and a sample that have so many."""
        counts = Counter(
            (self.checkpoint_of(name), id) for name, clips in self.generations.items() for id in clips
        )
        return {count: pair for pair, count in sorted(counts.items(), reverse=True)}

    def unequal_seeds(self) -> str | None:
        counts = self.seed_counts()
        cases = [f"{name} has {count} of {id}" for count, (name, id) in sorted(counts.items())]
        return f"the clips have unequal numbers of seeds: {listed(cases)}" if len(counts) > 1 else None


@lru_cache(1 << 16)
def _length(source: Source, array_range: tuple[float, float] | None) -> int:
    from wmscore.inputs.decoding import count_frames

    try:
        return count_frames(source, array_range)
    except Fatal:
        raise
    except Unavailable:  # it fails in its turn
        return 0


def with_classes_joined(matches: list[Match], real_set: Sequence[Sample]) -> list[Match]:
    """Folders named as the real set's are classes within a checkpoint, and no checkpoints themselves."""
    classes = {folder for clip in real_set for folder in clip.id.split("/")[1:-1]}
    # Numbers at the top are more likely steps.
    if not all(posixpath.basename(m.checkpoint) in classes and not m.checkpoint.isdigit() for m in matches):
        return matches

    def joined(match: Match) -> Match:
        (checkpoint, folder), sample = posixpath.split(match.checkpoint), match.sample
        sample = replace(sample, id=f"{folder}/{sample.id}", episode=f"{folder}/{sample.episode}")
        return match._replace(checkpoint=checkpoint, sample=sample)

    return list(map(joined, matches))


def paired_in_order(matches: Sequence[Match]) -> list[Match] | None:
    """Where checkpoints have no name in common, as by time or by chance: their clips, numbered alike.

    Without a truth any pairing is as good as another, and without one no checkpoint would be complete.
    """
    names: dict[str, set[str]] = defaultdict(set)
    for match in matches:
        names[match.checkpoint].add(match.sample.id)
    is_plain = all(match.sample.episode_assumed and not match.sample.dataset for match in matches)
    if not is_plain or len(names) < 2 or len(set().union(*names.values())) < sum(map(len, names.values())):
        return None
    ids = {id: f"#{number:05}" for own in names.values() for number, id in enumerate(natsorted(own), 1)}
    return [
        m._replace(sample=replace(m.sample, id=ids[m.sample.id], episode=ids[m.sample.id])) for m in matches
    ]


def sample_id(match: Match) -> str:
    return match.sample.id if match.start is None else f"{match.sample.id}@{match.start}"


@dataclass(frozen=True)
class Cutting:
    """How a reference becomes a sample."""

    start: int = 0
    stride: int = 1
    # Whether the protocol sets the length. Otherwise a window is as long as its generations.
    has_window: bool = False
    array_range: tuple[float, float] | None = None

    def sample(self, base: Sample, matches: Sequence[Match] = ()) -> Sample:
        """`matches` are its generations, in the order of training."""
        first = next(iter(matches), None)
        if first is None or first.start is None:
            sample = base.window(self.start, None, self.stride)
        else:
            frames = 0 if self.has_window or first.truth else self._longest(matches)[0]
            sample = base.window(self.start + first.start, frames or None, self.stride)
            sample = replace(sample, id=sample_id(first), start=first.start, episode_assumed=False)
        if first and first.truth:
            truth = self._longest(matches)[1].seen(box=first.truth)
            return replace(sample, video=truth, holds_truth=True, problem=None)
        return sample

    def _longest(self, matches: Sequence[Match]) -> tuple[int, Source]:
        """Of a few. A generation that is spoiled or stops early must fail, and not cut the others short."""
        # A watch goes on with files that have been deleted.
        present = [match for match in matches if not match.source.files[0].version] or matches
        some = [present[i].source.seen(box=None) for i in (0, len(present) // 2, -1)]
        return max(((_length(source, self.array_range), source) for source in some), key=lambda each: each[0])


def inventory_of(matches: Sequence[Match], others: Sequence[Sample], cutting: Cutting) -> Inventory:
    """`others` are the benchmark's samples. They count without a generation, unless files make samples."""
    place = {name: index for index, name in enumerate(in_training_order({m.checkpoint for m in matches}))}
    generations: Generations = defaultdict(dict)
    seeds, by_sample = {}, defaultdict(list)
    for match in sorted(matches, key=lambda match: (place[match.checkpoint], match.seed or 0)):
        name = match.checkpoint if match.seed is None else f"{match.checkpoint}/seed_{match.seed}"
        if match.seed is not None:
            seeds[name] = match.checkpoint, match.seed
        if name in place and name != match.checkpoint:
            raise Refused(f"{name} is both a checkpoint and a seed of {match.checkpoint}; rename one")
        generations[name][sample_id(match)] = match.source
        by_sample[sample_id(match)].append(match)
    samples = storage.concurrently(lambda own: cutting.sample(own[0].sample, own), by_sample.values())
    if not any(match.start is not None or match.truth for match in matches):
        samples += [cutting.sample(sample) for sample in others if sample.id not in by_sample]
    found = Inventory(sorted(samples, key=lambda sample: sample.id), dict(generations), seeds)
    if max(found.seed_counts(), default=1) > 1:
        return replace(found, samples=[replace(sample, has_seeds=True) for sample in found.samples])
    return found
