"""Training runs and steps, as far as checkpoints' names tell them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import pairwise

from natsort import natsort_key

_UNITS = {"": 1, "k": 1_000, "m": 1_000_000}
# A second bare number, as in step_1_000 or checkpoint_3_1000, leaves it open which one is the step.
_COUNT = r"(?P<count>(?P<number>\d+(\.\d+)?)(?P<unit>[km](?![a-z]))?)(?!\.?\d|e\d|[_,]\d{1,7}(?![a-z\d]))"
# Without a word for it, a step is told from a version, a size or a year by being padded or round.
_LIKE_A_STEP = r"(?=0\d|\d+[05]0(?![\dkm])|\d+999(?![\dkm])|\d+(\.\d+)?k)"
# The surest first.
_STEP_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?<![a-z])((global)?step|iter|iteration|update)[-_= ]?{_COUNT}",
        rf"(?<![a-z])(checkpoint|ckpt|snapshot)[-_= ]?{_COUNT}",
        rf"(?<![a-z])(steps|iters|updates|it|gs)[-_= ]?{_COUNT}",
        rf"(?<![a-z])(epoch|ep|model(?=[-_]?\d+(?![\d.kmb])))[-_= ]?{_COUNT}",
        rf"^{_COUNT}([-_]?steps)?([-_]ema)?$",
        rf"(?<![\d.])(?<!\d[_,e])(?<!seed)(?<!seed[-_=]){_LIKE_A_STEP}{_COUNT}(?![a-z.])(?=\D*$)",
    )
]
# What changes along with the step, as in Lightning's epoch=3-step=1000-val_loss=0.12.
_PROGRESS = re.compile(
    r"(?<![a-z])(epoch[-_= ]?\d+|val_\w+=\d+(\.\d+)?"
    r"|(val_?|train_?)?(loss|psnr|ssim|lpips|fvd|fid)[-_=]?\d+\.\d+"
    r"|(?<=N[-_])20\d\d-?\d\d-?\d\d([-_T]\d\d[-:]?\d\d([-:]?\d\d)?)?)[-_]?",
    re.IGNORECASE,
)
_FINAL = re.compile(r"(?<![a-z])(final|last|latest)(?![a-z])", re.IGNORECASE)
# The words that do not tell one series from another.
_PLAIN_WORDS = {"n", "step", "stepn", "global", "iter", "epoch", "checkpoint", "ckpt", "model", "pt", "pth"}


def _step_in(checkpoint: str) -> tuple[str, int, str] | None:
    """What stands before the step, the step, and what follows. It may name a folder, as in step_100/ema."""
    parts = re.sub(r"/ema$", "", checkpoint, flags=re.IGNORECASE).split("/")
    for depth in reversed(range(len(parts))):
        patterns = _STEP_PATTERNS if depth == len(parts) - 1 else _STEP_PATTERNS[:2]
        if match := next(filter(None, (pattern.search(parts[depth]) for pattern in patterns)), None):
            step = Decimal(match["number"]) * _UNITS[(match["unit"] or "").lower()]
            start, end = (sum(len(part) + 1 for part in parts[:depth]) + i for i in match.span("count"))
            return (checkpoint[:start], int(step), checkpoint[end:]) if step == int(step) else None
    return None


def series_and_step(checkpoint: str) -> tuple[str, int | None]:
    """`a/step_2k_ema` is step 2000 of the series `a/step_N_ema`. A name without a step is its own series."""
    if (found := _step_in(checkpoint)) is None:
        return checkpoint, None
    before, step, after = found
    run, slash, start = before.rpartition("/")
    return run + slash + _PROGRESS.sub("", f"{start}N{after}").rstrip("-_"), step


def _is_final(checkpoint: str) -> bool:
    last = re.sub(r"/ema$", "", checkpoint, flags=re.IGNORECASE).rpartition("/")[2]
    return bool(_FINAL.search(last)) and _step_in(checkpoint) is None


def _series_ended_by(final: str, series: Iterable[str]) -> str | None:
    """`final_ema` ends `step_N_ema`, and `final` ends `wm_step_N` where there is no other."""

    def words(name: str) -> set[str]:
        return set(re.split(r"[-_=./ ]+", _FINAL.sub("", name).lower())) - _PLAIN_WORDS - {""}

    own = words(final)
    fitting = [s for s in series if s.count("/") == final.count("/") and own <= words(s)]
    fitting = [s for s in fitting if "ema" not in words(s) - own]
    fitting = [s for s in fitting if words(s) == own] or fitting
    return fitting[0] if len(fitting) == 1 else None


def runs(checkpoints: Iterable[str]) -> dict[str, list[str]]:
    """The checkpoints of each series, in the order of training. Names without a step are in none."""
    names = sorted(checkpoints, key=natsort_key)
    read = {name: series_and_step(name) for name in names}
    found = defaultdict(list)
    for name in sorted(names, key=lambda name: read[name][1] or 0):
        if read[name][1] is not None:
            found[read[name][0]].append(name)
    for name in filter(_is_final, names):
        if series := _series_ended_by(name, found):
            found[series].append(name)
    return dict(found)


def predecessors(checkpoints: Iterable[str]) -> dict[str, str]:
    """The one before each checkpoint in its series. Neither of `final` and `last` is before the other."""
    found: dict[str, str] = {}
    for run in runs(checkpoints).values():
        for before, after in pairwise(run):
            if series_and_step(before)[1] != series_and_step(after)[1]:
                found[after] = before
            elif before in found:
                found[after] = found[before]
    return found


def in_training_order(checkpoints: Iterable[str]) -> list[str]:
    """Natural order, but `2k` is a number, and `final` and `last` come last."""

    def place(name: str) -> tuple[object, ...]:
        spelt_out = "".join(map(str, _step_in(name) or [name]))
        return _is_final(name), natsort_key(spelt_out), name

    return sorted(checkpoints, key=place)


def steps(checkpoints: Sequence[str]) -> dict[str, float] | None:
    """Where each checkpoint stands on an axis of steps, if all do. `final` is one stride after the last."""
    found: dict[str, float] = {}
    for run in runs(checkpoints).values():
        known = {name: step for name in run if (step := series_and_step(name)[1]) is not None}
        first, *_, last = [*known.values()] * 2
        stride = (last - first) / (len(known) - 1) if last > first else max(last, 1)
        found |= {name: known.get(name, last + stride) for name in run}
    return found if len(found) == len(checkpoints) else None


def spread_over(order: Sequence[str], count: int = 8) -> list[str]:
    """As many checkpoints as one chart can tell apart: the first, the last, and others evenly between."""
    return list(dict.fromkeys(order[round(i * (len(order) - 1) / (count - 1))] for i in range(count)))
