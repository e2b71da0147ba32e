"""How long a GPU would wait for the host, with stand-ins that sleep for each network's estimated time.

    python -m benchmarks.gpu_idle CLIPS WEIGHTS [--size 480 640] [--samples 8] [--checkpoints 8] [--no-vae]

Everything else is real: Ray, the files, the arm's masks, the metrics' own code and the store. A sleep holds
up its caller, which a GPU does not. The time runs from the first network's start to the last one's end.
"""

import argparse
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

import wmscore
from benchmarks.sweep import encode, write_sweep
from tests.networks.pretend_cuda import installed
from wmscore.engine.executors.ray import pipeline
from wmscore.engine.executors.ray.actors import ModelActor
from wmscore.networks.weights import Weights

# For 49 frames of 480×640 on an H100, estimated from the operations and the bytes moved.
SECONDS = {"alexnet": 0.023, "inception": 0.030, "i3d": 0.009, "wan_vae": 0.328}


class Sleeper:
    """Has the methods of all four networks."""

    MIN_SIDE, MIN_FRAMES, FRAMES_PER_LATENT = 1, 9, 4

    def __init__(self, name: str, log: Path) -> None:
        self._name, self._log = name, log.open("a", buffering=1)

    def _work(self, frames: int) -> None:
        """Waking late counts as idle."""
        seconds = SECONDS[self._name] * frames / 49
        print(time.monotonic(), seconds, file=self._log)
        time.sleep(seconds)

    def features(self, frames: Any, *clip: Any) -> Any:
        count = sum(map(len, frames)) if clip else len(frames)
        self._work(count)
        if clip:
            return torch.rand(400), torch.rand(1024)
        return torch.rand(count, 2048) if self._name == "inception" else [torch.zeros(count, 1, 1, 1)]

    def distances(self, a: list[torch.Tensor], b: list[torch.Tensor], regions: Any = None) -> torch.Tensor:
        return torch.rand(max(len(a[0]), len(b[0])), 2, dtype=torch.float64)

    def latents(self, frames: Iterable[np.ndarray]) -> torch.Tensor:
        self._work(sum(1 for _ in frames))
        return torch.ones(13, 60, 80, 16)


def sleeping_actor(log: Path) -> type:
    class Sleeping(ModelActor):
        def _set_up(self, stage: Any) -> None:
            with installed("H100"), patch.object(Weights, "load", lambda w, *_: Sleeper(w.network.name, log)):
                super()._set_up(stage)

    return Sleeping


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clips", type=Path)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--size", type=int, nargs=2, default=(480, 640))
    parser.add_argument("--samples", type=int, default=8)
    parser.add_argument("--checkpoints", type=int, default=8)
    parser.add_argument("--vae", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        write_sweep(sorted(args.clips.rglob("*.mp4"))[: args.samples], root, args.checkpoints, args.size, 49)
        for reference in root.glob("benchmark/**/rgb.mp4"):
            encode(
                reference, reference.with_name("gripper_scenario.mp4"), "edgedetect=high=0.9:low=0.8", 23, 49
            )
        from benchmarks import gpu_idle  # Workers find it by this name, and not as __main__.

        with installed("H100"), patch.object(pipeline, "ModelActor", gpu_idle.sleeping_actor(root / "log")):
            results = wmscore.score(
                **{name: root / name for name in ("benchmark", "generations", "out")},
                metrics="lpips,tlpips,fvd,fid" + ",latent_l2" * args.vae,
                size=args.size,
                weights=args.weights,
                device="cuda",
            )
        assert not results.run["errors"] and "arm_lpips" in results.scalars()
        starts, seconds = np.loadtxt(root / "log").T
    span = starts[-1] + seconds[-1] - starts[0]
    print(f"The device idles {1 - seconds.sum() / span:.1%} of {span:.1f} s.")


if __name__ == "__main__":
    main()
