"""How often the recommendation is right, on seeded sweeps whose truth is known.

    python -m benchmarks.recommendation [--trials 1000]

Twenty checkpoints follow the motion equally well, and one has the best appearance by far.
"""

import argparse

import numpy as np

from wmscore.results.matrix import ScoreMatrix
from wmscore.results.recommendation import Recommender, picking_matrix
from wmscore.results.scores import declared_scores
from wmscore.scorers import lpips, motion

CHECKPOINTS = [f"step_{i}" for i in range(20)]
SCORES = {score.name: score for score in declared_scores([motion.METRIC, lpips.LPIPS])}


def recommended(rng: np.random.Generator, episodes: int, spread: float, handicap: float = 0.0) -> str | None:
    """The first checkpoint looks best, and has `handicap` more motion_error. Episodes have two cameras."""
    shape = (len(CHECKPOINTS), 2 * episodes)

    def noise() -> np.ndarray:
        shared = rng.normal(size=(shape[0], episodes)).repeat(2, axis=1)
        return 0.7**0.5 * shared + 0.3**0.5 * rng.normal(size=shape)

    difficulty = np.exp(0.5 * rng.normal(size=episodes)).repeat(2)
    is_first = np.arange(shape[0])[:, None] == 0
    terms = {
        "motion_error": np.minimum(0.2 * difficulty * np.exp(spread * noise()) + handicap * is_first, 1),
        "stalled": noise() > 1.9,
        "scene_lost": noise() > 2.3,
        "lpips": np.where(is_first, 0.1, 0.2) * difficulty * np.exp(0.1 * noise()),
    }
    matrices = [
        ScoreMatrix(
            SCORES[name], CHECKPOINTS, values.astype(float), values.mean(axis=1), np.zeros(shape, bool)
        )
        for name, values in terms.items()
    ]
    recommender = Recommender(np.arange(episodes).repeat(2), 0.95, picking_matrix(matrices), matrices)
    return recommender.recommend(CHECKPOINTS, ()).best


def share_won(trials: int, episodes: int, spread: float, handicap: float = 0.0) -> float:
    rng = np.random.default_rng(0)
    return np.mean([recommended(rng, episodes, spread, handicap) == CHECKPOINTS[0] for _ in range(trials)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=1000)
    trials, sizes = parser.parse_args().trials, (4, 6, 11, 40, 120)
    print("| the best-looking is recommended, with episodes:", *sizes, sep=" | ")
    for spread, handicap in ((0.15, 0), (0.5, 0), (0.15, 0.1), (0.5, 0.1), (0.5, 0.3)):
        shares = (f"{share_won(trials, episodes, spread, handicap):.1%}" for episodes in sizes)
        print(f"| spread {spread}, motion_error worse by {handicap}", *shares, sep=" | ")


if __name__ == "__main__":
    main()
