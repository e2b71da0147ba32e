"""Times the library beside torch-world on the same tensors, and measures its memory on huge inputs.

python benchmarks/library.py [NAME ...]   # every function, or those named
python benchmarks/library.py --memory
"""

import argparse
import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import psutil
import torch
import torch_world.evaluation
import torch_world.metrics
import torch_world.plots
from torch import Tensor, rand, randint, randn
from torch_world.envs.point_mass import PointMass
from torch_world.envs.push_t import PushT

from wmscore import evaluation, metrics, plots

TURNS = 5
TURN_SECONDS = 0.05
# Idle BLAS and OpenMP threads spin for a while, which would slow whichever library goes next.
PAUSE_SECONDS = 0.12


def splits(rows: int, test_rows: int, *shape: int, classes: int = 0) -> tuple[Tensor, ...]:
    """Features with noisy classes, or with three noisy float targets."""
    x = randn(rows + test_rows, *shape)
    if classes:
        y = randint(classes, (len(x),))
        x += randn(classes, *[1] * (len(shape) - 1), shape[-1])[y] * 2 / shape[-1] ** 0.5
    else:
        y = x[:, :3] + randn(len(x), 3) / 2
    return x[:rows], y[:rows], x[rows:], y[rows:]


def similar(*shape: int) -> tuple[Tensor, Tensor]:
    target = rand(shape)
    return (target + randn(shape) / 20).clamp(0, 1), target


def clouds(*shape: int) -> tuple[Tensor, Tensor]:
    return rand(shape), rand(shape)


def labelled(rows: int, columns: int) -> tuple[Tensor, Tensor]:
    return randn(rows, columns), randint(columns, (rows,))


def walks(episodes: int, steps: int, width: int) -> tuple[Tensor, Tensor, Tensor]:
    return rand(episodes) > 0.5, randn(episodes, steps, width), randn(episodes, width)


def blocks(episodes: int, steps: int) -> tuple[Tensor, Tensor]:
    return randn(episodes, steps, 5) / 20, randn(episodes, 5) / 20


def normal(*shape: int) -> tuple[Tensor]:
    return (randn(shape),)


def uniform(*shape: int) -> tuple[Tensor]:
    return (rand(shape),)


def flags(*shape: int) -> tuple[Tensor]:
    return (rand(shape) > 0.98,)


def point_mass(episodes: int, steps: int) -> tuple[Any, ...]:
    env, goal = PointMass(episodes, size=8), rand(episodes, 2)
    return env, {"greedy": lambda _: 10 * (goal - env.state)}, rand(episodes, 2), goal, steps


def questions(count: int, width: int) -> tuple[Any, ...]:
    answers = [str(i) for i in range(width)]
    items = [{"image": rand(width), "question": "?", "answer": "0", "kind": str(i % 4)} for i in range(count)]
    model = SimpleNamespace(embed_text=lambda ids: ids, retrieve=lambda images, bank, ids: images.argmax(1))
    return model, items, lambda texts: (torch.zeros(len(texts)),), answers


def groups(rows: int, series: int) -> tuple[Any, ...]:
    return ({f"task {i}": {f"model {j}": rand(1).item() for j in range(series)} for i in range(rows)},)


# The function, what makes its arguments, and the sizes to make them at.
CASES: list[tuple[str, Callable[..., tuple[Any, ...]], list[tuple[int, ...]]]] = [
    ("linear_probe (ridge)", splits, [(200, 100, 16), (20_000, 5_000, 768)]),
    ("linear_probe (classes)", partial(splits, classes=10), [(200, 100, 16), (20_000, 5_000, 384)]),
    ("knn_accuracy", partial(splits, classes=10), [(200, 100, 16), (100_000, 1_000, 128)]),
    ("attentive_probe", partial(splits, classes=10), [(256, 128, 16, 32), (256, 128, 64, 128)]),
    ("r2_score", similar, [(100, 3), (100_000, 16)]),
    ("rankme", normal, [(256, 32), (20_000, 768)]),
    ("lidar", normal, [(64, 4, 32), (2_000, 8, 768)]),
    ("rollout_error", similar, [(8, 10, 64), (32, 16, 196, 384)]),
    ("psnr", similar, [(4, 3, 64, 64), (16, 3, 480, 640)]),
    ("ssim", similar, [(4, 3, 64, 64), (4, 3, 480, 640)]),
    ("chamfer_distance", clouds, [(4, 256, 3), (1, 8_000, 3), (1, 4_000, 64)]),
    ("topk_accuracy", labelled, [(64, 10), (50_000, 1_000)]),
    ("recall_at_k", normal, [(64, 64), (5_000, 5_000)]),
    ("success_rate", flags, [(50,), (1_000_000,)]),
    ("first_success", flags, [(50, 50), (10_000, 500)]),
    ("progress", uniform, [(50, 50), (10_000, 500)]),
    ("path_length", normal, [(50, 50, 2), (10_000, 500, 3)]),
    ("smoothness", normal, [(50, 50, 2), (10_000, 500, 7)]),
    ("spl", walks, [(50, 50, 2), (10_000, 500, 3)]),
    ("pusht_coverage", blocks, [(4, 10), (50, 50)]),
    ("goal_reaching", point_mass, [(16, 20), (500, 200)]),
    ("vqa", questions, [(100, 16), (20_000, 256)]),
    ("bars", groups, [(2, 2), (12, 4)]),
]


