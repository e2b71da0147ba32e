"""One policy's episodes, and the measures of each."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wmscore.errors import Refused
from wmscore.metrics import control
from wmscore.metrics.arguments import Array, as_array, as_flags, check_finite


@dataclass(frozen=True, eq=False)
class Episodes:
    """N episodes of one policy. Step 0 is the start. Each field is an array, or a list of episodes of
    different lengths, and only the first is needed.

    >>> logged = Episodes(reached=[[False, True, True], [False, False]], distances=[[2.0, 0, 0], [2.0, 1]])
    >>> logged.measures["steps"], logged.measures["progress"]
    (array([ 1., nan]), array([1. , 0.5]))
    """

    reached: Array  # (N, T): whether the goal is met at each step
    distances: Array | None = None  # (N, T)
    actions: Array | None = None  # (N, T − 1, A), or (N, T, A)
    positions: Array | None = None  # (N, T, D), of the object that should reach the goal
    goal: Array | None = None  # (N, D), in the space of `positions`
    coverage: Array | None = None  # (N, T)
    seconds: float | None = None  # of one policy call
    states: Array | None = None  # (N, T, ...)
    frames: Array | None = None  # (N, T, ...)

    @cached_property
    def measures(self) -> dict[str, np.ndarray]:
        """Each measure that the fields allow, by episode (N,); NaN where an episode has none."""
        flags, bounds = control.joined_episodes("reached", self.reached, "T,", as_flags)
        last, first = bounds[1:] - 1, _values(control.first_success, self.reached)
        found = {"success": flags[last], "reached": first >= 0, "steps": np.where(first >= 0, first, np.nan)}
        if self.distances is not None:
            found["final distance"] = _steps("distances", self.distances, "T,", bounds)[last]
            found["progress"] = _values(control.progress, self.distances)
        if (self.positions is None) != (self.goal is None):
            raise Refused("positions and goal must be given together")
        if self.positions is not None:
            _steps("positions", self.positions, "T, D", bounds)
            found["SPL"] = control.weighted_successes(flags[last], self.positions, self.goal)
        if self.actions is not None:
            found["smoothness"] = _smoothness(self.actions, np.diff(bounds))
        if self.coverage is not None:
            coverage = _steps("coverage", self.coverage, "T,", bounds)
            found["coverage"] = np.maximum.reduceat(coverage, bounds[:-1])
        return found


@contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """Says whose argument a refusal is about."""
    try:
        yield
    except Refused as error:
        raise Refused(f"{culprit}: {error}") from error


def _values(measure: Callable[[Array], Array], episodes: Array) -> np.ndarray:
    return as_array("result", measure(episodes), "N,")


def _steps(name: str, episodes: Array, axes: str, bounds: np.ndarray) -> np.ndarray:
    steps, own_bounds = control.joined_episodes(name, episodes, axes)
    if not np.array_equal(own_bounds, bounds):
        raise Refused(f"{name} must have as many episodes as reached, and as many steps in each")
    check_finite(steps, **{name: episodes})
    return steps


def _smoothness(actions: Array, lengths: np.ndarray) -> np.ndarray:
    ragged = isinstance(actions, (list, tuple))
    taken = (
        np.array([len(a) for a in actions]) if ragged else np.full(len(actions), np.shape(actions)[1:2] or 0)
    )
    if len(taken) != len(lengths) or not set(lengths - taken) <= {0, 1}:
        raise Refused("actions must have as many episodes as reached, each with as many steps or one fewer")
    if taken.min() > 1:
        return _values(control.smoothness, actions)
    values, changing = np.full(len(taken), np.nan), np.flatnonzero(taken > 1)
    if len(changing):
        values[changing] = _values(control.smoothness, [actions[i] for i in changing])
    return values
