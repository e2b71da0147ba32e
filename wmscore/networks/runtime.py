"""Where and in which dtype a network runs, shielded from the state of the program that calls it."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

T = TypeVar("T")


class _ExactSettings:
    """torch's settings belong to the process: the first thread in sets them, and the last restores them."""

    def __init__(self) -> None:
        self._lock, self._entries, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._entries:
                self._apply()
            self._entries += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._entries -= 1
            if not self._entries:
                self._undo.close()

    def _set(self, owner: Any, name: str, value: object) -> None:
        self._undo.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)

    def _apply(self) -> None:
        """Float32 in full: with TF32, which cuDNN uses unasked, features depend on the batch size."""
        backends: Any = torch.backends
        cudnn, onednn = backends.cudnn, backends.mkldnn
        self._set(cudnn, "benchmark", False)
        if hasattr(backends, "fp32_precision"):
            # An unset level reads as the one above it, so each is cleared before those below are saved.
            for level in (backends, cudnn, backends.cuda.matmul, onednn.matmul, onednn.conv, onednn.rnn):
                self._set(level, "fp32_precision", "none")
            backends.fp32_precision = "ieee"
            # The initial value of these two follows the level above, and cannot be written back.
            for level in (cudnn.conv, cudnn.rnn):
                if level.fp32_precision != "ieee":
                    self._set(level, "fp32_precision", "ieee")
        else:
            self._set(cudnn, "allow_tf32", False)
        self._undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
        self._undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)


_EXACT_SETTINGS = _ExactSettings()


def _centred(levels: Tensor) -> Tensor:
    return levels.div_(127.5).sub_(1)


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype
    # Optimisations that a GPU's self-check may drop.
    compiles: bool = True
    channels_last: bool = True

    @classmethod
    def on(cls, device: str = "cpu", dtype: str = "float32") -> Self:
        return cls(torch.device(device), getattr(torch, dtype))

    @staticmethod
    @contextmanager
    def inference() -> Iterator[None]:
        """No gradients, autocast or TF32, and new tensors are float32 on the CPU. Also a decorator.

        The caller's settings and random generators are as they were afterwards. It may be nested.
        """
        gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
        with _EXACT_SETTINGS, torch.inference_mode(), ExitStack() as stack:
            for device in ("cpu", "cuda"):
                stack.enter_context(torch.autocast(device, enabled=False))
            # A default device slows every operator, so one is set only to override the caller's.
            if not torch.empty(0).is_cpu:
                stack.enter_context(torch.device("cpu"))
            stack.enter_context(torch.random.fork_rng(gpus, device_type="cuda"))
            stack.callback(np.random.set_state, np.random.get_state(legacy=False))
            stack.callback(random.setstate, random.getstate())
            yield

    def load(self, loader: Callable[[Path, Self], T], path: Path) -> T:
        """`loader(path, runtime)`, under `inference`."""
        if self.device.type == "cuda" and torch.cuda.is_available():
            torch.cuda.init()  # Until then its generators have no state to save.
        with self.inference():
            return loader(path, self)

    def prepare(self, network: nn.Module) -> None:
        """Moves a network of `layers` to the device. Parameters take the dtype, and buffers stay float32."""
        for parameter in network.requires_grad_(False).parameters():
            parameter.data = self.place(parameter.data)
        network.to(self.device)
        if self.device.type == "cpu" and self.compiles:
            from wmscore.networks.cpu import swap_convolutions  # A GPU does without importing Numba.

            swap_convolutions(network)

    def to_device(self, array: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(np.ascontiguousarray(array))
        return (
            tensor.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else tensor
        )

    def upload(self, frames: np.ndarray) -> Tensor:
        """(N, H, W, 3) uint8 to (N, 3, H, W) float32 in [−1, 1] on the device, channels last."""
        return _centred(self.to_device(frames).permute(0, 3, 1, 2).float())

    def resized(self, frames: np.ndarray, size: tuple[int, int]) -> Tensor:
        """As `upload`, with bilinear resizing without antialiasing."""
        # Given three channels, torch picks its kernel by the number of threads, and the last bits differ.
        planes = self.to_device(frames).permute(0, 3, 1, 2).flatten(0, 1)[:, None].float()
        return _centred(F.interpolate(planes, size, mode="bilinear")).unflatten(0, (-1, 3))[:, :, 0]

    def place(self, tensor: Tensor) -> Tensor:
        """On the device, in the network's dtype, and channels last if it has channels."""
        layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
        layout = (
            layouts.get(tensor.ndim, torch.preserve_format) if self.channels_last else torch.contiguous_format
        )
        return tensor.to(self.device, self.dtype, memory_format=layout)
