"""Numbers and lists as the reader sees them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import median
from typing import TypeVar

from wmscore.results.scores import Score

T = TypeVar("T")

ARROWS = {"higher": " ↑", "lower": " ↓", None: ""}


def decimals(values: Iterable[float | None]) -> int | None:
    """For four significant digits of a column's typical value; None where that needs an exponent."""
    typical = median([abs(value) for value in values if value and math.isfinite(value)] or [1])
    return min(max(3 - math.floor(math.log10(typical)), 0), 6) if 1e-4 <= typical < 1e7 else None


def number_format(score: Score, values: Iterable[float | None]) -> Callable[[float], str]:
    """One format for a whole column."""
    if score.kind in ("rate", "share"):
        return "{:.0%}".format
    places = decimals(values)
    return "{:.3g}".format if places is None else f"{{:z.{places}f}}".format


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(items: Sequence[T], most: int = 5) -> Sequence[T]:
    """Those that `listed` names."""
    return items[:most] if len(items) > most + 1 else items


def listed(names: Sequence[str], most: int = 5) -> str:
    """Such as "a, b and c", or "a, b and 7 more"."""
    if len(first_few(names, most)) < len(names):
        names = [*names[:most], f"{len(names) - most} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def member(run: Mapping[str, object]) -> str:
    """What the tables' rows are. A race leaves gaps between them."""
    return "finalist" if "race" in run else "checkpoint"


def printable(text: str) -> str:
    """Spells out line breaks and control codes, which a file's name may hold."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
