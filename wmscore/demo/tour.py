"""The demo's two sweeps, with whatever published weights this machine has."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from wmscore import storage
from wmscore.demo import robots, rollouts
from wmscore.engine.executors.ray.session import Session
from wmscore.engine.progress import say
from wmscore.errors import Refused
from wmscore.networks import weights as weight_files
from wmscore.results.model import Results
from wmscore.scorers import dino, latent_l2, lpips, registry
from wmscore.scorers.base import Metric
from wmscore.storage.store import check_writable
from wmscore.sweep.api import score


def _has_published_weights(metric: Metric, folder: str) -> bool:
    """With a folder named, only small hub models are downloaded."""
    try:
        return all(weight_files.resolve(n, folder).canonical for n in metric.networks(metric.options()))
    except Refused:
        return False


def tour(out: str, weights: str | None) -> Iterator[Results]:
    root, folder = storage.resolve(out), storage.resolve(weights or weight_files.downloads_folder())
    if storage.is_s3(root):
        raise Refused("the demo's --out must be a local folder")
    check_writable(root)
    say(f"Rendering clips with known faults into {root}")
    with Session() as session, ThreadPoolExecutor(2) as renderer:
        rendered = renderer.submit(
            robots.write_robots, f"{root}/robots", samples=8, length=9, size=(120, 160)
        )
        filmed = renderer.submit(rollouts.write_rollouts, Path(root, "rollouts"), n_samples=6)
        device = session.device("auto")
        wanted = [m for m in (*registry.WM4VLA, dino.METRIC) if device == "cuda" or m is not latent_l2.METRIC]
        usable = [metric for metric in wanted if _has_published_weights(metric, folder)]
        with session.ray(device):
            rendered.result()
            say(
                "\nRobots. " + "; ".join(f"{name} {fault}" for name, (fault, _) in robots.CHECKPOINTS.items())
            )
            yield score(
                benchmark=f"{root}/robots/benchmark",
                generations=f"{root}/robots/generations",
                out=f"{root}/robots/scores",
                protocol="native",
                metrics=[metric.name for metric in usable],
                weights=folder,
                device=device,
            )
            say("\nCamera rollouts. Each checkpoint is named for its fault.")
            manifest, generations = filmed.result()
            # The memory metric takes any LPIPS weights that it finds, so it is shown only published ones.
            yield score(
                benchmark=manifest,
                generations=generations,
                out=f"{root}/rollouts/scores",
                weights=folder if lpips.LPIPS in usable else f"{root}/no-weights",
                device=device,
            )
    if absent := [metric.name for metric in wanted if metric not in usable]:
        names = ",".join(absent)
        say(f"\nLeft out, for want of published weights: {names}. To add them:")
        say(f"  wmscore weights fetch --metrics {names}")
    if latent_l2.METRIC not in wanted:
        say("latent_l2 was left out: it needs a GPU to be quick.")
