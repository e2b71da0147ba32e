"""The encoder of the Wan2.1 VAE (Wan Team, 2025), from a folder in diffusers' layout."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import count, islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor, nn

from wmscore.networks.layers import Conv, Parameters, Sizes
from wmscore.networks.runtime import Runtime


class _Sum(NamedTuple):
    """Frames (T, H, W, C) that are still to be added up. The kernel that reads them next does it for free."""

    x: Tensor
    # In float32, in which the sum is then taken.
    bias: Tensor
    skip: Tensor | None = None

    def total(self) -> Tensor:
        return (self.x if self.skip is None else self.x + self.skip) + self.bias.to(self.x.dtype)


def _normalised(x: Tensor, gain: Tensor) -> Tensor:
    return F.rms_norm(x, gain.shape, gain, eps=1e-24 / len(gain))


def _activate(x: Tensor, out: Tensor, bias: Tensor, gain: Tensor) -> None:
    out.copy_(F.silu(_normalised(x + bias, gain), inplace=True))


def _add_and_activate(x: Tensor, skip: Tensor, out: Tensor, bias: Tensor, gain: Tensor) -> Tensor:
    total = x.float() + skip
    _activate(total, out, bias, gain)
    return total.to(x.dtype)


def _add_and_pad(x: Tensor, skip: Tensor, bias: Tensor) -> Tensor:
    return F.pad((x + bias + skip).to(x.dtype), (0, 0, 0, 1, 0, 1))


@cache
def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(function, dynamic=False)


class _Layer(nn.Module):
    """On a GPU, moving the activations costs more than convolving them, so each step is a single pass."""

    runtime: Runtime

    def fused(self, function: Callable[..., Any], *tensors: Tensor) -> Any:
        """On a GPU, one kernel for each number of channels."""
        if not self.runtime.compiles or self.runtime.device.type == "cpu":
            return function(*tensors)
        for tensor in tensors:
            torch._dynamo.maybe_mark_dynamic(tensor, list(range(tensor.ndim - 1)))
        # On a machine without a C compiler it runs unfused.
        with torch._dynamo.config.patch(suppress_errors=True):
            return _compiled(function)(*tensors)


class _Convolution(_Layer):
    """It pads only in space, and only without a stride. It leaves its bias to the next layer."""

    def __init__(self, parameters: Parameters, name: str, stride: Sizes = ()) -> None:
        super().__init__()
        weight, bias = parameters.affine(name)
        weight, edge = (
            weight[:, :, None] if weight.ndim == 4 else weight,
            0 if stride else weight.shape[-1] // 2,
        )
        self.conv = Conv(weight, torch.zeros_like(bias), stride, (0, edge, edge), relu=False)
        self.bias = nn.Buffer(bias)

    def forward(self, x: Tensor) -> _Sum:
        result = self.conv(self.runtime.place(x[None].movedim(-1, 1)))
        return _Sum(result[0].movedim(0, -1).contiguous(), self.bias)


class _Remembering(_Layer):
    """Its `window` holds a chunk's frames, after the last few of the chunk before."""

    window: Tensor | None = None

    def room_for(self, x: Tensor, past: int) -> Tensor:
        """The window's part for these frames."""
        old = self.window
        window = (
            old if old is not None and len(old) == past + len(x) else x.new_empty(past + len(x), *x.shape[1:])
        )
        # One by one, since they overlap where a chunk is a single frame.
        for frame in range(past):
            window[frame] = 0 if old is None else old[frame - past]
        self.window = window
        return window[past:]


class _Causal(_Remembering):
    """A convolution over a frame and the two before it."""

    def __init__(self, parameters: Parameters, name: str, norm: str | None = None) -> None:
        super().__init__()
        self.gain = nn.Buffer(parameters.take(f"{norm}.gamma").flatten()) if norm else None
        self.convolution = _Convolution(parameters, name)

    def forward(self, frames: Tensor) -> _Sum:
        self.room_for(frames, past=2).copy_(frames)
        return self.convolution(self.window)

    def activated(self, given: _Sum) -> tuple[_Sum, _Sum]:
        """The convolution after RMS norm and SiLU; and what was given, without a skip left to add."""
        assert self.gain is not None
        x, out = given.x.flatten(0, 2), self.room_for(given.x, past=2).flatten(0, 2)
        if given.skip is None:
            self.fused(_activate, x, out, given.bias, self.gain)
        else:
            x = self.fused(_add_and_activate, x, given.skip.flatten(0, 2), out, given.bias, self.gain)
        return self.convolution(self.window), _Sum(x.view(given.x.shape), given.bias)


class _Residual(_Layer):
    def __init__(self, parameters: Parameters, name: str) -> None:
        super().__init__()
        self.first, self.second = (_Causal(parameters, f"{name}.conv{i}", f"{name}.norm{i}") for i in (1, 2))
        widens = parameters.has(f"{name}.conv_shortcut")
        self.shortcut = _Convolution(parameters, f"{name}.conv_shortcut") if widens else None

    def forward(self, given: _Sum) -> _Sum:
        body, skip = self.first.activated(given)
        body = self.second.activated(body)[0]
        if self.shortcut:
            # It is linear, so the bias can go through it as a single pixel.
            bias = self.shortcut(skip.bias.view(1, 1, 1, -1)).total().flatten()
            skip = self.shortcut(skip.x)._replace(bias=bias)
        return _Sum(body.x, body.bias + skip.bias, skip.x)


