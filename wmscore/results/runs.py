"""Training runs and steps, as far as checkpoints' names tell them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import pairwise

_UNITS = {"": 1, "k": 1_000, "m": 1_000_000}
# A second bare number, as in step_1_000 or checkpoint_3_1000, leaves it open which one is the step.
_COUNT = r"(?P<count>(?P<number>\d+(\.\d+)?)(?P<unit>[km](?![a-z]))?)(?!\.?\d|e\d|[_,]\d+(?![a-z\d]))"
# The surest first. The last takes a name's last whole number, unless that is a seed or a model's size.
_STEP_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?<![a-z])((global)?step|iter|iteration|update)[-_= ]?{_COUNT}",
        rf"(?<![a-z])(checkpoint|ckpt|snapshot)[-_= ]?{_COUNT}",
        rf"(?<![a-z])(steps|iters|updates)[-_= ]?{_COUNT}",
        rf"(?<![a-z])(epoch|ep|model(?=[-_]?\d+(?![\d.kmb])))[-_= ]?{_COUNT}",
        rf"^{_COUNT}([-_]?steps)?([-_]ema)?$",
        rf"(?<![\d.])(?<!\d[_,e])(?<!seed)(?<!seed[-_=]){_COUNT}(?<![km])(?![a-z.])(?=\D*$)",
    )
]
# What changes along with the step, as in Lightning's epoch=3-step=1000-val_loss=0.12.
_PROGRESS = re.compile(r"(?<![a-z])(epoch[-_= ]?\d+|val_\w+=\d+(\.\d+)?)[-_]?", re.IGNORECASE)


def runs(checkpoints: Iterable[str]) -> dict[str, list[str]]:
    """The checkpoints of each run, in the order given. `RUN/step_N` belongs to RUN, a plain name to ""."""
    found = defaultdict(list)
    for name in checkpoints:
        found[name.rpartition("/")[0]].append(name)
    return dict(found)


def predecessors(checkpoints: Iterable[str]) -> dict[str, str]:
    """The one before each checkpoint in its run."""
    return {after: before for run in runs(checkpoints).values() for before, after in pairwise(run)}


def series_and_step(checkpoint: str) -> tuple[str, int | None]:
    """`a/step_2k_ema` is step 2000 of the series `a/step_N_ema`. A name without a step is its own series."""
    run, slash, name = checkpoint.rpartition("/")
    match = next(filter(None, (pattern.search(name) for pattern in _STEP_PATTERNS)), None)
    if match is None:
        return checkpoint, None
    step = Decimal(match["number"]) * _UNITS[(match["unit"] or "").lower()]
    if step != int(step):
        return checkpoint, None
    series = _PROGRESS.sub("", f"{name[: match.start('count')]}N{name[match.end('count') :]}")
    return run + slash + series.rstrip("-_"), int(step)


def steps(checkpoints: Sequence[str]) -> dict[str, int] | None:
    """The step of each checkpoint, provided that all have one and that those rise through every run."""
    found = {}
    for name in checkpoints:
        _, step = series_and_step(name)
        if step is None:
            return None
        found[name] = step
    rising = all(found[before] < found[after] for after, before in predecessors(checkpoints).items())
    return found if rising else None


def spread_over(order: Sequence[str], count: int = 8) -> list[str]:
    """As many checkpoints as one chart can tell apart: the first, the last, and others evenly between."""
    return list(dict.fromkeys(order[round(i * (len(order) - 1) / (count - 1))] for i in range(count)))
