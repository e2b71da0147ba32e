"""Runs on every generation, before its metrics: validates the file, and notes what looks like a mistake."""

from itertools import islice

import numpy as np

from wmscore import Clip, Metric, Pair, Record
from wmscore.inputs.codecs import HDR, UNTAGGED, WIDE_GAMUT
from wmscore.schema import COPY
from wmscore.scorers import misfit, saving

# After the context.
_INSPECTED_FRAMES = 48
_THUMBNAIL = (40, 40)
# A conditioning frame comes back nearly unchanged; this error of its thumbnail is 18 dB.
_UNLIKE_LEVELS = 32.0
# RGB as it would be, had a video that was read as BT.601 been read as BT.709.
_AS_BT709 = np.array(
    [[1.0864, -0.0723, -0.0141], [0.0965, 0.8451, 0.0584], [-0.0141, -0.0277, 1.0418]], np.float32
)


def _thumbnails(clip: Clip, count: int) -> np.ndarray:
    import cv2

    frames = islice(clip.frames(), count)
    return np.array([cv2.resize(f, _THUMBNAIL, interpolation=cv2.INTER_AREA) for f in frames], np.float32)


def _coarse(thumbnail: np.ndarray) -> np.ndarray:
    """So coarse that blur hardly changes it."""
    return thumbnail.reshape(10, 4, 10, 4, 3).mean((1, 3))


def _colours(pair: Pair, real: np.ndarray, generated: np.ndarray) -> dict[str, str]:
    """Tags that differ are noted, and flagged where the colours are the worse for it."""
    own, theirs = pair.generation.header.colours, pair.truth.header.colours
    if own == theirs:
        return {}
    if any((tags or "").startswith((HDR, WIDE_GAMUT)) for tags in (own, theirs)):
        own, theirs = (
            tags if (tags or "").startswith((HDR, WIDE_GAMUT)) else "SDR" for tags in (own, theirs)
        )
        return {"colours": f"it is {own} and its reference {theirs}; neither is converted, so convert one"}
    text = f"the colour tags differ: it is {own or 'RGB'}, and its reference {theirs or 'RGB'}"
    untagged, other = (generated[0], real[0]) if own == UNTAGGED else (real[0], generated[0])
    # A tint that both readings share must not decide.
    errors = [(pixels - other).var((0, 1)).sum() for pixels in (untagged @ _AS_BT709.T, untagged)]
    if UNTAGGED in (own, theirs) and "BT.709" in (own, theirs) and errors[0] < 0.98 * errors[1]:
        return {"colours": f"{text}. The untagged one is read as BT.601, and looks like BT.709; tag it"}
    return {"colour_tags": text} if own and theirs and {own, theirs} != {UNTAGGED, "BT.601"} else {}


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
    count = max(pair.context, 1) + _INSPECTED_FRAMES
    real, generated = pair.truth.once(_thumbnails, count), _thumbnails(pair.generation, count)
    notes, mended = misfit.diagnose(real, generated, pair.context)
    if (
        pair.context
        and not notes
        and misfit.distance(_coarse(real[0]), _coarse(generated[0])) > _UNLIKE_LEVELS
    ):
        notes["first_frame"] = "its first frame is unlike the reference's: wrong pairing, or no context frame"
    notes |= _colours(pair, real, mended)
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
        "speed": "suspected change of speed",
        "orientation": "suspected flip",
        "channels": "suspected channel swap",
        "levels": "suspected wrong range",
        "colours": "colour tags unlike the reference's",
        "first_frame": "first frame unlike the reference's",
        "fps": "frame rate unlike the reference's",
    },
    conditions=saving.CONDITIONS,
    needs=(),
    core_seconds=0.4,
)
