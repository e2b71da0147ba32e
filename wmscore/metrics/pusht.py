"""The exact overlap of the Push-T block with its goal."""

import math

import numba
import numpy as np

from wmscore.errors import Refused
from wmscore.metrics.arguments import Array, as_floats, check_finite, like
from wmscore.metrics.control import joined_episodes

POSE = slice(2, 5)
# In the block's frame, in metres: left, right, bottom and top of the bar and of the stem.
BOXES = ((-0.06, 0.06, -0.03, 0.0), (-0.015, 0.015, -0.12, -0.03))
AREA = sum((right - left) * (top - bottom) for left, right, bottom, top in BOXES)


def pusht_coverage(states: Array, goal: Array) -> Array:
    """The share of the goal T that the block covers, for states (N, ..., D) and one goal state each (N, D).

    States hold the block's x and y in metres, and its angle in radians, at indices 2 to 4. The result has
    shape (N, ...). A list of episodes (T, D) of different lengths gives a list.

    >>> goal = np.zeros((1, 5))
    >>> pusht_coverage(goal + [0, 0, 0.03, 0, 0], goal).round(4)  # 3/4 of the bar, none of the stem
    array([0.4286])
    """
    goals = as_floats("goal", goal, "N, D")
    ragged = isinstance(states, (list, tuple)) and len(states) > 0 and np.ndim(states[0]) == 2
    whole = None if ragged else as_floats("states", states, "N, ..., D")
    episodes = states if whole is None else whole.reshape(len(whole), -1, whole.shape[-1])
    steps, bounds = joined_episodes("states", episodes, "T, D")
    for name, array in (("states", steps), ("goal", goals)):
        if array.shape[1] < POSE.stop:
            raise Refused(
                f"{name} must hold x, y and angle at indices 2 to 4, but has {array.shape[1]} values"
            )
    if len(goals) != len(bounds) - 1:
        raise Refused(f"goal has {len(goals)} rows but states has {len(bounds) - 1} episodes")
    check_finite(steps, goals, states=states, goal=goals)
    goal_poses = np.repeat(goals[:, POSE].astype(np.float64), np.diff(bounds), axis=0)
    shares = _overlaps(steps[:, POSE].astype(np.float64), goal_poses).astype(steps.dtype)
    if whole is None:
        return [like(states, episode) for episode in np.split(shares, bounds[1:-1])]
    return like(states, shares.reshape(whole.shape[:-1]))


@numba.njit(cache=True)
def _overlaps(poses: np.ndarray, goal_poses: np.ndarray) -> np.ndarray:
    """Green's theorem: in the goal's frame, the areas under the block's edges add up to the overlap."""
    shares = np.empty(len(poses))
    for i in range(len(poses)):
        dx, dy = poses[i, 0] - goal_poses[i, 0], poses[i, 1] - goal_poses[i, 1]
        cos, sin = math.cos(goal_poses[i, 2]), math.sin(goal_poses[i, 2])
        origin = complex(cos * dx + sin * dy, cos * dy - sin * dx)
        turn = np.exp(1j * (poses[i, 2] - goal_poses[i, 2]))
        area = 0.0
        for left, right, bottom, top in BOXES:
            clockwise = complex(left, top), complex(right, top), complex(right, bottom), complex(left, bottom)
            for corner in range(4):
                start, end = origin + turn * clockwise[corner - 1], origin + turn * clockwise[corner]
                for box in BOXES:
                    area += _area_under(start, end, box)
        shares[i] = min(max(area / AREA, 0.0), 1.0)
    return shares


@numba.njit(cache=True)
def _area_under(start: complex, end: complex, box: tuple[float, float, float, float]) -> float:
    """The part of the box that lies under an edge; negative if the edge runs leftwards."""
    left, right, bottom, top = box
    x0, x1 = min(max(start.real, left), right), min(max(end.real, left), right)
    if x0 == x1:
        return 0.0
    slope = (end.imag - start.imag) / (end.real - start.real)
    y0, y1 = start.imag + slope * (x0 - start.real), start.imag + slope * (x1 - start.real)
    low, high = min(y0, y1), max(y0, y1)
    low_inside, high_inside = min(max(low, bottom), top), min(max(high, bottom), top)
    if low_inside == high_inside:
        return (x1 - x0) * (low_inside - bottom)
    within = (high_inside - low_inside) * ((low_inside + high_inside) / 2 - bottom)
    above = (high - high_inside) * (top - bottom)
    return (x1 - x0) * (within + above) / (high - low)
