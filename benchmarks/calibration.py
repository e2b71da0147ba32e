"""How often the verdicts and intervals are wrong, on simulated sweeps whose truth is known.

    python benchmarks/calibration.py [--samples 21 77 240] [--trials 1000] [--decay 1] [--real-set 21 240]

Episodes have one to three cameras, which share most of their error. Everything is seeded.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from wmscore.declarations import FeatureSet
from wmscore.results import statistics
from wmscore.results.groups import OVERALL
from wmscore.results.set_scores import SetScorer
from wmscore.schema import Identity

CONFIDENCE = 0.95
FAMILY = 20
# The share of a clip's variance that the cameras of its episode have in common.
SHARED = 0.7
FEATURES = FeatureSet("features", "simulated", frechet="frechet", kernel="kernel")
SHAPES = {
    "one row of 400 features a clip, like FVD": (1, 400),
    "12 rows of 64 features a clip, like FID": (12, 64),
}


class World:
    """Draws sweeps of `samples` clips. Features are Gaussian, with the decaying spectrum of a network's."""

    def __init__(
        self, samples: int, rows: int = 1, dimensions: int = 400, decay: float = 1, seed: int = 0
    ) -> None:
        self.rng = np.random.default_rng([seed, samples, rows])
        self.episodes = np.repeat(np.arange(samples), np.resize([3, 1, 2], samples))[:samples]
        self.samples = [Identity(id=f"{i:04}", episode=str(e)) for i, e in enumerate(self.episodes)]
        self.rows = rows
        self.spectrum = 3 / np.sqrt(np.arange(1, dimensions + 1) ** decay)

    def clustered(self, *shape: int) -> np.ndarray:
        """Standard normal values of shape (samples, *shape)."""
        shared = self.rng.standard_normal((self.episodes[-1] + 1, *shape))[self.episodes]
        own = self.rng.standard_normal((len(self.episodes), *shape))
        return np.sqrt(SHARED) * shared + np.sqrt(1 - SHARED) * own

    def scores(self, checkpoints: int) -> np.ndarray:
        """Skewed scores of equal checkpoints, each with a true mean of 1. Hard clips are hard for all."""
        return np.exp(0.4 * self.clustered(1) + 0.3 * self.clustered(checkpoints) - 0.125).T

    def features(self) -> np.ndarray:
        """(samples, rows, dimensions). The rows of a clip are much alike, as its frames are."""
        clips = self.clustered(1, len(self.spectrum))
        frames = self.rng.standard_normal((len(clips), self.rows, len(self.spectrum)))
        return (np.sqrt(0.8) * clips + np.sqrt(0.2) * frames) * self.spectrum

    def noisy(self, real: np.ndarray) -> np.ndarray:
        return real + 0.5 * self.features()

    def set_terms(self, real: np.ndarray, checkpoints: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """The terms of both distances, (checkpoints, samples), from the code that a sweep runs."""
        scorer = SetScorer(FEATURES, self.samples, list(real))
        found = [scorer(list(generated)) for generated in checkpoints]
        return {name: np.array([scores[name][OVERALL].terms for scores in found]) for name in found[0]}

    def differs(self, terms: np.ndarray, independent: bool = False) -> bool:
        """Whether any two rows are called different."""
        a, b = np.triu_indices(len(terms), 1)
        units = np.arange(len(self.episodes)) if independent else self.episodes
        seed = int(self.rng.integers(2**32))
        return bool(statistics.paired_tests(terms[a] - terms[b], units, CONFIDENCE, seed).different.any())

    def difference_is_covered(self, factor: float) -> bool:
        """Whether the paired interval holds the true loss, where one side's scores are multiplied."""
        terms, seed = self.scores(2), int(self.rng.integers(2**32))
        tests = statistics.paired_tests(factor * terms[:1] - terms[1:], self.episodes, CONFIDENCE, seed)
        return bool(-tests.below[0] <= factor - 1 - tests.means.value[0] <= tests.above[0])

    def coverage(self, terms: np.ndarray, truth: float) -> float:
        estimate = statistics.means(terms, self.episodes)
        return float(np.mean(np.abs(estimate.value - truth) <= statistics.margins(estimate, CONFIDENCE)))


def _rate(trials: int, event: Callable[[], bool]) -> float:
    return float(np.mean([event() for _ in range(trials)]))


def mean_rates(world: World, trials: int) -> dict[str, float]:
    return {
        "ties called different": _rate(trials, lambda: world.differs(world.scores(2))),
        "the same, if cameras counted as independent": _rate(
            trials, lambda: world.differs(world.scores(2), independent=True)
        ),
        "any of 20 equals called worse": _rate(trials, lambda: world.differs(world.scores(FAMILY))),
        "a 20% loss is found": _rate(trials, lambda: world.differs(world.scores(2) * [[1], [1.2]])),
        "intervals cover the mean": world.coverage(
            np.vstack([world.scores(1) for _ in range(10 * trials)]), 1
        ),
        "paired intervals cover a 50% loss": _rate(trials, lambda: world.difference_is_covered(1.5)),
    }


def set_rates(world: World, trials: int) -> dict[str, float]:
    def draw(*kinds: Callable[[np.ndarray], np.ndarray]) -> dict[str, np.ndarray]:
        real = world.features()
        return world.set_terms(real, [kind(real) for kind in kinds])

    # Shrinking by s gives (1 − s)² times the distance of shrinking to nothing, so a pilot finds the tie.
    pilot = np.mean([draw(world.noisy, np.zeros_like)["frechet"].mean(axis=1) for _ in range(trials)], axis=0)
    shrink = 1 - np.sqrt(pilot[0] / pilot[1])
    kinds = (
        world.noisy,
        world.noisy,
        lambda real: shrink * real,
        # The real clips' distribution, and close to its own reference, as a good model's clip is.
        lambda real: 0.8 * real + 0.6 * world.features(),
    )
    draws = [draw(*kinds) for _ in range(trials)]
    frechet, kernel = (np.array([terms[name] for terms in draws]) for name in ("frechet", "kernel"))
    families = [draw(*[world.noisy] * FAMILY)["frechet"] for _ in range(trials // 4)]
    population = (np.sqrt(1.25) - 1) ** 2 * np.square(world.spectrum).sum()
    equal = kernel[:, 3].mean(axis=1)
    return {
        "ties called different": np.mean([world.differs(terms[:2]) for terms in frechet]),
        "shrunk against noisy called different": np.mean([world.differs(terms[1:3]) for terms in frechet]),
        "any of 20 equals called worse": np.mean([world.differs(terms) for terms in families]),
        "intervals cover the expected distance at this N": world.coverage(frechet[:, 0], pilot[0]),
        "intervals cover the distance at infinite N": world.coverage(frechet[:, 0], population),
        "kernel: ties called different": np.mean([world.differs(terms[:2]) for terms in kernel]),
        "kernel: intervals cover zero for equal distributions": world.coverage(kernel[:, 3], 0),
        "kernel: mean for equal distributions, in standard errors": equal.mean()
        / equal.std()
        * np.sqrt(trials),
    }


def set_power(world: World, trials: int) -> dict[str, float]:
    """A test that never found anything would pass all of the above."""
    found = defaultdict(list)
    for _ in range(trials):
        real = world.features()
        faulty = {
            "20% more noise": real + 0.6 * world.features(),
            "a shift of 0.1 σ": world.noisy(real) + 0.1 * world.spectrum,
        }
        terms = world.set_terms(real, [world.noisy(real), *faulty.values()])
        for name, prefix in (("frechet", ""), ("kernel", "kernel: ")):
            for row, fault in enumerate(faulty, 1):
                found[f"{prefix}{fault} is found"].append(world.differs(terms[name][[0, row]]))
    return {name: float(np.mean(events)) for name, events in found.items()}


def real_set_rates(world: World, other: World, trials: int) -> dict[str, float]:
    """Against a real set of the other's size, which is drawn anew with each sweep."""

    def draw(*kinds: tuple[float, float]) -> dict[str, np.ndarray]:
        """Each checkpoint's features have this scale and this shift, in standard deviations."""
        scorer = SetScorer(FEATURES, world.samples, list(other.features()), other.samples)
        found = [scorer(list(scale * world.features() + shift * world.spectrum)) for scale, shift in kinds]
        return {name: np.array([scores[name][OVERALL].terms for scores in found]) for name in found[0]}

    # Opposite shifts tie by symmetry, and only the real set's own chance sets them apart.
    draws = [draw((1.1, 0.3), (1.1, 0.3), (1.1, -0.3), (1.1, 0.6), (1, 0)) for _ in range(trials)]
    rates = {}
    for name in ("frechet", "kernel"):
        terms = np.array([each[name] for each in draws])
        for title, row in (("ties", 1), ("opposite shifts", 2), ("twice the shift", 3)):
            rates[f"{name}: {title} called different"] = np.mean([world.differs(t[[0, row]]) for t in terms])
        rates[f"{name}: intervals cover the expected distance"] = world.coverage(
            terms[:, 0], terms[:, 0].mean()
        )
    return rates | {"kernel: intervals cover zero for equal distributions": world.coverage(terms[:, 4], 0)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--samples", type=int, nargs="+", default=[21, 77, 240])
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--decay", type=float, default=1, help="feature k has variance 9 / k ** decay")
    parser.add_argument(
        "--shape", type=int, nargs=2, help="a clip's rows and features, in place of the usual"
    )
    parser.add_argument("--real-set", type=int, nargs="+", help="only study real sets, of these sizes")
    args = parser.parse_args()
    shapes = {"{} rows of {} features a clip".format(*args.shape): args.shape} if args.shape else SHAPES
    for samples in args.samples:
        studies = {} if args.real_set else {"a mean": mean_rates(World(samples), 2 * args.trials)}
        for title, shape in shapes.items():
            world = partial(World, rows=shape[0], dimensions=shape[1], decay=args.decay)
            for size in args.real_set or ():
                rates = real_set_rates(world(samples), world(size, seed=1), args.trials)
                studies[f"{size} real clips, {title}"] = rates
            if not args.real_set:
                rates = set_rates(world(samples), args.trials)
                studies[title] = rates | set_power(world(samples), args.trials // 4)
        for title, rates in studies.items():
            print(f"\n{samples} samples, {title}")
            for name, rate in rates.items():
                print(f"  {name:58}{rate:7.3f}", flush=True)


if __name__ == "__main__":
    main()
