"""Small sweeps through the public interface."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

import wmscore


def score(root, **settings):
    """Of ROOT/ref and ROOT/runs, unless told otherwise."""
    places = {"benchmark": root / "ref", "generations": root / "runs", "out": root / "out"}
    return wmscore.score(**places | {"metrics": "psnr", "baselines": False} | settings)


def column(results, name="psnr"):
    return {(row["checkpoint"], row["sample"]): row[name] for row in results.samples.to_pylist()}


def psnr(real, generated, context=1):
    errors = np.square(real.astype(float) - generated).mean((1, 2, 3))[context:]
    return float(np.mean(10 * np.log10(255**2 / errors)))


def made(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return str(path)


def encode(path, frames, codec="libx264rgb", options=None, rate=10, container=None, times=None, **traits):
    """Lossless by default. `times` are in milliseconds, and `traits` are the stream's."""
    with av.open(made(path), "w", options=container or {}) as output:
        stream = output.add_stream(codec, rate, options or {"qp": "0", "preset": "ultrafast"})
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "rgb24" if codec == "libx264rgb" else "yuv420p"
        if times is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        for name, value in traits.items():
            setattr(stream.codec_context, name, value)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts = number if times is None else times[number]
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return path


def decoded(path):
    """Every frame, by the plainest use of another reader than wmscore's."""
    with av.open(str(path)) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def pictures(folder, frames, name="{:05d}.png".format, **options):
    for number, frame in enumerate(frames):
        Image.fromarray(np.ascontiguousarray(frame)).save(made(folder / name(number)), **options)
    return folder


def animation(path, frames, duration=100, **options):
    first, *rest = (Image.fromarray(np.ascontiguousarray(frame)) for frame in frames)
    first.save(made(path), save_all=True, append_images=rest, duration=duration, loop=0, **options)
    return path
