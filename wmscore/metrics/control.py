"""Measures of episodes. Each takes one array with episodes on its first axis, or a list of episodes of
different lengths."""

from collections.abc import Callable

import numpy as np

from wmscore.errors import Refused
from wmscore.metrics.arguments import Array, as_flags, as_floats, check_finite, like, squared_norms


def first_success(success: Array) -> Array:
    """The index of each episode's first successful step, or −1, from flags (N, T).

    >>> first_success([[False, True, True], [False, False]])
    array([ 1, -1])
    """
    flags, bounds = joined_episodes("success", success, "T,", as_flags)
    successes = np.append(np.flatnonzero(flags), len(flags))
    first = successes[successes.searchsorted(bounds[:-1])]
    return like(success, np.where(first < bounds[1:], first - bounds[:-1], -1))


def progress(distances: Array) -> Array:
    """The share of its first distance to the goal that each episode (N, T) has closed at its end.

    1 is the goal, and below 0 is farther than at the start. An episode that starts at the goal has no
    progress to make, and gets NaN. Only the first and last distances are read.

    >>> progress([[4.0, 3.0, 1.0], [2.0, 3.0]])
    array([ 0.75, -0.5 ])
    """
    steps, bounds = joined_episodes("distances", distances, "T,")
    first, last = steps[bounds[:-1]], steps[bounds[1:] - 1]
    sound = (np.minimum(first, last) >= 0) & (np.maximum(first, last) < np.inf)
    if not sound.all():
        raise Refused(f"distances[{sound.argmin()}] starts or ends with NaN, infinity or a negative number")
    return like(distances, 1 - last / np.where(first > 0, first, np.nan))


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
    changes = bounds[1:] - bounds[:-1] - 1
    if not changes.all():
        raise Refused(f"actions[{changes.argmin()}] has one step, and a change needs two")
    return like(actions, (lengths / changes).astype(lengths.dtype))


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
    straight = np.sqrt(squared_norms(np.subtract(goals, steps[bounds[:-1]], dtype=np.float64)))
    check_finite(straight, goal=goal)
    longest = np.maximum(taken, straight)
    # Staying at a goal that was also the start is the shortest path.
    return np.divide(straight, longest, out=np.ones(len(taken)), where=longest > 0) * flags


def joined_episodes(
    name: str, episodes: Array, axes: str, convert: Callable[[str, Array, str], np.ndarray] = as_floats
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
    steps, bounds = joined_episodes(name, episodes, "T, D")
    with np.errstate(invalid="ignore", over="ignore"):
        changes = np.empty_like(steps)
        np.subtract(steps[1:], steps[:-1], out=changes[:-1])
        # No change follows an episode's last step. A product keeps the NaN of an episode with one step.
        changes[bounds[1:] - 1] = 0 * steps[bounds[:-1]]
        norms = np.sqrt(np.square(changes, out=changes) @ np.ones(steps.shape[1], steps.dtype))
    lengths = np.add.reduceat(norms, bounds[:-1], dtype=np.float64).astype(steps.dtype)
    check_finite(lengths, **{name: episodes})
    return lengths, steps, bounds
