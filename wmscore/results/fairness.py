"""Where checkpoints were not scored on equal terms: other lengths, codecs or sizes."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from statistics import mode

from wmscore.declarations import LENGTH_NOTE
from wmscore.results.scoresheet import Scoresheet
from wmscore.results.wording import listed

# Models differ by a few frames in what they make of one command, such as 77 and 81.
_FULL_LENGTH = 0.9
# At one quality, a noisy picture takes a few times the bits of a soft one.
_ALIKE_FACTOR = 3


def stopped_early(sheet: Scoresheet) -> dict[str, set[str]]:
    """By checkpoint, the samples on which it has had less time to fail than another."""
    lengths: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for (name, _), reduction in sheet.reductions.items():
        noted = [{id: int(text) for id, text in reduction.notes.get(LENGTH_NOTE, {}).items()}]
        # The first release noted no lengths, but a series has a value for each frame.
        series = [{id: len(values) for id, values in by_id.items()} for by_id in reduction.frames.values()]
        for by_id in (noted + series) * (name in sheet.checkpoints):
            for id, length in by_id.items():
                lengths[id][name] = max(lengths[id][name], length)
    early = defaultdict(set)
    for id, by_name in lengths.items():
        full = _FULL_LENGTH * max(by_name.values())
        for name in (name for name, length in by_name.items() if length < full):
            early[name].add(id)
    return dict(early)


def _differ(notes: Collection[str]) -> bool:
    try:
        numbers = [float(note) for note in notes]
    except ValueError:
        return len(set(notes)) > 1
    return max(numbers) > _ALIKE_FACTOR * min(numbers)


def _usual(notes: Mapping[str, Mapping[str, str]]) -> dict[str, list[str]]:
    """The checkpoints by their usual note, over the samples on which the notes differ."""
    by_sample: dict[str, list[str]] = defaultdict(list)
    for texts in notes.values():
        for id, text in texts.items():
            by_sample[id].append(text)
    differing = {id for id, texts in by_sample.items() if _differ(texts)}
    found = defaultdict(list)
    for name, texts in notes.items():
        if own := [text for id, text in texts.items() if id in differing]:
            found[mode(own)].append(name)
    return found


def unequal_conditions(sheet: Scoresheet) -> Iterator[str]:
    for metric in sheet.metrics:
        reductions = {n: r for n in sheet.checkpoints if (r := sheet.reductions.get((n, metric.name)))}
        for note, subject in metric.conditions.items():
            if usual := _usual({name: r.notes.get(note, {}) for name, r in reductions.items()}):
                sizes = Counter({text: len(names) for text, names in usual.items()})
                kinds = [f"{text} ({listed(usual[text], 2)})" for text, _ in sizes.most_common()]
                yield (
                    f"The checkpoints were saved with different {subject}, which moves the scores by itself: "
                    f"{listed(kinds, 4)}. Save them alike before you trust a small lead."
                )
