"""`wmscore benchmark`."""

import shutil
from pathlib import Path

import click

from wmscore import storage
from wmscore.errors import BadInput, Unavailable, WmscoreError
from wmscore.inputs.benchmarks import SPLIT_FILE, read_benchmark
from wmscore.inputs.sample import Sample
from wmscore.inputs.video import Clip
from wmscore.networks.catalogue import Hub
from wmscore.networks.download import snapshot
from wmscore.protocol import PROTOCOLS

_DATA_SETS = {"wm4vla": Hub("masterwu/WM4VLA_benchmark_v4", patterns=("*",))}


@click.group()
def benchmark() -> None:
    """Download a benchmark."""


@benchmark.command()
@click.argument("name", type=click.Choice(list(_DATA_SETS), case_sensitive=False))
@click.argument("uri")
def fetch(name: str, uri: str) -> None:
    """Download a data set from the Hugging Face hub to a folder or to S3, and check every reference clip.

    An interrupted download goes on where it stopped.
    """
    target = storage.resolve(uri)
    storage.check_writable(target)
    folder = storage.cache_folder() / "benchmarks" / name if storage.is_remote(target) else Path(target)
    try:
        snapshot(_DATA_SETS[name], folder, repo_type="dataset")
    except Unavailable as error:
        raise WmscoreError(f"cannot download {_DATA_SETS[name].repository}: {error}") from error
    samples = read_benchmark(str(folder / SPLIT_FILE)).samples
    if faults := [fault for fault in storage.concurrently(_fault, samples) if fault]:
        raise WmscoreError(
            f"{len(faults)} of {len(samples)} samples in {folder} are unusable, such as {faults[0]}"
        )
    if storage.is_remote(target):
        files = storage.list_files(str(folder))
        storage.concurrently(lambda path: storage.write(f"{target}/{path}", files[path].read()), files)
        shutil.rmtree(folder)
    click.echo(f"{len(samples)} samples, all readable, are in {target}")


def _fault(sample: Sample) -> str | None:
    if sample.video is None:
        return f"{sample.id}: {sample.problem}"
    try:
        Clip(sample.video, PROTOCOLS["wm4vla"]).validate()
    except BadInput as error:
        return f"{sample.id}: {error}"
    return None
