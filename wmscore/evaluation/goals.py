"""Goal reaching: policies that share their starts and goals, in one table."""

import sys
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from wmscore.errors import Refused
from wmscore.evaluation.episodes import Episodes, blaming
from wmscore.evaluation.tables import aligned
from wmscore.metrics.arguments import Array, as_array, check_count, check_finite, is_tensor, like
from wmscore.metrics.rates import Rate, success_rate

Policy = Callable[[Any], Array]
SHARES = ("reached", "coverage")


class Comparison(NamedTuple):
    """Two policies' final success on the same episodes."""

    a: str
    b: str
    only_a: int
    only_b: int
    # McNemar's exact test, with Holm's correction for the number of pairs.
    p_value: float


def _by_policy(field: str) -> Any:
    def gather(result: "GoalReaching") -> dict[str, Any]:
        found = {name: getattr(episodes, field) for name, episodes in result.episodes.items()}
        return {name: value for name, value in found.items() if value is not None}

    return property(gather, doc=f"Each policy's `Episodes.{field}`.")


@dataclass(frozen=True, repr=False)
class GoalReaching:
    """The episodes of each policy. Episode i has the same start and goal for all of them.

    >>> GoalReaching({"planner": Episodes([[0, 0, 1], [0, 1]]), "idle": Episodes([[0, 0, 0], [0, 0, 0]])})
                      success  reached  steps
    planner  100% [34%, 100%]     100%    1.5
    idle         0% [0%, 66%]       0%      –
    planner against idle: 2 won, 0 lost, p = 0.5
    """

    episodes: Mapping[str, Episodes]

    paths, distances, reached, actions = map(_by_policy, ("states", "distances", "reached", "actions"))
    positions, coverage, seconds, frames = map(_by_policy, ("positions", "coverage", "seconds", "frames"))

    def __post_init__(self) -> None:
        counts = {}
        for name, episodes in self.episodes.items():
            with blaming(f"policy {name!r}"):
                counts[name] = len(episodes.measures["success"])
        if len(set(counts.values())) != 1:
            raise Refused(
                f"episodes must hold at least one policy, each with the same episodes, not {counts}"
            )

    @property
    def success(self) -> dict[str, Array]:
        """Whether each episode (N,) ends at its goal."""
        return {name: like(e.reached, e.measures["success"]) for name, e in self.episodes.items()}

    def intervals(self, confidence: float = 0.95) -> dict[str, Rate]:
        return {name: success_rate(flags, confidence) for name, flags in self.success.items()}

    def rates(self) -> dict[str, float]:
        return {name: rate.value for name, rate in self.intervals().items()}

    def summary(self) -> dict[str, dict[str, float | Rate | None]]:
        """The table's rows. A measure that no episode has, such as steps without a success, is None."""
        rows = {}
        for name, episodes in self.episodes.items():
            row = {measure: _summarised(measure, values) for measure, values in episodes.measures.items()}
            rows[name] = row if episodes.seconds is None else row | {"ms / step": 1000 * episodes.seconds}
        return rows

    def comparisons(self) -> list[Comparison]:
        """Every pair of policies, judged by the episodes that only one of the two solves."""
        from scipy.special import bdtr

        pairs = []
        for a, b in combinations(self.episodes, 2):
            first, second = (self.episodes[name].measures["success"] for name in (a, b))
            only_a, only_b = int((first & ~second).sum()), int((second & ~first).sum())
            chance = 2 * float(bdtr(min(only_a, only_b), only_a + only_b, 0.5))
            pairs.append(Comparison(a, b, only_a, only_b, chance))
        corrected = 0.0
        for place, i in enumerate(np.argsort([pair.p_value for pair in pairs])):
            corrected = max(corrected, (len(pairs) - place) * pairs[i].p_value)
            pairs[i] = pairs[i]._replace(p_value=min(corrected, 1.0))
        return pairs

    def __repr__(self) -> str:
        rows = self.summary()
        columns = list(dict.fromkeys(column for row in rows.values() for column in row))
        cells = [[str(name), *(_cell(c, row.get(c)) for c in columns)] for name, row in rows.items()]
        pairs = [
            f"{a} against {b}: {won} won, {lost} lost, p = {p:.2g}"
            for a, b, won, lost, p in self.comparisons()
        ]
        return "\n".join([aligned([["", *columns], *cells]), *pairs])


