"""`wmscore run`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wmscore import storage
from wmscore.cli.flags import MetricsCommand, flags_of
from wmscore.sweep.settings import Settings, read_settings

if TYPE_CHECKING:
    from wmscore.report.folder import Results

job_argument = click.argument("job", required=False)


def settings_from(job: str | None, flags: dict[str, Any]) -> Settings:
    """The environment's job file steps in unless the flags describe a sweep of their own."""
    is_own = any(flags[name] for name in ("benchmark", "preset", "tiles"))
    if not (job or is_own) and (job := os.environ.get("WMSCORE_JOB")):
        # The image names its own copy, and `ray job submit --working-dir` brings a newer one.
        shipped = Path(*Path(job).parts[-2:]).absolute()
        job = str(shipped) if storage.in_shipped_folder(str(shipped)) and shipped.is_file() else job
        click.echo(f"Job file: {job}", err=True)
    return read_settings(job, flags)


def conclude(results: Results, out: str) -> int:
    """Prints the leaderboard, and returns the exit code."""
    from wmscore.report.folder import UNSCORED
    from wmscore.report.terminal import show

    show(results)
    counts = results.run["counts"]
    if not results.has_scores and storage.find(f"{out}/{UNSCORED}/report.html"):
        out = f"{out}/{UNSCORED}"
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
