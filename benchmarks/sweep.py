"""wmscore beside the stock libraries (reference.py): whole processes, one after the other, at equal values.

    python -m benchmarks.sweep CLIPS WEIGHTS [--samples 4] [--checkpoints 8]

CLIPS is any folder of .mp4 files. They become a WM4VLA-layout benchmark, and degraded copies become the
checkpoints. `python -m tests.support.weights WEIGHTS` builds weights that serve for timing.
"""

import argparse
import json
import shutil
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import av

import wmscore
from benchmarks.processes import measured
from wmscore.engine.machine import count_cores
from wmscore.inputs.benchmarks import SPLIT_FILE
from wmscore.networks.devices import cpu_has_bfloat16

TOLERANCES = {
    "psnr": 1e-6,
    "ssim": 2e-5,
    "lpips": 1e-4,
    "tlpips": 1e-4,
    "latent_l2": 1e-3,
    "fvd": 1e-3,
    "fid": 1e-3,
}
RELATIVE = ("latent_l2", "fvd", "fid")


def misses(results: wmscore.Results, stock: dict[str, Any]) -> dict[str, float]:
    """Each metric's largest difference from reference.py's output, over samples and overall figures."""
    found = [
        (name, row[name], value)
        for row in results.samples.to_pylist()
        for name, value in stock.get(row["checkpoint"], {}).get("samples", {}).get(row["sample"], {}).items()
    ]
    for row in results.summary.to_pylist():
        expected = stock.get(row["checkpoint"], {}).get("overall", {})
        if row["level"] == "overall" and row["metric"] in expected:
            found.append((row["metric"], row["value"], expected[row["metric"]]))
    worst: dict[str, float] = {}
    for name, ours, theirs in found:
        worst[name] = max(abs(ours - theirs) / (theirs if name in RELATIVE else 1), worst.get(name, 0))
    return worst


def encode(source: Path, target: Path, filters: str, crf: int, frames: int) -> None:
    """Through FFmpeg's filters, at 15 frames a second. A short source is repeated."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with av.open(source) as reader, av.open(target, "w") as writer:
        graph = av.filter.Graph()
        steps = (step.split("=", 1) for step in f"{filters},format=yuv420p".split(","))
        first = graph.add_buffer(template=reader.streams.video[0])
        graph.link_nodes(first, *(graph.add(*step) for step in steps), graph.add("buffersink")).configure()
        stream = writer.add_stream("libx264", 15, {"crf": str(crf), "preset": "veryfast"})
        for number, given in enumerate(islice(cycle(reader.decode(video=0)), frames)):
            graph.push(given)
            frame = graph.pull()
            frame.pts, frame.time_base, frame.pict_type = number, Fraction(1, 15), 0
            if not number:
                stream.width, stream.height = frame.width, frame.height
            writer.mux(stream.encode(frame))
        writer.mux(stream.encode())


def write_sweep(
    clips: list[Path], root: Path, checkpoints: int, size: Sequence[int] = (480, 640), frames: int = 81
) -> None:
    def write(clip: Path, row: dict[str, str]) -> None:
        reference = Path(root, "benchmark", *row.values(), "rgb.mp4")
        encode(clip, reference, f"scale={size[1]}:{size[0]}", 18, frames)
        for step in range(checkpoints):
            harm = 1 - step / checkpoints
            filters = f"tmix={1 + round(3 * harm)},gblur={2 * harm},noise=alls={round(8 * harm)}:allf=t"
            generation = Path(root, "generations", f"step_{step + 1}", *row.values(), "gen.mp4")
            encode(reference, generation, filters, 23, frames)

    rows = [{"dataset": "droid", "episode": f"episode_{i}", "camera": "0"} for i in range(len(clips))]
    with ThreadPoolExecutor(count_cores()) as threads:
        list(threads.map(write, clips, rows))
    (root / "benchmark" / SPLIT_FILE).write_text(json.dumps({"samples": rows}))


def ranking(results: wmscore.Results, metric: str) -> list[str]:
    rows = [r for r in results.summary.to_pylist() if (r["level"], r["metric"]) == ("overall", metric)]
    return [row["checkpoint"] for row in sorted(rows, key=lambda row: row["value"])]


def pace(out: Path, started: float, pairs: int) -> str:
    """From when the records were written. References and baselines take time too, and do not count."""
    times = [path.stat().st_mtime - started for path in out.glob("records/*/scores/*/*")]
    first, rate = min(times), pairs / (max(times) - min(times))
    return f"; the first record after {first:.1f} s, then {rate:.2f} clips a second" * (first > 0)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("clips", type=Path)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--samples", type=int, default=4)
    parser.add_argument("--checkpoints", type=int, default=8)
    parser.add_argument("--metrics", default="psnr,ssim,lpips,tlpips,fvd,fid")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--stock-workers", type=int, default=count_cores(), help="each holds the networks")
    parser.add_argument("--runs", type=int, help="make only the first few of wmscore's runs")
    args = parser.parse_args()
    clips = sorted(args.clips.rglob("*.mp4"))
    if len(clips) < args.samples:
        parser.error(f"{args.clips} holds fewer than {args.samples} clips")

    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        write_sweep(clips[:: -(len(clips) // args.samples)][: args.samples], root, args.checkpoints)
        flags = [f"--{name}={root / name}" for name in ("benchmark", "generations")]
        flags += [f"--weights={args.weights}", f"--metrics={args.metrics}", f"--device={args.device}"]
        script = Path(__file__).with_name("reference.py"), *flags, f"--workers={args.stock_workers}"
        stock = oracle = measured(*script)
        print(f"reference.py: {stock.seconds:.1f} s", flush=True)
        if args.device == "cuda":
            # It is timed as it comes, with TF32. The values are from float32, for the best checkpoint.
            best = root / "best" / f"step_{args.checkpoints}"
            shutil.copytree(root / "generations" / best.name, best)
            oracle = measured(*script, "--no-tf32", f"--generations={best.parent}")
        runs = [
            # An empty cache, so that trying the weights counts too. The published files need no trying.
            ("wmscore, on weights that are new to it", "exact", ["--no-baselines"]),
            ("wmscore with baselines", "default", []),
            ("wmscore, run again", "default", []),
        ]
        if args.device == "cuda" or cpu_has_bfloat16():
            runs.append(("wmscore --precision fast", "fast", ["--no-baselines", "--precision=fast"]))
        for label, out, extra in runs[: args.runs]:
            run = measured(
                "-m", "wmscore.run", *flags, f"--out={root / out}", *extra, WMSCORE_CACHE=f"{root}/cache"
            )
            print(f"{label}: {run.seconds:.1f} s, {stock.seconds / run.seconds:.2f}× as fast", end="")
            print(pace(root / out, run.started, args.samples * args.checkpoints), flush=True)
        found = {out: wmscore.load(root / out) for out in ("exact", "fast") if (root / out).exists()}
    exact, expected = found["exact"], json.loads(oracle.output)["checkpoints"]
    errors = misses(exact, expected)
    for name, error in errors.items():
        kind = "relative difference" if name in RELATIVE else "difference"
        print(f"{name}: largest {kind} {error:.1e}, tolerance {TOLERANCES[name]:g}")
        if fast := found.get("fast"):
            order = "the same" if ranking(exact, name) == ranking(fast, name) else "ANOTHER"
            print(f"    fast: {misses(fast, expected)[name]:.1e}, in {order} order")
    sys.exit(any(not error <= TOLERANCES[name] for name, error in errors.items()))


if __name__ == "__main__":
    main()
