"""Numbers and lists as the reader sees them."""

import math
from collections.abc import Callable, Iterable, Sequence
from statistics import median

from wmscore.results.scores import Score

ARROWS = {"higher": " ↑", "lower": " ↓", None: ""}


def number_format(score: Score, values: Iterable[float | None]) -> Callable[[float], str]:
    """One format for a whole column: four significant digits of its typical value."""
    if score.kind in ("rate", "share"):
        return "{:.0%}".format
    typical = median([abs(value) for value in values if value and math.isfinite(value)] or [1])
    if not 1e-4 <= typical < 1e7:
        return "{:.3g}".format
    return f"{{:z.{min(max(3 - math.floor(math.log10(typical)), 0), 6)}f}}".format


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    """Such as "a, b and c", or "a, b and 7 more"."""
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def printable(text: str) -> str:
    """Spells out line breaks and control codes, which a file's name may hold."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
