"""`wmscore view`."""

from contextlib import suppress

import click

from wmscore import storage
from wmscore.errors import Refused


@click.command()
@click.argument("out")
@click.option("--port", type=click.IntRange(0, 65535), help="Default: 8642, or any other if that is taken.")
def view(out: str, port: int | None) -> None:
    """Serve the report of the output folder OUT, with every clip playable, until Ctrl-C.

    OUT may be on S3, and may be that of `batch`. It listens on 127.0.0.1 only. From another machine, use
    `ssh -L 8642:127.0.0.1:8642 HOST`.
    """
    from wmscore.analyze.settings import SWEEP_FOLDER
    from wmscore.view.server import server_for

    uri = storage.resolve(out)
    with storage.refusing():
        if not storage.find(f"{uri}/run.json", storage.BRIEF_PATIENCE_SECONDS):
            if storage.find(f"{uri}/{SWEEP_FOLDER}/run.json"):
                uri = f"{uri}/{SWEEP_FOLDER}"
            elif storage.find(f"{uri}/metrics.csv"):
                raise Refused(f"{uri} is the folder of one rollout; `analyze` puts its clip in report.html")
    with server_for(uri, port) as server, suppress(KeyboardInterrupt):
        click.echo(f"http://127.0.0.1:{server.server_port}/")
        click.echo("Open that address in a browser. Ctrl-C ends it.", err=True)
        server.serve_forever()
