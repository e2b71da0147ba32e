"""Each preset beside its paper's recipe from the stock libraries, on real clips laid out as it writes them.

    python -m benchmarks.presets DATA WEIGHTS [--presets irasim …] [--differences]

DATA has droid/EPISODE/CAMERA.mp4, realestate/*-16.mp4, and iVideoGPT's own GIFs in side-by-side/. WEIGHTS
must hold VGG16 too. The exit code is 1 if a value is outside its tolerance. --differences measures what the
presets do not reproduce.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import wmscore
from benchmarks import recipes
from benchmarks import reference as stock
from benchmarks.gauntlet import imperfect
from tests.support.clips import save
from tests.support.sweeps import animation, decoded, made

# FVD's is a share of its value.
TOLERANCES = {"psnr": 0.01, "ssim": 1e-4, "lpips": 1e-4, "fvd": 1e-3}
CLIPS = 4

# The settings of a sweep, and the recipe's figures.
Case = tuple[dict[str, Any], dict[str, float]]


def _droid(data: Path, count: int = 0, camera: str = "0") -> list[np.ndarray]:
    return [decoded(path) for path in sorted(data.glob(f"droid/*/{camera}.mp4"))[: count or CLIPS]]


def _by_opencv(path: Path) -> np.ndarray:
    capture, frames = cv2.VideoCapture(str(path)), []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame[..., ::-1])
    return np.stack(frames)


def _written(root: Path, clips: recipes.Clips, real: str, generated: str, read: Any = decoded) -> Any:
    """The clips and imperfect copies of them, as they are read back from those paths."""
    return (
        [read(save(root / real.format(i), clip)) for i, clip in enumerate(clips)],
        [read(save(root / generated.format(i), imperfect(clip, i))) for i, clip in enumerate(clips)],
    )


def ivideogpt(data: Path, weights: Path, root: Path) -> Case:
    """The model's own predictions are seed 0, and imperfect copies of the truth seed 1."""
    pairs = []
    for i, path in enumerate(sorted(data.glob("side-by-side/*.gif"))[: 2 * CLIPS]):
        folder, truth = root / f"runs/model/{path.stem}", np.split(decoded(path), 2, axis=2)[0]
        shutil.copy(path, made(folder / "pred-samples-0.gif"))
        if truth.shape[1] <= 64:
            animation(folder / "pred-samples-1.gif", np.concatenate([truth, imperfect(truth, i)], 2))
            pairs.append([np.split(decoded(seed), 2, axis=2) for seed in sorted(folder.iterdir())])
        else:
            shutil.rmtree(folder)
    return {}, recipes.ivideogpt(weights, pairs)


def irasim(data: Path, weights: Path, root: Path) -> Case:
    clips = [clip[8:24] for clip in _droid(data)]
    sides = _written(root, clips, "truth/{}_0_8.mp4", "runs/1/test_sample_videos/{}_0_8.mp4", _by_opencv)
    return {"benchmark": root / "truth"}, recipes.irasim(weights, *sides)


def ctrl_world(data: Path, weights: Path, root: Path) -> Case:
    halves = []
    for number, cameras in enumerate(zip(*(_droid(data, 2, camera) for camera in "012"), strict=True)):
        columns = [np.concatenate([clip[:12], imperfect(clip[:12], number)], 1) for clip in cameras]
        path = save(root / f"runs/model/video/time_1_traj_{number}_0_5_task.mp4", np.concatenate(columns, 2))
        halves += [np.split(both, 2, axis=1) for both in np.split(decoded(path), 3, axis=2)]
    return {}, recipes.defaults(weights, *zip(*halves, strict=True))


def cosmos(data: Path, weights: Path, root: Path) -> Case:
    clips = [clip[:13] for clip in _droid(data)]
    sides = _written(root, clips, "bridge/videos/test/{}/rgb.mp4", "runs/model/{}_chunk.mp4")
    return {"benchmark": root / "bridge"}, recipes.defaults(weights, *sides)


def stylegan_v(data: Path, weights: Path, root: Path) -> Case:
    real = [
        decoded(save(root / f"real/{i}.mp4", clip[:24])) for i, clip in enumerate(_droid(data, CLIPS + 2))
    ]
    others = [imperfect(clip[:16], i) for i, clip in enumerate(_droid(data, camera="1"))]
    generated = [decoded(save(root / f"runs/model/seed{i:04}.mp4", clip)) for i, clip in enumerate(others)]
    return {"real_set": root / "real"}, recipes.stylegan_v(weights, real, generated)


