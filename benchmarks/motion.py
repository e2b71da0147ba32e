"""What faults of appearance and of motion do to the motion metric on real clips, and what it costs.

OMP_NUM_THREADS=1 python -m benchmarks.motion CLIPS [--frames 49]
"""

import argparse
import io
import time
from collections.abc import Callable
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.gauntlet import read
from wmscore.inputs.encoding import h264
from wmscore.rollout.point_tracks import follow_points
from wmscore.rollout.track_errors import TrackErrors, track_errors


def levels(frames: np.ndarray) -> np.ndarray:
    return np.clip(frames, 0, 255).round().astype(np.uint8)


def by_frame(values: np.ndarray) -> np.ndarray:
    return np.float32(values)[:, None, None, None]


def compressed(frames: np.ndarray) -> list[np.ndarray]:
    with av.open(io.BytesIO(h264(frames, crf=35))) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def second_half(frames: np.ndarray, replacement: np.ndarray) -> np.ndarray:
    return np.concatenate([frames[: len(frames) // 2], replacement[len(frames) // 2 :]])


APPEARANCE = {
    "blur of σ 2 px": lambda x, rng: [cv2.GaussianBlur(frame, (0, 0), 2) for frame in x],
    "noise of σ 20": lambda x, rng: levels(x + 20 * rng.standard_normal(x.shape, np.float32)),
    "flicker, every other frame ×0.75": lambda x, rng: levels(x * by_frame(np.resize([1, 0.75], len(x)))),
    "flicker, ±30 levels at random": lambda x, rng: levels(x + by_frame(rng.uniform(-30, 30, len(x)))),
    "exposure ×0.6": lambda x, rng: levels(x * np.float32(0.6)),
    "exposure ×1.3": lambda x, rng: levels(x * np.float32(1.3)),
    "H.264 at CRF 35": lambda x, rng: compressed(x),
}
MOTION = {
    "2 frames late": lambda x, rng: x[np.maximum(np.arange(len(x)) - 2, 0)],
    "each frame blended with the one before": lambda x, rng: x // 2 + np.concatenate([x[:1], x[:-1]]) // 2,
    "5 frames late": lambda x, rng: x[np.maximum(np.arange(len(x)) - 5, 0)],
    "80% of the speed": lambda x, rng: x[np.rint(0.8 * np.arange(len(x))).astype(int)],
    "half speed": lambda x, rng: x[np.arange(len(x)) // 2],
    "a black second half": lambda x, rng: second_half(x, 0 * x),
    "a second half of noise": lambda x, rng: second_half(x, rng.integers(0, 256, x.shape, np.uint8)),
    "a frozen second half": lambda x, rng: x[np.minimum(np.arange(len(x)), len(x) // 2)],
    "frozen": lambda x, rng: x[[0] * len(x)],
}


def errors(clips: list[np.ndarray], faults: dict[str, Callable]) -> dict[str, list[TrackErrors]]:
    found = {name: [] for name in faults}
    for seed, clip in enumerate(clips):
        real = follow_points(clip)
        for name, fault in faults.items():
            found[name].append(track_errors(real, follow_points(fault(clip, np.random.default_rng(seed)))))
    return found


def core_seconds(clip: np.ndarray) -> tuple[float, float]:
    """Of the reference's tracks, and of a generation against them."""
    large = np.stack([cv2.resize(frame, (640, 480)) for frame in clip])
    late = MOTION["2 frames late"](large, None)
    started = time.process_time()
    real = follow_points(large)
    between = time.process_time()
    track_errors(real, follow_points(late))
    return between - started, time.process_time() - between


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clips", type=Path)
    parser.add_argument("--frames", type=int, default=49)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    clips = [read(path)[: arguments.frames] for path in sorted(arguments.clips.rglob("*.mp4"))]
    print("| fault | median | mean | worst | median ratio | median lag | stalled | scene lost |")
    for name, found in errors(clips, APPEARANCE | MOTION).items():
        values = [each.error for each in found]
        ratios, lags = (
            [v for each in found if (v := getattr(each, x)) is not None] for x in ("ratio", "lag")
        )
        stalled, lost = (
            sum(getattr(each, x) is not None for each in found) for x in ("stalled_from", "lost_from")
        )
        print(
            f"| {name} | {np.median(values):.2f} | {np.mean(values):.2f} | {max(values):.2f} "
            f"| {np.median(ratios):.2f} | {f'{np.median(lags):g}' if lags else '–'} | {stalled} | {lost} |"
        )
    costs = np.array([core_seconds(clip) for clip in clips if len(clip) == arguments.frames])
    print("Core-seconds at 480×640 for the reference and a generation:", np.median(costs, 0), costs.max(0))


if __name__ == "__main__":
    main()
