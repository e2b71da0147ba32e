"""The demo's two sweeps, with the published weights that this machine has or can download."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from wmscore import storage
from wmscore.demo import robots, rollouts
from wmscore.engine.executors.ray.executor import RayExecutor
from wmscore.engine.progress import say
from wmscore.errors import Refused
from wmscore.networks import weights as weight_files
from wmscore.networks.catalogue import Network
from wmscore.report.folder import Results
from wmscore.scorers.registry import VIDEO_METRICS
from wmscore.sweep.api import score

_SHOWN = ("motion", "psnr", "ssim", "lpips", "tlpips", "fvd", "fid", "dino")


def _with_published_weights(names: tuple[str, ...], folder: str | None) -> list[str]:
    """Downloads side by side, and says at once what it cannot have. A named folder is not added to."""
    networks = {name: set(VIDEO_METRICS.built_in[name].used_networks) for name in names}

    def is_usable(network: Network) -> bool:
        try:
            if weight_files.resolve(network, folder).canonical:
                return True
            reason = f"{network.path} is not the published file"
        except Refused as error:
            reason = str(error)
        say(f"Leaving out {' and '.join(name for name in names if network in networks[name])}: {reason}")
        return False

    wanted = list(set().union(*networks.values()))
    usable = {
        network
        for network, found in zip(wanted, storage.concurrently(is_usable, wanted), strict=True)
        if found
    }
    return [name for name in names if networks[name] <= usable]


def tour(out: str, weights: str | None) -> Iterator[Results]:
    root, folder = storage.resolve(out), storage.resolve(weights) if weights else None
    if storage.is_remote(root):
        raise Refused("the demo's --out must be a local folder")
    storage.check_writable(root)
    say(f"Rendering clips with known faults into {root}")
    with RayExecutor() as executor, ThreadPoolExecutor(2) as renderer:
        rendered = renderer.submit(
            robots.write_robots, f"{root}/robots", samples=8, length=9, size=(120, 160)
        )
        filmed = renderer.submit(rollouts.write_rollouts, Path(root, "rollouts"), n_samples=6)
        device = executor.device("auto")
        wanted = (*_SHOWN, "latent_l2") if device == "cuda" else _SHOWN
        usable = _with_published_weights(wanted, folder)
        with executor.ray(device):
            rendered.result()
            say(
                "\nRobots. " + "; ".join(f"{name} {fault}" for name, (fault, _) in robots.CHECKPOINTS.items())
            )
            yield score(
                benchmark=f"{root}/robots/benchmark",
                generations=f"{root}/robots/generations",
                out=f"{root}/robots/scores",
                protocol="native",
                metrics=usable,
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
                weights=folder if "lpips" in usable else f"{root}/no-weights",
                device=device,
            )
    if absent := [name for name in wanted if name not in usable]:
        names = ",".join(absent)
        say(f"\nLeft out, for want of published weights: {names}. To add them:")
        say(f"  wmscore weights fetch --metrics {names}")
    if "latent_l2" not in wanted:
        say("latent_l2 was left out: it needs a GPU to be quick.")
