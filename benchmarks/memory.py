"""Each process's peak memory: for few and for more samples, and for one very long clip.

python -m benchmarks.memory WEIGHTS
"""

import sys
import tempfile
from pathlib import Path

import cv2

from benchmarks.processes import measured
from tests.support.clips import as_flags, scenery, write_sweep
from wmscore import storage
from wmscore.inputs.encoding import h264


def report(label: str, settings: dict[str, object]) -> None:
    run = measured("-m", "wmscore.run", *as_flags(settings), "--no-baselines", "--workers=1")
    print(f"{label}: {run.seconds:.0f} s; peak MB {run.peak_megabytes}", flush=True)


def main(weights: str) -> None:
    for samples in (2, 8):
        with tempfile.TemporaryDirectory() as root:
            settings = write_sweep(root, samples, checkpoints=2, length=49, size=(480, 640))
            metrics = "psnr,ssim,lpips,tlpips,fvd,fid"
            report(f"{samples} samples of 49×480×640", settings | {"weights": weights, "metrics": metrics})
    with tempfile.TemporaryDirectory() as root:
        for folder, seed in (("benchmark", 0), ("generations/model", 1)):
            frames = (cv2.resize(frame, (1280, 720)) for frame in scenery(seed, 1000, (90, 160)))
            storage.write(f"{root}/{folder}/long.mp4", h264(frames))
        places = {name: Path(root, name) for name in ("benchmark", "generations", "out")}
        report("1,000 frames of 720p", places | {"weights": weights, "metrics": "psnr,ssim,lpips,tlpips"})


if __name__ == "__main__":
    main(*sys.argv[1:])
