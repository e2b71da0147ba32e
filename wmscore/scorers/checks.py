"""Runs on every generation, before its metrics: validates the file, and notes what looks like a mistake."""

from itertools import islice

import numpy as np

from wmscore import Clip, Metric, Pair, Record
from wmscore.schema import COPY
from wmscore.scorers import saving

_INSPECTED_FRAMES = 49
_THUMBNAIL = (80, 60)
# A conditioning frame comes back nearly unchanged; this error of its thumbnail is 18 dB.
_UNLIKE_LEVELS = 32.0


def _thumbnails(clip: Clip) -> np.ndarray:
    import cv2

    frames = islice(clip.frames(), _INSPECTED_FRAMES)
    return np.array([cv2.resize(f, _THUMBNAIL, interpolation=cv2.INTER_AREA) for f in frames], np.float32)


def _lag(real: np.ndarray, generated: np.ndarray) -> str | None:
    if len(real) < 5:
        return None
    # The variance over time leaves out errors that stay, such as blur or a tint.
    late, aligned, early = (
        (generated[1:-1] - real[s : len(real) - 2 + s]).var(axis=0).mean() for s in range(3)
    )
    if aligned > 0.05 and min(late, early) < 0.5 * aligned:
        return f"it {'lags' if late < early else 'leads'} its reference by a frame or more"
    return None


def _appearance(real: np.ndarray, generated: np.ndarray, conditioned: bool) -> dict[str, str]:
    error, swapped = (
        np.sqrt(np.square(first - real[0]).mean()) for first in (generated[0], generated[0, ..., ::-1])
    )
    if error > 2 and swapped < 0.5 * error:
        return {"channels": "red and blue look swapped"}
    if conditioned and error > _UNLIKE_LEVELS:
        return {
            "first_frame": "its first frame is unlike the reference's: wrong pairing, or no context frame"
        }
    return {}


def _copying(pair: Pair) -> dict[str, str]:
    given = min(pair.context, pair.truth.length - 1)
    if not all(
        map(np.array_equal, *(islice(c.frames(), given, None) for c in (pair.truth, pair.generation)))
    ):
        return {}
    rest = islice(pair.truth.frames(), max(given - 1, 0), None)
    last_given = next(rest)
    # With no context, nothing tells a model what the still shows.
    if pair.context and all(np.array_equal(last_given, frame) for frame in rest):
        return {"still": "it equals its reference, which stands still"}
    return {"copy": "it is identical to its reference"}


def _suspicions(pair: Pair) -> dict[str, str]:
    real, generated = pair.truth.once(_thumbnails), _thumbnails(pair.generation)
    notes = _appearance(real, generated, conditioned=pair.context > 0)
    if lag := _lag(real, generated):
        notes["lag"] = lag
    notes |= _copying(pair)
    own, theirs = pair.generation.header.fps, pair.truth.header.fps
    if own and theirs and abs(own / theirs - 1) > 0.01:
        notes["fps"] = f"it plays at {own:.4g} frames a second, and its reference at {theirs:.4g}"
    return notes


def score(pair: Pair) -> Record:
    pair.generation.validate()
    notes = _suspicions(pair) if pair.reference else {}
    height, width = pair.generation.size
    for name, clip in (("resized", pair.generation), ("reference_resized", pair.reference)):
        if clip and clip.header[:2] != (height, width):
            notes[name] = f"{clip.header.width}×{clip.header.height} to {width}×{height}"
    return Record(notes=notes | saving.notes(pair))


CHECKS: Metric = Metric(
    name="video",
    score=score,
    variant="checks of the file",
    flags={
        "copy": COPY,
        "lag": "suspected lag",
        "channels": "suspected channel swap",
        "first_frame": "first frame unlike the reference's",
        "fps": "frame rate unlike the reference's",
    },
    conditions=saving.CONDITIONS,
    needs=(),
    core_seconds=0.4,
)