class _Downsample(_Remembering):
    """Halves the sides, and in some blocks the time too."""

    def __init__(self, parameters: Parameters, name: str) -> None:
        super().__init__()
        self.space = _Convolution(parameters, f"{name}.resample.1", (1, 2, 2))
        halves_time = parameters.has(f"{name}.time_conv")
        self.time = _Convolution(parameters, f"{name}.time_conv", (2, 1, 1)) if halves_time else None

    def forward(self, given: _Sum) -> _Sum:
        assert given.skip is not None
        halved = self.space(self.fused(_add_and_pad, given.x, given.skip, given.bias))
        if self.time is None:
            return halved
        is_first = self.window is None
        torch.add(halved.x, halved.bias, out=self.room_for(halved.x, past=1))
        # The clip's first frame passes as it is.
        return halved if is_first else self.time(self.window)


class _Attention(_Layer):
    """One head, within each frame."""

    def __init__(self, parameters: Parameters, name: str) -> None:
        super().__init__()
        self.gain = nn.Buffer(parameters.take(f"{name}.norm.gamma").flatten())
        self.project, self.merge = (_Convolution(parameters, f"{name}.{part}") for part in ("to_qkv", "proj"))

    def forward(self, given: _Sum) -> _Sum:
        assert given.skip is not None
        x = given.x + given.skip
        tokens = self.project(_normalised(x + given.bias, self.gain)).total().flatten(1, 2)[None]
        merged = self.merge(F.scaled_dot_product_attention(*tokens.chunk(3, dim=-1)).reshape(x.shape))
        return _Sum(merged.x, merged.bias + given.bias, x)


def _down_block(parameters: Parameters, name: str) -> nn.Module:
    return (_Residual if parameters.has(f"{name}.norm1") else _Downsample)(parameters, name)


class WanEncoder(nn.Module):
    """The next frames of a clip, (1 or 4, 3, H, W) in [−1, 1], to one latent (1, H / 8, W / 8, 16).

    A clip's first frame comes alone. Layers remember earlier frames, so `latents` is what encodes a clip.
    """

    MIN_SIDE = 8
    FRAMES_PER_LATENT = 4

    @Runtime.inference()
    def __init__(self, path: Path, runtime: Runtime) -> None:
        super().__init__()
        self._runtime = runtime
        config = json.loads((path / "config.json").read_bytes())
        if config.get("is_residual") or config.get("patch_size"):
            raise ValueError("it is a later version than Wan2.1")
        self.mean, self.std = (
            nn.Buffer(torch.tensor(config[key])) for key in ("latents_mean", "latents_std")
        )
        with safe_open(path / "diffusion_pytorch_model.safetensors", "pt") as file:
            names = [name for name in file.keys() if name.startswith(("encoder.", "quant_conv."))]  # noqa: SIM118
            parameters = Parameters({name: file.get_tensor(name) for name in names})
        blocks = takewhile(parameters.has, (f"encoder.down_blocks.{i}" for i in count()))
        self.layers = nn.Sequential(
            _Causal(parameters, "encoder.conv_in"),
            *(_down_block(parameters, name) for name in blocks),
            _Residual(parameters, "encoder.mid_block.resnets.0"),
            _Attention(parameters, "encoder.mid_block.attentions.0"),
            _Residual(parameters, "encoder.mid_block.resnets.1"),
        )
        self.last = _Causal(parameters, "encoder.conv_out", "encoder.norm_out")
        # Only the means are wanted. In float32, since each rounding this late goes straight into the score.
        weight, bias = (part[: len(self.mean)] for part in parameters.affine("quant_conv"))
        self.mixing, self.offset = nn.Buffer(weight.flatten(1)), nn.Buffer(bias)
        parameters.finish()
        runtime.prepare(self)
        for layer in self.modules():
            if isinstance(layer, _Layer):
                layer.runtime = runtime
            elif isinstance(layer, Conv):
                # torch would add these zeros in a pass of their own.
                layer.register_parameter("bias", None)

    def forward(self, frames: Tensor) -> Tensor:
        features = self.layers(frames.movedim(1, -1).to(self._runtime.dtype))
        last = self.last.activated(features)[0]
        return (F.linear(last.x + last.bias, self.mixing, self.offset) - self.mean) / self.std

    @Runtime.inference()
    def latents(self, frames: Iterable[np.ndarray]) -> Tensor:
        """Normalised posterior means, (1 + (T − 1) // 4, H / 8, W / 8, 16), float32 on the device."""
        try:
            chunks = map(self._runtime.upload, self._chunks(iter(frames)))
            return torch.cat([self(chunk) for chunk in chunks])
        finally:
            for layer in self.modules():
                if isinstance(layer, _Remembering):
                    layer.window = None

    def trial(self, frames: np.ndarray) -> list[Tensor]:
        return [self.latents(frames[:, :32, :40])]

    def _chunks(self, frames: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        yield np.stack([next(frames)])
        while len(chunk := list(islice(frames, self.FRAMES_PER_LATENT))) == self.FRAMES_PER_LATENT:
            yield np.stack(chunk)
