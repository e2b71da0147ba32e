"""Each network beside its stock library on one device: parity first, then time. It needs no Ray.

    python -m benchmarks.networks WEIGHTS [--device cuda] [--frames 49] [--size 480 640] [--metrics …]

Exits with 1 if a value is outside its tolerance. The expected values are float32 without TF32; the stock
libraries are timed as they come. Without --device cuda, choose a small clip for latent_l2.
"""

import argparse
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from benchmarks import reference as stock
from tests.support.clips import noisy, pair_of, scenery
from wmscore.engine.options import BATCH_SIZES
from wmscore.engine.process import keep_freed_memory
from wmscore.networks.catalogue import WAN_VAE
from wmscore.networks.runtime import Runtime
from wmscore.scorers.registry import VIDEO_METRICS
from wmscore.scorers.setup import set_up

# As shares of the values' size, by dtype.
TOLERANCES = {"float32": 1e-3, "bfloat16": 1e-2}


def best_seconds(call: Callable[[], Any]) -> float:
    """Each call ends with its values on the host, and so with the device idle."""
    times = []
    for _ in range(2):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return min(times)


@torch.inference_mode()
def stock_values(metric: str, network: Any, clips: list[np.ndarray], device: str) -> np.ndarray:
    real, video = (torch.from_numpy(c).to(device).permute(0, 3, 1, 2).contiguous() / 127.5 - 1 for c in clips)
    if metric == "lpips":
        values = torch.cat(list(map(network, real[1:].split(stock.BATCH), video[1:].split(stock.BATCH))))
    elif metric == "fid":
        values = torch.cat([network((frames + 1) / 2)[0] for frames in video.split(stock.BATCH)])
    elif metric == "fvd":
        values = network(F.interpolate(video, (224, 224), mode="bilinear").transpose(0, 1)[None])
    else:
        values = F.mse_loss(stock.wan_latents(network, real), stock.wan_latents(network, video))
    return values.cpu().numpy().ravel()


def own_values(metric: str, make_pair: Callable[[], Any]) -> np.ndarray:
    record = VIDEO_METRICS.built_in[metric].score(make_pair())
    if metric in ("fid", "fvd"):
        return next(iter(record.arrays.values())).ravel()
    return record.frames[metric][1:] if metric == "lpips" else np.array([record.scores[metric]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--precision", default="exact")
    parser.add_argument("--frames", type=int, default=49)
    parser.add_argument("--size", type=int, nargs=2, default=(480, 640))
    parser.add_argument("--metrics", nargs="+", default=["lpips", "fid", "fvd", "latent_l2"])
    parser.add_argument("--alone", action="store_true", help="only wmscore, once, for its peak memory")
    args = parser.parse_args()
    keep_freed_memory()
    real = scenery(length=args.frames, size=args.size)
    clips, failed = [real, noisy(real, 30)], False
    for metric in args.metrics:
        setup = set_up(VIDEO_METRICS.built_in[metric], str(args.weights), args.device, args.precision)
        ((name, dtype),) = setup.dtypes.items()
        with tempfile.TemporaryDirectory() as folder:
            fields = {
                "networks": {name: setup.weights[name].load(args.device, dtype)},
                "batch_size": BATCH_SIZES[args.device],
            }
            make_pair = partial(pair_of, Path(folder), *clips, wanted=frozenset({metric}), **fields)
            found = own_values(metric, make_pair)
            if args.alone:
                print(f"{metric}: peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000} MB")
                continue
            own_seconds = best_seconds(partial(own_values, metric, make_pair))
        network = stock.network("lpips" if metric == "lpips" else name, args.weights, args.device)
        if name == WAN_VAE.name:
            network = type(network).from_pretrained(args.weights / WAN_VAE.path).to(args.device)
        theirs = partial(stock_values, metric, network, clips, args.device)
        with Runtime.inference():
            expected = theirs()
        error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
        if name == WAN_VAE.name:
            network.to(getattr(torch, dtype))
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=True):
            stock_seconds = best_seconds(theirs)
        failed |= not error <= TOLERANCES[dtype]
        print(f"{metric} in {dtype}: error {error:.1e} (tolerance {TOLERANCES[dtype]:g})", end="; ")
        print(
            f"{own_seconds:.2f} s against {stock_seconds:.2f} s, {stock_seconds / own_seconds:.2f}×",
            flush=True,
        )
    sys.exit(failed)


if __name__ == "__main__":
    main()
