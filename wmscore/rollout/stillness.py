"""Where a picture stands still, although noise, flicker or a shake may stir it."""

import numpy as np
from scipy.ndimage import morphological_gradient

from wmscore.rollout.tracking import MIN_TRACKS, Tracks

STILL_PX = 0.5
# Where no command asks for it, a shift of the whole picture by less than this share of its width is a shake.
TREMBLE = 0.015
# Something moved where a cell changed by this many grey levels, and by this many times the median change.
CHANGE_LEVELS, CHANGE_OVER_NOISE = 6.0, 10.0
MIN_FRAMES = 5
# A pause counts from this share of the frames that should move, and pauses must add up to the second share.
MIN_PAUSE, MIN_TOTAL = 1 / 5, 1 / 3


def _differs(tracks: Tracks, cells: np.ndarray, a: int, b: int, camera_only: bool) -> bool:
    before, after = tracks.matches(a, b)
    changes = cells[b] * (cells[a].mean() + 1) / (cells[b].mean() + 1) - cells[a]
    if len(before) < max(MIN_TRACKS, len(tracks.ids[a]) / 10):
        return bool(np.abs(changes).max() > CHANGE_LEVELS)
    if camera_only:
        return bool(np.median(np.linalg.norm(after - before, axis=1)) > STILL_PX)
    shift_px = np.median(after - before, axis=0)
    spread_px = np.median(np.linalg.norm(after - before - shift_px, axis=1))
    if spread_px > STILL_PX or np.linalg.norm(shift_px) > TREMBLE * tracks.size[0]:
        return True
    # A shift moves part of each cell into its neighbour.
    spill = np.abs(shift_px / tracks.size * cells.shape[:0:-1]).sum() * morphological_gradient(
        cells[a], size=3
    )
    changes = np.abs(changes)
    return bool((changes - 2 * spill).max() > max(CHANGE_LEVELS, CHANGE_OVER_NOISE * np.median(changes)))


def standstill(tracks: Tracks, cells: np.ndarray, commanded: np.ndarray | None) -> int | None:
    """The first frame of the long pauses, if they take up much of the time in which the picture should move.

    `cells` are each frame's coarse grey levels. `commanded` marks the steps in which the camera was told to
    move; without it, any motion in the picture will do, but is expected throughout.
    """
    expected = np.ones(len(cells) - 1, bool) if commanded is None else commanded
    starts = [0]
    for frame in range(1, len(cells)):
        if _differs(tracks, cells, starts[-1], frame, camera_only=commanded is not None):
            starts.append(frame)
    # Each pause's steps are those from its start up to the one that ends it.
    counts = np.r_[0, np.cumsum(expected)]
    missed = counts[np.r_[starts[1:], len(cells)].astype(int) - 1] - counts[starts]
    is_long = missed >= max(MIN_FRAMES, MIN_PAUSE * counts[-1])
    if not is_long.any() or missed[is_long].sum() < MIN_TOTAL * counts[-1]:
        return None
    first = starts[is_long.argmax()]
    return first + int(expected[first:].argmax()) + 1
