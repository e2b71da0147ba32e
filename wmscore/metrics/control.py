"""Measures of episodes. Each takes one array with episodes on its first axis, or a list of episodes of
different lengths."""

import math
from collections.abc import Callable

import numba
import numpy as np

from wmscore.errors import Refused
from wmscore.metrics.arguments import Array, as_array, as_flags, as_floats, like, refuse_non_finite


def first_success(success: Array) -> Array:
    """The index of each episode's first successful step, or −1, from flags (N, T).

    >>> first_success([[False, True, True], [False, False]])
    array([ 1, -1])
    """
    return like(success, _first_true(*joined_episodes("success", success, "T,", as_flags)))


def progress(distances: Array) -> Array:
    """The share of its first distance to the goal that each episode (N, T) has closed at its end.

    1 is the goal, and below 0 is farther than at the start. An episode that starts at the goal has no
    progress to make, and gets NaN. Only the first and last distances are read.

    >>> progress([[4.0, 3.0, 1.0], [2.0, 3.0]])
    array([ 0.75, -0.5 ])
    """
    shares, fault = _closed_shares(*joined_episodes("distances", distances, "T,", as_floats))
    if fault >= 0:
        raise Refused(f"distances[{fault}] starts or ends with NaN, infinity or a negative number")
    return like(distances, shares)


def path_length(positions: Array) -> Array:
    """The length of each path through positions (N, T, D).

    >>> path_length([[[0, 0], [3, 4], [3, 5]]])
    array([6.])
    """
    return like(positions, _lengths("positions", positions)[0])


def smoothness(actions: Array) -> Array:
    """The mean norm of the change between consecutive actions (N, T, A) of each episode. Lower is smoother.

    >>> smoothness([[[1.0], [-1.0], [1.0]], [[1.0], [1.0]]])
    array([2., 0.])
    """
    lengths, _, bounds = _lengths("actions", actions)
    if (short := _divide_by_changes(lengths, bounds)) >= 0:
        raise Refused(f"actions[{short}] has one step, and a change needs two")
    return like(actions, lengths)


def spl(success: Array, positions: Array, goal: Array) -> float:
    """Success weighted by path length, from flags (N,), positions (N, T, D) and goal positions (N, D).

    A success counts as the straight line from start to goal over the path taken, and at most 1.
    Anderson et al., "On Evaluation of Embodied Navigation Agents", 2018.

    >>> spl([True], [[[0.0], [3.0], [2.0]]], [[2.0]])
    0.5
    """
    return float(weighted_successes(success, positions, goal).mean())


def weighted_successes(success: Array, positions: Array, goal: Array) -> np.ndarray:
    """Each episode's term of `spl`."""
    taken, steps, bounds = _lengths("positions", positions)
    flags, goals = as_flags("success", success, "N,"), as_floats("goal", goal, "N, D")
    if len(flags) != len(taken):
        raise Refused(f"success has {len(flags)} episodes but positions has {len(taken)}")
    if goals.shape != (wanted := (len(taken), steps.shape[1])):
        raise Refused(f"goal must have shape {wanted}, a position for each episode, not {goals.shape}")
    offsets = np.subtract(goals, steps[bounds[:-1]], dtype=np.float64)
    straight = np.sqrt(np.vecdot(offsets, offsets))
    if not math.isfinite(straight.sum()):
        refuse_non_finite(goal=goal)
    longest = np.maximum(taken, straight)
    # Staying at a goal that was also the start is the shortest path.
    return np.divide(straight, longest, out=np.ones(len(taken)), where=longest > 0) * flags


def joined_episodes(
    name: str, episodes: Array, axes: str, convert: Callable[[str, Array, str], np.ndarray] = as_array
) -> tuple[np.ndarray, np.ndarray]:
    """All steps end to end, and the N + 1 indices at which the episodes begin and the last one ends."""
    if not isinstance(episodes, (list, tuple)):
        array = convert(name, episodes, f"N, {axes}".rstrip(","))
        count, length = array.shape[:2]
        return array.reshape(-1, *array.shape[2:]), np.arange(0, count * length + 1, length)
    if not episodes:
        raise Refused(f"{name} is empty")
    arrays = [convert(f"{name}[{i}]", episode, axes) for i, episode in enumerate(episodes)]
    for i, array in enumerate(arrays):
        if array.shape[1:] != arrays[0].shape[1:]:
            raise Refused(
                f"{name}[{i}] has shape {array.shape} but {name}[0] has {arrays[0].shape}; "
                "episodes may differ only in length"
            )
    return np.concatenate(arrays), np.cumsum([0, *map(len, arrays)])


def _lengths(name: str, episodes: Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    steps, bounds = joined_episodes(name, episodes, "T, D", as_floats)
    lengths, finite = _summed_changes(steps, bounds)
    if not finite:
        refuse_non_finite(**{name: episodes})
    return lengths, steps, bounds


@numba.njit(cache=True)
def _first_true(flags: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    first = np.full(len(bounds) - 1, -1)
    for episode in range(len(first)):
        for step, flag in enumerate(flags[bounds[episode] : bounds[episode + 1]]):
            if flag:
                first[episode] = step
                break
    return first


@numba.njit(cache=True)
def _closed_shares(distances: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, int]:
    shares = np.empty(len(bounds) - 1, distances.dtype)
    for episode in range(len(shares)):
        first, last = distances[bounds[episode]], distances[bounds[episode + 1] - 1]
        if not (0 <= first < np.inf and 0 <= last < np.inf):
            return shares, episode
        shares[episode] = 1 - last / first if first else np.nan
    return shares, -1


@numba.njit(cache=True)
def _summed_changes(steps: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, bool]:
    totals = np.empty(len(bounds) - 1, steps.dtype)
    for episode in range(len(totals)):
        path = steps[bounds[episode] : bounds[episode + 1]]
        total = 0.0 * path[0].sum()  # carries the NaN of an episode with one step
        for step in range(len(path) - 1):
            squares = 0.0
            for axis in range(path.shape[1]):
                squares += (path[step + 1, axis] - path[step, axis]) ** 2
            total += math.sqrt(squares)
        if not math.isfinite(total):
            return totals, False
        totals[episode] = abs(total)
    return totals, True


@numba.njit(cache=True)
def _divide_by_changes(totals: np.ndarray, bounds: np.ndarray) -> int:
    """Divides in place. Returns the first episode without a change, or −1."""
    for episode in range(len(totals)):
        changes = bounds[episode + 1] - bounds[episode] - 1
        if changes == 0:
            return episode
        totals[episode] /= changes
    return -1
