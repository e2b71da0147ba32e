"""`wmscore demo`."""

import click


@click.command()
@click.option("--out", default="demo-output", show_default=True, help="The folder for clips and reports.")
@click.option("--weights", envvar="WMSCORE_WEIGHTS", help="A folder of weight files. Default: the cache.")
def demo(out: str, weights: str | None) -> int:
    """Render robot clips and camera rollouts with known faults, and score them.

    It downloads the networks of LPIPS, FVD, FID and DINO once (0.5 GB), or says which it cannot reach.
    """
    from wmscore.cli.run import conclude
    from wmscore.demo.tour import tour

    return max(conclude(results, results.run["settings"]["out"]) for results in tour(out, weights))