def _summarised(measure: str, values: np.ndarray) -> float | Rate | None:
    if measure == "success":
        return success_rate(values)
    known = values[~np.isnan(values)]
    if not len(known):
        return None
    return float(np.median(known) if measure == "final distance" else known.mean(dtype=np.float64))


def _cell(column: str, value: float | Rate | None) -> str:
    if value is None:
        return "–"
    return str(value) if isinstance(value, Rate) else format(value, ".0%" if column in SHARES else ".3g")


def goal_reaching(
    env: Any,
    policies: Mapping[str, Policy],
    start: Array,
    goal: Array,
    steps: int,
    record: Callable[[Any], Array] | None = None,
) -> GoalReaching:
    """Runs each policy, from observations to actions (N, ...), for `steps` from `start` towards `goal`.

    `env` has `reset(start)` and `step(action)`, which return observations, and `state`. Its
    `distance(states, goal)` and `success(states, goal)` take states (N, T, ...) and give (N, T). It may have
    `object_position(states)`, for SPL, and `coverage(states, goal)`. `record(env)` returns images to keep.
    """
    check_count("steps", steps)
    if not policies:
        raise Refused("policies is empty")
    check_finite(start=as_array("start", start, "N, ..."), goal=as_array("goal", goal, "N, ..."))
    if len(goal) != len(start):
        raise Refused(f"goal has {len(goal)} rows but start has {len(start)}")
    episodes = {}
    with sys.modules["torch"].no_grad() if "torch" in sys.modules else nullcontext():
        for name, policy in policies.items():
            with blaming(f"policy {name!r}"):
                episodes[name] = _run(env, policy, start, goal, steps, record)
    return GoalReaching(episodes)


def random_policy(env: Any) -> Policy:
    """Actions drawn evenly from [−1, 1] in each of `env.action_dim` dimensions, from the global seed."""

    def act(observation: Array) -> Array:
        shape = (len(observation), env.action_dim)
        if is_tensor(observation):
            return sys.modules["torch"].rand(shape, device=observation.device) * 2 - 1
        return np.random.uniform(-1, 1, shape)

    return act


def _run(
    env: Any, policy: Policy, start: Array, goal: Array, steps: int, record: Callable[[Any], Array] | None
) -> Episodes:
    # Everything is copied, because environments and policies update their arrays in place.
    observation = env.reset(_copied(start))
    states, frames = [_copied(env.state)], [_pixels(record(env))] if record else []
    actions, seconds, count = [], 0.0, len(start)
    for _ in range(steps):
        began = _settled_time()
        action = policy(observation)
        seconds += _settled_time() - began
        actions.append(_copied(action))
        if actions[-1].shape[:1] != (count,):
            raise Refused(f"an action must have shape ({count}, ...), not {tuple(actions[-1].shape)}")
        observation = env.step(action)
        states.append(_copied(env.state))
        if record:
            frames.append(_pixels(record(env)))
    paths = _over_time(states)
    reached = env.success(paths, goal)
    if tuple(reached.shape) != (wanted := (count, steps + 1)):
        raise Refused(f"env.success must give shape {wanted}, not {tuple(reached.shape)}")
    located = hasattr(env, "object_position")
    return Episodes(
        reached=reached,
        distances=env.distance(paths, goal),
        actions=_over_time(actions).reshape(count, steps, -1),
        positions=env.object_position(paths) if located else None,
        goal=env.object_position(goal) if located else None,
        coverage=env.coverage(paths, goal) if hasattr(env, "coverage") else None,
        seconds=seconds / steps,
        states=paths,
        frames=_over_time(frames) if record else None,
    )


def _settled_time() -> float:
    """The clock, once a GPU has finished the work queued on it."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def _copied(value: Array) -> Array:
    return value.clone() if is_tensor(value) else np.array(value)


def _over_time(values: list[Array]) -> Array:
    return sys.modules["torch"].stack(values, 1) if is_tensor(values[0]) else np.stack(values, 1)


def _pixels(images: Array) -> Array:
    """Images as uint8 in main memory. Floats run from 0 to 1."""
    array = as_array("record(env)", images, "N, ...")
    pixels = ((array.clip(0, 1) * 255).round() if array.dtype.kind == "f" else array).astype(np.uint8)
    return sys.modules["torch"].from_numpy(pixels) if is_tensor(images) else pixels
