"""The errors that users can fix. Each is shown as one line; any other is a bug and keeps its traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class WmscoreError(Exception):
    """Work could not go on (exit code 1). Finished records are kept."""


class Refused(WmscoreError, ValueError):
    """An argument or setting is wrong, and no work was started (exit code 2)."""


class BadInput(WmscoreError, ValueError):
    """One file cannot be used. In a sweep its pair fails with this reason and the rest goes on."""


class Fatal(WmscoreError):
    """No other pair would fare better, so the run stops instead of failing each."""


class Unavailable(WmscoreError):
    """Storage did not answer, or a file changed under the run. That may pass, so it is never stored."""

    def __init__(self, message: str, uri: str | None = None) -> None:
        super().__init__(message)
        self.uri = uri


class Outage(Unavailable, Fatal):
    """A store has failed for longer than a request is retried. The work can start again when it answers."""


class LastingFault(Unavailable, Fatal):
    """Storage will not work until someone acts, as with an expired login or a full disk."""


def one_line(error: BaseException, most: int = 200) -> str:
    """The start of another library's message."""
    return " ".join(str(error).split())[:most]


def unknown(kind: str, name: str, known: Iterable[str]) -> Refused:
    """The refusal of a mistyped name, with the nearest known one."""
    names = list(known)
    nearest = get_close_matches(name, names, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(names)}"
    return Refused(f"unknown {kind} {name!r}; {hint}")
