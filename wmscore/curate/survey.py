"""Where in a clip the arm is steadily in view, and what the clip looks like there."""

from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wmscore.curate.settings import CurateSettings
from wmscore.errors import BadInput
from wmscore.inputs.decoding import decode
from wmscore.inputs.sample import Sample
from wmscore.scorers.arm import background

_THUMBNAIL = (8, 6)
# Two unrelated scenes then lie about as far apart as two unrelated motions.
_SCENE_WEIGHT = 0.4


@dataclass(frozen=True)
class Survivor:
    sample: Sample
    start: int
    # The window's first frame, where its skeleton is on average, and how much that varies.
    features: np.ndarray


def earliest_window(pixels: np.ndarray, settings: CurateSettings) -> int | None:
    """Its first frame, given the skeleton's pixels in each frame."""
    windows = sliding_window_view(pixels, settings.frames)
    least, most = windows.min(axis=1), windows.max(axis=1)
    steady = (least > settings.least_pixels) & (most < settings.pixel_ratio * least)
    return next(iter(np.flatnonzero(steady & (windows[:, 0] > settings.first_pixels)).tolist()), None)


def _thumbnail(picture: np.ndarray) -> np.ndarray:
    return cv2.resize(picture, _THUMBNAIL, interpolation=cv2.INTER_AREA).astype(np.float64).ravel()


def survey(sample: Sample, settings: CurateSettings) -> Survivor:
    if sample.video is None or sample.mask is None:
        raise BadInput(sample.problem or "the skeleton video gripper_scenario.mp4 is missing")
    pixels, shapes = [], []
    for frame in islice(decode(sample.mask), settings.search_frames):
        skeleton = ~background(frame.pixels)
        pixels.append(cv2.countNonZero(skeleton))
        shapes.append(_thumbnail(skeleton))
    if len(pixels) < settings.frames:
        raise BadInput(f"it has {len(pixels)} frames, and {settings.frames} are needed")
    start = earliest_window(np.array(pixels), settings)
    if start is None:
        raise BadInput(
            f"the arm is not steadily in view: its skeleton has from {min(pixels)} to {max(pixels)} pixels"
        )
    first = next(islice(decode(sample.video), start, None), None)
    if first is None:
        raise BadInput(f"rgb.mp4 ends before its skeleton's window, which starts at frame {start}")
    window = np.array(shapes[start : start + settings.frames])
    scene = _thumbnail(first.pixels) / 255
    arm = (part / (np.linalg.norm(part) or 1) for part in (window.mean(axis=0), window.std(axis=0)))
    return Survivor(sample, start, np.concatenate([_SCENE_WEIGHT * scene, *arm]))
