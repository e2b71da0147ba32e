"""Going on after storage was down for longer than a request's retries."""

import time
from collections import Counter
from collections.abc import Callable
from typing import TypeVar

from wmscore import storage
from wmscore.engine.progress import say
from wmscore.errors import Fatal, Outage

T = TypeVar("T")

_WAIT_SECONDS = 3600.0
_MOST_OUTAGES = 8


def outlasting_outages(work: Callable[[], T], give_up_on: Callable[[Outage], None] = lambda error: None) -> T:
    """Starts the work again when storage answers. A file that fails twice on its own is given up on."""
    culprits: Counter[str] = Counter()
    while True:
        try:
            return work()
        except Outage as error:
            culprits[str(error.uri)] += 1
            if culprits.total() >= _MOST_OUTAGES:
                raise Fatal(f"storage keeps failing: {error}. Finished records are kept") from error
            if not _waited(error) and culprits[str(error.uri)] > 1:
                give_up_on(error)


def _waited(error: Outage) -> bool:
    """Whether the store was still down. No actor runs meanwhile, so a cluster's nodes are let go."""
    deadline, looks = time.monotonic() + _WAIT_SECONDS, 0
    while not storage.answers_near(str(error.uri)):
        if time.monotonic() > deadline:
            minutes = f"{_WAIT_SECONDS / 60:g} minutes"
            raise Fatal(
                f"storage has not come back in {minutes}: {error}. Finished records are kept"
            ) from error
        if not looks:
            say(f"Storage is failing ({error}). Waiting for it, for at most {_WAIT_SECONDS / 60:g} minutes.")
        looks += 1
        time.sleep(storage.PATIENCE_SECONDS / 20)
    return bool(looks)
