"""The samples that a race looks at, in turn."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from wmscore.schema import Identity

_FIRST_EPISODES = 8
# A look at more than this share of the episodes would save less than its round costs.
_LARGEST_SHARE = 0.7


class Look(NamedTuple):
    episodes: int
    samples: frozenset[str]


def looks_at(samples: Sequence[Identity], seed: int) -> list[Look]:
    """Each has the one before and as many episodes again, and the last has all.

    Every data set has its share of each. Names alone decide the draw, so it is the same on any machine.
    """

    def chance(*names: str | None) -> float:
        return int.from_bytes(hashlib.sha256(repr((seed, names)).encode()).digest()[:6]) / 2**48

    datasets: dict[str | None, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for sample in samples:
        datasets[sample.dataset][sample.episode].append(sample.id)
    placed = []
    for dataset, episodes in datasets.items():
        shuffled = sorted((chance(dataset, episode), ids) for episode, ids in episodes.items())
        placed += [((i + chance(dataset)) / len(shuffled), ids) for i, (_, ids) in enumerate(shuffled)]
    order, counts, count = [ids for _, ids in sorted(placed)], [], _FIRST_EPISODES
    while count <= _LARGEST_SHARE * len(order):
        counts.append(count)
        count *= 2
    return [Look(n, frozenset(id for ids in order[:n] for id in ids)) for n in (*counts, len(order))]
