"""How far a rollout's look drifts from that of its start: exposure, contrast, colour and sharpness."""

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from wmscore.rollout.tracking import MIN_TRACKS, Tracks

CELLS = (48, 27)
_WIDTH = 256
# Added to the grey level, contrast, chroma, fine detail, red, green, blue and the share of burnt-out pixels,
# so that a trace of one does not count as a multiple of none.
_FLOORS = np.array([20, 1, 5, 1, 20, 20, 20, 0.3])
# Magnifying a picture by z may divide its sharpness by z to this power.
_BY_MAGNIFICATION = np.array([0, 0, 0, -0.5, 0, 0, 0])
GREY = 0
# A decay beyond this is a broken picture. No real clip that was tried comes to it.
RUINED = 0.5


def cell_statistics(frame: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """(rows,columns,8): the means over cells of what `_FLOORS` lists."""
    size = _WIDTH, max(round(_WIDTH * frame.shape[0] / frame.shape[1]), 1)
    small = cv2.resize(frame, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    levels, (red, green, blue) = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), cv2.split(small)
    contrast = cv2.absdiff(cv2.GaussianBlur(levels, (0, 0), 1), cv2.GaussianBlur(levels, (0, 0), 4))
    most, least = cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue)
    burnt = ((most > 250) | (least < 5)).astype(np.float32)
    detail = np.abs(cv2.Laplacian(grey, cv2.CV_32F))
    maps = (levels, contrast, most - least, detail, red, green, blue, burnt)
    return np.dstack([cv2.resize(each, CELLS, interpolation=cv2.INTER_AREA) for each in maps])


def _look(means: np.ndarray) -> np.ndarray:
    """Logarithms of brightness, contrast, saturation, sharpness, two tints and burn."""
    grey, contrast, chroma, detail, red, green, blue, burnt = np.log(means + _FLOORS).T
    parts = (grey, contrast - grey, chroma - grey, detail - contrast, red - green, blue - green, burnt)
    return np.stack(parts, axis=-1)


def _around(cells: np.ndarray, xy: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    places = ((xy + 0.5) / size * CELLS - 0.5).T[::-1]
    planes = np.moveaxis(cv2.blur(cells, (3, 3)), 2, 0)
    return np.array([map_coordinates(plane, places, order=1, mode="nearest").mean() for plane in planes])


def look_drift(cells: np.ndarray, tracks: Tracks, zoom: np.ndarray) -> np.ndarray:
    """(T,7): how each part of the look differs from that of frame 0. `zoom` is `Flow.zoom`.

    A new view changes the whole picture's statistics, but not those of the things that stay in sight. Theirs
    gather errors from frame to frame instead. So a change counts as far as both show it, and as far as
    magnification does not explain it.
    """
    whole = _look(cells.mean(axis=(1, 2), dtype=np.float64))
    steps = np.diff(whole, axis=0, prepend=whole[:1])
    for frame in range(1, len(cells)):
        before, after = tracks.matches(frame - 1, frame)
        if len(before) >= max(MIN_TRACKS, len(tracks.ids[frame - 1]) / 10):
            looks = (
                _look(_around(cells[f], xy, tracks.size)) for f, xy in ((frame, after), (frame - 1, before))
            )
            steps[frame] = np.subtract(*looks)
    followed = steps.cumsum(axis=0)
    signs = [whole - whole[0], followed, followed - np.outer(np.r_[0, zoom.cumsum()], _BY_MAGNIFICATION)]
    return np.maximum(np.min(signs, axis=0), 0) + np.minimum(np.max(signs, axis=0), 0)


def decay(drift: np.ndarray) -> float:
    """The length of the mean drift in the second half, in which a passing shadow or blur weighs little."""
    return float(np.linalg.norm(drift[len(drift) // 2 :].mean(axis=0)))


def ruin(drift: np.ndarray) -> int | None:
    """The first frame that has drifted too far, in a clip whose decay as a whole is too large."""
    return int((np.linalg.norm(drift, axis=1) > RUINED).argmax()) if decay(drift) > RUINED else None
