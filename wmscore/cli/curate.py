"""`wmscore curate`."""

from typing import Any

import click

from wmscore.cli.flags import flags_of
from wmscore.curate.settings import CurateSettings


@click.command()
@click.argument("pool")
@flags_of(CurateSettings, without=("pool",))
def curate(**flags: Any) -> None:
    """Build a benchmark from a pool of robot clips, as WM4VLA v4 was built. The pool is never changed.

    POOL holds DATASET/EPISODE/CAMERA/ folders, each with rgb.mp4 and the skeleton, gripper_scenario.mp4.
    """
    settings = CurateSettings.checked(flags)
    from wmscore.curate import build
    from wmscore.results.wording import printable

    manifest = build.curate(settings)
    for dataset, counts in manifest["datasets"].items():
        click.echo(printable(dataset) + ": {survivors} of {pool} passed, {exported} chosen".format(**counts))
    click.echo(
        f"{manifest['samples']} samples are in {settings.out}: "
        f"{len(manifest['trims'])} trimmed, {len(manifest['replacements'])} replaced after a failed check."
    )
