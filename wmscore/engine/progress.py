"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

_LOG_SECONDS = 30


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress_bar(total: int) -> Iterator[Callable[[int, int, str], None]]:
    """Yields a function of the clips ended, the failures among them, and what the run is waiting for."""
    # Importing rich draws from Python's random generator, which an Evaluator must leave alone.
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    # The pace is taken from the first finished clip on, which leaves out the wait for machines.
    first: tuple[float, int] | None = None
    logged = (-float("inf"), "")

    def update(done: int, failed: int, waiting: str) -> None:
        nonlocal first, logged
        now = time.monotonic()
        first = first or ((now, done) if done else None)
        parts = [f"{done} of {total} clips", f"{failed} failed" if failed else "", waiting]
        if first and first[1] < done < total:
            left = (now - first[0]) / (done - first[1]) * (total - done)
            parts.append(f"about {timedelta(seconds=round(left))} left")
        text = ", ".join(filter(None, parts))
        bar.update(line, completed=done, description=text)
        if not console.is_terminal and (now - logged[0] > _LOG_SECONDS or waiting != logged[1]):
            logged = now, waiting
            say(f"Progress: {text}")

    with Progress(*columns, console=console, disable=not console.is_terminal, redirect_stdout=False) as bar:
        line = bar.add_task("starting the actors", total=total)
        yield update
