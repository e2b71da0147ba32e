"""A race beside the full sweep: whole processes with the default metrics, each with an empty store.

    python -m benchmarks.race CLIPS WEIGHTS [--checkpoints 40] [--episodes 48] [--frames 9]

Each episode is a stretch of one of the .mp4 files in CLIPS. The checkpoints are blurred, noisy and slowed
copies, whose harm falls along a saturating curve and varies from clip to clip.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

import wmscore
from benchmarks.processes import measured
from tests.support.clips import read, save

# Between an episode's frames, so that a few of them hold some motion.
_STRIDE = 2


def degraded(frames: np.ndarray, harm: float, rng: np.random.Generator) -> np.ndarray:
    """Of twice as many frames as it returns."""
    times = np.arange(0, len(frames), _STRIDE) * max(1 - 0.4 * harm, 0)
    blurred = [cv2.GaussianBlur(frames[round(time)], (0, 0), 0.3 + 2 * harm) for time in times]
    return (blurred + 6 * harm * rng.standard_normal(np.shape(blurred), "f4")).clip(0, 255).astype(np.uint8)


def write_sweep(clips: list[Path], root: Path, checkpoints: int, episodes: int, length: int) -> None:
    rng = np.random.default_rng(0)
    harms = (0.2 + 0.8 * np.exp(-np.linspace(0, 5, checkpoints))) * rng.normal(1, 0.03, checkpoints)
    for episode in range(episodes):
        whole = read(clips[episode % len(clips)])
        start = rng.integers(len(whole) - _STRIDE * length + 1)
        frames = whole[start:][: _STRIDE * length]
        save(root / "benchmark" / f"{episode}.mp4", frames[::_STRIDE])
        for step, harm in enumerate(harms * rng.normal(1, 0.1, checkpoints), 1):
            save(root / "generations" / f"step_{step}" / f"{episode}.mp4", degraded(frames, harm, rng))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clips", type=Path)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--checkpoints", type=int, default=40)
    parser.add_argument("--episodes", type=int, default=48)
    parser.add_argument("--frames", type=int, default=9)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root, found, answers = Path(folder), {}, {}
        write_sweep(sorted(args.clips.rglob("*.mp4")), root, args.checkpoints, args.episodes, args.frames)
        flags = [f"--{name}={root / name}" for name in ("benchmark", "generations")]
        for name in ("race", "no-race"):
            own = [f"--weights={args.weights}", f"--out={root / name}", f"--{name}"]
            found[name] = cost = measured("-m", "wmscore.run", *flags, *own)
            answers[name] = run = wmscore.load(root / name).run
            print(f"--{name}: {cost.seconds:.0f} s, {cost.all_core_seconds:.0f} core-s.", flush=True)
            print(run["verdict"]["answer"], flush=True)
    race, full = found.values()
    print("Checkpoints at each look:", *(look["checkpoints"] for look in answers["race"]["race"]["looks"]))
    shares = race.seconds / full.seconds, race.all_core_seconds / full.all_core_seconds
    print("The race takes {:.1%} of the time, and {:.1%} of the core-seconds.".format(*shares))
    sys.exit(len({run["verdict"]["best"] for run in answers.values()}) > 1)


if __name__ == "__main__":
    main()
