"""Follows ORB corners through a video to a fraction of a pixel, holding two frames at a time."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree

from wmscore.rollout import large_motion, patches

MAX_PIXELS = 640 * 368
GRID_CELLS = 1200
MIN_TRACKS, MAX_TRACKS = 12, 600
MIN_CORRELATION = 0.8
FRESH_CORRELATION = 0.9
MAX_STRETCH = 2.0
MAX_CORRECTION_PX = 3.0
# Where more than this share of the tracks is lost at once, descriptors look for them.
LEAP_SHARE = 0.4


@dataclass(frozen=True)
class Tracks:
    """Per frame, the rising ids of the tracks in it and their (n,2) places in an image of `size`."""

    ids: list[np.ndarray]
    xy_px: list[np.ndarray]
    certainty: list[np.ndarray]
    size: tuple[int, int]

    @property
    def count(self) -> int:
        return max((int(ids[-1]) + 1 for ids in self.ids if len(ids)), default=0)

    def since(self, frame: int) -> "Tracks":
        return Tracks(self.ids[frame:], self.xy_px[frame:], self.certainty[frame:], self.size)

    def shared(self, a: int, b: int) -> list[np.ndarray]:
        """The rows, in each of two frames, of the tracks that are in both."""
        return list(np.intersect1d(self.ids[a], self.ids[b], assume_unique=True, return_indices=True)[1:])

    def matches(self, a: int, b: int) -> tuple[np.ndarray, np.ndarray]:
        in_a, in_b = self.shared(a, b)
        return self.xy_px[a][in_a], self.xy_px[b][in_b]


def track(frames: Iterable[np.ndarray]) -> Tracks:
    """Tracks through (H,W,3) uint8 RGB frames. A track that is lost is never resumed."""
    tracker = _Tracker()
    ids, xy_px, certainty, size = [], [], [], (0, 0)
    for frame in frames:
        grey = _working_image(frame)
        tracker.advance(grey)
        ids.append(tracker.live.ids)
        xy_px.append(tracker.xy.astype(np.float32))
        certainty.append(tracker.live.certainty.copy())
        size = grey.shape[1], grey.shape[0]
    return Tracks(ids, xy_px, certainty, size)


def _working_image(frame: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    shrink = np.sqrt(MAX_PIXELS / grey.size)
    if shrink >= 1:
        return grey
    size = round(grey.shape[1] * shrink), round(grey.shape[0] * shrink)
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA)


def _without_lighting(grey: np.ndarray) -> np.ndarray:
    """Lucas-Kanade assumes constant brightness, which auto-exposure and flicker break."""
    return cv2.addWeighted(grey, 1, cv2.blur(grey, (61, 61)), -1, 128)


class _Live(NamedTuple):
    """A row for each track that is being followed."""

    ids: np.ndarray
    warps: np.ndarray  # (n,2,3), from its patch into the image
    patches: np.ndarray
    solvers: np.ndarray
    certainty: np.ndarray


def _begin(smooth: np.ndarray, ids: np.ndarray, xy: np.ndarray) -> _Live:
    warps = np.tile(np.eye(2, 3), (len(xy), 1, 1))
    warps[:, :, 2] = xy
    templates = patches.cut_templates(smooth, warps)
    return _Live(ids, warps, templates[:, 0], patches.solvers(templates), patches.certainties(templates))


class _Tracker:
    def __init__(self) -> None:
        self.live = _begin(np.empty((0, 0), np.float32), np.empty(0, np.int32), np.empty((0, 2)))
        self.born = 0
        self.previous = np.empty((0, 0), np.uint8)
        self.detector = cv2.ORB.create(
            6 * GRID_CELLS, nlevels=1, edgeThreshold=patches.RADIUS + 3, fastThreshold=7
        )

    @property
    def xy(self) -> np.ndarray:
        return self.live.warps[:, :, 2]

    def advance(self, grey: np.ndarray) -> None:
        smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.6)
        flat = _without_lighting(grey)
        if len(self.xy):
            self._follow(flat, smooth)
        if len(self.xy) < 0.9 * MAX_TRACKS:
            self._replenish(grey, smooth)
        self.previous = flat

    def _follow(self, flat: np.ndarray, smooth: np.ndarray) -> None:
        live, before = self.live, self.live.warps.copy()
        start = before[:, :, 2]
        correlation = np.zeros(len(start))

        def search(chosen: np.ndarray, guess: np.ndarray, levels: int) -> None:
            found = cv2.calcOpticalFlowPyrLK(
                self.previous,
                flat,
                start[chosen].astype(np.float32),
                guess.astype(np.float32),
                winSize=(16, 16),  # a whole number of SIMD lanes, unlike the usual 15
                maxLevel=levels,
                criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.1),
                flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
            )[0].reshape(-1, 2)
            live.warps[chosen] = before[chosen]
            live.warps[chosen, :, 2] = found
            match = patches.align(smooth, live.patches, live.solvers, live.warps, chosen)
            correlation[chosen] = match * (np.hypot(*(self.xy[chosen] - found).T) < MAX_CORRECTION_PX)

        search(np.arange(len(start)), start, levels=4)
        # A lost corner has most likely moved as its neighbours did.
        sure = np.flatnonzero(correlation >= FRESH_CORRELATION)
        lost = np.flatnonzero(correlation < MIN_CORRELATION)
        if len(sure) >= 5 and len(lost):
            neighbours = sure[KDTree(start[sure]).query(start[lost], k=5)[1]]
            search(lost, start[lost] + np.median((self.xy - start)[neighbours], axis=1), levels=1)
        lost = np.flatnonzero(correlation < MIN_CORRELATION)
        if len(lost) > LEAP_SHARE * len(start):
            near, guess, growth = large_motion.guesses(self.previous, flat, start[lost])
            lost = lost[near]
            live.warps[lost] = before[lost] * growth[:, None, None]
            live.warps[lost, :, 2] = guess
            match = patches.align(smooth, live.patches, live.solvers, live.warps, lost)
            correlation[lost] = match * (match >= FRESH_CORRELATION)

        stretch = np.linalg.norm(live.warps[:, :, :2], axis=1)
        distorted = (np.maximum(stretch, 1 / stretch) > MAX_STRETCH).any(axis=1)
        kept = correlation >= MIN_CORRELATION
        renew = kept & (distorted | (correlation < FRESH_CORRELATION))
        for column, fresh in zip(live, _begin(smooth, live.ids[renew], self.xy[renew]), strict=True):
            column[renew] = fresh
        self.live = _Live(*(column[kept] for column in live))

    def _replenish(self, grey: np.ndarray, smooth: np.ndarray) -> None:
        """Starts tracks where there are fewest: corners in clumps pin a camera down badly."""
        corners = self.detector.detect(grey)
        if not corners:
            return
        strongest_first = np.argsort([-corner.response for corner in corners], kind="stable")
        xy = np.asarray(cv2.KeyPoint.convert(corners))[strongest_first]
        cell_px = np.sqrt(grey.size / GRID_CELLS)
        xy = xy[self._rivals(xy, cell_px) == 0]
        crowded = KDTree(np.concatenate([self.xy, xy])).query_pairs(cell_px / 2, output_type="ndarray")[:, 1]
        xy = np.delete(xy, crowded[crowded >= len(self.xy)] - len(self.xy), axis=0)
        xy = xy[np.argsort(self._rivals(xy, 4 * cell_px), kind="stable")[: MAX_TRACKS - len(self.xy)]]

        new = _begin(smooth, self.born + np.arange(len(xy), dtype=np.int32), xy)
        self.live = _Live(*map(np.concatenate, zip(self.live, new, strict=True)))
        self.born += len(xy)

    def _rivals(self, xy: np.ndarray, cell_px: float) -> np.ndarray:
        """For each corner, the tracks and the earlier corners that are in its cell."""
        cells = (np.concatenate([self.xy, xy]) // cell_px) @ (1, GRID_CELLS)
        order, rivals = np.argsort(cells, kind="stable"), np.empty(len(cells), int)
        rivals[order] = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
        return rivals[len(self.xy) :]
