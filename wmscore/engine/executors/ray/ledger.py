"""The run's account of its tasks. It lives beside the driver, so it outlasts the actors that report to it."""

from __future__ import annotations

import time
from collections import Counter
from typing import TYPE_CHECKING

from wmscore.errors import WmscoreError
from wmscore.schema import Outcome

if TYPE_CHECKING:
    from wmscore.engine.plan import Failures

# Ray retries a crashed actor's work without limit, and cannot tell which input is to blame.
MAX_ATTEMPTS = 3
_TROUBLE_SECONDS = 65


class Ledger:
    def __init__(self) -> None:
        self._trouble = ("", 0.0)
        self._stopped_by: WmscoreError | None = None
        self.open_round([])

    def open_round(self, rows: list[bytes]) -> None:
        """A new account, and the rows for the pipeline to take."""
        self._rows = rows
        self._attempts: Counter[tuple[str, str]] = Counter()
        self._finished: set[tuple[str, str]] = set()
        self._failures: Failures = {}
        self._done: set[str] = set()

    def take_rows(self) -> list[bytes]:
        rows, self._rows = self._rows, []
        return rows

    def begin(self, stage: str, task: str, is_reference: bool) -> int:
        """Which attempt this is, from 1; or 0 where there is nothing more to try."""
        if task in self._failures or (stage, task) in self._finished:
            return 0
        self._attempts[stage, task] += 1
        if self._attempts[stage, task] <= MAX_ATTEMPTS:
            return self._attempts[stage, task]
        reason = f"{'its reference' if is_reference else 'it'} crashed or hung its actor {MAX_ATTEMPTS} times"
        self.finish(stage, task, True, {task: Outcome("failed", reason, is_reference)})
        return 0

    def finish(self, stage: str, task: str, is_last_stage: bool, failures: Failures) -> None:
        self._finished.add((stage, task))
        self._failures |= failures
        if is_last_stage or task in failures:
            self._done.add(task)

    def trouble(self, message: str) -> None:
        self._trouble = message, time.monotonic()

    def stop(self, error: WmscoreError) -> None:
        """Ray passes an actor's error on as text, wrapped in its own advice."""
        self._stopped_by = self._stopped_by or error

    def stopped_by(self) -> WmscoreError | None:
        return self._stopped_by

    def progress(self) -> tuple[int, int, str]:
        """Tasks ended, the failures among them, and any recent trouble."""
        message, since = self._trouble
        recent = message if time.monotonic() - since < _TROUBLE_SECONDS else ""
        return len(self._done), len(self._done & self._failures.keys()), recent

    def finished_by(self, stage: str) -> int:
        return sum(name == stage for name, _ in self._finished)

    def failures(self) -> Failures:
        return self._failures
