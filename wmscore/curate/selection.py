"""Which survivors make the benchmark."""

import math
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.cluster.vq import kmeans2

from wmscore.curate.survey import Survivor

_RESTARTS = 10


def shares(sizes: Mapping[str, int], total: int) -> dict[str, int]:
    """`total` in proportion to √size, by largest remainder. No dataset gives more than it has."""
    scale = total / sum(map(math.sqrt, sizes.values()))
    quotas = {name: scale * math.sqrt(size) for name, size in sizes.items()}
    if full := {name: size for name, size in sizes.items() if quotas[name] >= size}:
        rest = {name: size for name, size in sizes.items() if name not in full}
        return full | (shares(rest, total - sum(full.values())) if rest else {})
    counts = {name: math.floor(quota) for name, quota in quotas.items()}
    by_remainder = sorted(sizes, key=lambda name: (counts[name] - quotas[name], name))
    return {name: counts[name] + (name in by_remainder[: total - sum(counts.values())]) for name in sizes}


def _centres(features: np.ndarray, count: int, seed: int) -> np.ndarray:
    """The best of a few runs of k-means. Centres repeat where too few clips differ."""
    clusters, rng = min(count, len(np.unique(features, axis=0))), np.random.default_rng(seed)
    with warnings.catch_warnings(action="ignore"):  # an empty cluster keeps its centre, which will do
        runs = [kmeans2(features, clusters, iter=30, minit="++", seed=rng) for _ in range(_RESTARTS)]
    centres, _ = min(runs, key=lambda run: np.square(features - run[0][run[1]]).sum())
    return np.resize(centres, (count, features.shape[1]))


class Selection:
    """Starts with each cluster's medoid, and hands out the next best in place of one that fails."""

    def __init__(self, survivors: Sequence[Survivor], total: int, seed: int) -> None:
        self._spare: dict[str, list[Survivor]] = defaultdict(list)
        for survivor in survivors:
            self._spare[str(survivor.sample.dataset)].append(survivor)
        self._centre_of: dict[str, np.ndarray] = {}
        self.shares = shares({name: len(found) for name, found in self._spare.items()}, total)
        self.medoids = [
            self._take(name, centre)
            for name, count in sorted(self.shares.items())
            if count
            for centre in _centres(np.array([s.features for s in self._spare[name]]), count, seed)
        ]

    def instead_of(self, failed: Survivor) -> Survivor | None:
        """From its own dataset while that lasts, and then from the one with most to spare."""
        own = str(failed.sample.dataset)
        dataset = own if self._spare[own] else max(sorted(self._spare), key=lambda n: len(self._spare[n]))
        return self._take(dataset, self._centre_of[failed.sample.id]) if self._spare[dataset] else None

    def _take(self, dataset: str, centre: np.ndarray) -> Survivor:
        spare = self._spare[dataset]
        nearest = spare.pop(int(np.argmin([np.square(s.features - centre).sum() for s in spare])))
        self._centre_of[nearest.sample.id] = centre
        return nearest
