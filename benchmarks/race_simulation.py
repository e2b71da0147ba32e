"""Races beside full sweeps, on seeded scores whose every value is known.

    python -m benchmarks.race_simulation [--trials 300]

100 checkpoints × 120 episodes of two cameras. Episodes differ in difficulty by 50%, and each clip's score by
a further 10%, half of whose variance its episode shares.
"""

import argparse
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from wmscore.results.comparisons import comparisons_table
from wmscore.results.matrix import ScoreMatrix
from wmscore.results.options import RaceOptions, VerdictOptions
from wmscore.results.race import Scores, raced
from wmscore.results.race_looks import Look, looks_at
from wmscore.results.recommendation import Recommender
from wmscore.results.scores import declared_scores
from wmscore.schema import Identity
from wmscore.scorers import lpips, motion

SCORES = {score.name: score for score in declared_scores([motion.METRIC, lpips.LPIPS])}
# Estimated for a clip on an H100. Of the 62 ms without the VAE, LPIPS has 0.42 TFLOP in 1.16, and an
# eighth more for the reference.
DECIDING_MS, EVERY_METRIC_MS = 26, 390
_BASELINES = 2

Terms = dict[str, np.ndarray]


class Curve(NamedTuple):
    """True means as functions of training's progress, from 0 to 1."""

    lpips: Callable[[np.ndarray], np.ndarray]
    motion_error: Callable[[np.ndarray], np.ndarray] = lambda t: 0.2 + 0.3 * np.exp(-6 * t)
    # The spread of the true means from one checkpoint to the next.
    jitter: float = 0.0
    # The checkpoints from this progress on fail on a few episodes, the same for all.
    failing_from: float = np.inf


CURVES = {
    "improving": Curve(lambda t: 0.15 + 0.2 * np.exp(-4 * t)),
    "flat": Curve(lambda t: 0.2 + 0 * t, lambda t: 0.2 + 0 * t),
    "overfitting": Curve(lambda t: 0.15 + 0.2 * np.exp(-8 * t) + 0.05 * t**2),
    "jittery": Curve(lambda t: 0.15 + 0.2 * np.exp(-6 * t), jitter=0.03),
    "sharper, but ever less obedient": Curve(lambda t: 0.25 - 0.1 * t, lambda t: 0.2 + 0.3 * t**2),
    "sharper, but failing on 4% of episodes": Curve(lambda t: 0.17 - 0.02 * t, failing_from=0.7),
}


def drawn(curve: Curve, rng: np.random.Generator, checkpoints: int, episodes: int) -> Terms:
    shape, progress = (checkpoints, 2 * episodes), np.linspace(0, 1, checkpoints)[:, None]

    def noise() -> np.ndarray:
        return (rng.normal(size=(checkpoints, episodes)).repeat(2, axis=1) + rng.normal(size=shape)) / 2**0.5

    def around(mean: np.ndarray) -> np.ndarray:
        difficulty = np.exp(0.5 * rng.normal(size=episodes)).repeat(2)
        return mean * difficulty * np.exp(0.1 * noise() + curve.jitter * rng.normal(size=(checkpoints, 1)))

    failing = (progress >= curve.failing_from) & (rng.random(episodes) < 0.04).repeat(2)
    return {
        "motion_error": np.minimum(around(curve.motion_error(progress)), 1),
        "stalled": 1.0 * (noise() > 1.9),
        "scene_lost": 1.0 * (noise() > 2.3),
        "lpips": np.where(failing, 0.9, around(curve.lpips(progress))),
    }


def matrices_of(terms: Terms, names: list[str], known: np.ndarray | None = None) -> dict[str, ScoreMatrix]:
    """What is not `known` is not there for the race to see."""
    found = {}
    for score, values in terms.items():
        values = values if known is None else np.where(known, values, np.nan)
        found[score] = ScoreMatrix(SCORES[score], names, values, np.nanmean(values, axis=1), np.isnan(values))
    return found


class Trial(NamedTuple):
    same: bool
    within_margin: bool
    clips: float
    gpu_work: float
    # Whether any two finalists were called different on LPIPS.
    parted: bool


def trial(terms: Terms, seed: int) -> Trial:
    (count, size), options, verdict = terms["lpips"].shape, RaceOptions(), VerdictOptions(seed=seed)
    names, episodes = [f"step_{i}" for i in range(count)], np.arange(size) // 2
    samples = [Identity(id=f"{i:03}", episode=str(e), dataset=f"set_{e % 6}") for i, e in enumerate(episodes)]
    ids, looks = [sample.id for sample in samples], looks_at(samples, seed)
    columns = {look: np.isin(ids, list(look.samples)) for look in looks}

    def scored(reached: Mapping[str, Look]) -> Scores:
        known = np.array([columns[reached[name]] for name in names])
        return Scores(matrices_of(terms, names, known), "lpips", ids, episodes)

    def recommended(found: dict[str, ScoreMatrix]) -> str:
        picking = found["lpips"]
        recommender = Recommender(episodes, verdict.confidence, picking, found.values(), entrants=count)
        return recommender.recommend(picking.checkpoints, ()).best

    field = raced(names, looks, scored, options, verdict)
    rows = [names.index(name) for name in field.finalists]
    full, final = (
        matrices_of(terms, names),
        matrices_of({k: v[rows] for k, v in terms.items()}, field.finalists),
    )
    right, chosen = recommended(full), recommended(final)
    gap = full["lpips"].value(chosen) / full["lpips"].value(right) - 1
    clips = np.mean([columns[looks[place]].mean() for place in field.reached.values()])
    work = count * clips * DECIDING_MS + (len(rows) + _BASELINES) * EVERY_METRIC_MS
    verdicts = comparisons_table([final["lpips"]], episodes, verdict, {})["verdict"].to_pylist()
    share = work / ((count + _BASELINES) * EVERY_METRIC_MS)
    return Trial(chosen == right, abs(gap) <= options.race_margin, clips, share, "better" in verdicts)


def simulated(curve: Curve, trials: int, checkpoints: int = 100, episodes: int = 120) -> Trial:
    """The means over the trials."""
    rng = np.random.default_rng(0)
    return Trial(
        *np.mean([trial(drawn(curve, rng, checkpoints, episodes), i) for i in range(trials)], axis=0)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=300)
    trials = parser.parse_args().trials
    print("| curve | the same choice | or one within the margin | clips scored | GPU work |")
    for name, curve in CURVES.items():
        print(f"| {name}", *(f"{share:.1%}" for share in simulated(curve, trials)[:4]), sep=" | ", flush=True)
    for checkpoints in (6, 10, 100):
        parted = simulated(CURVES["flat"], trials, checkpoints).parted
        print(f"Of {checkpoints} equal checkpoints, two finalists are called different in {parted:.1%}.")


if __name__ == "__main__":
    main()
