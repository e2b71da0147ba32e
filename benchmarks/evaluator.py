"""An Evaluator beside a sweep of the same frames: the time for a clip, and the memory over many updates.

    python -m benchmarks.evaluator CLIPS WEIGHTS [--size 480 640] [--frames 49] [--metrics …] [--updates 1000]

Both get one core and the same uint8 arrays, which the sweep reads from files. Each is timed on a few samples
and on more, so that the difference leaves out Ray's start, the networks' loading and the report. Linux only.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
import torch

import wmscore
from tests.support.clips import noisy, read, save, scenery


def sweep_seconds(root: Path, count: int, settings: dict[str, object]) -> float:
    places = {"benchmark": root / "real", "generations": root / "runs", "out": root / f"out{count}"}
    chosen = [f"{index}" for index in range(count)]
    # With a cache of its own it hashes every file, as a first run does.
    with patch.dict(os.environ, WMSCORE_CACHE=f"{root}/cache{count}"):
        seconds = wmscore.score(**places, **settings, samples=chosen, workers=1).run["seconds"]
    return seconds["plan"] + seconds["score"]


def memory(updates: int, settings: dict[str, object]) -> None:
    evaluator, process = wmscore.Evaluator(**settings), psutil.Process()
    for index in range(1, updates + 1):
        real = scenery(index, size=(64, 64))
        evaluator.update(noisy(real, 9, index), real, ids=index)
        if index in (updates // 10, updates // 2, updates):
            print(f"after {index} updates: {process.memory_info().rss / 1e6:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clips", type=Path)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--size", type=int, nargs=2, default=(480, 640))
    parser.add_argument("--frames", type=int, default=49)
    parser.add_argument("--samples", type=int, default=6)
    parser.add_argument("--metrics", default="psnr,ssim,lpips,tlpips,fvd,fid")
    parser.add_argument("--updates", type=int, help="measure memory over this many updates instead")
    args = parser.parse_args()
    settings = {"metrics": args.metrics, "weights": args.weights}
    if args.updates:
        memory(args.updates, settings)
        return

    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    paths, few = sorted(args.clips.rglob("*.mp4")), max(args.samples // 6, 2)
    with tempfile.TemporaryDirectory() as folder:
        root, evaluator, seconds = Path(folder), wmscore.Evaluator(**settings), []
        for index in range(args.samples):
            frames = read(paths[index % len(paths)], size=tuple(args.size))
            real = np.roll(frames, index, axis=2)[np.arange(args.frames) % len(frames)]
            generated = noisy(real, 9, index)
            save(root / f"real/{index}.npy", real)
            save(root / f"runs/model/{index}.npy", generated)
            started = time.perf_counter()
            evaluator.update(generated, real, ids=index)
            seconds.append(time.perf_counter() - started)
        # The first sweep also imports Ray.
        _, short, long = (sweep_seconds(root, count, settings) for count in (1, few, args.samples))
    update, swept = np.mean(seconds[few:]), (long - short) / (args.samples - few)
    print(f"an update {update:.3f} s; the sweep {swept:.3f} s a clip; {update / swept:.2f} times")


if __name__ == "__main__":
    main()
