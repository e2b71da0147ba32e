"""A textured room with pillars and crates, ray-cast through exact poses."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numba
import numpy as np

from wmscore.rollout.command import Intrinsics

_TEXELS = 512
_TEXELS_PER_UNIT = 64.0
_BLUR_LEVELS = 6
_ROOM = np.array([[-3.5, -1.6, -4.0], [3.5, 1.0, 5.0]])
FRONT_WALL = 5


@dataclass(frozen=True)
class Scene:
    """Axis-aligned boxes. The camera starts at the origin, inside the first."""

    boxes: np.ndarray  # (n,2,3): the low and the high corner
    # (n,6,5): per face (−x, +x, −y, +y, −z, +z) an offset into the texture and an RGB tint
    paint: np.ndarray
    texture: np.ndarray  # (levels,texels,texels), each level blurred twice as much as the one before

    @classmethod
    def random(cls, seed: int) -> Self:
        rng = np.random.default_rng(seed)
        boxes = [_ROOM]
        for bearing in np.linspace(0, 2 * np.pi, 12, endpoint=False) + rng.uniform(0, 0.4, 12):
            x, z = np.array([np.sin(bearing), 1.3 * np.cos(bearing)]) * rng.uniform(2.2, 3.0)
            is_pillar = rng.random() < 0.4 and abs(x) > 1
            half, top = (0.15, _ROOM[0, 1]) if is_pillar else (0.3, rng.uniform(0.1, 0.6))
            boxes.append(np.array([[x - half, top, z - half], [x + half, _ROOM[1, 1], z + half]]))
        return cls(np.array(boxes), _paint(rng, len(boxes)), _texture(rng))

    def with_box(self, low: np.ndarray, high: np.ndarray) -> Self:
        """One more box. Its texture moves with it."""
        boxes = np.concatenate([self.boxes, [[low, high]]])
        return replace(self, boxes=boxes, paint=np.concatenate([self.paint, self.paint[-1:]]))

    def repainted(self, wall: int, seed: int) -> Self:
        paint = self.paint.copy()
        paint[0, wall] = _paint(np.random.default_rng(seed), 1)[0, 0]
        return replace(self, paint=paint)

    def render(self, c2w: np.ndarray, intrinsics: Intrinsics, size: tuple[int, int]) -> np.ndarray:
        """The (height,width,3) uint8 view for a `size` of (width, height)."""
        frame = np.empty((size[1], size[0], 3), np.uint8)
        pose = np.ascontiguousarray(c2w, np.float64)
        _cast(self.boxes, self.paint, self.texture, pose, np.array(intrinsics) * np.tile(size, 2), frame)
        return frame


def _paint(rng: np.random.Generator, n_boxes: int) -> np.ndarray:
    return np.dstack([rng.uniform(0, _TEXELS, (n_boxes, 6, 2)), rng.uniform(0.55, 1, (n_boxes, 6, 3))])


def _texture(rng: np.random.Generator) -> np.ndarray:
    """Overlapping shapes of all sizes, which like a photograph show detail at any distance."""
    canvas = np.full((2 * _TEXELS, 2 * _TEXELS), 128, np.uint8)
    for radius in np.sort(np.minimum(5 / np.sqrt(rng.random(5000)), 120))[::-1]:
        corners = rng.uniform(0, 2 * _TEXELS, 2) + rng.uniform(-1.5, 1.5, (4, 2)) * radius
        cv2.fillConvexPoly(canvas, cv2.convexHull(corners.astype(np.int32)), int(rng.integers(25, 256)))  # type: ignore[call-overload]
    sharp = cv2.resize(canvas, (_TEXELS, _TEXELS), interpolation=cv2.INTER_AREA).astype(np.float32)
    return np.stack([cv2.GaussianBlur(sharp, (0, 0), 0.45 * 2**level) for level in range(_BLUR_LEVELS)])


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _look_up(texture: np.ndarray, level: int, u: float, v: float) -> float:
    column, row = int(u), int(v)
    du, dv, wrap = u - column, v - row, _TEXELS - 1
    left, right, top, bottom = column & wrap, (column + 1) & wrap, row & wrap, (row + 1) & wrap
    above = texture[level, top, left] * (1 - du) + texture[level, top, right] * du
    below = texture[level, bottom, left] * (1 - du) + texture[level, bottom, right] * du
    return above * (1 - dv) + below * dv


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _cast(
    boxes: np.ndarray,
    paint: np.ndarray,
    texture: np.ndarray,
    c2w: np.ndarray,
    camera_px: np.ndarray,
    frame: np.ndarray,
) -> None:
    ray, inverse = np.empty(3), np.empty(3)
    for row in range(frame.shape[0]):
        for column in range(frame.shape[1]):
            x, y = (column + 0.5 - camera_px[2]) / camera_px[0], (row + 0.5 - camera_px[3]) / camera_px[1]
            for axis in range(3):
                ray[axis] = c2w[axis, 0] * x + c2w[axis, 1] * y + c2w[axis, 2] + 1e-12
                inverse[axis] = 1 / ray[axis]
            depth, hit = 1e9, 0
            for box in range(len(boxes)):
                enter, leave = 0.0, 1e9
                for axis in range(3):
                    low = (boxes[box, 0, axis] - c2w[axis, 3]) * inverse[axis]
                    high = (boxes[box, 1, axis] - c2w[axis, 3]) * inverse[axis]
                    enter, leave = max(enter, min(low, high)), min(leave, max(low, high))
                if box == 0:
                    depth = leave
                elif 0 < enter < min(leave, depth):
                    depth, hit = enter, box
            face, gap = 0, 1e9
            for side in range(6):
                axis = side // 2
                off = abs(c2w[axis, 3] + depth * ray[axis] - boxes[hit, side % 2, axis])
                if off < gap:
                    face, gap = side, off
            a, b = (face // 2 + 1) % 3, (face // 2 + 2) % 3
            u = paint[hit, face, 0] + _TEXELS_PER_UNIT * (c2w[a, 3] + depth * ray[a] - boxes[hit, 0, a])
            v = paint[hit, face, 1] + _TEXELS_PER_UNIT * (c2w[b, 3] + depth * ray[b] - boxes[hit, 0, b])
            # Blurring by the pixel's footprint keeps far and slanted faces from shimmering.
            footprint = _TEXELS_PER_UNIT * depth / camera_px[0] * np.sqrt(max(abs(inverse[face // 2]), 1))
            level = min(max(np.log2(footprint), 0), _BLUR_LEVELS - 1.001)
            coarse = level - int(level)
            shade = (1 - coarse) * _look_up(texture, int(level), u, v)
            shade += coarse * _look_up(texture, int(level) + 1, u, v)
            for channel in range(3):
                frame[row, column, channel] = shade * paint[hit, face, 2 + channel]
