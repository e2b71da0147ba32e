"""How often intervals cover the truth where each clip has several seeds, on simulated sweeps.

    python -m benchmarks.seeds [--samples 21 77] [--seeds 3] [--trials 1000]

The worlds are those of calibration.py, and the records go through the reducer that a sweep runs.
"""

import argparse
from collections import defaultdict

import numpy as np

from benchmarks.calibration import FEATURES, World
from wmscore.declarations import Column, Declaration
from wmscore.results.groups import OVERALL
from wmscore.results.reduce import Reducer
from wmscore.schema import Record

METRIC = Declaration(name="simulated", columns=(Column("score", "lower", ""),), feature_sets=(FEATURES,))


def coverages(world: World, seeds: int, trials: int) -> dict[str, float]:
    terms = defaultdict(list)
    for _ in range(trials):
        # A seed's luck is in part its episode's. The true mean is 1.
        scores = world.scores(seeds)
        real = world.features()
        generated = [world.noisy(real) for _ in range(seeds)]
        references = {s.id: Record(arrays={FEATURES.array: real[i]}) for i, s in enumerate(world.samples)}
        records = {
            sample.id: [
                Record({"score": scores[k, i]}, arrays={FEATURES.array: generated[k][i]})
                for k in range(seeds)
            ]
            for i, sample in enumerate(world.samples)
        }
        mean = Reducer(METRIC, world.samples, references)(records)
        best = Reducer(Declaration(name="best", columns=METRIC.columns), world.samples, {}, True)(records)
        for name, reduction in (("the mean", mean), ("the best", best)):
            terms[name].append(list(reduction.scores["score"].values()))
        for name in (FEATURES.frechet, FEATURES.kernel):
            terms[name].append(mean.sets[name][OVERALL].terms)
    # But for the mean, the truth is the figure's expectation at this size.
    return {
        name: world.coverage(np.array(rows), 1 if name == "the mean" else np.mean(rows))
        for name, rows in terms.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--samples", type=int, nargs="+", default=[21, 77])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--trials", type=int, default=1000)
    args = parser.parse_args()
    for samples in args.samples:
        found = coverages(World(samples), args.seeds, args.trials)
        print(
            f"{samples} samples:", ", ".join(f"{name} {rate:.1%}" for name, rate in found.items()), flush=True
        )


if __name__ == "__main__":
    main()
