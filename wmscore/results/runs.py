"""Training runs and steps, as far as checkpoints' names tell them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

_NUMBER = re.compile(r"[0-9]+")


def runs(checkpoints: Iterable[str]) -> dict[str, list[str]]:
    """The checkpoints of each run, in the order given. `RUN/step_N` belongs to RUN, a plain name to ""."""
    found = defaultdict(list)
    for name in checkpoints:
        found[name.rpartition("/")[0]].append(name)
    return dict(found)


def predecessors(checkpoints: Iterable[str]) -> dict[str, str]:
    """The one before each checkpoint in its run."""
    return {after: before for run in runs(checkpoints).values() for before, after in pairwise(run)}


def steps(checkpoints: Sequence[str]) -> dict[str, int] | None:
    """The last number in each name, provided that those rise through every run."""
    found = {}
    for name in checkpoints:
        numbers = _NUMBER.findall(name.rpartition("/")[2])
        if not numbers:
            return None
        found[name] = int(numbers[-1])
    rising = all(found[before] < found[after] for after, before in predecessors(checkpoints).items())
    return found if rising else None


def spread_over(order: Sequence[str], count: int = 8) -> list[str]:
    """As many checkpoints as one chart can tell apart: the first, the last, and others evenly between."""
    return list(dict.fromkeys(order[round(i * (len(order) - 1) / (count - 1))] for i in range(count)))
