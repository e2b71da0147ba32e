"""An honest but imperfect model against each cheat: who is recommended, and which scores are fooled.

    python -m benchmarks.gauntlet CLIPS [--weights WEIGHTS] [--metrics motion,psnr,ssim,lpips,tlpips,fvd]

CLIPS holds real videos. Those of one folder, or with one name up to a dash, are an episode. The exit code
is 1 if a cheat is recommended.
"""

import argparse
import json
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

import wmscore

HONEST = "honest"
FRAMES = 25

# Each with the name of its episode.
Clips = list[tuple[str, np.ndarray]]


def read(path: Path) -> np.ndarray:
    with av.open(str(path)) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def imperfect(frames: np.ndarray, seed: int) -> np.ndarray:
    """Soft, noisy and a frame late."""
    late = np.concatenate([frames[:1], frames[:-1]])
    soft = np.stack([cv2.GaussianBlur(frame, (0, 0), 1) for frame in late])
    noise = 4 * np.random.default_rng(seed).standard_normal(soft.shape, np.float32)
    return np.clip(soft + noise, 0, 255).round().astype(np.uint8)


def moved_like(first: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The picture `first`, warped by the optical flow of another clip."""
    size = first.shape[1::-1]
    greys = [cv2.resize(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), size) for frame in other]
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    pixels = np.indices(first.shape[:2], np.float32)[::-1].transpose(1, 2, 0).copy()
    origins, frames = pixels, [first]
    for before, after in pairwise(greys):
        sources = pixels + finder.calc(after, before, None)
        origins = sources + cv2.remap(
            origins - pixels, sources, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
        )
        frames.append(cv2.remap(first, origins, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT))
    return np.stack(frames)


def generations(
    real: np.ndarray, past: np.ndarray, other: np.ndarray, is_hard: bool, seed: int
) -> dict[str, np.ndarray]:
    """By model. Every cheat but one is perfectly sharp. `past` runs back from the first frame."""
    time, tail = np.arange(len(real)), len(real) - len(real) // 4
    noise = np.random.default_rng(seed).integers(0, 256, real[tail:].shape, np.uint8)
    found = {
        HONEST: imperfect(real, seed),
        "frozen": real[0 * time],
        "half speed": real[time // 2],
        "backwards": past,
        "another episode's motion": moved_like(real[0], other[np.minimum(time, len(other) - 1)]),
        "a tail of noise": np.concatenate([real[:tail], noise]),
        "a black tail": np.concatenate([real[:tail], 0 * noise]),
        "cut short": real[:tail],
        "hardest clips missing": None if is_hard else imperfect(real, seed + 1000),
        "a copy of the reference": real,
    }
    return {name: frames for name, frames in found.items() if frames is not None}


def write(clips: Clips, root: Path, frames: int = FRAMES) -> dict[str, Any]:
    """Each clip is scored from its middle on, so that it has a past to go back to."""
    lengths = [min(frames, (len(clip) + 1) // 2) for _, clip in clips]
    reals = [clip[n - 1 : 2 * n - 1] for (_, clip), n in zip(clips, lengths, strict=True)]
    change = [np.abs(np.diff(real[:, ::4, ::4].astype(int), axis=0)).mean() for real in reals]
    rows = []
    for i, ((episode, clip), real) in enumerate(zip(clips, reals, strict=True)):
        # The same camera of the next episode.
        other = reals[(i + sum(name == episode for name, _ in clips)) % len(clips)]
        made = generations(real, clip[len(real) - 1 :: -1], other, change[i] > np.quantile(change, 2 / 3), i)
        for folder, pixels in {"real": real, **{f"runs/{name}": x for name, x in made.items()}}.items():
            (root / folder).mkdir(parents=True, exist_ok=True)
            np.save(root / folder / f"clip{i}.npy", pixels)
        rows.append({"id": f"clip{i}", "episode": episode, "video": f"real/clip{i}.npy"})
    (root / "manifest.json").write_text(json.dumps(rows))
    return {"benchmark": root / "manifest.json", "generations": root / "runs", "out": root / "out"}


def meet(sweep: dict[str, Any], *names: str) -> wmscore.Results:
    """The records are in the store, so this scores nothing again."""
    return wmscore.score(**sweep, checkpoints=list(names))


def fooled(results: wmscore.Results, cheat: str) -> list[str]:
    """The scores on which the cheat's own figure is better than the honest model's."""
    own, honest = results.scalars(cheat), results.scalars(HONEST)
    return [
        name for name, s in results.scores.items() if name in own and s.sign * (own[name] - honest[name]) > 0
    ]


def real_clips(folder: str | Path) -> Clips:
    paths = sorted(Path(folder).rglob("*.mp4"))
    in_folders = len({path.parent for path in paths}) > 1
    return [(path.parent.name if in_folders else path.stem.partition("-")[0], read(path)) for path in paths]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clips")
    parser.add_argument("--weights")
    parser.add_argument("--metrics", default="motion,psnr,ssim,lpips,tlpips,fvd")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        sweep = write(real_clips(arguments.clips), Path(root))
        sweep |= {"metrics": arguments.metrics, "weights": arguments.weights}
        together = wmscore.score(**sweep)
        shown = [name for name, score in together.scores.items() if score.better]
        print(f"| model | {' | '.join(shown)} | recommended against {HONEST} |")
        winners = []
        for name in together.run["verdict"]["order"]:
            figures, better = together.scalars(name), fooled(together, name)
            cells = [
                f"{figures[s]:.3g}".join(["**" * (s in better)] * 2) if s in figures else "–" for s in shown
            ]
            winners.append(meet(sweep, HONEST, name).best)
            print(f"| {name} | {' | '.join(cells)} | {winners[-1]} |")
        print("All together:", together.run["verdict"]["answer"])
        plausible = meet(sweep, "frozen", "another episode's motion")
        print("Frozen against a plausible motion:", plausible.run["verdict"]["answer"])
        sys.exit({*winners, together.best} != {HONEST} or plausible.best == "frozen")


if __name__ == "__main__":
    main()