def cami2v(data: Path, weights: Path, root: Path, method: str = "videogpt") -> Case:
    clips = [decoded(path) for path in sorted(data.glob("realestate/*-16.mp4"))[:CLIPS]]
    sides = _written(root, clips, "runs/model/gt_video/{}.mp4", "runs/model/samples/{}.mp4")
    flags = {} if method == "videogpt" else {"fvd_network": "original", "fvd_resize": "crop128"}
    return {"benchmark": root / "runs/model/gt_video", **flags}, recipes.cami2v(weights, *sides, method)


CASES: dict[str, Callable[[Path, Path, Path], Case]] = {
    "ivideogpt": ivideogpt,
    "irasim": irasim,
    "ctrl-world": ctrl_world,
    "cosmos": cosmos,
    "stylegan-v": stylegan_v,
    "cami2v": cami2v,
    "cami2v second figure": lambda *places: cami2v(*places, method="stylegan"),
}


def compared(name: str, data: Path, weights: Path, root: Path) -> Iterator[tuple[str, float, float, float]]:
    """Each score, wmscore's value, the recipe's, and their difference in the tolerance's terms."""
    settings, expected = CASES[name](data, weights, root)
    settings |= {"generations": root / "runs", "out": root / "out", "weights": weights, "baselines": False}
    found = wmscore.score(preset=name.split()[0], metrics=list(expected), **settings).scalars()
    for score, value in expected.items():
        yield score, found[score], value, abs(found[score] - value) / (value if score == "fvd" else 1)


def differences(data: Path, weights: Path, root: Path) -> Iterator[str]:
    """On 11 episodes, against imperfect copies of their first 16 frames."""
    videos = _droid(data, 11)
    real = [video[:16] for video in videos]
    generated = [imperfect(clip, i) for i, clip in enumerate(real)]
    small = [
        [np.stack([cv2.resize(f, (64, 64), interpolation=cv2.INTER_AREA) for f in c]) for c in side]
        for side in (real, generated)
    ]
    exact = [[pair] for pair in zip(*small, strict=True)]
    saved = [
        [np.split(decoded(animation(root / "a.gif", np.concatenate(pair, 2))), 2, axis=2)]
        for (pair,) in exact
    ]
    for title, pairs in (("as tensors", exact), ("through a GIF", saved)):
        yield f"ivideogpt at 64×64, {title}: " + ", ".join(
            f"{k} {v:.5g}" for k, v in recipes.ivideogpt(weights, pairs).items()
        )
    own, theirs = (recipes.logits_of(weights, [clip[1:] for clip in side]) for side in (generated, real))
    mirrored = np.r_[theirs, recipes.logits_of(weights, [clip[1:, :, ::-1] for clip in real])]
    yield "irasim: FVD {:.0f}, and {:.0f} with mirrored real clips added".format(
        *(stock.frechet_distance(own, side, 0) for side in (theirs, mirrored))
    )
    rng, others = (
        np.random.default_rng(0),
        recipes.logits_of(weights, [v[:16] for v in _droid(data, 11, "1")]),
    )
    sides = [real, *([v[rng.integers(len(v) - 15) :][:16] for v in videos] for _ in range(3))]
    yield "stylegan-v, by another camera: FVD {:.0f}, and {:.0f}, {:.0f}, {:.0f} from random starts".format(
        *(stock.frechet_distance(others, recipes.logits_of(weights, side), 0) for side in sides)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--presets", nargs="*", default=list(CASES))
    parser.add_argument("--differences", action="store_true")
    args, failed = parser.parse_args(), False
    for name in args.presets:
        with tempfile.TemporaryDirectory() as root:
            for score, found, expected, error in compared(name, args.data, args.weights, Path(root)):
                failed |= not error <= TOLERANCES[score]
                print(f"{name:22}{score:7}{found:12.6f}{expected:12.6f}  off by {error:.1e}", flush=True)
    with tempfile.TemporaryDirectory() as root:
        for line in differences(args.data, args.weights, Path(root)) if args.differences else ():
            print(line, flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
