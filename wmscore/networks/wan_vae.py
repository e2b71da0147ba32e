"""The encoder of the Wan2.1 VAE, from a folder in diffusers' layout."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice, takewhile
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor

from wmscore.networks.layers import Conv, Layer, Parameters, chain
from wmscore.networks.runtime import Runtime


def _normalised(x: Tensor, gain: Tensor) -> Tensor:
    return F.rms_norm(x, gain.shape, gain, eps=1e-24 / len(gain))


def _activated(x: Tensor, gain: Tensor) -> Tensor:
    return F.silu(_normalised(x, gain), inplace=True)


def fused_activation() -> Callable[[Tensor, Tensor], Tensor]:
    """`_activated` as one kernel, compiled once for each width, which halves its traffic to GPU memory."""
    compiled = torch.compile(_activated, dynamic=False)

    def activated(x: Tensor, gain: Tensor) -> Tensor:
        rows = x.reshape(-1, len(gain))
        torch._dynamo.maybe_mark_dynamic(rows, 0)
        # On a machine without a C compiler it runs unfused.
        with torch._dynamo.config.patch(suppress_errors=True):
            return compiled(rows, gain).view(x.shape)

    return activated


class _Builder:
    """Makes the layers. Causal ones keep the last frames of their input in `past`, for the next chunk."""

    def __init__(self, parameters: Parameters, runtime: Runtime, past: dict[str, Tensor]) -> None:
        self._parameters, self._runtime, self._past = parameters, runtime, past
        self._activated = fused_activation() if runtime.device.type == "cuda" else _activated

    def conv(self, name: str) -> Layer:
        weight, bias = self._parameters.affine(name)
        edge = weight.shape[-1] // 2
        conv = Conv(weight, bias, self._runtime, padding=(0, edge, edge), relu=False)
        if conv.kernel[0] == 1:
            return conv

        def causal(x: Tensor) -> Tensor:
            x = torch.cat([self._past.pop(name) if name in self._past else x.new_zeros(2, *x.shape[1:]), x])
            self._past[name] = x[-2:].clone()
            return conv(x)

        return causal

    def norm(self, name: str, function: Callable[[Tensor, Tensor], Tensor] = _normalised) -> Layer:
        gain = self._runtime.place(self._parameters.take(f"{name}.gamma").flatten())
        return lambda x: function(x, gain)

    def activated(self, norm: str, conv: str) -> Layer:
        return chain(self.norm(norm, self._activated), self.conv(conv))

    def residual(self, name: str) -> Layer:
        body = chain(*(self.activated(f"{name}.norm{i}", f"{name}.conv{i}") for i in (1, 2)))
        widens = self._parameters.has(f"{name}.conv_shortcut")
        shortcut = self.conv(f"{name}.conv_shortcut") if widens else chain()
        return lambda x: body(x).add_(shortcut(x))

    def attention(self, name: str) -> Layer:
        project = chain(self.norm(f"{name}.norm"), self.conv(f"{name}.to_qkv"))
        merge = self.conv(f"{name}.proj")

        def within_frames(x: Tensor) -> Tensor:
            query, key, value = project(x).flatten(1, 2)[:, None].chunk(3, dim=-1)
            return merge(F.scaled_dot_product_attention(query, key, value).reshape(x.shape)).add_(x)

        return within_frames

    def downsample(self, name: str) -> Layer:
        def strided(part: str, stride: tuple[int, int, int]) -> Conv:
            return Conv(
                *self._parameters.affine(f"{name}.{part}"), self._runtime, stride, (0, 0, 0), relu=False
            )

        in_space = chain(lambda x: F.pad(x, (0, 0, 0, 1, 0, 1)), strided("resample.1", (1, 2, 2)))
        if not self._parameters.has(f"{name}.time_conv"):
            return in_space
        conv = strided("time_conv", (2, 1, 1))

        def in_time(x: Tensor) -> Tensor:
            # The clip's first frame passes as it is.
            before, self._past[name] = self._past.get(name), x[-1:].clone()
            return x if before is None else conv(torch.cat([before, x]))

        return chain(in_space, in_time)

    def encoder(self) -> Layer:
        blocks = takewhile(self._parameters.has, (f"encoder.down_blocks.{i}." for i in count()))
        return chain(
            self.conv("encoder.conv_in"),
            *(
                (self.residual if self._parameters.has(f"{b}norm1") else self.downsample)(b[:-1])
                for b in blocks
            ),
            self.residual("encoder.mid_block.resnets.0"),
            self.attention("encoder.mid_block.attentions.0"),
            self.residual("encoder.mid_block.resnets.1"),
            self.activated("encoder.norm_out", "encoder.conv_out"),
            self.conv("quant_conv"),
        )


class WanEncoder:
    MIN_SIDE = 8
    FRAMES_PER_LATENT = 4

    def __init__(self, path: Path, runtime: Runtime) -> None:
        self._runtime = runtime
        config = json.loads((path / "config.json").read_bytes())
        if config.get("is_residual") or config.get("patch_size"):
            raise ValueError("it is a later version than Wan2.1")
        self._mean, self._std = (
            torch.tensor(config[key], device=runtime.device) for key in ("latents_mean", "latents_std")
        )
        with safe_open(path / "diffusion_pytorch_model.safetensors", "pt") as file:
            names = [name for name in file.offset_keys() if name.startswith(("encoder.", "quant_conv."))]
            parameters = Parameters({name: file.get_tensor(name) for name in names})
        self._past: dict[str, Tensor] = {}
        self._layers = _Builder(parameters, runtime, self._past).encoder()
        parameters.finish()

    @torch.inference_mode()
    def latents(self, frames: Iterable[np.ndarray]) -> Tensor:
        """Normalised posterior means, (1 + (T − 1) // 4, H / 8, W / 8, 16), float32 on the device."""
        try:
            return torch.cat([self._encoded(chunk) for chunk in self._chunks(iter(frames))])
        finally:
            self._past.clear()

    def _chunks(self, frames: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        yield np.stack([next(frames)])
        while len(chunk := list(islice(frames, self.FRAMES_PER_LATENT))) == self.FRAMES_PER_LATENT:
            yield np.stack(chunk)

    def _encoded(self, frames: np.ndarray) -> Tensor:
        moments = self._layers(self._runtime.activations(self._runtime.upload(frames)))
        return (moments[..., : len(self._mean)].float() - self._mean) / self._std
