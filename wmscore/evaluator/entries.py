"""What an Evaluator remembers of each clip, and how the ranks' clips become one set of samples."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from wmscore.engine.plan import Failures
from wmscore.engine.real_set import Shape
from wmscore.errors import Refused
from wmscore.inputs.sample import Sample
from wmscore.inputs.sources import Source
from wmscore.schema import Outcome
from wmscore.storage import File
from wmscore.storage.store import digest


@dataclass(frozen=True, kw_only=True)
class Entry:
    checkpoint: str
    # Both know their files by a hash alone.
    sample: Sample
    source: Source
    # As it was scored, where a real set must be cut to that.
    shape: Shape | None
    # Of its records and its baselines'; and among them, those that hold for any later generation too.
    keys: Sequence[str]
    lasting_keys: Sequence[str]
    failure: Outcome | None
    errors: Failures


def without_content(value: Any) -> Any:
    if isinstance(value, Sample):
        return Sample(**{name: without_content(each) for name, each in vars(value).items()})
    if isinstance(value, Source):
        return replace(value, files=tuple(map(without_content, value.files)), frames=None)
    return replace(value, content=None) if isinstance(value, File) else value


def check_same_sample(first: Sample, second: Sample) -> None:
    if differing := [name for name, value in vars(first).items() if value != getattr(second, name)]:
        what = "real clip" if "video" in differing else differing[0]
        raise Refused(
            f"the id {first.id!r} was given again with another {what}; "
            "an id names one sample, in every batch and on every rank"
        )


def counted_once(ranks: Sequence[Sequence[Entry]]) -> list[Entry]:
    """Every rank's entries, named, and without those that a sampler repeated to make the ranks even."""
    # The order in which a distributed sampler deals, so that a sample's first turn is the one that counts.
    dealt = [entry for turn in zip_longest(*ranks) for entry in turn if entry]
    seen: Counter[tuple[str, str]] = Counter()
    samples: dict[str, Sample] = {}
    kept: dict[tuple[str, str], Entry] = {}
    for entry in dealt:
        sample = entry.sample
        # Without an id, a sample is known by its content, which pairs checkpoints in whatever order it comes.
        name = sample.id or digest(repr(sample))[:12]
        seen[entry.checkpoint, name] += 1
        turn = seen[entry.checkpoint, name]
        id = f"{name}-{turn}" if turn > 1 and not sample.id and len(ranks) == 1 else name
        # Generations of one real clip are not independent.
        sample = replace(sample, id=id, episode=sample.episode or (name if sample.video else id))
        check_same_sample(samples.setdefault(id, sample), sample)
        kept.setdefault((entry.checkpoint, id), replace(entry, sample=sample))
    given, distinct = (Counter(entry.checkpoint for entry in entries) for entries in (dealt, kept.values()))
    for checkpoint, count in distinct.items():
        if given[checkpoint] - count >= max(count, len(ranks)):
            raise Refused(
                f"the {given[checkpoint]} clips of {checkpoint} are only {count} samples, which padding does "
                "not explain: give each generation an id that no other rank uses, and reset() between rounds"
            )
    return list(kept.values())
