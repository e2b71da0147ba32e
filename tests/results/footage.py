"""Clips in which each frame tells its own number, so that a picture shows which frame it is."""

import base64
import io

import av
import numpy as np

from tests.support.clips import noisy
from wmscore import storage
from wmscore.inputs.encoding import h264

LENGTH, SAMPLES = 12, 8
# On odd frames the last checkpoint's lower half is darker, and darkest on this one.
DARKEST = 7
BRIGHT = 200


def numbered(length=LENGTH, sample=0, size=(64, 96)):
    """The upper half's level is 20 + 16 × the frame's number, modulo 14. The lower half is red or blue."""
    frames = np.zeros((length, *size, 3), np.uint8)
    frames[:, : size[0] // 2] = (20 + 16 * (np.arange(length) % 14))[:, None, None, None]
    frames[:, size[0] // 2 :] = 60 + sample
    frames[:, size[0] // 2 :, :, 2 * (sample % 2)] = BRIGHT
    return frames


def number_of(level):
    return round((level - 20) / 16)


def write_footage(root):
    """Locally or on S3. Returns the settings."""
    for sample in range(SAMPLES):
        real = numbered(sample=sample)
        flickers = real.copy()
        flickers[1::2, 32:] = 0.7 * real[1::2, 32:]
        flickers[DARKEST, 32:] = 0.4 * real[DARKEST, 32:]
        clips = {"step_1": noisy(real, 24), "step_2": noisy(real, 8), "step_3": noisy(flickers, 8)}
        storage.write(f"{root}/benchmark/{sample}.mp4", h264(real, fps=10))
        for name, frames in clips.items():
            storage.write(f"{root}/generations/{name}/{sample}.mp4", h264(frames, fps=10, preset="ultrafast"))
    return {name: f"{root}/{name}" for name in ("benchmark", "generations", "out")} | {"metrics": "psnr,ssim"}


def tiles_of(exhibit):
    """By name, each tile's frames (T, H, W, 3) as a player decodes them."""
    video = exhibit["video"]
    with av.open(io.BytesIO(base64.b64decode(video["webm"]))) as container:
        frames = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
    height, width = video["height"], video["width"]
    return {
        name: frames[:, y * height : (y + 1) * height, x * width : (x + 1) * width]
        for y, row in enumerate(video["tiles"])
        for x, name in enumerate(row)
        if name
    }


def numbers_in(tile):
    return [number_of(frame[: len(frame) // 3].mean()) for frame in tile]
