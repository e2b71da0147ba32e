"""`wmscore check`."""

from typing import Any

import click

from wmscore.cli.flags import MetricsCommand, flags_of
from wmscore.cli.run import job_argument, settings_from
from wmscore.sweep.settings import Settings


@click.command(cls=MetricsCommand)
@job_argument
@flags_of(Settings)
def check(job: str | None, **flags: Any) -> int:
    """Find what would spoil a sweep, without running it. Takes the arguments of `wmscore run`.

    Exits with 2 where the run would be refused, and with 3 where pairs would be missing or failed.
    """
    settings = settings_from(job, flags)
    from wmscore.engine.executors.ray.executor import RayExecutor
    from wmscore.networks.devices import count_gpus
    from wmscore.results.wording import printable
    from wmscore.sweep.preflight import preflight
    from wmscore.sweep.prepare import prepare

    with RayExecutor() as executor:
        # A job for a cluster's GPUs may be checked from a laptop that has none.
        elsewhere = settings.device == "cuda" and not count_gpus()
        job_of_run = prepare(settings, (lambda asked: asked) if elsewhere else executor.device)
        findings = preflight(job_of_run, settings)
    for label, lines in (
        ("ok", findings.facts),
        ("note", findings.suspicions),
        ("problem", findings.problems),
    ):
        for line in lines:
            click.echo(f"{label}: {printable(line)}")
    return 3 if findings.problems else 0
