"""LPIPS on VGG16 and V-JEPA beside their stock libraries: parity, and the core-seconds of both.

    OMP_NUM_THREADS=1 python -m benchmarks.large_networks VIDEO WEIGHTS lpips|vjepa [--frames 9] [--size H W]
        [--checkpoints 8]

One real clip is scored against noisy copies. Exits with 1 if a value is over 1e-4 off.
"""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks import recipes
from benchmarks.gauntlet import imperfect, read
from wmscore import Clip, Pair
from wmscore.engine.options import BATCH_SIZES
from wmscore.engine.process import keep_freed_memory
from wmscore.inputs.sources import Source
from wmscore.protocol import Protocol
from wmscore.scorers import vjepa
from wmscore.scorers.pair import SampleView
from wmscore.scorers.registry import MetricOptions
from wmscore.scorers.setup import set_up

# From the real clip and the generations to their values.
Scoring = Callable[[np.ndarray, list[np.ndarray]], np.ndarray]


def own(metric: str, weights: Path) -> Scoring:
    (chosen,) = MetricOptions.checked({"metrics": metric, "lpips_net": "vgg"}).metrics_for(None)
    networks = {name: found.load() for name, found in set_up(chosen, str(weights)).weights.items()}

    def values(real: np.ndarray, generations: list[np.ndarray]) -> np.ndarray:
        reference, *clips = (
            Clip(Source.in_memory("clip", each), Protocol()) for each in (real, *generations)
        )
        pair = Pair(
            sample=SampleView(mask=None), generation=reference, reference=reference, networks=networks
        )
        pair.options, pair.batch_size = chosen.options, BATCH_SIZES["cpu"]
        store = reference.remembered
        pair.stored = lambda name, compute: store.get(name) or store.setdefault(name, compute())
        found = []
        for pair.generation in clips:
            record = chosen.score(pair)
            found.append(np.hstack([*record.scores.values(), *map(np.ravel, record.arrays.values())]))
        return np.array(found)

    return values


def stock_lpips(weights: Path) -> Scoring:
    return lambda real, clips: np.array(
        [[recipes.lpips_of("lpips_vgg", weights, real[1:], c[1:])] for c in clips]
    )


def stock_vjepa(weights: Path) -> Scoring:
    """It too embeds the real clip once, and skips the predictor."""
    from transformers import AutoModel, AutoVideoProcessor

    path = weights / vjepa.network().path
    model, processor = AutoModel.from_pretrained(path), AutoVideoProcessor.from_pretrained(path)

    @torch.inference_mode()
    def values(real: np.ndarray, clips: list[np.ndarray]) -> np.ndarray:
        inputs = (processor(torch.tensor(c[len(c) % 2 :]), return_tensors="pt") for c in (real, *clips))
        first, *others = (model.get_vision_features(**each).mean(1) for each in inputs)
        return torch.stack([torch.cat([torch.cosine_similarity(first, x), x[0]]) for x in others]).numpy()

    return values


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("video", type=Path)
    parser.add_argument("weights", type=Path)
    parser.add_argument("metric", choices=["lpips", "vjepa"])
    parser.add_argument("--frames", type=int, default=9)
    parser.add_argument("--size", type=int, nargs=2, default=(192, 320))
    parser.add_argument("--checkpoints", type=int, default=8)
    args = parser.parse_args()
    keep_freed_memory()
    real = np.stack([cv2.resize(frame, args.size[::-1]) for frame in read(args.video)[: args.frames]])
    clips, found = [imperfect(real, seed) for seed in range(args.checkpoints)], []
    for scoring in (
        own(args.metric, args.weights),
        (stock_lpips, stock_vjepa)[args.metric == "vjepa"](args.weights),
    ):
        scoring(real[:2], [clips[0][:2]])
        started = time.process_time()
        found.append((scoring(real, clips), time.process_time() - started))
    (values, seconds), (expected, stock_seconds) = found
    error = np.abs(values - expected).max()
    print(f"{args.metric} {values[0, 0]:.5f}, at most {error:.1e} off", end="; ")
    print(f"{seconds:.1f} s against {stock_seconds:.1f} s, {stock_seconds / seconds:.2f}×")
    sys.exit(not error <= 1e-4)


if __name__ == "__main__":
    main()
