"""`wmscore demo`."""

import click


@click.command()
@click.option("--out", default="demo-output", show_default=True, help="The folder for clips and reports.")
@click.option("--weights", envvar="WMSCORE_WEIGHTS", help="A folder of weight files. Default: the cache.")
def demo(out: str, weights: str | None) -> int:
    """Render robot clips and camera rollouts with known faults, and score them.

    It downloads DINOv2-small (88 MB) and nothing else. The other networks are used if they are here.
    """
    from wmscore.cli.run import conclude
    from wmscore.demo.tour import tour

    return max(conclude(results, results.run["settings"]["out"]) for results in tour(out, weights))
