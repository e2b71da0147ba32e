"""`wmscore run`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import click

from wmscore.cli.flags import MetricsCommand, flags_of
from wmscore.sweep.settings import Settings, read_settings

if TYPE_CHECKING:
    from wmscore.report.folder import Results

job_argument = click.argument("job", required=False)


def settings_from(job: str | None, flags: dict[str, Any]) -> Settings:
    """The environment's job file steps in unless the flags describe a sweep of their own."""
    is_own = any(flags[name] for name in ("benchmark", "preset", "tiles"))
    return read_settings(job or (None if is_own else os.environ.get("WMSCORE_JOB")), flags)


def conclude(results: Results, out: str) -> int:
    """Prints the leaderboard, and returns the exit code."""
    from wmscore.report.terminal import show

    show(results)
    counts = results.run["counts"]
    tally = ", ".join(f"{count} {name}" for name, count in counts.items())
    click.echo(f"Pairs: {tally}. Report: {out}/report.html", err=True)
    return 3 if counts["missing"] or counts["failed"] or results.run["errors"] else 0


@click.command(cls=MetricsCommand)
@job_argument
@flags_of(Settings)
def run(job: str | None, **flags: Any) -> int:
    """Score a sweep of checkpoints.

    JOB is a YAML file of the same settings (default: the file that WMSCORE_JOB names). Flags win over it.
    """
    settings = settings_from(job, flags)
    from wmscore.report.terminal import show
    from wmscore.sweep.api import sweep

    return conclude(sweep(settings, on_round=show), settings.out)
