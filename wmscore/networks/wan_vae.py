"""The encoder of the Wan2.1 VAE (Wan Team, 2025), from a folder in diffusers' layout."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import count, islice, takewhile
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor, nn

from wmscore.networks.layers import Conv, Parameters, Sizes
from wmscore.networks.runtime import Runtime


def _normalised(x: Tensor, gain: Tensor) -> Tensor:
    return F.rms_norm(x, gain.shape, gain, eps=1e-24 / len(gain))


def _activated(x: Tensor, gain: Tensor) -> Tensor:
    return F.silu(_normalised(x, gain), inplace=True)


@cache
def _compiled_activation() -> Callable[[Tensor, Tensor], Tensor]:
    return torch.compile(_activated, dynamic=False)


class _Activation(nn.Module):
    """RMS norm and SiLU. A GPU runs them as one kernel for each width, which halves the traffic to memory."""

    def __init__(self, parameters: Parameters, name: str) -> None:
        super().__init__()
        self.gain = nn.Parameter(parameters.take(f"{name}.gamma").flatten())
        self.compiles = False

    def forward(self, x: Tensor) -> Tensor:
        x = x.movedim(1, -1)
        if not self.compiles:
            return _activated(x, self.gain).movedim(-1, 1)
        rows, compiled = x.reshape(-1, len(self.gain)), _compiled_activation()
        torch._dynamo.maybe_mark_dynamic(rows, 0)
        # On a machine without a C compiler it runs unfused.
        with torch._dynamo.config.patch(suppress_errors=True):
            return compiled(rows, self.gain).view(x.shape).movedim(-1, 1)


def _conv(parameters: Parameters, name: str, stride: Sizes = ()) -> Conv:
    """It pads only in space, and only without a stride."""
    weight, bias = parameters.affine(name)
    edge = 0 if stride else weight.shape[-1] // 2
    return Conv(weight[:, :, None] if weight.ndim == 4 else weight, bias, stride, (0, edge, edge), relu=False)


class _Causal(nn.Module):
    """A convolution over a frame and the two before it, which it keeps in `past` for the next chunk."""

    def __init__(self, parameters: Parameters, name: str, stride: Sizes = ()) -> None:
        super().__init__()
        self.conv = _conv(parameters, name, stride)
        self.past: Tensor | None = None

    def forward(self, x: Tensor) -> Tensor:
        x = F.pad(x, (0, 0, 0, 0, 2, 0)) if self.past is None else torch.cat([self.past, x], dim=2)
        self.past = x[:, :, -2:].clone()
        return self.conv(x)


class _HalveTime(_Causal):
    def forward(self, x: Tensor) -> Tensor:
        before, self.past = self.past, x[:, :, -1:].clone()
        # The clip's first frame passes as it is.
        return x if before is None else self.conv(torch.cat([before, x], dim=2))


class _Residual(nn.Module):
    def __init__(self, parameters: Parameters, name: str) -> None:
        super().__init__()
        self.body = nn.Sequential()
        for i in (1, 2):
            self.body.append(_Activation(parameters, f"{name}.norm{i}"))
            self.body.append(_Causal(parameters, f"{name}.conv{i}"))
        widens = parameters.has(f"{name}.conv_shortcut")
        self.shortcut = _conv(parameters, f"{name}.conv_shortcut") if widens else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x).add_(self.shortcut(x))


class _Attention(nn.Module):
    """One head, within each frame."""

    def __init__(self, parameters: Parameters, name: str) -> None:
        super().__init__()
        self.gain = nn.Parameter(parameters.take(f"{name}.norm.gamma").flatten())
        self.project, self.merge = _conv(parameters, f"{name}.to_qkv"), _conv(parameters, f"{name}.proj")

    def forward(self, x: Tensor) -> Tensor:
        normalised = _normalised(x.movedim(1, -1), self.gain)
        tokens = self.project(normalised.movedim(-1, 1)).movedim(1, -1).flatten(2, 3)
        attended = F.scaled_dot_product_attention(*tokens.chunk(3, dim=-1))
        return self.merge(attended.reshape(normalised.shape).movedim(-1, 1)).add_(x)


def _down_block(parameters: Parameters, name: str) -> nn.Module:
    if parameters.has(f"{name}.norm1"):
        return _Residual(parameters, name)
    block = nn.Sequential(nn.ZeroPad2d((0, 1, 0, 1)), _conv(parameters, f"{name}.resample.1", (1, 2, 2)))
    if parameters.has(f"{name}.time_conv"):
        block.append(_HalveTime(parameters, f"{name}.time_conv", (2, 1, 1)))
    return block


class WanEncoder(nn.Module):
    """The next frames of clips, (N, 3, 1 or 4, H, W) in [−1, 1], to one latent (N, 1, H / 8, W / 8, 16).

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
            _Activation(parameters, "encoder.norm_out"),
            _Causal(parameters, "encoder.conv_out"),
            _conv(parameters, "quant_conv"),
        )
        parameters.finish()
        runtime.prepare(self)
        for layer in self.modules():
            if isinstance(layer, _Activation):
                layer.compiles = runtime.compiles and runtime.device.type == "cuda"

    def forward(self, frames: Tensor) -> Tensor:
        moments = self.layers(self._runtime.place(frames)).movedim(1, -1)
        return (moments[..., : len(self.mean)].float() - self.mean) / self.std

    @Runtime.inference()
    def latents(self, frames: Iterable[np.ndarray]) -> Tensor:
        """Normalised posterior means, (1 + (T − 1) // 4, H / 8, W / 8, 16), float32 on the device."""
        try:
            chunks = map(self._runtime.upload, self._chunks(iter(frames)))
            return torch.cat([self(chunk[None].transpose(1, 2))[0] for chunk in chunks])
        finally:
            for layer in self.modules():
                if isinstance(layer, _Causal):
                    layer.past = None

    def trial(self, frames: np.ndarray) -> list[Tensor]:
        return [self.latents(frames[:, :32, :40])]

    def _chunks(self, frames: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        yield np.stack([next(frames)])
        while len(chunk := list(islice(frames, self.FRAMES_PER_LATENT))) == self.FRAMES_PER_LATENT:
            yield np.stack(chunk)
