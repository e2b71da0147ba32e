"""The bytes that the Wan VAE reads and writes on a GPU for one clip, counted on tensors without values.

    python -m benchmarks.gpu_traffic

Every operator reads each input and writes each output once. A compiled function is one operator, and a
convolution's bias is a second pass over its output, as torch adds it after cuDNN.
"""

import json
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from wmscore.networks import wan_vae
from wmscore.networks.runtime import Runtime

# They read nothing, or only make a view.
_FREE = ("empty", "new_empty", "_unsafe_view")


def _bytes(*trees: Any) -> int:
    return sum(leaf.nbytes for leaf in tree_leaves(trees) if isinstance(leaf, torch.Tensor))


class Traffic(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.moved, self._fusing = Counter[str](), False

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def kernel(*arguments: Any) -> Any:
            self._fusing = True
            result = function(*arguments)
            self._fusing = False
            self.moved[function.__name__] += _bytes(arguments, result)
            return result

        return kernel

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **kwargs or {}), func.overloadpacket.__name__
        is_alias = func.is_view and tree_leaves(result)[0].untyped_storage() is args[0].untyped_storage()
        if self._fusing or is_alias or name in _FREE:
            return result
        self.moved[name] += _bytes(args[1:] if name in ("copy_", "fill_") else args, result)
        if name == "conv3d":
            self.moved["bias"] += 2 * result.nbytes * (len(args) > 2 and args[2] is not None)
            # As cuDNN lays it out.
            return torch.empty_like(result, memory_format=torch.channels_last_3d)
        return result


class _Meta(Runtime):
    def to_device(self, array: np.ndarray) -> torch.Tensor:
        return torch.empty(array.shape, dtype=torch.uint8, device="meta")


def traffic(frames: int = 49, size: tuple[int, int] = (480, 640)) -> Counter[str]:
    """By operator, in bfloat16 and at the published width."""
    from diffusers import AutoencoderKLWan

    with torch.device("meta"):
        model = AutoencoderKLWan()
    tensors, counter = model.state_dict(), Traffic()
    file = nullcontext(SimpleNamespace(keys=tensors.keys, get_tensor=lambda name: tensors[name].clone()))
    with tempfile.TemporaryDirectory() as folder, patch.object(wan_vae, "safe_open", lambda *_: file):
        Path(folder, "config.json").write_text(json.dumps(dict(model.config)))
        encoder = wan_vae.WanEncoder(Path(folder), _Meta.on("meta", "bfloat16"))
    with patch.object(wan_vae, "_compiled", counter.compiled), counter:
        encoder.latents([np.zeros((*size, 3), np.uint8)] * frames)
    return counter.moved


if __name__ == "__main__":
    moved = traffic()
    for name, count in [*moved.most_common(8), ("in all", moved.total())]:
        print(f"{name:32}{count / 1e9:7.1f} GB")
