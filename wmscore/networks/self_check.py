"""A network proves itself on a GPU before it scores: on a small clip it must give the CPU's answer."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wmscore.errors import Fatal, one_line
from wmscore.networks.runtime import Runtime

# Relative to the answer's length. On a CPU, other convolutions differ by 1e-6, and bfloat16 by up to 2e-2.
_TOLERANCES = {torch.float32: 2e-4, torch.bfloat16: 6e-2}
# What may be at fault, by the Runtime's fields that do without it. The least loss of speed comes first.
_FALLBACKS: dict[str, dict[str, Any]] = {
    "": {},
    "compiled kernels": {"compiles": False},
    "the channels-last layout": {"channels_last": False},
    "compiled kernels and the channels-last layout": {"compiles": False, "channels_last": False},
}


def trial_frames() -> np.ndarray:
    """(9, 48, 64, 3) uint8: blocks of colour that drift. No side is like another, so a swap of axes shows."""
    picture = (
        np.random.default_rng(0).integers(256, size=(12, 25, 3), dtype=np.uint8).repeat(4, 0).repeat(4, 1)
    )
    return np.stack([picture[:, 3 * frame :][:, :64] for frame in range(9)])


def _answer(network: Any) -> list[np.ndarray]:
    with Runtime.inference():
        parts = network.trial(trial_frames())
        return [
            part.double().numpy(force=True) if torch.is_tensor(part) else np.asarray(part) for part in parts
        ]


def _fault(network: Any, expected: list[np.ndarray], tolerance: float) -> str | None:
    try:
        pairs = zip(_answer(network), expected, strict=True)
        error = np.max([np.linalg.norm(found - right) / np.linalg.norm(right) for found, right in pairs])
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, ValueError) as failure:
        return f"it fails with {one_line(failure)}"
    return (
        None
        if error <= tolerance
        else f"its answer is {error:.2g} from the CPU's, and {tolerance:g} is allowed"
    )


def proven(name: str, loader: Callable[[Path, Runtime], Any], path: Path, runtime: Runtime) -> Any:
    """The network, with as many optimisations as give the right answer. One without `trial` is trusted."""
    network = runtime.load(loader, path)
    if not hasattr(network, "trial"):
        return network
    expected, first_fault = _answer(replace(Runtime.on(), compiles=False).load(loader, path)), None
    for dropped, fields in _FALLBACKS.items():
        network = replace(runtime, **fields).load(loader, path) if fields else network
        fault = _fault(network, expected, _TOLERANCES[runtime.dtype])
        if fault is None:
            if dropped:
                print(f"{name} runs without {dropped} on this GPU: otherwise {first_fault}.", file=sys.stderr)
            return network
        first_fault = first_fault or fault
    remedy = "--device cpu" if runtime.dtype == torch.float32 else "--precision float32 or --device cpu"
    raise Fatal(f"{name} fails its self-check on the GPU: {first_fault}. It scored nothing; try {remedy}")
