"""Matching paths and names against globs."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from wmscore.errors import Refused

WILDCARD = r"\*\*/?|\*|\?"

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_TOKEN = re.compile(rf"(\{{\w+\}}|{WILDCARD}|\[[^/\]]+\])")


def path_pattern(glob: str, **fields: str) -> re.Pattern[str]:
    """A glob of paths, in which each `{field}` stands for the regular expression given for it."""
    meanings = _WILDCARDS | {f"{{{name}}}": f"(?P<{name}>{matches})" for name, matches in fields.items()}

    def translated(part: str) -> str:
        if part.startswith("[") and _TOKEN.fullmatch(part):
            return part.replace("[!", "[^", 1)
        return meanings.get(part, re.escape(part))

    return re.compile("".join(map(translated, _TOKEN.split(glob))), re.DOTALL)


def select(
    flag: str, names: Iterable[str], globs: Sequence[str], refusal: type[Refused] = Refused
) -> set[str]:
    """The names that the globs select: all, without any. Refuses a glob that selects nothing."""
    names = list(names)

    def matching(glob: str) -> set[str]:
        return {name for name in names if name == glob or fnmatchcase(name, glob)}

    # A comma separates globs, unless it is part of a name.
    parts = [part.strip() for glob in globs for part in ([glob] if matching(glob) else glob.split(","))]
    matches = {part: matching(part) for part in parts if part}
    for glob, found in matches.items():
        if not found:
            raise refusal(f"{flag} {glob!r} matches nothing; the names look like {names[0]!r}")
    return set().union(*matches.values()) if matches else set(names)
