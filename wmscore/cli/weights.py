"""`wmscore weights`."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from wmscore import storage
from wmscore.cli.flags import MetricsCommand
from wmscore.errors import Refused, Unavailable, WmscoreError
from wmscore.networks import weights as weight_files
from wmscore.networks.catalogue import Network
from wmscore.networks.download import describe_origin, download
from wmscore.scorers.registry import VIDEO_METRICS, MetricOptions


def _networks(flags: dict[str, Any]) -> list[Network]:
    metrics = MetricOptions.checked(flags).metrics_for(None)
    return list(dict.fromkeys(network for metric in metrics for network in metric.used_networks))


def _folder(context: Any, parameter: Any, folder: str | None) -> str:
    return storage.resolve(folder or os.environ.get("WMSCORE_WEIGHTS") or weight_files.downloads_folder())


_folder_argument = click.argument("folder", required=False, callback=_folder)
_metrics_option = click.option(
    "--metrics",
    default=",".join(name for name, metric in VIDEO_METRICS.built_in.items() if metric.suite == "wm4vla"),
    show_default=True,
    help="The metrics whose weights are meant, or all. Their options count, such as --lpips-net vgg.",
)


@click.group()
def weights() -> None:
    """Download and verify the networks' weights. FOLDER defaults to WMSCORE_WEIGHTS, or else the cache."""


def _loads(network: Network, folder: str) -> bool:
    try:
        weight_files.examine(weight_files.locate(replace(network, optional_in_folder=False), folder))
    except Refused:
        return False
    return True


@weights.command(cls=MetricsCommand)
@_folder_argument
@_metrics_option
def fetch(folder: str, **flags: Any) -> None:
    """Download the weights that FOLDER lacks or holds in part, then verify them all. FOLDER may be on S3."""
    fetch_into(folder, _networks(flags))


def fetch_into(folder: str, networks: list[Network]) -> None:
    for network in networks:
        if _loads(network, folder):
            continue
        is_absent_here = not (storage.is_remote(folder) or weight_files.files_at(f"{folder}/{network.path}"))
        with tempfile.TemporaryDirectory() as staging:
            local = folder if is_absent_here else staging
            try:
                download(network, Path(local))
            except Unavailable as error:
                click.echo(
                    f"{network.path}: cannot download from {describe_origin(network)} ({error})", err=True
                )
                continue
            weight_files.locate(network, local).copied_to(f"{folder}/{network.path}")
    _verify(folder, networks)


@weights.command(cls=MetricsCommand)
@_folder_argument
@_metrics_option
def verify(folder: str, **flags: Any) -> None:
    """Check each network in FOLDER against its pin and its known answer."""
    _verify(folder, _networks(flags))


def _verify(folder: str, networks: list[Network]) -> None:
    doubtful = []
    for network in networks:
        try:
            canonical, finding = weight_files.examine(
                weight_files.locate(network, folder, may_download=False)
            )
            click.echo(f"{'ok' if canonical else 'not canonical'}: {network.path} {finding}")
        except Refused as error:
            canonical = False
            click.echo(f"unusable: {error}")
        if not canonical:
            doubtful.append(network.name)
    if doubtful:
        raise WmscoreError(f"{folder} lacks the published weights of {', '.join(doubtful)}")