def rivals(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    if name == "pusht_coverage":
        return metrics.pusht_coverage, partial(PushT.coverage, None)
    if name in ("goal_reaching", "vqa"):
        # torch-world measures only when asked, so both are asked.
        ours, theirs = (getattr(module, name) for module in (evaluation, torch_world.evaluation))
        read = (lambda r: r.accuracy()["all"]) if name == "vqa" else (lambda r: r.summary()["greedy"]["SPL"])
        return lambda *given: read(ours(*given)), lambda *given: read(theirs(*given))
    if name == "bars":
        return plots.bars, torch_world.plots.bars
    return getattr(metrics, name), getattr(torch_world.metrics, name)


def shown(result: Any) -> str:
    if isinstance(result, dict):
        result = result["R@10"]
    if isinstance(result, Tensor):
        result = result.double().mean()
    result = getattr(result, "score", result)
    return f"{float(result):.5g}" if hasattr(result, "__float__") else ""


def turn(call: Callable[[], Any]) -> Iterator[float]:
    time.sleep(PAUSE_SECONDS)
    end = time.perf_counter() + TURN_SECONDS
    while (began := time.perf_counter()) < end:
        call()
        yield time.perf_counter() - began


def compare(names: list[str]) -> None:
    print("| function | input | wmscore, ms | torch-world, ms | times faster | value | torch-world's |")
    print("| --- | --- | --: | --: | --: | --: | --: |")
    for label, make, sizes in CASES:
        name = label.split()[0]
        for size in sizes if name in names or not names else ():
            torch.manual_seed(0)
            arguments = make(*size)
            calls = [partial(function, *arguments) for function in rivals(name)]
            values = [shown(call()) for call in calls]
            turns = [[statistics.median(turn(call)) for call in calls] for _ in range(TURNS)]
            ours, theirs = (1000 * statistics.median(times) for times in zip(*turns, strict=True))
            cells = [
                label,
                " × ".join(map(str, size)),
                f"{ours:.4g}",
                f"{theirs:.4g}",
                f"{theirs / ours:.1f}",
            ]
            print("|", " | ".join([*cells, *values]), "|", flush=True)


def report_memory(name: str, size: tuple[int, ...]) -> None:
    if name == "chamfer_distance":
        arguments: tuple[Tensor, ...] = clouds(*size)
    else:
        arguments = (rand(size), randint(1000, size[:1]), rand(1000, size[1]), randint(1000, (1000,)))
    function = getattr(metrics, name)
    before, began = psutil.Process().memory_info().rss, time.perf_counter()
    function(*arguments)
    seconds = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if psutil.MACOS else 1024)
    print(f"{name} {size}: {(peak - before) / 1e6:.0f} MB beyond the inputs, {seconds:.2f} s")


def measure_memory() -> None:
    huge = [("chamfer_distance", (1, 100_000, 3)), ("chamfer_distance", (1, 100_000, 16))]
    for case in [*huge, ("knn_accuracy", (1_000_000, 384))]:
        # A process's peak never falls, so each case has its own.
        process = multiprocessing.get_context("spawn").Process(target=report_memory, args=case)
        process.start()
        process.join()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--memory", action="store_true")
    options = parser.parse_args()
    if options.memory:
        measure_memory()
    else:
        compare(options.names)
