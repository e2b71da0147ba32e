"""I3D trained on Kinetics-400 (Carreira and Zisserman, 2017), the network of FVD."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from wmscore.networks.layers import Branches, Conv, MaxPool, Parameters, Sizes, pad_same
from wmscore.networks.runtime import Runtime

_SIDE = 224
_BLACK_AGAINST_WHITE = 151.392

# A long clip goes through in sections, so that memory stays level. Each output step stands for 8 frames
# and sees fewer than 56 on either side, so sections that overlap by that much give the same steps.
_STEP = 8
_SECTION = 16 * _STEP
_OVERLAP = 7 * _STEP
_PIECE = 4


class _InPieces(nn.Sequential):
    """A few output frames at a time, for layers without padding in time whose activations are large."""

    def __init__(self, *layers: nn.Module, taps: int = 1, stride: int = 1) -> None:
        super().__init__(*layers)
        self.taps, self.stride = taps, stride

    def forward(self, x: Tensor) -> Tensor:
        span, layers = (_PIECE - 1) * self.stride + self.taps, super().forward
        starts = range(0, x.shape[2] - self.taps + 1, _PIECE * self.stride)
        return torch.cat([layers(x[:, :, start : start + span]) for start in starts], dim=2)


class I3d(nn.Module):
    """Clips (N, 3, T, 224, 224) in [−1, 1] to features (N, ⌈T / 8⌉, 1024), averaged over space."""

    MIN_FRAMES = 9
    NORM_EPSILON = 1e-3

    @Runtime.inference()
    def __init__(self, path: Path, runtime: Runtime) -> None:
        super().__init__()
        self._runtime = runtime
        parameters = Parameters.read(path)

        def conv(name: str, stride: Sizes = (), padding: Sizes = ()) -> Conv:
            return Conv(
                *parameters.folded(f"{name}.conv3d", f"{name}.bn", self.NORM_EPSILON), stride, padding
            )

        def mixed(name: str) -> Branches:
            towers = (nn.Sequential(conv(f"{name}.{b}a"), conv(f"{name}.{b}b")) for b in ("b1", "b2"))
            pooled = nn.Sequential(MaxPool((3, 3, 3), (1, 1, 1), same=True), conv(f"{name}.b3b"))
            return Branches(conv(f"{name}.b0"), *towers, pooled)

        halve = MaxPool((1, 3, 3), (1, 2, 2), same=True)
        first = conv("Conv3d_1a_7x7", stride=(2, 2, 2), padding=(0, 0, 0))
        self.layers = nn.Sequential(
            _InPieces(first, halve, conv("Conv3d_2b_1x1"), taps=7, stride=2),
            conv("Conv3d_2c_3x3"),
            _InPieces(halve),
            *(mixed(f"Mixed_3{letter}") for letter in "bc"),
            MaxPool((3, 3, 3), (2, 2, 2), same=True),
            *(mixed(f"Mixed_4{letter}") for letter in "bcdef"),
            MaxPool((2, 2, 2), (2, 2, 2), same=True),
            *(mixed(f"Mixed_5{letter}") for letter in "bc"),
        )
        self.class_weight, self.class_bias = map(nn.Buffer, parameters.affine("logits.conv3d"))
        parameters.finish()
        runtime.prepare(self)

    def forward(self, clips: Tensor) -> Tensor:
        x = self.layers(pad_same(self._runtime.place(clips), (7, 7, 7), (2, 2, 2)))
        return x.movedim(1, -1).mean((2, 3), dtype=torch.float32)

    @Runtime.inference()
    def features(
        self, chunks: Iterable[np.ndarray], length: int, crop: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The 400 logits and the 1024 pooled features, averaged over time, of a clip of `length` frames."""
        frames = (frame for chunk in chunks for frame in self._prepared(chunk, crop))
        steps = torch.cat(list(self._steps(frames, length)))
        pooled = ((steps[1:] + steps[:-1]) / 2).mean(0)
        return self.class_weight.flatten(1) @ pooled + self.class_bias, pooled

    def trial(self, frames: np.ndarray) -> tuple[Tensor, Tensor]:
        return self.features([frames], len(frames))

    def _prepared(self, frames: np.ndarray, crop: bool) -> Tensor:
        _, height, width, _ = frames.shape
        short = min(height, width)
        size = (-(-height * _SIDE // short), -(-width * _SIDE // short)) if crop else (_SIDE, _SIDE)
        top, left = (size[0] - _SIDE) // 2, (size[1] - _SIDE) // 2
        square = self._runtime.resized(frames, size)[..., top : top + _SIDE, left : left + _SIDE]
        return square.movedim(1, -1).to(self._runtime.dtype)

    def _steps(self, frames: Iterator[Tensor], length: int) -> Iterator[Tensor]:
        held: list[Tensor] = []
        first = start = 0
        while start < length:
            # Padding depends on the length modulo 8, which every section therefore shares with the clip.
            end = min(start + _SECTION + _OVERLAP + length % _STEP, length)
            held += [next(frames) for _ in range(end - first - len(held))]
            steps = self(torch.stack(held)[None].movedim(-1, 1))[0, (start - first) // _STEP :]
            yield steps if end == length else steps[: _SECTION // _STEP]
            start = length if end == length else start + _SECTION
            held, first = held[start - _OVERLAP - first :], start - _OVERLAP

    @Runtime.inference()
    def check(self) -> str | None:
        # Clips that do not vary have no covariance, which leaves the squared distance of the means.
        black = np.zeros((30, 8, 8, 3), np.uint8)
        value = (self.features([black], 30)[0] - self.features([black + 255], 30)[0]).square().sum().item()
        if abs(value / _BLACK_AGAINST_WHITE - 1) < 1e-4:
            return None
        return f"gives FVD {value:.3f} for black against white, not {_BLACK_AGAINST_WHITE}"


class PortedI3d(I3d):
    """As the common PyTorch port runs the same weights, with PyTorch's epsilon in its batch norm."""

    NORM_EPSILON = 1e-5
