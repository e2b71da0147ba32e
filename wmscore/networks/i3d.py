"""I3D trained on Kinetics-400 (Carreira and Zisserman, 2017), the network of FVD."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from wmscore.networks.layers import Conv, Layer, Parameters, Triple, branches, chain, max_pool_same, pad_same
from wmscore.networks.runtime import Runtime

_SIDE = 224
_BLACK_AGAINST_WHITE = 151.392

# A long clip goes through in sections, so that memory stays level. Each output step stands for 8 frames
# and sees fewer than 56 on either side, so sections that overlap by that much give the same steps.
_STEP = 8
_SECTION = 16 * _STEP
_OVERLAP = 7 * _STEP
_PIECE = 4


def _in_pieces(layer: Layer, taps: int = 1, stride: int = 1) -> Layer:
    """A few output frames at a time, for a layer without padding in time whose activations are large."""
    span = (_PIECE - 1) * stride + taps
    return lambda x: torch.cat([layer(x[t : t + span]) for t in range(0, len(x) - taps + 1, _PIECE * stride)])


class I3d:
    MIN_FRAMES = 9

    def __init__(self, path: Path, runtime: Runtime) -> None:
        self._runtime = runtime
        parameters = Parameters.read(path)

        def folded(name: str) -> tuple[Tensor, Tensor]:
            # TensorFlow's epsilon. With PyTorch's 1e-5, FVD reads 0.24% high.
            return parameters.folded(f"{name}.conv3d", f"{name}.bn", 1e-3)

        def conv(name: str) -> Conv:
            return Conv(*folded(name), runtime)

        def pool(kernel: Triple, stride: Triple = (1, 1, 1)) -> Layer:
            return lambda x: max_pool_same(x, kernel, stride)

        def mixed(name: str) -> Layer:
            towers = (chain(conv(f"Mixed_{name}.{b}a"), conv(f"Mixed_{name}.{b}b")) for b in ("b1", "b2"))
            return branches(
                conv(f"Mixed_{name}.b0"), *towers, chain(pool((3, 3, 3)), conv(f"Mixed_{name}.b3b"))
            )

        halve = pool((1, 3, 3), (1, 2, 2))
        first = Conv(*folded("Conv3d_1a_7x7"), runtime, stride=(2, 2, 2), padding=(0, 0, 0))
        self._layers = chain(
            lambda x: pad_same(x, (7, 7, 7), (2, 2, 2)),
            _in_pieces(chain(first, halve, conv("Conv3d_2b_1x1")), taps=7, stride=2),
            conv("Conv3d_2c_3x3"),
            _in_pieces(halve),
            *map(mixed, ("3b", "3c")),
            pool((3, 3, 3), (2, 2, 2)),
            *map(mixed, ("4b", "4c", "4d", "4e", "4f")),
            pool((2, 2, 2), (2, 2, 2)),
            *map(mixed, ("5b", "5c")),
        )
        weight, bias = parameters.affine("logits.conv3d")
        self._classes = weight.flatten(1).to(runtime.device), bias.to(runtime.device)
        parameters.finish()

    @torch.inference_mode()
    def features(
        self, chunks: Iterable[np.ndarray], length: int, crop: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The 400 logits and the 1024 pooled features, averaged over time, of a clip of `length` frames."""
        frames = (frame for chunk in chunks for frame in self._prepared(chunk, crop))
        steps = torch.cat(list(self._steps(frames, length)))
        pooled = ((steps[1:] + steps[:-1]) / 2).mean(0)
        weight, bias = self._classes
        return weight @ pooled + bias, pooled

    def _prepared(self, frames: np.ndarray, crop: bool) -> Tensor:
        _, height, width, _ = frames.shape
        short = min(height, width)
        size = (-(-height * _SIDE // short), -(-width * _SIDE // short)) if crop else (_SIDE, _SIDE)
        top, left = (size[0] - _SIDE) // 2, (size[1] - _SIDE) // 2
        return self._runtime.activations(self._runtime.resized(frames, size))[:, top:, left:][
            :, :_SIDE, :_SIDE
        ]

    def _steps(self, frames: Iterator[Tensor], length: int) -> Iterator[Tensor]:
        held: list[Tensor] = []
        first = start = 0
        while start < length:
            # Padding depends on the length modulo 8, which every section therefore shares with the clip.
            end = min(start + _SECTION + _OVERLAP + length % _STEP, length)
            held += [next(frames) for _ in range(end - first - len(held))]
            steps = self._layers(torch.stack(held)).mean((1, 2), dtype=torch.float32)[
                (start - first) // _STEP :
            ]
            yield steps if end == length else steps[: _SECTION // _STEP]
            start = length if end == length else start + _SECTION
            held, first = held[start - _OVERLAP - first :], start - _OVERLAP

    def check(self) -> str | None:
        # Clips that do not vary have no covariance, which leaves the squared distance of the means.
        black = np.zeros((30, 8, 8, 3), np.uint8)
        value = (self.features([black], 30)[0] - self.features([black + 255], 30)[0]).square().sum().item()
        if abs(value / _BLACK_AGAINST_WHITE - 1) < 1e-4:
            return None
        return f"gives FVD {value:.3f} for black against white, not {_BLACK_AGAINST_WHITE}"
