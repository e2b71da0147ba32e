"""Long names without what they all share, so that a sentence or a label shows what tells them apart."""

import re
from collections.abc import Collection, Mapping
from itertools import groupby

_LONG = 28
_LEAST_SAVING = 8


def short_names(names: Collection[str]) -> dict[str, str]:
    """Such as `…lr5e-5…step_6000`. It has only those that change, and none if two would then be alike."""
    words = {name: re.split(r"(?<=/)|(?<=_)(?!\d)", name) for name in names if len(name) > _LONG}
    if len(words) < 2:
        return {}
    shared = set.intersection(*map(set, words.values()))

    def shortened(name: str) -> str:
        stretches = [(key, "".join(group)) for key, group in groupby(words[name], shared.__contains__)]
        text = "".join("…" if key and len(part) >= _LEAST_SAVING else part for key, part in stretches)
        return re.sub("[_/]…", "…", text)

    found = {name: short for name in words if (short := shortened(name)) not in (name, "…")}
    return found if len({found.get(name, name) for name in names}) == len(names) else {}


def with_short_names(text: str, short: Mapping[str, str]) -> str:
    longest_first = "|".join(map(re.escape, sorted(short, key=len, reverse=True)))
    return re.sub(longest_first, lambda match: short[match[0]], text) if short else text
