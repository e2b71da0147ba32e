"""What stays fixed on the screen while the scene moves: a game's display, a caption, a gripper.

It looks like a horizon that never turns, so every turn would be read as a step sideways.
"""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from wmscore.rollout import patches
from wmscore.rollout.tracking import MIN_TRACKS, Tracks, track

# Tracks are judged each time that the scene has moved this far.
SCENE_MOVES_PX = 5.0
MOVED_PX = 0.8
# A weapon or a character may sway by this share of the scene's sweep across the screen.
SWAY = 0.1
_CELLS = (12, 8)
_REACH_PX = patches.RADIUS + 4


def _fills_the_view(chosen: np.ndarray, xy: np.ndarray, size: tuple[int, int]) -> bool:
    """Whether the chosen tracks are most, by area: lettering has many corners in little room."""
    cells = (xy * _CELLS // size).astype(int) @ (1, _CELLS[0])
    return bool(np.average(chosen, weights=1 / np.bincount(cells)[cells]) > 0.5)


def _ranges_px(tracks: Tracks) -> np.ndarray:
    """How far each track ever is from where it began."""
    origins, ranges = np.full((tracks.count, 2), np.nan), np.zeros(tracks.count)
    for ids, xy in zip(tracks.ids, tracks.xy_px, strict=True):
        origins[ids] = np.where(np.isnan(origins[ids]), xy, origins[ids])
        ranges[ids] = np.maximum(ranges[ids], np.linalg.norm(xy - origins[ids], axis=1))
    return ranges


def _moves_of_the_scene(tracks: Tracks) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each span of frames in which the scene moved: its tracks, their places, and their shifts."""
    start = 0
    for frame in range(1, len(tracks.ids)):
        before, after = tracks.matches(start, frame)
        if len(before) >= MIN_TRACKS:
            went_px = np.linalg.norm(after - before, axis=1)
            moved = went_px > MOVED_PX
            if _fills_the_view(moved, before, tracks.size) and np.median(went_px[moved]) > SCENE_MOVES_PX:
                yield tracks.ids[frame][tracks.shared(start, frame)[1]], before, after - before
            elif len(before) > 0.7 * len(tracks.ids[start]):
                continue
        start = frame


def _is_fixed_camera(tracks: Tracks, ranges_px: np.ndarray) -> bool:
    """Whether most tracks stay put in most frames, although something may fill the view for a while."""
    roaming = [
        _fills_the_view(ranges_px[ids] > SCENE_MOVES_PX / 2, xy, tracks.size)
        for ids, xy in zip(tracks.ids, tracks.xy_px, strict=True)
        if len(ids)
    ]
    return 2 * sum(roaming) <= len(roaming)


def find_overlay(tracks: Tracks) -> np.ndarray:
    """A (height,width) mask of where tracks stood still more often than they went with the scene."""
    ranges_px, swept_px = _ranges_px(tracks), np.zeros(tracks.count)
    moves = list(_moves_of_the_scene(tracks))
    if len(moves) < len(tracks.ids) / 3 and _is_fixed_camera(tracks, ranges_px):
        moves = []
    sweeps = np.zeros((tracks.count, 2))
    for ids, _, shifts in moves:
        sweeps[ids] += np.median(shifts[np.hypot(*shifts.T) > MOVED_PX], axis=0)
        swept_px[ids] = np.maximum(swept_px[ids], np.hypot(*sweeps[ids].T))
    # Over its whole life, since a far point creeps.
    stays = ranges_px < np.maximum(MOVED_PX, SWAY * swept_px)
    votes = np.zeros(tracks.size[::-1], np.float32)
    for ids, xy, shifts in moves:
        columns, rows = xy.astype(int).T
        np.add.at(votes, (rows, columns), np.where(stays[ids], 1, -1 * (np.hypot(*shifts.T) > 2 * MOVED_PX)))
    lead = cv2.boxFilter(votes, -1, (patches.RADIUS, patches.RADIUS), normalize=False)
    fixed = (lead > np.clip(len(moves) / 5, 1.5, 3.5)).astype(np.uint8)
    # Growing too far and shrinking again fills the gaps between tracks.
    grow, shrink = (cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (n * _REACH_PX + 1,) * 2) for n in (4, 2))
    return cv2.erode(cv2.dilate(fixed, grow), shrink).astype(bool)


def without(tracks: Tracks, mask: np.ndarray) -> Tracks:
    """Each track up to where it first touches a (height,width) mask."""
    ended = np.zeros(tracks.count, bool)
    kept = []
    for ids, xy in zip(tracks.ids, tracks.xy_px, strict=True):
        columns, rows = xy.astype(int).T
        ended[ids] |= mask[rows, columns]
        kept.append(~ended[ids])
    fields = (tracks.ids, tracks.xy_px, tracks.certainty)
    kept_ids, xy_px, certainty = ([a[k] for a, k in zip(each, kept, strict=True)] for each in fields)
    return Tracks(kept_ids, xy_px, certainty, tracks.size)


def scene_tracks(frames: Iterable[np.ndarray], given: np.ndarray | None = None) -> tuple[Tracks, float]:
    """The tracks of the scene, and the share of the frame left out. `given` is a mask of any size to add."""
    tracks = track(frames)
    mask = np.zeros(tracks.size[::-1], bool)
    if given is not None:
        covered = cv2.resize(given.astype(np.uint8), tracks.size, interpolation=cv2.INTER_NEAREST)
        mask |= cv2.dilate(covered, np.ones((patches.SIDE,) * 2, np.uint8)).astype(bool)
        tracks = without(tracks, mask)
    mask |= find_overlay(tracks)
    return without(tracks, mask), float(mask.mean())
