"""Seeded clips and small sweeps."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np

from tests.support.programs import require
from wmscore import storage
from wmscore.inputs.benchmarks import SPLIT_FILE
from wmscore.inputs.encoding import h264
from wmscore.inputs.sample import Sample
from wmscore.inputs.sources import source_at
from wmscore.inputs.video import Clip, Generation
from wmscore.protocol import Protocol
from wmscore.scorers.pair import Pair
from wmscore.scorers.registry import VIDEO_METRICS, MetricOptions
from wmscore.scorers.setup import set_up


def scenery(seed=0, length=9, size=(48, 64)):
    """A smooth random picture that pans by two pixels a frame."""
    height, width = size
    coarse = np.random.default_rng(seed).integers(
        20, 236, (height // 8 + 2, (width + 2 * length) // 8 + 2, 3)
    )
    picture = cv2.resize(coarse.astype(np.uint8), (width + 2 * length, height), interpolation=cv2.INTER_CUBIC)
    return np.stack([picture[:, 2 * t : 2 * t + width] for t in range(length)])


def noisy(frames, level, seed=0):
    noise = np.random.default_rng(seed).integers(-level, level + 1, frames.shape, np.int16)
    return (frames + noise).clip(0, 255).astype(np.uint8)


def save(path, frames):
    """Lossless for .npy, and otherwise H.264."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, frames) if path.suffix == ".npy" else path.write_bytes(h264(frames))
    return path


def ffmpeg(*arguments):
    require("ffmpeg")
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)


def read(path, **protocol):
    return np.stack(list(Generation(source_at(str(path)), Protocol(**protocol), None).frames()))


def options_of(**given):
    """The options of every built-in metric at once."""
    settings = MetricOptions.checked(given)
    return SimpleNamespace(**{name: v for metric in settings.choice.others for name, v in metric.options})


def loaded(weights, *metrics):
    """These metrics' networks by name."""
    scorers = [set_up(VIDEO_METRICS.built_in[name], str(weights)) for name in metrics]
    return {name: found.load() for scorer in scorers for name, found in scorer.weights.items()}


def pair_of(folder, real, generated, mask=None, protocol=None, options=None, **fields):
    """A scorer's input, from arrays or from paths."""

    def source(name, clip):
        return source_at(str(clip if isinstance(clip, Path) else save(folder / f"{name}.npy", clip)))

    protocol = protocol or Protocol()
    video, mask = source("real", real), None if mask is None else source("mask", mask)
    reference = Clip(video, protocol)
    return Pair(
        sample=Sample(id="clip", episode="clip", video=video, mask=mask),
        generation=Generation(source("generated", generated), protocol, reference),
        reference=reference,
        options=options_of(**options or {}),
        context=protocol.context,
        **fields,
    )


def sample_id(index):
    return f"{('droid', 'agibot')[index % 2]}/REAL__success__16:44:{index:02d}/036"


def write_sweep(root, samples=3, checkpoints=2, length=9, size=(48, 64)):
    """A WM4VLA layout, locally or on S3, in which later steps are better. Returns its settings."""
    rows = []
    for index in range(samples):
        frames, name = scenery(index, length, size), sample_id(index)
        storage.write(f"{root}/benchmark/{name}/rgb.mp4", h264(frames))
        for step in range(1, checkpoints + 1):
            generated = h264(noisy(frames, 12 * (checkpoints + 1 - step), step), preset="ultrafast")
            storage.write(f"{root}/generations/step_{step}/{name}/gen.mp4", generated)
        rows.append(
            dict(zip(("dataset", "episode", "camera"), name.split("/"), strict=True), embodiment="robot")
        )
    storage.write(f"{root}/benchmark/{SPLIT_FILE}", json.dumps({"samples": rows}).encode())
    places = {name: f"{root}/{name}" for name in ("benchmark", "generations", "out")}
    return places | {"protocol": "native", "metrics": "psnr,ssim"}


def as_flags(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def run_command(settings):
    return [sys.executable, "-m", "wmscore.run", *as_flags(settings)]


def same_rows(a, b):
    return all(
        getattr(a, name).to_pylist() == getattr(b, name).to_pylist()
        for name in ("samples", "frames", "summary")
    )
