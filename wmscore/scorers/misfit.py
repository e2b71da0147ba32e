"""Why a generation fits its reference badly: the usual mistakes are undone on thumbnails, and one that then
fits far better is named."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

Change = Callable[[np.ndarray], np.ndarray]

# Undoing a mistake must leave at most this share of the error, and of what there is to explain.
_FAR_BETTER = 0.5
_NEGLIGIBLE_LEVELS = 2.0
_COMPARED_FRAMES = 3
_MOST_OFFSET = 8
_SPEEDS = {
    2: "twice",
    3: "3 times",
    4: "4 times",
    1.5: "1.5 times",
    2 / 3: "two thirds",
    0.5: "half",
    1 / 3: "a third",
}
_FEWEST_FRAMES = 3

# By note: what the reader is told, and what undoes it on square frames (T, N, N, 3).
_MISTAKES: dict[str, dict[str, Change]] = {
    "orientation": {
        "it looks upside down: flipped top to bottom": lambda x: x[:, ::-1],
        "it looks mirrored left to right": lambda x: x[:, :, ::-1],
        "it looks upside down: turned by 180°": lambda x: x[:, ::-1, ::-1],
        "it looks turned clockwise by 90°": lambda x: np.rot90(x, 1, (1, 2)),
        "it looks turned anticlockwise by 90°": lambda x: np.rot90(x, -1, (1, 2)),
        "its width and height look swapped": lambda x: x.swapaxes(1, 2),
    },
    "channels": {"red and blue look swapped": lambda x: x[..., ::-1]},
    "levels": {
        "it looks like a negative, as when bytes are multiplied by 255": lambda x: 255 - x,
        "nothing is below zero, or mid-grey: its values look like 0 to 1 read as -1 to 1; "
        "try --array-range 0,1": lambda x: 2 * x - 255,
        "its dark half is lost: its values look like -1 to 1 clipped at 0": lambda x: (x + 255) / 2,
        "it looks washed out: video levels, 16 to 235, read as 0 to 255": lambda x: (x - 16) * (255 / 219),
        "it looks too contrasty: levels of 0 to 255 read as 16 to 235": lambda x: x * (219 / 255) + 16,
    },
}
_CLIPPED = "its dark half"


class Diagnosis(NamedTuple):
    notes: dict[str, str]
    # The generation's thumbnails, with the mistakes of appearance undone.
    mended: np.ndarray


def distance(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.sqrt(np.square(a - b).mean()))


def diagnose(real: np.ndarray, generated: np.ndarray, context: int) -> Diagnosis:
    """From both clips' square thumbnails (T, N, N, 3), in levels of 0 to 255."""
    notes: dict[str, str] = {}
    # The first frame is the surest, but it may have been pasted in from the reference.
    for first, count in ((0, 1), (context, _COMPARED_FRAMES)):
        part = slice(first, first + count)
        if not notes and len(real[part]):
            notes = _appearance(real[part], generated[part])
            generated = np.concatenate([generated[:first], _undone(generated[first:], notes)])
    return Diagnosis(notes | _timing(real, generated, context), generated)


def _undone(frames: np.ndarray, notes: dict[str, str]) -> np.ndarray:
    for name, text in notes.items():
        frames = _MISTAKES[name][text](frames)
    return frames


def _appearance(real: np.ndarray, generated: np.ndarray) -> dict[str, str]:
    error = distance(real, generated)
    if error < _NEGLIGIBLE_LEVELS:
        return {}
    found = []
    for turn, swap in product([None, *_MISTAKES["orientation"]], [None, *_MISTAKES["channels"]]):
        notes = {name: text for name, text in (("orientation", turn), ("channels", swap)) if text}
        arranged = np.ascontiguousarray(_undone(generated, notes))
        found.append((distance(real, arranged), notes))
        for text, change in _MISTAKES["levels"].items():
            # What was clipped cannot come back, so the reference loses it too.
            target = np.maximum(real, 127.5) if text.startswith(_CLIPPED) else real
            scale = 2 if text.startswith(_CLIPPED) else 1
            found.append((scale * distance(target, change(arranged)), notes | {"levels": text}))
    # Each further mistake must earn its place.
    left, notes = min(found, key=lambda each: each[0] / _FAR_BETTER ** (len(each[1]) / 2))
    return notes if left < _FAR_BETTER * min(error, real.std((1, 2)).mean()) else {}


def _alignments(length: int, context: int) -> Iterator[tuple[str, str, np.ndarray]]:
    """A note's name and text, and the reference's frame that each generated frame would then show."""
    times = np.arange(length)
    for offset in sorted({*range(1, _MOST_OFFSET + 1), context or 1}):
        frames = "a frame" if offset == 1 else f"{offset} frames"
        yield "lag", f"it lags its reference by {frames}", times - offset
        advice = f"; if it leaves out its context, try --reference-start {offset} --context 0"
        yield "lag", f"it leads its reference by {frames}{advice}", times + offset
    # From the first frame on, or from the last that it was given.
    for (speed, words), since in product(_SPEEDS.items(), {0, max(context - 1, 0)}):
        advice = f"; try --reference-stride {speed}" * isinstance(speed, int)
        shown = np.floor(since + (times - since) * speed + 0.01).astype(int)
        yield "speed", f"it runs {words} as fast as its reference{advice}", shown
    yield "speed", "it runs backwards", times[::-1]


def _timing(real: np.ndarray, generated: np.ndarray, context: int) -> dict[str, str]:
    length = len(real)
    flat = np.concatenate([generated, real]).reshape(2 * length, -1)
    flat -= flat.mean(0)
    products = (flat @ flat.T).astype(np.float64) / flat.shape[1]

    def covariance(a: np.ndarray, b: np.ndarray) -> float:
        return float(products[a, b].mean() - products[a][:, b].mean())

    def error(own: np.ndarray, shown: np.ndarray) -> float:
        """The variance over time leaves out errors that stay, such as blur or a tint."""
        theirs = shown + length
        return covariance(own, own) + covariance(theirs, theirs) - 2 * covariance(own, theirs)

    first = context if length - context > _FEWEST_FRAMES else 0
    best: tuple[float, dict[str, str]] = _FAR_BETTER, {}
    for name, text, shown in _alignments(length, context):
        own = np.flatnonzero((shown >= 0) & (shown < length) & (np.arange(length) >= first))
        if len(own) >= max(_FEWEST_FRAMES, (length - first) / 5) and (aligned := error(own, own)) > 0.05:
            # A generation that stands still fits any slow reading, and none explains its own motion.
            share = error(own, shown[own]) / max(min(aligned, covariance(own, own)), 1e-6)
            best = min(best, (share, {name: text}), key=lambda each: each[0])
    return best[1]
