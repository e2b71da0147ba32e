"""Time and memory of everything after the records, for WM4VLA's 240 samples with full-size features.

    python benchmarks/reduce_scale.py [--checkpoints 100] [--reduce 100]

It goes through a store on disk and the sweep's own reducers. To spare the disk, checkpoints take turns
with three sets of records, which changes no cost. With a smaller --reduce only that many are reduced,
and the tables take turns with their reductions.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from wmscore.declarations import Declaration
from wmscore.engine.driver import results_of
from wmscore.engine.executors.inline import Executor
from wmscore.engine.reductions import Batch
from wmscore.results.options import VerdictOptions
from wmscore.results.reduce import Reduction
from wmscore.results.scoresheet import Request, Scoresheet
from wmscore.schema import Identity, Outcome, Record
from wmscore.scorers.registry import VIDEO_METRICS
from wmscore.storage.store import Store

DATASETS = {
    "agibot": (77, "AgiBot G1"),
    "airoa_moma": (35, "Toyota HSR"),
    "droid": (54, "Franka"),
    "interndata": (30, "Franka"),
    "rh20t_cfg5": (23, "Franka"),
    "rh20t_cfg7": (21, "KUKA iiwa"),
}
SAMPLES = [
    Identity(id=f"{name}/{i:03}/0", episode=str(i), dataset=name, embodiment="robot", robot=robot)
    for name, (count, robot) in DATASETS.items()
    for i in range(count)
]
NAMES = ("psnr", "ssim", "lpips", "tlpips", "fvd", "fid", "latent_l2", "drift", "jitter", "quality")
METRICS = [VIDEO_METRICS.built_in[name] for name in NAMES]
SHAPES = {"inception": (49, 2048), "i3d": (1, 400), "i3d_pooled": (1, 1024)}
RECORD_SETS = 3


def record_keys(metric: Declaration, variant: int) -> list[str]:
    """Variant 0 is the reference."""
    return [f"{metric.name}/{variant}/{i}.npz" for i in range(len(SAMPLES))]


def write_records(store: Store) -> None:
    for metric in METRICS:
        for variant in range(RECORD_SETS + 1):
            real, rng = np.random.default_rng(0), np.random.default_rng(variant)
            for key in record_keys(metric, variant):
                arrays = {
                    s.array: real.random(SHAPES[s.array], "f4")
                    + 0.1 * variant * rng.random(SHAPES[s.array], "f4")
                    for s in metric.feature_sets
                }
                scores = {column.name: variant + rng.random() for column in metric.columns}
                frames = {column.name: variant + rng.random(49) for column in metric.columns[:3]}
                store.put(key, Record(scores, frames, arrays).to_bytes())


def reduce(store: Store, checkpoints: range) -> None:
    batches = [
        Batch(
            store,
            metric,
            SAMPLES,
            record_keys(metric, 0) if metric.feature_sets else [],
            {f"{metric.name}/step_{i}": record_keys(metric, 1 + i % RECORD_SETS) for i in checkpoints},
        )
        for metric in METRICS
    ]
    Executor().reduce(batches)


def tabulate(store: Store, checkpoints: int, reduced: int) -> None:
    names, ids = [f"step_{i}" for i in range(checkpoints)], tuple(sample.id for sample in SAMPLES)

    def stored(requests: Sequence[Request]) -> dict[Request, Reduction]:
        keys = {r: f"{r.metric}/step_{names.index(r.checkpoint) % reduced}" for r in requests}
        return {request: store.get(key, Reduction.from_bytes) for request, key in keys.items()}

    described = dict.fromkeys(("variant", "version", "options", "dtype", "weights"), "") | {"canonical": True}
    run = {key: {} for key in ("settings", "versions", "seconds", "counts", "warnings")}
    sheet = Scoresheet(
        all_samples=SAMPLES,
        rows=names,
        metrics=METRICS,
        outcomes={(name, id): Outcome("ok") for name in names for id in ids},
        scored={(name, metric): ids for name in names for metric in NAMES},
        run=run | {"protocol": {"name": "wm4vla"}, "metrics": dict.fromkeys(NAMES, described)},
    )
    results_of(sheet, VerdictOptions(), stored).save(store.uri_of("out"))


def _timed(work: Callable[[], None]) -> tuple[float, float, float]:
    started, used = time.perf_counter(), time.process_time()
    work()
    seconds, core_seconds = time.perf_counter() - started, time.process_time() - used
    return seconds, core_seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def measure(title: str, work: Callable[[], None]) -> None:
    """In a process of its own, so that the peak is this stage's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        seconds, core_seconds, gigabytes = pool.submit(_timed, work).result()
    print(f"{title:44}{seconds:8.1f} s{core_seconds:8.1f} core-s{gigabytes:6.2f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--checkpoints", type=int, default=100)
    parser.add_argument("--reduce", type=int, help="how many checkpoints to reduce; default: all")
    args = parser.parse_args()
    reduced = args.reduce or args.checkpoints
    with tempfile.TemporaryDirectory() as path:
        store = Store(path)
        write_records(store)
        measure(f"reduce {reduced} checkpoints", partial(reduce, store, range(reduced)))
        measure("reduce one more", partial(reduce, store, range(reduced, reduced + 1)))
        measure(
            f"tables and report of {args.checkpoints}", partial(tabulate, store, args.checkpoints, reduced)
        )
        print(f"report.html has {Path(store.uri_of('out/report.html')).stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
